"""Episodes whose steps lie one after another, as the rows of flat arrays."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .checks import Indices

MOST_CACHED = 2**17  # rows


class Spans:
    """Episode i has `lengths[i]` rows, from `starts[i]` on."""

    def __init__(self, lengths: Indices) -> None:
        ends = lengths.cumsum()
        self.lengths, self.starts = lengths, ends - lengths
        self.n, self.rows = len(lengths), int(ends[-1])
        unsorted = np.count_nonzero(lengths[1:] > lengths[:-1])
        self.order = np.argsort(-lengths, kind="stable") if unsorted else None
        """The longest first, so that those still on at any step come first. None if they are."""
        self.longest_first = self.sort(self.starts), self.sort(lengths)
        """The starts and the lengths in that order."""

    @cached_property
    def times(self) -> Indices:
        """Each row's step in its episode."""
        return ranges(0, self.lengths)

    @property
    def lasts(self) -> Indices:
        """Each episode's last row."""
        return np.asarray(self.starts + self.lengths - 1)

    def sort(self, by_episode: NDArray[Any]) -> NDArray[Any]:
        """Along the last axis, the longest episode first."""
        return by_episode if self.order is None else by_episode.take(self.order, axis=-1)

    def unsort(self, longest_first: NDArray[Any]) -> NDArray[Any]:
        if self.order is None:
            return longest_first
        return longest_first.take(self.order.argsort(), axis=-1)


def even_spans(n: int, steps: int) -> Spans:
    """Of equal episodes. Small calls come again and again with the same."""
    return (_even_spans if n * steps <= MOST_CACHED else _even_spans.__wrapped__)(n, steps)


@lru_cache(maxsize=8)
def _even_spans(n: int, steps: int) -> Spans:
    return Spans(np.full(n, steps))


def ranges(starts: Indices | int, lengths: Indices) -> Indices:
    """Each `range(start, start + length)`, one after another."""
    shifts = (starts - (lengths.cumsum() - lengths)).repeat(lengths)
    return np.asarray(np.arange(len(shifts)) + shifts)
