"""A control law's parameters, with their names, bounds and scales, and θ as the methods see it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base import checks as check
from .._base.checks import Array
from ..tracing.layout import Layout, from_parts, maker_of, parts_of


class Parameters:
    """θ is each value over its scale, in the order in which they were given."""

    def __init__(self, values: Any, bounds: Any, scales: Any) -> None:
        values = as_arrays(values, "theta")
        self.layout = Layout.of(values, "theta")
        self.size = check.integer("the size of theta", self.layout.size, 1, check.MAX_WIDTH)
        self._shapes = {name: part.shape for name, part in self.layout.parts} or {None: self.layout.shape}
        self.scales = self._for_each("scales", scales, 1.0)
        if not np.all((self.scales > 0) & (self.scales < np.inf)):
            raise ValueError(f"scales must be positive and finite, got {scales!r}.")
        low, high = self._sides(bounds)
        first = check.finite_array("theta", self.layout.flatten(values, "theta"))
        if not np.all((low <= first) & (first <= high)):
            raise ValueError(f"theta must lie within the bounds, got {values!r} and {bounds!r}.")
        self.bounds = None if bounds is None else self._scaled(low, high)
        self.first = self.theta_of(values)

    def values(self, theta: Array) -> Any:
        return self.layout.of_row(theta[..., : self.size] * self.scales, typed=False)

    def theta_of(self, values: Any) -> Array:
        numbers = check.finite_array("values", self.layout.flatten(as_arrays(values, "values"), "values"))
        theta = numbers / self.scales
        if self.bounds is None:
            return theta
        inside = theta.clip(*self.bounds)  # a value on its bound may have been rounded past it
        return np.where(np.isclose(inside, theta, rtol=1e-15, atol=0), inside, theta)

    def _scaled(self, low: Array, high: Array) -> tuple[Array, Array]:
        """So that no rounding of θ times the scale passes a bound."""
        least, most = low / self.scales, high / self.scales
        least = np.where(least * self.scales < low, np.nextafter(least, np.inf), least)
        most = np.where(most * self.scales > high, np.nextafter(most, -np.inf), most)
        return np.minimum(least, most), most

    def _sides(self, bounds: Any) -> list[Array]:
        if bounds is None:
            return [np.full(self.size, side) for side in (-np.inf, np.inf)]
        pairs = bounds if isinstance(bounds, Mapping) else {None: bounds}
        for pair in pairs.values():
            numbers = isinstance(pair, list) and not any(map(np.ndim, pair))
            if not ((isinstance(pair, tuple) or numbers) and len(pair) == 2):
                raise ValueError(
                    "bounds must be a tuple (low, high), or a dict from a name to one, and not a "
                    f"pair for each parameter. Got {bounds!r}."
                )
        sides = ({name: pair[i] for name, pair in pairs.items()} for i in (0, 1))
        return [self._for_each("bounds", x.get(None, x), default) for x, default in zip(sides, (-np.inf, np.inf), strict=True)]

    def _for_each(self, what: str, given: Any, default: float) -> Array:
        """From one number, from one for each parameter, or from a dict with some of the names."""
        if not isinstance(given, Mapping):
            array = check.real_array(what, default if given is None else given)
            return _filled(what, array, (self.size,) if array.ndim < 2 else self.layout.shape)
        if unknown := given.keys() - self._shapes.keys():
            raise ValueError(f"{what} names {sorted(unknown)}, which theta does not.")
        parts = (_filled(what, given.get(name, default), shape) for name, shape in self._shapes.items())
        return np.concatenate(list(parts))


def as_arrays(values: Any, name: str) -> Any:
    """Floats in an array, or in a dict, named tuple or dataclass of arrays."""
    parts = None if type(values) in (list, tuple) else parts_of(values)
    if parts is None:
        return check.real_array(name, values).reshape(np.shape(values))[()]
    return from_parts(maker_of(values), {key: check.real_array(f"{name}[{key!r}]", x)[()] for key, x in parts.items()})


def _filled(what: str, given: Any, shape: tuple[int, ...]) -> Array:
    array = check.real_array(what, given)
    if array.shape not in ((), shape):
        raise ValueError(f"{what} must be one number or have shape {shape}, got {array.shape}.")
    return np.broadcast_to(array, shape).flatten()
