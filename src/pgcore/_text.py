"""Tables, as aligned text or as CSV files."""

import csv
import os
from collections.abc import Iterable
from typing import Any


def align(table: list[list[str]]) -> str:
    """Rows of cells as text, the first column flush left and the others flush right."""
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    return "\n".join(
        "   ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in table
    )


def write_csv(path: str | os.PathLike[str], header: list[str], rows: Iterable[Any]) -> None:
    """Each row starts with a name. One that a spreadsheet would run gets an apostrophe."""
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for name, *numbers in rows:
            formula = name.lstrip().startswith(("=", "+", "-", "@"))
            writer.writerow(["'" * formula + name, *numbers])
