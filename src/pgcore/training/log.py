"""A run's figures. Updates wait to be entered, so that they are evaluated in full lanes."""

import math
import struct
import zlib
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeAlias

import numpy as np

from .._base import checks as check
from .._base.checks import Array, Indices
from .._base.errors import DivergenceError
from ..episodes import Columns
from ..methods.base import Figures
from .curve import Curve

Entry: TypeAlias = tuple[int, Array, Figures]  # an update's number, the θ after it, its figures

MOST_WAITING, MOST_NUMBERS = 192, 2**23  # updates, and parameters in all
COMMON = "episodes", "steps", "seconds", "return"
SUMMED = "steps", "seconds"
UNKNOWN = 0  # in a history


def digest(key: int, theta: Array) -> int:
    """The start of a history: a checksum by which a run knows its own earlier states."""
    return zlib.crc32(theta.data, zlib.crc32(struct.pack("<Q", key)))


class Log:
    """Row 0 is the start, and row i is update i. What is missing or diverged is NaN.

    It ignores what lies beyond the `updates` that it is asked for, so Ctrl-C does no harm.
    """

    def __init__(self, curve: Curve, columns: Columns, history: list[int]) -> None:
        self.curve, self.history, self._columns = curve, history, columns
        self.divergence: DivergenceError | None = None
        """Of the latest evaluation."""
        self.waiting: list[Entry] = []
        most = min(MOST_WAITING, MOST_NUMBERS // curve.task.n_parameters)
        self._patience = 1 if curve.prompt else most

    @classmethod
    def starting(cls, curve: Curve, start_digest: int, theta: Array) -> "Log":
        names = [*SUMMED, "return", *["evaluation"] * curve.evaluated]
        table = _missing(len(names), MOST_WAITING + 1)
        table[: len(SUMMED), 0] = 0
        columns: Columns = {"episodes": np.zeros(MOST_WAITING + 1, np.int64)}
        columns |= zip(names, table, strict=True)
        log = cls(curve, columns, [start_digest])
        log.waiting.append((0, theta, {}))
        return log

    @property
    def due(self) -> bool:
        return len(self.waiting) >= self._patience

    def add(self, entry: Entry) -> None:
        if self.waiting and self.waiting[-1][0] >= entry[0]:
            self.waiting.pop()  # left by an interrupted update
        self.waiting.append(entry)

    def measure_again(self, theta: Array, mean_return: float | None = None) -> None:
        """The last row, which has been entered."""
        last = len(self.history) - 1
        self.add((last, theta, {}))
        if mean_return is not None:
            self._columns["return"][last] = mean_return

    def catch_up(self, updates: int, workers: int | None, evaluate: bool = True) -> None:
        """Enter and evaluate all that waits."""
        entries = [entry for entry in self.waiting if entry[0] <= updates]
        if not entries:
            return
        numbers, thetas, figures = zip(*entries, strict=True)
        stacked, new = np.array(thetas), slice(len(self.history) - numbers[0], None)
        self._enter(stacked[new], figures[new])
        try:
            if evaluate and self.curve.evaluated:
                values = self._columns["evaluation"][numbers[0] : updates + 1]
                values[:], self.divergence = np.nan, None
                self.divergence = self.curve.fill(values, stacked, workers)
        except BaseException as error:
            # After Ctrl-C a quick simulation can be repeated, but the user's must not start again.
            if self.curve.prompt or isinstance(error, Exception):
                self.waiting = []
            raise
        self.waiting = []

    def rows(self, first: int = 0) -> Columns:
        """Views of those that have been entered."""
        end = len(self.history)
        return {name: x[first:end] for name, x in self._columns.items()}

    def points(self) -> tuple[Indices, Array]:
        """The episodes and the returns of the learning curve."""
        name, first = ("evaluation", 0) if self.curve.evaluated else ("return", 1)
        rows = slice(first, len(self.history))
        episodes, returns = self._columns["episodes"][rows], self._columns[name][rows]
        return check.read_only(episodes), check.read_only(returns)

    def _enter(self, thetas: Array, figures: Sequence[Figures]) -> None:
        if not figures:
            return
        start = len(self.history)
        end = len(self.history) + len(figures)
        room = len(self._columns["return"])
        if end > room:
            room = 2 * end
            self._columns = {name: _longer(x, room) for name, x in self._columns.items()}
        for name, values in _by_name(figures):
            if name not in self._columns:
                self._columns[name] = _missing(room)
            self._columns[name][start:end] = values
        for name in SUMMED:
            column, before = self._columns[name][start:end], self._columns[name][start - 1]
            column[0] += 0 if math.isnan(before) else before
            column.cumsum(out=column)
        outcomes = np.concatenate([thetas, self._columns["return"][start:end, None]], axis=1)
        rows = outcomes.view(f"V{outcomes.strides[0]}").ravel().tolist()
        last = self.history[-1]
        self.history += [last := zlib.crc32(row, last) for row in rows]


def _by_name(figures: Sequence[Figures]) -> Iterable[tuple[str, Sequence[float]]]:
    names = tuple(figures[0])
    if set(map(tuple, figures)) == {names}:  # as is usual, and several times quicker
        return zip(names, zip(*map(dict.values, figures), strict=True), strict=True)
    every = dict.fromkeys(chain.from_iterable(figures))
    return ((name, [x.get(name, np.nan) for x in figures]) for name in every)


def as_table(rows: Columns) -> Columns:
    """From row 1 on, with the number of each update."""
    return {"update": np.arange(1, len(rows["episodes"]) + 1)} | rows


def _missing(*shape: int) -> Array:
    """As `numpy.full`, which takes several times as long."""
    (array := np.empty(shape)).fill(np.nan)
    return array


def _longer(column: Array, size: int) -> Array:
    longer = np.full(size, np.nan if column.dtype.kind == "f" else 0)
    longer[: len(column)] = column
    return longer
