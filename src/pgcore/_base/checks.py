"""Checks of user input, and the limits on its size."""

import math
import operator
from abc import ABC
from collections.abc import Collection, Iterator, Mapping, ValuesView
from contextlib import contextmanager
from functools import lru_cache
from numbers import Number, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._kernels.summaries import all_finite as all_finite
from .._kernels.summaries import norm as norm
from .._kernels.summaries import within as within
from .errors import DivergenceError

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Shape: TypeAlias = tuple[int | str, ...]  # a name stands for any size, the same wherever it appears

_FLOAT = np.dtype(np.float64)

MAX_ROLLOUTS = 10**9
MAX_HORIZON = 10**6
MAX_BATCH_STEPS, MAX_EPOCHS = 10**8, 1000
MAX_PARAMETERS = 10**6
MAX_WIDTH = 10**5  # features, units, arms, or numbers in a state or an action
MAX_LAYERS = 32
MAX_DEGREE = 100
MAX_JOINTS = MAX_BASIS = 1000
MAX_LINKS, MAX_REGULATOR = 32, 128  # their kernels have arrays of these sizes
MAX_TRANSITIONS = 2 * 10**8
MAX_OPERATIONS = 50_000  # of a compiled function
MAX_WORK = 10**7  # and in one call of it, counting each round of a loop
MAX_ROUNDS = 10**6
MAX_COPIES = 10**6
MAX_TRIALS = 10**5
MAX_WORKERS = 1024
MAX_BYTES = 8 * 2**30
LARGEST_LABEL = 2**50  # of a discrete state or action, so that a float64 rounds to it


