"""Sums of a policy's scores ψ_t over stored steps. The scores themselves are never all kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from . import _checks as check
from ._checks import Array, Indices
from ._kernels.replay import Replay
from ._threads import MIN_THREADED_WORK, in_threads
from .policies.network import Network

PIECE = 2**20  # numbers in a temporary array
WIDTH = 16  # the most spans that the kernel takes at once, and the steps of each


@dataclass(eq=False)
class Scores:
    """Steps are rows of flat arrays, and rows that belong to no episode are never read."""

    policy: Network
    theta: Array
    inputs: Array
    noise: Array  # (rows, outputs)
    spans: Indices  # (3, n): each episode's first row of `inputs`, and of `noise`, and its length
    workers: int

    def __post_init__(self) -> None:
        self.n, self.d = self.spans.shape[1], len(self.theta)
        self.inputs, self.noise = map(np.ascontiguousarray, (self.inputs, self.noise))

    def each_terms(self, weights: Array, last_row: Array) -> Iterator[Array]:
        """Each episode's Σ_t w_t ψ_t above its entry of `last_row`, (d + 1, some), in pieces."""
        size = max(4, PIECE // (WIDTH * self.d)) * WIDTH
        for first in range(0, self.n, size):
            yield self._terms(weights, last_row, slice(first, first + size))

    def mean_term(self, weights: Array) -> Array:
        """The mean of Σ_t w_t ψ_t, (d,)."""
        pieces = self.each_terms(weights, np.zeros(self.n))
        return np.asarray(sum(piece[:-1].sum(axis=1) for piece in pieces) / self.n)

    def slopes(
        self, direction: Array, episodes: slice = slice(None), out: Array | None = None
    ) -> Array:
        """direction · ψ_t for each row of some episodes."""
        rows = np.zeros(len(self.noise)) if out is None else out
        direction, spans = np.ascontiguousarray(direction), self._stretches(episodes)
        in_threads(
            lambda part: self._replay(spans[:, part]).slopes(direction, rows),
            jobs(spans[2], self.d),
            self.workers,
        )
        return rows

    def fisher(self, episodes: slice = slice(None)) -> Array:
        """Σ ψ_t ψ_tᵀ over every step of some episodes, (d, d)."""
        d, spans = self.d, self._stretches(episodes)
        check.fits("The Fisher matrix of this many parameters", 5 * 8 * d**2)

        def of(part: slice) -> Array:
            out = np.zeros((d, d))
            self._replay(spans[:, part]).add_fisher(out)
            return out

        lower, at_once = np.zeros((d, d)), max(2, min(64, 8 * PIECE // d**2))
        # Each job has a matrix to clear and add, so none is very short.
        parts = jobs(spans[2], min(d * (1 + d // 32), MIN_THREADED_WORK // 400))
        for first in range(0, len(parts), at_once):
            lower += sum(in_threads(of, parts[first : first + at_once], self.workers))
        return lower + lower.T - np.diag(lower.diagonal())

    def each_stretch(self) -> Iterator[tuple[Array, Indices]]:
        """ψ_t, (d, steps, live), and its rows, (steps, live), from the last stretch to the first.

        Episodes must be sorted, the longest first. Past its end, an episode has zero scores.
        """
        _, starts, lengths = self.spans
        check.fits("The scores of one step", 8 * self.d * self.n)
        end, rising = int(lengths[0]), lengths[::-1].copy()
        room = PIECE // (8 * self.d)  # for as many scores as stay in the cache
        while end > 0:
            most = room // (self.n - rising.searchsorted(end))
            steps = np.arange(max(0, end - 1 - most), end)
            lives = self.n - rising.searchsorted(steps, side="right")
            large = np.count_nonzero((end - steps[:-1]) * lives[:-1] > room)
            steps, live, end = steps[large:], lives[large], int(steps[large])
            scores = np.empty((self.d, len(steps), live))
            self._replay(self.spans[:, :live]).scores(end, scores)
            yield scores, starts[:live] + np.minimum(steps[:, None], lengths[:live] - 1)

    def _terms(self, weights: Array, last_row: Array, episodes: slice) -> Array:
        spans = self.spans[:, episodes]
        out = np.empty((self.d + 1, spans.shape[1]))
        out[-1] = last_row[episodes]
        in_threads(
            lambda part: self._replay(spans[:, part]).terms(weights, out[:, part]),
            jobs(spans[2], self.d),
            self.workers,
        )
        return out

    def _stretches(self, episodes: slice) -> Indices:
        """Where only steps matter, short spans fill the lanes however uneven the episodes are."""
        return self._every_stretch if episodes == slice(None) else _cut(self.spans[:, episodes])

    @cached_property
    def _every_stretch(self) -> Indices:
        return _cut(self.spans)

    def _replay(self, spans: Indices) -> Replay:
        return Replay(self.policy._table, self.theta, self.inputs, self.noise, spans)


def jobs(lengths: Indices, cost: int, most: int | None = None) -> list[slice]:
    """Slices of spans: worth a thread each, and short enough to notice Ctrl-C between.

    `cost` is that of a step.
    """
    n, steps = len(lengths), 4 * MIN_THREADED_WORK // cost + 1
    if n <= WIDTH or n * lengths[0] <= steps:
        return [slice(0, n)]
    before = lengths.cumsum()[WIDTH - 1 : -1 : WIDTH]
    steps = steps if most is None else max(steps, before[-1] // most)
    edges = [0, *WIDTH * (1 + np.diff(before // steps, prepend=0).nonzero()[0]), n]
    return list(map(slice, edges, edges[1:]))


def ranges(starts: Indices | int, lengths: Indices) -> Indices:
    """Each `range(start, start + length)`, one after another."""
    shifts = (starts - (lengths.cumsum() - lengths)).repeat(lengths)
    return np.asarray(np.arange(len(shifts)) + shifts)


def _cut(spans: Indices) -> Indices:
    counts = -(-spans[2] // WIDTH)
    short = spans.repeat(counts, axis=1)
    skipped = WIDTH * ranges(0, counts)
    short[:2] += skipped
    short[2] = np.minimum(short[2] - skipped, WIDTH)
    return short
