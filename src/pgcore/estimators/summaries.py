"""What an estimator keeps of a batch: enough to merge it with another, whatever their sizes.

Each is made from `columns`, (d + 1, n): d numbers for each of n episodes, then their returns. The
array is centred in place.
"""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import scipy.linalg

from .._checks import Array
from .._kernels import summaries as kernel
from .estimate import Estimate

EPSILON = float(np.finfo(float).eps)


class Summary(Protocol):
    def merge(self, other: Self) -> Self: ...

    def estimate(self) -> Estimate: ...


@dataclass(slots=True)
class Average:
    """The mean of the episodes' terms."""

    count: int
    mean: Array
    squares: Array  # summed about the mean

    @classmethod
    def of(cls, columns: Array) -> Self:
        moments = kernel.centre(columns)
        return cls(columns.shape[1], moments[0], moments[1])

    def merge(self, other: Self) -> Self:
        count, mean, gap = _pool(self, other)
        return type(self)(count, mean, self.squares + other.squares + gap**2)

    def estimate(self) -> Estimate:
        n, squares = self.count, self.squares[:-1]
        error = np.sqrt(squares / (n * (n - 1.0))) if n > 1 else np.full_like(squares, np.inf)
        return Estimate(self.mean[:-1], error, n, float(self.mean[-1]))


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
    variance: Array

    @classmethod
    def of(cls, columns: Array) -> Self:
        count, mean = columns.shape[1], kernel.centre(columns)[0]
        factor = kernel.triangulate(columns)
        weights, rank, inverse = _solve(factor, count)
        return cls(count, mean, factor, weights, rank, kernel.jackknife(columns, inverse, weights))

    def merge(self, other: Self) -> Self:
        count, mean, gap = _pool(self, other)
        factor = kernel.triangulate(np.column_stack([self.factor, other.factor, gap]))
        weights, rank, _ = _solve(factor, count)
        # Large batches from one distribution contribute in proportion to their sizes.
        variance = sum((part.count / count) ** 2 * part.variance for part in (self, other))
        return type(self)(count, mean, factor, weights, rank, np.asarray(variance))

    def estimate(self) -> Estimate:
        error = np.sqrt(self.variance)
        return Estimate(self.weights, error, self.count, float(self.mean[-1]), self.rank)


def _pool(a: Average | Regression, b: Average | Regression) -> tuple[int, Array, Array]:
    """The joint count and mean, and the vector whose square the joint scatter gains."""
    count, difference = a.count + b.count, b.mean - a.mean
    share = b.count / count
    return count, a.mean + share * difference, np.sqrt(a.count * share) * difference


def _solve(factor: Array, count: int) -> tuple[Array, int, Array]:
    """The weights of least norm, the rank, and the pseudo-inverse that gave them."""
    d = len(factor) - 1
    tolerance = 10 * EPSILON * max(count, d)
    inverse, rank = kernel.invert(factor, tolerance), d
    if inverse is None:
        pseudo, rank = scipy.linalg.pinv(factor[:-1], rtol=tolerance, return_rank=True)
        inverse = np.ascontiguousarray(pseudo)
    return factor[-1].dot(inverse), int(rank), inverse
