"""The `rng` of a simulator. All its distributions come from uniform and normal numbers."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import scipy

from .._base import checks as check
from .._base.checks import Array
from .arrays import concrete, elementwise, is_symbolic, owned
from .errors import refusal
from .functions import either
from .loops import MAX_DRAWS, repeat_while
from .symbols import Symbol, current, record
from .syntax import item

DRAWS = 0  # the buffer of random numbers
LARGEST_TABULATED, LARGEST_SUMMED = 1e6, 700.0  # Poisson's means; beyond the last, e^−λ underflows
TAIL = 10  # standard deviations, beyond which no uniform number of 52 bits reaches


class Distributions:
    """With the arguments of `numpy.random.Generator`. Discrete ones invert their distribution."""

    def _draw(self, normal: bool) -> Any:
        raise NotImplementedError

    def _otherwise(self, name: str) -> Any:
        """The method for what cannot be compiled."""
        raise NotImplementedError

    def _standard(self, normal: bool, size: Any, *parameters: Any) -> Any:
        shape = (
            np.broadcast_shapes(*map(np.shape, parameters))
            if size is None
            else np.broadcast_shapes(size)
        )
        count = check.integer("the number of draws", math.prod(shape), 0, MAX_DRAWS)
        return owned(np.reshape([self._draw(normal) for _ in range(count)], shape)[()], "O")

    def random(self, size: Any = None) -> Any:
        return self._standard(False, size)

    def standard_normal(self, size: Any = None) -> Any:
        return self._standard(True, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return _array(low) + (_array(high) - _array(low)) * self._standard(False, size, low, high)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        deviation = _array(scale) * self._standard(True, size, loc, scale)
        return deviation if type(loc) in (int, float) and loc == 0 else _array(loc) + deviation

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return np.exp(self.normal(mean, sigma, size))

    def multivariate_normal(self, mean: Any, cov: Any, size: Any = None) -> Any:
        if is_symbolic(cov):
            return self._otherwise("multivariate_normal with a simulated covariance")
        variances, axes = np.linalg.eigh(concrete(cov))
        shape = (*np.broadcast_shapes(() if size is None else size), len(variances))
        return _array(mean) + self._standard(True, shape) @ (axes * np.sqrt(variances.clip(0))).T

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return -_array(scale) * np.log(1 - self._standard(False, size, scale))

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        twice = 2 * self._standard(False, size, loc, scale)
        return _array(loc) - np.copysign(1.0, twice - 1) * _array(scale) * np.log(1 - twice % 1)

    def integers(self, low: Any, high: Any = None, size: Any = None, endpoint: bool = False) -> Any:
        low, high = map(_array, (0, low) if high is None else (low, high))
        drawn = np.floor((high + endpoint - low) * self._standard(False, size, low, high))
        return _whole(low + drawn)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        if not replace:
            return self._otherwise("choice")(a, size, replace, p)
        count = len(a) if isinstance(a, list | tuple | range) or np.ndim(a) else a
        if p is None:
            index = self.integers(count, size=size)
        elif np.shape(p) != (count,):
            raise ValueError(f"p must have shape ({count},), got {np.shape(p)}.")
        else:
            index = np.searchsorted(np.cumsum(_array(p))[:-1], self.random(size), "right")
        if type(index) is Symbol and type(count) is int:
            index.choices = count
        if count is a:
            return index
        options = a if size is None else _array(a)
        return item(options, index) if is_symbolic(index) else options[index]

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        def one(u: Any, n: Any, p: Any) -> Any:
            q = np.minimum(p, 1 - p)  # counting the rarer outcome keeps (1 − q)ⁿ in range
            count = _by_summing(
                u, (1 - q) ** n, lambda k: np.maximum(n - k + 1, 0) / k * q / (1 - q)
            )
            return np.where(p > 0.5, n - count, count)

        if not is_symbolic(n) and np.max(n) > LARGEST_SUMMED:
            return self._otherwise("binomial")(n, p, size)
        return _whole(_each(one, self._standard(False, size, n, p), n, p))

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        def one(u: Any, mean: Any) -> Any:
            if type(mean) is Symbol:
                return _by_summing(u, np.exp(-mean), lambda k: mean / k)
            return np.searchsorted(_poisson_table(float(mean)), u, "right")

        if not is_symbolic(lam) and not np.all(
            (_array(lam) >= 0) & (_array(lam) <= LARGEST_TABULATED)
        ):
            return self._otherwise("poisson")(lam, size)
        return _whole(_each(one, self._standard(False, size, lam), lam))


def _array(x: Any) -> Any:
    return owned(np.asarray(x), "O") if isinstance(x, list | tuple | range) else x


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    return (
        elementwise(function, *arrays) if is_symbolic(arrays) else np.vectorize(function)(*arrays)
    )


def _whole(x: Any) -> Any:
    return x if is_symbolic(x) else np.asarray(x).astype(np.int64)[()]


@lru_cache(maxsize=64)
def _poisson_table(mean: float) -> Array:
    cumulative = scipy.special.pdtr(np.arange(mean + TAIL * (math.sqrt(mean) + 2)), mean)
    return np.asarray(cumulative[cumulative < 1 - 2.0**-53])


def _by_summing(u: Any, first: Any, ratio: Callable[[Any], Any]) -> Any:
    """The count whose cumulative probability passes u. P(0) is `first`, P(k) / P(k − 1) `ratio`."""
    if type(u) is Symbol:
        usable = (first >= math.exp(-LARGEST_SUMMED)) & (first <= 1)
        current().failed = either(current().failed, np.logical_not(usable))

    def unfinished(state: tuple[Any, Any, Any]) -> Any:
        _, probability, cumulative = state
        return (cumulative <= u) & (probability > 0)

    def next_count(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        count, probability, cumulative = state
        probability = probability * ratio(count + 1)
        return (
            count + (unfinished(state) & (probability > 0)),
            probability,
            cumulative + probability,
        )

    most = int(LARGEST_SUMMED + TAIL * math.sqrt(LARGEST_SUMMED))
    return repeat_while(most, next_count, (0.0, first, first), unfinished)[0]


class TracedGenerator(Distributions):
    def _draw(self, normal: bool) -> Any:
        row = current().reserve([normal])
        if type(row) is Symbol:
            return record("draw", row, detail=DRAWS)
        return record("input", detail=(DRAWS, int(row)))

    def _otherwise(self, name: str) -> Any:
        known = ", ".join(name for name in vars(Distributions) if not name.startswith("_"))
        raise refusal(f"rng.{name} cannot be compiled in this form. Build it from {known}.")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.random.Generator, name):
            raise AttributeError(f"rng is like a numpy.random.Generator, which has no {name!r}.")
        return self._otherwise(name)


class PythonGenerator(Distributions, np.random.Generator):  # type: ignore[misc]
    """Gives the numbers of the compiled code. What that lacks is NumPy's own, seeded from them."""

    def __init__(self, draw: Callable[[bool], Any]) -> None:
        np.random.Generator.__init__(self, np.random.SFC64(0))
        self._draw = draw  # type: ignore[method-assign,assignment]

    def _otherwise(self, name: str) -> Any:
        return getattr(np.random.default_rng(int(self._draw(False) * 2**52)), name)

    def __getattribute__(self, name: str) -> Any:
        numpys = name in vars(np.random.Generator) and name not in vars(Distributions)
        return (
            self._otherwise(name) if numpys and name[0] != "_" else super().__getattribute__(name)
        )
