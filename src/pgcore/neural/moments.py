"""Running statistics, by which a network's inputs and targets lose their units."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._base import checks as check
from .._base.checks import Array
from .._base.errors import DivergenceError

FARTHEST = 10  # scales from the origin, so that a rare value, such as a one-hot's, is not huge
ROUNDING = 1e-7  # of single precision; a column whose range is below it counts as constant


class Scaling(NamedTuple):
    """A column that has never varied has the scale 1."""

    origin: Array
    scale: Array
    constant: NDArray[np.bool_]

    def __call__(self, rows: Array) -> Array:
        return (rows - self.origin) / self.scale


class Moments(NamedTuple):
    """Of each column of all the rows so far."""

    rows: Array
    mean: Array
    variance: Array
    low: Array
    high: Array

    @classmethod
    @check.in_range("the episodes' states or rewards", DivergenceError)
    def of(cls, rows: Array, earlier: Array | None = None) -> Self:
        """`earlier` is `numpy.array` of the moments before. They merge as in Chan et al. (1979)."""
        n, mean, variance = np.full(rows.shape[1], float(len(rows))), rows.mean(0), rows.var(0)
        if earlier is None or not earlier[0, 0]:
            return cls(n, mean, variance, rows.min(0), rows.max(0))
        old = cls(*earlier)
        share, gap = n / (n + old.rows), mean - old.mean
        variance = (1 - share) * (old.variance + share * gap**2) + share * variance
        low, high = np.minimum(old.low, rows.min(0)), np.maximum(old.high, rows.max(0))
        return cls(n + old.rows, old.mean + share * gap, variance, low, high)

    @classmethod
    def empty(cls, columns: int) -> Array:
        return np.zeros((len(cls._fields), columns))

    def scaling(self, centred: bool = True) -> Scaling:
        """To a root mean square of 1, around the mean if `centred` and else around 0."""
        origin = self.mean * centred
        spread = np.hypot(np.sqrt(self.variance), self.mean - origin)
        farthest = np.maximum(self.high - origin, origin - self.low)
        constant = farthest <= ROUNDING * abs(origin)
        scale = np.where(constant, 1, np.maximum(spread, farthest / FARTHEST))
        return Scaling(origin, scale, constant)
