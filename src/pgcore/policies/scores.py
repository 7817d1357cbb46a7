"""Sums of a policy's scores ψ_t = ∇log π over stored steps, which never keep all the scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._base import checks as check
from .._base.checks import Array, Indices
from .._base.lazy import cached_property
from .._base.linalg import product
from .._base.spans import Spans, ranges
from .._base.threads import MIN_THREADED_WORK, Threads, in_threads
from .._kernels.layouts import CompiledFeatures, network_table
from .._kernels.logs import Log
from .._kernels.replay import Replay
from .._kernels.tables import PolicyTable
from ..features import Raw
from .distributions import Distribution, Gaussian

PIECE = 2**20  # numbers in a temporary array
WIDTH = 16  # the most spans that the kernel takes at once, and the steps of each
FISHER_COPIES = 5  # of a Fisher matrix, while it is summed and solved
EVERY = slice(None)
ONE = np.ones(1)


class Weights(NamedTuple):
    """w_t for each row: `given`, or else the credit that a log of rewards assigns."""

    log: Log
    given: Array | None = None
    credit: int = 0
    baseline: bool = False

    def rows(self, count: int) -> Array:
        if self.given is not None:
            return self.given
        self.log.weights(self.credit, self.baseline, out := np.empty(count))
        return out


class Scores(ABC):
    """Of some episodes, for d parameters. Here episodes are in the order of the longest first."""

    workers: Threads = 1
    linear: bool | None = None  # as for a policy
    of_rows: Callable[[Indices], Array] | None = None  # (rows, d), if the user supplies them

    def __init__(self, spans: Spans, d: int) -> None:
        self.spans, self.n, self.d = spans, spans.n, d
        self.starts, self.lengths = spans.longest_first

    @abstractmethod
    def slopes(self, direction: Array, episodes: slice = EVERY, out: Array | None = None) -> Array:
        """direction · ψ_t for each row of some episodes."""

    @abstractmethod
    def fisher(self, episodes: slice = EVERY) -> Array:
        """Σ ψ_t ψ_tᵀ over every step of some episodes, (d, d)."""

    @abstractmethod
    def _fill_terms(self, weights: Weights, episodes: slice, out: Array) -> None:
        """Σ_t w_t ψ_t for each of some episodes, (d, some)."""

    @abstractmethod
    def _fill_scores(self, first_step: int, out: Array) -> None:
        """ψ_t of the first episodes from a step on, (d, steps, some), and zero past their ends."""

    def each_terms(self, weights: Weights, last_row: Array) -> Iterator[Array]:
        """Each episode's Σ_t w_t ψ_t above its entry of `last_row`, (d + 1, some), in pieces."""
        size = max(4, PIECE // (WIDTH * self.d)) * WIDTH
        weights = self._prepared(weights)
        for first in range(0, self.n, size):
            episodes = slice(first, min(first + size, self.n))
            out = np.empty((self.d + 1, episodes.stop - first))
            out[-1] = last_row[episodes]
            self._fill_terms(weights, episodes, out[:-1])
            yield out

    def terms(self, weights: Weights, last_row: Array) -> Array:
        """The same in one piece."""
        check.fits("The scores of these episodes", 16 * self.d * self.n)
        first, *others = self.each_terms(weights, last_row)
        return np.hstack([first, *others]) if others else first

    def each_stretch(self) -> Iterator[tuple[Array, Indices]]:
        """ψ_t, (d, steps, live), and its rows, (steps, live), from the last stretch to the first.

        Past its end, an episode has zero scores and repeats its last row.
        """
        check.fits("The scores of one step", 8 * self.d * self.n)
        end = int(self.lengths[0])
        while end > 0:
            first, live = self._stretch_before(end)
            self._fill_scores(first, scores := np.empty((self.d, end - first, live)))
            times = np.arange(first, end)[:, None]
            if self.lengths[live - 1] < end:
                times = np.minimum(times, self.lengths[:live] - 1)
            yield scores, self.starts[:live] + times
            end = first

    def _stretch_before(self, end: int) -> tuple[int, int]:
        """The first step of the longest stretch that stays in the cache, and the episodes then."""
        room, rising = PIECE // (8 * self.d), self._rising_lengths
        most = max(1, room // (self.n - int(rising.searchsorted(end))))
        if rising[0] >= end:
            return max(0, end - most), self.n
        firsts = np.arange(max(0, end - most), end)
        lives = self.n - rising.searchsorted(firsts, side="right")
        too_long = np.count_nonzero((end - firsts[:-1]) * lives[:-1] > room)
        return int(firsts[too_long]), int(lives[too_long])

    @cached_property
    def _rising_lengths(self) -> Indices:
        return self.lengths[::-1].copy()

    def _prepared(self, weights: Weights) -> Weights:
        return Weights(weights.log, weights.rows(self.spans.rows))

    def _new_fisher(self) -> Array:
        check.fits("The Fisher matrix of this many parameters", FISHER_COPIES * 8 * self.d**2)
        return np.zeros((self.d, self.d))


class KernelScores(Scores):
    """From a policy's kernel at θ, given each row's inputs and noise.

    If `by_step`, all episodes share their inputs, of which there is a row for each step.
    """

    def __init__(
        self,
        table: PolicyTable,
        theta: Array,
        inputs: Array,
        noise: Array,
        spans: Spans,
        by_step: bool = False,
    ) -> None:
        super().__init__(spans, len(theta))
        self.table, self.theta, self.by_step = table, theta, by_step
        self.inputs, self.noise = inputs, noise

    def slopes(self, direction: Array, episodes: slice = EVERY, out: Array | None = None) -> Array:
        rows = np.zeros(self.spans.rows) if out is None else out
        direction, places = np.ascontiguousarray(direction), self._stretches(episodes)
        in_threads(
            lambda part: self._replay(places[:, part]).slopes(direction, rows),
            _jobs(places[2], self.d),
            self.workers,
        )
        return rows

    def fisher(self, episodes: slice = EVERY) -> Array:
        d, places, lower = self.d, self._stretches(episodes), self._new_fisher()

        def of(part: slice) -> Array:
            self._replay(places[:, part]).add_fisher(out := np.zeros((d, d)))
            return out

        at_once = max(2, min(64, 8 * PIECE // d**2))
        # Each job has a matrix to clear and add, so none is very short.
        parts = _jobs(places[2], min(d * (1 + d // 32), MIN_THREADED_WORK // 400))
        for first in range(0, len(parts), at_once):
            lower += sum(in_threads(of, parts[first : first + at_once], self.workers))
        return lower + lower.T - np.diag(lower.diagonal())

    def _fill_terms(self, weights: Weights, episodes: slice, out: Array) -> None:
        places, rows = self._places[:, episodes], weights.rows(self.spans.rows)
        in_threads(
            lambda part: self._replay(places[:, part]).terms(rows, out[:, part]),
            _jobs(places[2], self.d),
            self.workers,
        )

    def _fill_scores(self, first_step: int, out: Array) -> None:
        self._replay(self._places[:, : out.shape[2]]).scores(first_step, out)

    @cached_property
    def _places(self) -> Indices:
        """(3, n): each episode's first row of `inputs`, and of `noise`, and its length."""
        self.inputs, self.noise = map(np.ascontiguousarray, (self.inputs, self.noise))
        return np.array([self.starts * (not self.by_step), self.starts, self.lengths])

    def _stretches(self, episodes: slice) -> Indices:
        """Where only steps matter, short spans fill the lanes however uneven the episodes are."""
        return self._every_stretch if episodes == EVERY else _cut(self._places[:, episodes])

    @cached_property
    def _every_stretch(self) -> Indices:
        return _cut(self._places)

    def _replay(self, places: Indices) -> Replay:
        return Replay(self.table, self.theta, self.inputs, self.noise, places)


class LinearScores(KernelScores):
    """ψ_t = (noise_t / σ²) ⊗ Φ_t, for outputs that are linear in θ with the `features` Φ."""

    def __init__(
        self,
        distribution: Distribution,
        theta: Array,
        features: Array,
        noise: Array,
        spans: Spans,
        by_step: bool = False,
    ) -> None:
        table, self._precisions = _linear(features.shape[1], distribution)
        super().__init__(table, theta, features, noise, spans, by_step)

    @classmethod
    def given(cls, scores: Array, spans: Spans) -> "LinearScores":
        """Scores are their own features, under a noise and a σ of 1."""
        ones = np.ndarray((spans.rows, 1), np.float64, ONE, 0, (0, 0))  # quicker than broadcast_to
        self = cls(STANDARD, np.zeros(scores.shape[1]), scores, ones, spans)
        self.of_rows = scores.__getitem__
        return self

    def _prepared(self, weights: Weights) -> Weights:
        return super()._prepared(weights) if self._precisions is None else weights

    def _fill_terms(self, weights: Weights, episodes: slice, out: Array) -> None:
        """Along the rows, which spares making lanes, and working out all the weights first."""
        if self._precisions is None:
            return super()._fill_terms(weights, episodes, out)
        log, given, credit, baseline = weights
        arguments = credit, baseline, given, self.inputs, self.by_step, self.noise, self._precisions
        in_threads(
            lambda part: log.linear_terms(*arguments, episodes.start + part.start, out[:, part]),
            _jobs(self.lengths[episodes], self.d, most=16),  # each reads all the returns
            self.workers,
        )


class ComputedScores(Scores):
    """From a Python function that gives the scores of some rows, (rows, d)."""

    of_rows: Callable[[Indices], Array]

    def __init__(self, of_rows: Callable[[Indices], Array], spans: Spans, d: int) -> None:
        super().__init__(spans, d)
        self.of_rows = of_rows
        if spans.rows * d <= 16 * PIECE:  # few enough to keep for every pass
            self.of_rows = of_rows(np.arange(spans.rows)).__getitem__

    def slopes(self, direction: Array, episodes: slice = EVERY, out: Array | None = None) -> Array:
        slopes = np.zeros(self.spans.rows) if out is None else out
        for rows, _, scores in self._pieces(episodes):
            slopes[rows] = product(scores, direction[:, None])[:, 0]
        return slopes

    def fisher(self, episodes: slice = EVERY) -> Array:
        fisher = self._new_fisher()
        for _, _, scores in self._pieces(episodes):
            fisher += product(scores.T, scores)
        return fisher

    def _fill_terms(self, weights: Weights, episodes: slice, out: Array) -> None:
        out[:], given = 0, weights.rows(self.spans.rows)
        for rows, owners, scores in self._pieces(episodes):
            firsts = np.flatnonzero(np.diff(owners, prepend=-1))
            out[:, owners[firsts]] += np.add.reduceat(scores * given[rows, None], firsts).T

    def _fill_scores(self, first_step: int, out: Array) -> None:
        steps, live = first_step + np.arange(out.shape[1])[:, None], out.shape[2]
        out[:], taken = 0, steps < self.lengths[:live]
        out[:, taken] = self.of_rows((self.starts[:live] + steps)[taken]).T

    def _pieces(self, episodes: slice) -> Iterator[tuple[Indices, Indices, Array]]:
        """Some rows, the place among the `episodes` of each, and their scores."""
        lengths, size = self.lengths[episodes], max(1, PIECE // self.d)
        rows = ranges(self.starts[episodes], lengths)
        owners = np.arange(len(lengths)).repeat(lengths)
        for first in range(0, len(rows), size):
            some = slice(first, first + size)
            yield rows[some], owners[some], self.of_rows(rows[some])


STANDARD = Gaussian(1, 1.0)


@lru_cache(maxsize=16)
@check.in_range("sigma")
def _linear(features: int, distribution: Distribution) -> tuple[PolicyTable, Array | None]:
    """The kernel of one layer, and 1 / σ² unless σ is learned."""
    check.integer("the number of features", features, 1, check.MAX_PARAMETERS)
    outputs, sigmas = distribution.outputs, distribution.initial_sigmas
    head, raw = distribution.head(outputs * features), CompiledFeatures(Raw.kind, features)
    table = network_table(features, raw, [outputs], False, head, sigmas)
    return table, None if distribution.n_parameters else sigmas**-2.0


def _jobs(lengths: Indices, cost: int, most: int | None = None) -> list[slice]:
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


def _cut(places: Indices) -> Indices:
    """Each span as several of at most `WIDTH` steps."""
    counts = -(-places[2] // WIDTH)
    short = places.repeat(counts, axis=1)
    first_rows, lengths, skipped = short[:2], short[2], WIDTH * ranges(0, counts)
    first_rows += skipped
    lengths[:] = np.minimum(lengths - skipped, WIDTH)
    return short
