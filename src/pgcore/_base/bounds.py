"""Bounds, as users give them."""

import math
from typing import Any

import numpy as np

from . import checks as check
from .checks import Array


def sides_of(given: Any, shape: tuple[int, ...], what: str, name: str = "bounds") -> list[Array]:
    """Low and high, each one number or of this shape. `what` is the thing that they bound."""
    pair = (given.lb, given.ub) if hasattr(given, "lb") else given
    try:
        low, high = sides = [check.real_array(name, side).copy() for side in pair]
        np.broadcast_to(low, shape), np.broadcast_to(high, shape)
    except (TypeError, ValueError):
        sides = []
    if not sides or (not isinstance(pair, tuple) and (low.ndim or high.ndim)):
        raise ValueError(
            f"{name} must be a tuple (low, high), each a number or {math.prod(shape)} numbers, and "
            f"not a pair for each {what}; tuple(zip(*pairs)) converts those. Got {given!r}."
        )
    if not np.all((low <= high) & (low < np.inf) & (high > -np.inf)):
        raise ValueError(f"{name} must have low ≤ high and enclose finite values, got {given!r}.")
    return sides


def box_of(given: Any, shape: tuple[int, ...], what: str, name: str = "bounds") -> Array:
    """The same for each number, (2, size)."""
    return np.array([np.broadcast_to(x, shape).ravel() for x in sides_of(given, shape, what, name)])
