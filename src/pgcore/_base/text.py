"""Tables, as aligned text or as CSV files."""

import csv
import os
from collections.abc import Iterable
from typing import Any, TextIO, TypeAlias

Destination: TypeAlias = str | os.PathLike[str] | TextIO


def align(table: list[list[str]]) -> str:
    """Rows of cells as text, the first column flush left and the others flush right."""
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    return "\n".join(
        "   ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in table
    )


def write_csv(path: Destination, header: list[str], rows: Iterable[Any]) -> None:
    """Each row starts with a name. One that a spreadsheet would run gets an apostrophe."""
    if isinstance(path, str | os.PathLike):
        with open(path, "w", newline="", encoding="utf-8") as file:
            return write_csv(file, header, rows)
    writer = csv.writer(path)
    writer.writerow(header)
    for name, *numbers in rows:
        formula = name.lstrip().startswith(("=", "+", "-", "@"))
        writer.writerow(["'" * formula + name, *numbers])
