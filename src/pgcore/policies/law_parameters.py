"""A control law's parameters, with their names, bounds and scales, and θ as the methods see it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base import checks as check
from .._base.bounds import box_of
from .._base.checks import Array
from ..tracing.layout import Layout, from_parts, maker_of, parts_of

FREE = -np.inf, np.inf


class Parameters:
    """θ is each value over its scale, in the order in which they were given."""

    def __init__(self, values: Any, bounds: Any, scales: Any) -> None:
        values = as_arrays(values, "theta")
        self.layout = Layout.of(values, "theta")
        self.size = check.integer("the size of theta", self.layout.size, 1, check.MAX_WIDTH)
        self.scales = self._scales(scales)
        if self.scales.min() <= 0:
            raise ValueError(f"scales must be positive, got {scales!r}.")
        low, high = self._box(bounds)
        first = check.finite_array("theta", self.layout.flatten(values, "theta"))
        if not np.all((low <= first) & (first <= high)):
            raise ValueError(f"theta must lie within the bounds, got {values!r} and {bounds!r}.")
        self.bounds = None if bounds is None else self._scaled(low, high)
        self.first = self.theta_of(values)

    @check.in_range("theta and scales")
    def values(self, theta: Array) -> Any:
        return self.layout.of_row(theta[..., : self.size] * self.scales, typed=False)

    @check.in_range("theta and scales")
    def theta_of(self, values: Any) -> Array:
        numbers = check.finite_array(
            "values", self.layout.flatten(as_arrays(values, "values"), "values")
        )
        theta = numbers / self.scales
        if self.bounds is None:
            return theta
        inside = theta.clip(*self.bounds)  # a value on its bound may have been rounded past it
        return np.where(np.isclose(inside, theta, rtol=1e-15, atol=0), inside, theta)

    @np.errstate(over="ignore")
    def _scaled(self, low: Array, high: Array) -> tuple[Array, Array]:
        """So that no rounding of θ times the scale passes a bound."""
        least, most = low / self.scales, high / self.scales
        least = np.where(least * self.scales < low, np.nextafter(least, np.inf), least)
        most = np.where(most * self.scales > high, np.nextafter(most, -np.inf), most)
        return np.minimum(least, most), most

    def _box(self, bounds: Any) -> Array:
        """The lowest and the highest values, (2, size)."""
        if not isinstance(bounds, Mapping):
            return box_of(FREE if bounds is None else bounds, self._whole_shape(), "parameter")
        parts = self._by_name("bounds", bounds, FREE)
        return np.hstack([box_of(pair, shape, "parameter", name) for name, pair, shape in parts])

    def _scales(self, scales: Any) -> Array:
        if not isinstance(scales, Mapping):
            return _filled("scales", 1 if scales is None else scales, self._whole_shape())
        parts = self._by_name("scales", scales, 1)
        return np.hstack([_filled(name, x, shape) for name, x, shape in parts])

    def _whole_shape(self) -> tuple[int, ...]:
        return self.layout.shape or (self.size,)

    def _by_name(
        self, what: str, given: Mapping[Any, Any], default: Any
    ) -> list[tuple[str, Any, tuple[int, ...]]]:
        """For each part of θ: what to call its entry in an error, that entry, and its shape."""
        parts = dict(self.layout.parts)
        if not parts:
            raise TypeError(f"{what} can be a dict only if theta has names, got {given!r}.")
        if unknown := [name for name in given if name not in parts]:
            raise ValueError(f"{what} names {unknown}, which theta does not.")
        return [
            (f"{what}[{name!r}]", given.get(name, default), x.shape) for name, x in parts.items()
        ]


def as_arrays(values: Any, name: str) -> Any:
    """Floats in an array, or in a dict, named tuple or dataclass of arrays."""
    parts = None if type(values) in (list, tuple) else parts_of(values)
    if parts is None:
        return check.real_array(name, values)[()]
    arrays = {key: check.real_array(f"{name}[{key!r}]", x)[()] for key, x in parts.items()}
    return from_parts(maker_of(values), arrays)


def _filled(name: str, given: Any, shape: tuple[int, ...]) -> Array:
    array = check.finite_array(name, given)
    return check.shaped(name, array if array.ndim else np.full(shape, array), shape).flatten()
