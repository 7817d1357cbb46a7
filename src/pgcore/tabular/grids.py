"""Grid worlds drawn as text."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from .. import _checks as check
from .transitions import Transitions

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # up, right, down, left


def read_grid(
    text: str, step_reward: float, slip: float, exits: Mapping[str, float], cliff_reward: float
) -> tuple[NDArray[np.str_], Transitions]:
    check.instance("text", text, str, "a string with a line for each row")
    check.instance("exits", exits, Mapping, "a dict from a symbol to its reward")
    if any(not isinstance(s, str) or len(s.strip()) != 1 or s in ".#SC" for s in exits):
        raise ValueError(f"exits must be single symbols other than . # S C, got {list(exits)}.")
    if check.fraction("slip", slip) > 0.5:
        raise ValueError(f"slip is the chance of veering to each side, so at most 0.5; got {slip}.")
    layout = _parse(text, {*".#SC", *exits})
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


def _parse(text: str, symbols: set[str]) -> NDArray[np.str_]:
    """Spaces mean nothing, and neither do blank lines around the grid."""
    check.integer("the length of text", len(text), 0, check.MAX_TRANSITIONS // 12)
    lines = text.replace("\ufeff", " ").splitlines()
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
            f"but the first has {width}."
        )
    return np.array([list(row) for row in rows[filled[0] : filled[-1] + 1]])