def integer(name: str, value: Any, low: int, high: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, got {value!r}.")
    if not low <= number <= high:
        raise ValueError(f"{name} must be from {low:,} to {high:,}, got {number:,}.")
    return number


def integers(name: str, values: Any, low: int, high: int) -> list[int]:
    """Of a sequence, or of one alone."""
    listed = isinstance(values, list | tuple | range | Iterator) or np.ndim(values) > 0
    return [integer(name, value, low, high) for value in (values if listed else [values])]


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def finite(name: str, value: Any) -> float:
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    if (isinstance(value, int) and abs(value) > 10**308) or not math.isfinite(value):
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


def named(name: str, value: Any, what: str) -> None:
    """A non-empty mapping from strings."""
    instance(name, value, Mapping, f"a dict from a name to {what}")
    if not value:
        raise ValueError(f"{name} must not be empty.")
    for key in value:
        instance(f"a name in {name}", key, str, "a string")


def overridden(part: Any, names: Collection[str]) -> str | None:
    """One of these methods that a user's subclass or object has replaced."""
    own, inherited = part.__dict__, _users_names(part.__class__)
    if inherited.isdisjoint(names) and own.keys().isdisjoint(names):
        return None
    return min((x for x in names if x in inherited or callable(own.get(x))), default=None)


def is_users(part: Any) -> bool:
    """Whether its class is not pgcore's own."""
    return bool(_users_names(part.__class__))


@lru_cache(maxsize=256)
def _users_names(kind: type) -> frozenset[str]:
    """What the user's classes among its bases define."""
    users = (base for base in kind.__mro__ if not base.__module__.startswith("pgcore."))
    return frozenset(name for base in users if base not in (ABC, object) for name in vars(base))


def not_overridden(part: object, names: tuple[str, ...], reason: str) -> None:
    """Refuse a user's subclass with methods that pgcore would never call."""
    if name := overridden(part, names):
        raise TypeError(
            f"{type(part).__name__} overrides {name}, which would be ignored: {reason}."
        )


def returned(
    part: object, method: str, what: str, value: Any, shape: tuple[int, ...], finite: bool = True
) -> Array:
    """An array that a user's part gave, which must have this shape."""
    ready = type(value) is np.ndarray and _is_ready(value) and value.shape == shape
    if ready and (not finite or all_finite(value)):
        return value  # type: ignore[no-any-return]
    source = f"{type(part).__name__}.{method}"
    array = real_array(f"{what} from {source}", value)
    if array.shape != shape:
        raise ValueError(f"{source} must return {what} of shape {shape}, got {array.shape}.")
    if finite and not all_finite(array):
        raise DivergenceError(f"{source} returned {what} with NaN or infinity.")
    return array


def real_array(name: str, value: ArrayLike) -> Array:
    """`value` as contiguous, aligned float64. It may be the caller's own, so never write to it."""
    if type(value) is np.ndarray and _is_ready(value):
        return value
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise ValueError(f"{name} must not have masked entries.")
    try:
        array = _numbers(value)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers.") from error
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, got dtype {array.dtype}.")
    if _is_ready(array):
        return array
    fits(f"A float64 copy of {name}", 8 * array.size)
    return np.array(array, dtype=np.float64, order="C")


def _numbers(value: Any) -> NDArray[Any]:
    """NumPy's conversion, repeated on whatever it leaves as objects. Missing entries are NaN."""
    array = np.asarray(value)
    if array.dtype != object:
        return array
    if array.ndim:
        array = np.asarray(array.tolist())
        return np.array(list(map(_entry, array))) if array.dtype == object else array
    item = array.item()
    if isinstance(item, Iterator | ValuesView):
        return _numbers(list(item))
    return array.astype(np.float64) if isinstance(item, Number) else np.asarray(item)


def _entry(value: Any) -> NDArray[Any]:
    array = _numbers(value)
    missing = array.dtype == object and (value is None or (value != value) is value)
    return np.array(np.nan) if missing else array


def _is_ready(array: NDArray[Any]) -> bool:
    return array.dtype == _FLOAT and (flags := array.flags).c_contiguous and flags.aligned


def finite_array(name: str, value: ArrayLike) -> Array:
    array = real_array(name, value)
    if not all_finite(array):
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        where = f" at {index}" if index else ""
        raise ValueError(f"{name} must be finite, got {array[tuple(index)]}{where}.")
    return array


def shaped(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Array:
    """A finite, read-only copy of this shape. One number fills a vector, and so does a column."""
    array = finite_array(name, value)
    if shape and (array.shape == (*shape, 1) or (array.ndim and shape == (*array.shape, 1))):
        array = array.reshape(shape)
    if array.shape != shape and (array.ndim or len(shape) > 1):
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}.")
    return np.broadcast_to(array.copy(), shape)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view that cannot be written, for an array whose edits would have no effect."""
    view = array.view()
    view.setflags(write=False)
    return view


def column(name: str, value: ArrayLike) -> Array:
    """Finite numbers, as a vector if they are one number or a column."""
    array = finite_array(name, value)
    return array.reshape(-1) if array.shape[1:] in ((), (1,)) else array


def vector(name: str, value: ArrayLike, longest: int) -> Array:
    """A finite, read-only copy of one or more numbers."""
    array = np.atleast_1d(real_array(name, value))
    if array.ndim != 1 or not 1 <= len(array) <= longest:
        raise ValueError(f"{name} must be 1 to {longest:,} numbers, got shape {array.shape}.")
    return shaped(name, array, array.shape)


def last_axis(name: str, value: ArrayLike, size: int) -> Array:
    """A single number will do for a size of 1."""
    array = finite_array(name, value)
    if (array.shape[-1:] or (1,)) != (size,):
        raise ValueError(f"{name} must have shape (..., {size}), got {array.shape}.")
    return array if array.ndim else array[None]


def steps(name: str, seconds: Any, dt: float) -> int:
    """Rounded, since a time that is a multiple of dt seldom divides exactly."""
    count = positive(name, seconds) / dt
    if not 0.5 < count <= MAX_HORIZON:
        raise ValueError(f"{name} must last 1 to {MAX_HORIZON:,} steps of {dt}, got {seconds}.")
    return round(count)


def parameters(theta: ArrayLike, d: int, many: bool = False) -> Array:
    array = finite_array("theta", theta)
    if array.shape[-1:] != (d,) or array.ndim > 1 + many:
        expected = f"({d},) or (n, {d})" if many else f"({d},)"
        raise ValueError(f"theta must have shape {expected}, got {array.shape}.")
    return array


def fits(what: str, n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB; the limit is {MAX_BYTES // 2**30} GiB."
        )


@contextmanager
def in_range(what: str, kind: type[Exception] = ValueError) -> Iterator[None]:
    """Turn an overflow into an error that names its cause. This also serves as a decorator."""

    def refuse(*_: object) -> None:
        raise kind(f"{what}: the numbers are too large or too small to compute with.")

    with np.errstate(over="call", invalid="call", divide="call", call=refuse):
        yield
