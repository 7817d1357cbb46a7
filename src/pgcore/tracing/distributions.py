"""The methods of `numpy.random.Generator`, from a fixed count of uniform and normal numbers.

They are written in NumPy, so that the same lines serve traced code and `compile=False`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from .._base import checks as check
from .arrays import concrete, elementwise, is_symbolic, owned
from .foreign import from_python
from .functions import negation, require
from .symbols import Symbol, is_number, real, record
from .syntax import item

LARGEST_INVERTED = 30  # Poisson mean, as in variates.pyx
LOOSE_SUM = 1e-4  # by which probabilities in float32 may miss 1
TAIL = 10  # standard deviations, beyond which no uniform number of 52 bits reaches


class Distributions:
    def _draw(self, normal: bool) -> Any:
        raise NotImplementedError

    def _otherwise(self, name: str) -> Any:
        """The method for what cannot be compiled."""
        raise NotImplementedError

    def _standard(self, normal: bool, size: Any, *parameters: Any) -> Any:
        if size is None and all(map(is_number, parameters)):
            return self._draw(normal)
        shape = np.broadcast_shapes(*(map(np.shape, parameters) if size is None else [size]))
        count = check.integer("the number of draws", math.prod(shape), 0, check.MAX_OPERATIONS)
        return owned(np.reshape([self._draw(normal) for _ in range(count)], shape)[()], "O")

    def _variates(self, name: str, size: Any, *parameters: Any) -> Any:
        """Of the distribution of that name in variates.pyx."""
        uniforms = self._standard(False, size, *parameters)
        return _each(lambda *x: _variate(name, *x), uniforms, *parameters)

    def random(self, size: Any = None, dtype: Any = None) -> Any:
        return self._standard(False, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return _array(low) + (_array(high) - _array(low)) * self._standard(False, size, low, high)

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Any:
        return self._standard(True, size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        least = scale if is_number(scale) else np.min(_array(scale))
        require(negation(least < 0), ValueError("scale must not be negative."))
        deviation = _array(scale) * self._standard(True, size, loc, scale)
        return deviation if type(loc) in (int, float) and loc == 0 else _array(loc) + deviation

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return np.exp(self.normal(mean, sigma, size))

    def multivariate_normal(self, mean: Any, cov: Any, size: Any = None) -> Any:
        if is_symbolic(cov):
            return self._otherwise("multivariate_normal")
        variances, axes = np.linalg.eigh(concrete(cov))
        shape = (*np.broadcast_shapes(() if size is None else size), len(variances))
        return _array(mean) + self._standard(True, shape) @ (axes * np.sqrt(variances.clip(0))).T

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return -_array(scale) * np.log(1 - self._standard(False, size, scale))

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        twice = 2 * self._standard(False, size, loc, scale)
        return _array(loc) - np.copysign(_array(scale), twice - 1) * np.log(1 - twice % 1)

    def weibull(self, a: Any, size: Any = None) -> Any:
        return self.exponential(np.ones(np.shape(a)), size) ** (1 / _array(a))

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Any:
        return np.sqrt(self.exponential(2 * _array(scale) ** 2, size))

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        u = self._standard(False, size, left, mode, right)
        left, mode, right = map(_array, (left, mode, right))
        rising = left + np.sqrt(u * (right - left) * (mode - left))
        falling = right - np.sqrt((1 - u) * (right - left) * (right - mode))
        return _chosen(rising < mode, rising, falling)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        size = np.broadcast_shapes(np.shape(shape), np.shape(scale)) if size is None else size
        return _array(scale) * self._variates("gamma", size, shape)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return self._variates("beta", size, a, b)

    def standard_t(self, df: Any, size: Any = None) -> Any:
        half = _array(df) / 2
        return self._standard(True, size, df) / np.sqrt(self.gamma(half, 1 / half, size))

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = None,
        endpoint: bool = False,
    ) -> Any:
        low, high = map(_array, (0, low) if high is None else (low, high))
        drawn = np.floor((high + endpoint - low) * self._standard(False, size, low, high))
        return _whole(low + drawn)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return _whole(self._variates("binomial", size, n, p))

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return _whole(self._variates("poisson", size, lam))

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self.poisson(self.gamma(n, 1 / _array(p) - 1, size))

    def geometric(self, p: Any, size: Any = None) -> Any:
        with np.errstate(divide="ignore"):
            return _whole(1 + np.floor(self.exponential(-1 / np.log1p(-_array(p)), size)))

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        count = len(a) if isinstance(a, list | tuple | range) or np.ndim(a) else a
        if not (replace or size is None):
            if p is not None:
                return self._otherwise("choice")(a, size, replace, p)
            index = self._distinct(count, size)
        elif p is None:
            index = self.integers(count, size=size)
        else:
            index = self._weighted(count, size, _array(p))
        if type(index) is Symbol and type(count) is int:
            index.choices = count
        if count is a:
            return index
        options = a if size is None else _array(a)
        return item(options, index) if is_symbolic(index) else options[index]

    def _weighted(self, count: int, size: Any, p: Any) -> Any:
        if np.shape(p) != (count,):
            raise ValueError(f"p must have shape ({count},), got {np.shape(p)}.")
        cumulative = np.cumsum(p)
        valid = np.all(p >= 0) & (abs(cumulative[-1] - 1) < LOOSE_SUM)
        require(valid, ValueError("p must be probabilities that sum to 1."))
        return np.searchsorted(cumulative[:-1], self.random(size), "right")

    def _distinct(self, count: int, size: Any) -> Any:
        """Each is drawn from those that are left, and then moved past the earlier ones."""
        wanted = check.integer(
            "the size of a choice", math.prod(np.broadcast_shapes(size)), 0, count
        )
        drawn = [self.integers(count - i) for i in range(wanted)]
        for i in reversed(range(wanted)):
            drawn[i + 1 :] = [later + (later >= drawn[i]) for later in drawn[i + 1 :]]
        return _array(drawn).reshape(size)

    def shuffle(self, x: Any) -> None:
        x[:] = self.permutation(x)

    def permutation(self, x: Any) -> Any:
        return self.choice(x, len(x) if np.ndim(x) else x, replace=False)


def _variate(name: str, uniform: Any, *parameters: Any) -> Any:
    if type(uniform) is not Symbol:
        function = from_python(f"{name}_variate", 1 + len(parameters))
        if math.isnan(drawn := function(uniform, *parameters)):
            raise ValueError(f"rng.{name} cannot take {', '.join(map(str, parameters))}.")
        return drawn
    if name == "poisson" and not is_symbolic(parameters) and 0 <= parameters[0] <= LARGEST_INVERTED:
        (mean,) = parameters
        cumulative = scipy.special.pdtr(np.arange(mean + TAIL * (math.sqrt(mean) + 2)), mean)
        return np.searchsorted(cumulative[cumulative < 1 - 2.0**-53], uniform, "right")
    drawn = record(f"{name}_variate", uniform, *map(real, parameters))
    require(drawn == drawn, ValueError(f"rng.{name} cannot take these parameters."))
    return drawn


def _array(x: Any) -> Any:
    return owned(np.asarray(x), "O") if isinstance(x, list | tuple | range) else x


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    if is_symbolic(arrays):
        return elementwise(function, *arrays)
    return np.vectorize(function, otypes=[float])(*arrays)[()]


def _chosen(condition: Any, a: Any, b: Any) -> Any:
    chosen = np.where(condition, a, b)
    return chosen[()] if isinstance(chosen, np.ndarray) else chosen


def _whole(x: Any) -> Any:
    return x if is_symbolic(x) else np.asarray(x).astype(np.int64)[()]
