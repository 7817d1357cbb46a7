"""Grid worlds drawn as text."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import checks as check
from .transitions import Transitions

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # up, right, down, left
EXITS = {"+": 1.0, "-": -1.0, "G": 0.0}
LAKE_EXITS = {"G": 1.0, "H": 0.0}  # FrozenLake's
FLOOR = ".F"


def read_grid(
    drawing: Any,
    step_reward: float,
    slip: float,
    exits: Mapping[str, float] | None,
    cliff_reward: float,
) -> tuple[NDArray[np.str_], Transitions]:
    text = _text(drawing)
    if exits is None:
        exits = LAKE_EXITS if "F" in text or "H" in text else EXITS
    check.instance("exits", exits, Mapping, "a dict from a symbol to its reward")
    if any(not isinstance(s, str) or len(s.strip()) != 1 or s in ".#SC" for s in exits):
        raise ValueError(f"exits must be single symbols other than . # S C, got {list(exits)}.")
    if check.fraction("slip", slip) > 0.5:
        raise ValueError(f"slip is the chance of veering to each side, so at most 0.5; got {slip}.")
    layout = _parse(text, {*FLOOR, *"#SC", *exits})
    cells = layout[layout != "#"]
    terminal, starts = np.isin(cells, [*exits, "C"]), np.flatnonzero(cells == "S")
    if terminal.all():
        raise ValueError("the grid must have a cell to stand on.")
    if "C" in cells and len(starts) != 1:
        raise ValueError(
            "a grid with a cliff must have exactly one S, for the cliff to lead back to."
        )
    last_rewards = np.zeros(len(cells))
    for symbol, reward in exits.items():
        last_rewards[cells == symbol] = check.finite(f"exits[{symbol!r}]", reward)

    numbers = np.full(np.add(layout.shape, 2), -1)  # with a border of walls
    numbers[1:-1, 1:-1][layout != "#"] = here = np.arange(len(cells))
    row, column = np.nonzero(numbers >= 0)
    ahead = numbers[row[:, None] + MOVES[:, 0], column[:, None] + MOVES[:, 1]]
    ahead = np.where(ahead < 0, here[:, None], ahead)
    successors = ahead[:, (np.arange(4)[:, None] + np.array([0, -1, 1])) % 4].ravel()
    falls = (cells == "C")[successors]
    successors[falls] = starts[:1] if falls.any() else 0
    rewards = np.where(
        falls, check.finite("cliff_reward", cliff_reward), check.finite("step_reward", step_reward)
    )
    start = cells == "S" if len(starts) else ~terminal
    return layout, Transitions(
        4, np.arange(4 * len(cells)).repeat(3), successors,
        np.tile([1 - 2 * float(slip), slip, slip], 4 * len(cells)), rewards,
        terminal, last_rewards, start / start.sum(),
    )  # fmt: skip


def _text(drawing: Any) -> str:
    if isinstance(drawing, str):
        return drawing
    rows = [np.asarray(row) for row in drawing] if isinstance(drawing, Iterable) else []
    if not rows or any(row.dtype.kind not in "SU" for row in rows):
        raise TypeError(
            f"text must be a string with a line for each row, or a list of rows, got {drawing!r}."
        )
    return "\n".join("".join(row.astype(str).flat) for row in rows)


def _require_plain_spacing(lines: list[str], first: int) -> None:
    """Spaces may indent the grid and set its columns apart, but must not look like floor."""
    places = [[j for j, symbol in enumerate(line) if not symbol.isspace()] for line in lines]
    if first == 0 and lines[0] == lines[0].strip():  # it may begin right after the opening quotes
        places[0] = [j + places[-1][0] for j in places[0]]
    gaps, drawn = set(np.diff(places[0]).tolist()), any(x in line for x in FLOOR for line in lines)
    for i, own in enumerate(places):
        if own != places[0] or len(gaps) > 1 or (gaps - {1} and not drawn):
            raise ValueError(
                f"line {first + i + 1}: spaces may stand for floor here, or for nothing. "
                "Draw floor as '.', and line the columns up."
            )


def _parse(text: str, symbols: set[str]) -> NDArray[np.str_]:
    """Blank lines around the grid mean nothing."""
    check.integer("the length of text", len(text), 0, check.MAX_TRANSITIONS // 12)
    lines = text.replace("\ufeff", "").splitlines()
    rows = ["".join(line.split()) for line in lines]
    filled = [i for i, row in enumerate(rows) if row]
    if not filled:
        raise ValueError("text must draw a grid, got only blank lines.")
    width = len(rows[filled[0]])
    for i in range(filled[0], filled[-1] + 1):
        if len(rows[i]) == width and symbols.issuperset(rows[i]):
            continue
        columns = [j + 1 for j, symbol in enumerate(lines[i]) if not symbol.isspace()]
        for symbol, column in zip(rows[i], columns, strict=True):
            if symbol not in symbols:
                raise ValueError(
                    f"line {i + 1}, column {column}: unknown symbol {symbol!r}; "
                    f"use one of {' '.join(sorted(symbols))}."
                )
        column = columns[width] if len(columns) > width else max(columns, default=0) + 1
        raise ValueError(
            f"line {i + 1}, column {column}: this row has {len(rows[i])} cells, "
            f"but the first has {width}. Floor is '.', not a space."
        )
    if any(line != row for line, row in zip(lines, rows, strict=True)):
        _require_plain_spacing(lines[filled[0] : filled[-1] + 1], filled[0])
    return np.array([list(row) for row in rows[filled[0] : filled[-1] + 1]])
