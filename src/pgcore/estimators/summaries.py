"""What an estimator keeps of a batch: enough to merge it with another, whatever their sizes.

Each is made from `columns`, (d + 1, n): d numbers for each of n episodes, then their returns. The
array is centred in place.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Protocol, Self

import numpy as np
import scipy.linalg

from .._base import checks as check
from .._base.checks import Array
from .._base.errors import DivergenceError
from .._base.linalg import least_norm
from .._kernels import summaries as kernel
from .estimate import Estimate

EPSILON = float(np.finfo(float).eps)
# Steps such as Adam's make any gradient full size, so one that is only rounding must be exactly 0.
ROUNDING = 16 * EPSILON  # of returns that count as equal
NO_GRADIENT = 1e-9  # of such returns, where a score of up to a million multiplies that rounding


class Sums(Protocol):
    def merge(self, other: Self) -> Self: ...

    def estimate(self) -> Estimate: ...


class Summary:
    """What an estimator's `summarize` keeps of some episodes. Its size is bounded."""

    def __init__(self, sums: Sums, source: str, episodes: int) -> None:
        self._sums, self._source, self.episodes = sums, source, episodes

    def merge(self, other: "Summary") -> "Summary":
        """The summary of both batches."""
        check.instance("other", other, Summary, "a summary")
        if other._source != self._source:
            raise ValueError(f"a summary by {self._source} cannot take in one by {other._source}.")
        return Summary(self._sums.merge(other._sums), self._source, self.episodes + other.episodes)

    def estimate(self) -> Estimate:
        """The gradient from all the episodes so far."""
        return self._sums.estimate()

    def __repr__(self) -> str:
        return f"<Summary of {self.episodes:,} episodes by {self._source}>"


@dataclass(slots=True)
class Average:
    """The mean of the episodes' terms."""

    count: int
    mean: Array
    squares: Array  # summed about the mean

    @classmethod
    def of(cls, columns: Array) -> Self:
        return cls.of_groups(kernel.moments(np.ascontiguousarray(columns)), columns.shape[1], 0)

    @classmethod
    def of_pieces(cls, pieces: Iterable[Array]) -> "Average":
        return reduce(Average.merge, map(cls.of, pieces))

    @classmethod
    def of_groups(cls, moments: Array, count: int, group: int) -> Self:
        """From each group's mean and sum of squares in turn. The last group has the remainder."""
        moments = _check_finite(kernel.pool(moments, count, group) if len(moments) > 2 else moments)
        return cls(count, moments[0], moments[1])

    def merge(self, other: Self) -> Self:
        count, mean, gap = _pool(self, other)
        return type(self)(count, mean, self.squares + other.squares + gap**2)

    def estimate(self) -> Estimate:
        gradient, mean_return = self.mean[:-1].copy(), self.mean.item(-1)
        if _equal_returns(self.squares.item(-1), mean_return, self.count):
            gradient[abs(gradient) <= NO_GRADIENT * abs(mean_return)] = 0
        return Estimate(gradient, self.standard_error, self.count, mean_return)

    def standard_error(self) -> Array:
        n, squares = self.count, self.squares[:-1]
        return np.sqrt(squares / (n * (n - 1.0))) if n > 1 else np.full_like(squares, np.inf)


