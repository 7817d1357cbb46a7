def align(table: list[list[str]]) -> str:
    """Rows of cells as text, the first column flush left and the others flush right."""
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    return "\n".join(
        "   ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in table
    )
