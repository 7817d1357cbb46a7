"""Checks of user input, and the limits on its size."""

import math
import operator
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.float64]

MAX_ROLLOUTS = 10**9
MAX_HORIZON = 10**6
MAX_TRIALS = 10**5
MAX_WORKERS = 1024
MAX_BYTES = 8 * 2**30


def integer(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, got {value!r}.")
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low:,} to {high:,}, got {value:,}.")
    return operator.index(value)


def finite(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    if finite(name, value) <= 0:
        raise ValueError(f"{name} must be positive, got {value}.")
    return float(value)


def non_negative(name: str, value: Any) -> float:
    if finite(name, value) < 0:
        raise ValueError(f"{name} must not be negative, got {value}.")
    return float(value)


def fraction(name: str, value: Any) -> float:
    if not 0 <= finite(name, value) <= 1:
        raise ValueError(f"{name} must be from 0 to 1, got {value}.")
    return float(value)


def instance(name: str, value: object, kind: type, example: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {example}, got {value!r}.")


def real_array(name: str, value: ArrayLike) -> Array:
    """`value` as contiguous float64. It may be the caller's own array, so never write to it."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers.") from error
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, got dtype {array.dtype}.")
    return np.asarray(array, dtype=np.float64, order="C")


def finite_array(name: str, value: ArrayLike) -> Array:
    array = real_array(name, value)
    if not all_finite(array):
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        where = f" at {index}" if index else ""
        raise ValueError(f"{name} must be finite, got {array[tuple(index)]}{where}.")
    return array


def all_finite(array: Array) -> bool:
    return bool(np.count_nonzero(np.isfinite(array)) == array.size)  # quicker than .all()


def fits(what: str, n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB; the limit is {MAX_BYTES // 2**30} GiB."
        )