@dataclass(slots=True)
class Regression:
    """The least-squares weights of the returns on the other rows and a constant.

    The variance is the jackknife's. The classical formula assumes that the residuals are alike
    for all episodes, and here they grow with the score.
    """

    count: int
    mean: Array
    factor: Array  # Rᵀ, where QR is the centred data
    weights: Array
    rank: int
    paired: bool  # whether episodes 2k and 2k + 1 have a constant of their own
    data: Array | None  # centred; kept until the variance is wanted, which for most steps is never
    known_variance: Array | None = None

    @classmethod
    def of(cls, columns: Array, paired: bool = False) -> Self:
        count = columns.shape[1]
        check.fits("A regression on this many episodes and parameters", 16 * columns.size)
        differences = columns[:, 1::2] - columns[:, : count - 1 : 2] if paired else None
        moments = _check_finite(kernel.moments(columns))
        data, mean, squares = columns, moments[0], moments[1]
        if differences is not None:
            data, squares = differences, np.square(differences[-1:]).sum(axis=1)
        if _equal_returns(squares.item(-1), mean.item(-1), count):
            data[-1] = 0
        factor = kernel.triangulate(data)
        return cls(count, mean, factor, *_solve(factor, count), paired, data)

    def variance(self) -> Array:
        if (data := self.data) is not None:
            self.known_variance, self.data = self._jackknife(data), None
        assert self.known_variance is not None
        return self.known_variance

    def merge(self, other: Self) -> Self:
        count, mean, gap = _pool(self, other)
        stacked = np.column_stack([self.factor, other.factor, gap * (not self.paired)])
        factor = kernel.triangulate(stacked)
        # Large batches from one distribution contribute in proportion to their sizes.
        large = [part for part in (self, other) if part.count >= 10 * len(self.weights)] or [self]
        per_episode = sum(p.count**2 * p.variance() for p in large) / sum(p.count for p in large)
        variance = np.asarray(per_episode / count)
        return type(self)(count, mean, factor, *_solve(factor, count), self.paired, None, variance)

    def estimate(self) -> Estimate:
        numbers = self.count, self.mean.item(-1), self.rank
        return Estimate(self.weights.copy(), self.standard_error, *numbers, self.fitted_spread)

    def standard_error(self) -> Array:
        return np.sqrt(self.variance())

    def _jackknife(self, data: Array) -> Array:
        if self.rank + (not self.paired) >= data.shape[1]:  # the fit passes through every episode
            return np.full_like(self.weights, np.inf)
        tolerance = _tolerance(self.factor, self.count)
        inverse = kernel.invert(self.factor, tolerance)
        if inverse is None:
            inverse = np.ascontiguousarray(scipy.linalg.pinv(self.factor[:-1], rtol=tolerance))
        return kernel.jackknife(data, inverse, self.factor[-1].dot(inverse), not self.paired)

    def fitted_spread(self) -> float:
        """The standard deviation of the fitted returns, which on scores is √(wᵀFw)."""
        return float(check.norm(self.weights.dot(self.factor[:-1])) / (self.count - 1) ** 0.5)


@dataclass(slots=True)
class GrowingRegression:
    """A regression on batches of any size. Small ones wait until a jackknife has enough."""

    settled: Regression | None
    waiting: Array

    @classmethod
    def of(cls, columns: Array, settled: Regression | None = None) -> Self:
        if _check_finite(columns).shape[1] < max(1000, 20 * len(columns)):
            return cls(settled, columns)
        fit = Regression.of(columns)
        fit.variance()  # so that it need not keep the episodes
        return cls(_both(settled, fit), np.empty((len(columns), 0)))

    def merge(self, other: Self) -> Self:
        return self.of(np.hstack([self.waiting, other.waiting]), _both(self.settled, other.settled))

    def estimate(self) -> Estimate:
        rest = Regression.of(self.waiting.copy()) if self.waiting.size else None
        total = _both(self.settled, rest)
        if total is None or total.count < 2:
            raise ValueError("a regression needs at least 2 episodes, got 1.")
        return total.estimate()


def _both(a: Regression | None, b: Regression | None) -> Regression | None:
    return a.merge(b) if a and b else a or b


def _equal_returns(squares: float, mean: float, count: int) -> bool:
    return count > 1 and math.sqrt(squares / count) <= ROUNDING * abs(mean)


def _check_finite(moments: Array) -> Array:
    if not check.all_finite(moments):
        raise DivergenceError("the returns or scores are too large to square.")
    return moments


def _pool(a: Average | Regression, b: Average | Regression) -> tuple[int, Array, Array]:
    """The joint count and mean, and the vector whose square the joint scatter gains."""
    count, difference = a.count + b.count, b.mean - a.mean
    share = b.count / count
    return count, a.mean + share * difference, np.sqrt(a.count * share) * difference


def _tolerance(factor: Array, count: int) -> float:
    return 10 * EPSILON * max(count, len(factor) - 1)


def _solve(factor: Array, count: int) -> tuple[Array, int]:
    """The weights of least norm, and the rank."""
    inverse = kernel.invert(factor, tolerance := _tolerance(factor, count))
    if inverse is None:
        return least_norm(factor[:-1].T, factor[-1], tolerance)
    return factor[-1].dot(inverse), len(factor) - 1
