"""NumPy's functions of arrays, where its own versions would need to know the values."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from . import functions
from .arrays import (
    ROUTINES,
    TracedArray,
    as_array,
    cast,
    concrete,
    elementwise,
    implements,
    is_symbolic,
    unmixed,
    unsupported,
)
from .indexing import entry_of, place_among
from .symbols import is_truth, real, truth

LARGEST = np.finfo(float).max


@implements(np.array, np.copy)
def array(x: Any, dtype: Any = None, *, ndmin: int = 0, **options: Any) -> Any:
    made = as_array(np.array(x, object, ndmin=ndmin))
    if any(np.ndim(entry) for entry in made.flat):
        raise ValueError("np.array was given rows of different lengths.")
    return unmixed(made) if dtype is None else cast(made, dtype)


@implements(np.asarray, np.asanyarray, np.ascontiguousarray)
def asarray(x: Any, dtype: Any = None, **options: Any) -> Any:
    """Where NumPy would make no copy, a change to the result must show in the original."""
    if isinstance(x, TracedArray):
        floats = x.whole is False and not any(map(is_truth, x.flat))
        if dtype is None or (floats and np.dtype(dtype) == np.float64):
            return x
    return array(x, dtype)


for kind in {np.dtype(code).type for code in "efd?" + np.typecodes["AllInteger"]}:
    ROUTINES[kind] = partial(cast, dtype=kind)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return array(np.broadcast_to(as_array(fill_value).view(np.ndarray), shape), dtype)


@implements(np.full_like)
def full_like(x: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    x = as_array(x)
    own = bool if all(map(is_truth, x.flat)) else int if x.whole is True else float
    made = full(x.shape if shape is None else shape, fill_value, dtype or own)
    if dtype is None and isinstance(made, TracedArray):
        made.whole = x.whole
    return made


@implements(np.zeros_like, np.empty_like)
def zeros_like(x: Any, dtype: Any = None, **options: Any) -> Any:
    return full_like(x, 0, dtype, **options)


@implements(np.ones_like)
def ones_like(x: Any, dtype: Any = None, **options: Any) -> Any:
    return full_like(x, 1, dtype, **options)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = as_array(a)
    if not is_symbolic(shift):
        return np.roll(a.view(np.ndarray), concrete(shift), axis)
    rows = a.ravel() if axis is None else np.moveaxis(a, axis, 0)
    rolled = rows[(np.arange(len(rows)) - shift) % len(rows)]
    return rolled.reshape(a.shape) if axis is None else np.moveaxis(rolled, 0, axis)


@implements(np.isscalar)
def isscalar(x: Any) -> bool:
    return not isinstance(x, np.ndarray | list | tuple)


@implements(np.linspace)
def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False
) -> Any:
    fractions, spacing = np.linspace(0, 1, num, endpoint, retstep=True)
    span = np.subtract(as_array(stop), start)
    points = start + np.multiply.outer(fractions, span)
    return (points, spacing * span) if retstep else points


@implements(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if len(choices) != 2:
        raise unsupported("np.where without two choices, whose size would vary,")
    return unmixed(elementwise(functions.where, condition, *choices))


@implements(np.nonzero, np.flatnonzero, np.argwhere, np.unique, np.arange)
def _of_unknown_size(*arguments: Any, **options: Any) -> Any:
    raise unsupported("A function that lists places, or whose size depends on the values,")


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for limit, toward in (
        (a_min, np.maximum),
        (min, np.maximum),
        (a_max, np.minimum),
        (max, np.minimum),
    ):
        a = a if limit is None else toward(as_array(a), limit)
    return a


@implements(np.round, np.around)
def round_(a: Any, decimals: int = 0) -> Any:
    a, scale = as_array(a), 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = as_array(a), as_array(b)
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


@implements(np.allclose)
def allclose(*arguments: Any, **options: Any) -> Any:
    return np.all(isclose(*arguments, **options))


@implements(np.array_equal)
def array_equal(a: Any, b: Any) -> Any:
    return np.shape(a) == np.shape(b) and np.all(as_array(a) == b)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: int | None = None) -> Any:
    return np.sum(as_array(elementwise(lambda x: real(truth(x)), a)), axis)


@implements(np.var)
def var(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    deviations = as_array(a) - np.mean(as_array(a), axis, keepdims=True)
    squares = np.sum(as_array(deviations**2), axis, keepdims=keepdims)
    return squares / (np.size(a) // np.size(squares) - ddof)


@implements(np.std)
def std(*arguments: Any, **options: Any) -> Any:
    return np.sqrt(var(*arguments, **options))


@implements(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = LARGEST, neginf: Any = -LARGEST) -> Any:
    x = as_array(x)
    return select([np.isnan(x), x == math.inf, x == -math.inf], [nan, posinf, neginf], x)


@implements(np.sinc)
def sinc(x: Any) -> Any:
    angle = math.pi * as_array(x)
    return where(angle == 0, 1.0, np.sin(angle) / angle)


@implements(np.argmax)
def argmax(a: Any, axis: int | None = None) -> Any:
    return _along(lambda row: _first_best(row, np.greater), a, axis)


@implements(np.argmin)
def argmin(a: Any, axis: int | None = None) -> Any:
    return _along(lambda row: _first_best(row, np.less), a, axis)


def _first_best(row: list[Any], beats: np.ufunc) -> Any:
    """The first NaN beats everything."""
    best, place = row[0], 0
    for i, x in enumerate(row[1:], 1):
        better = beats(x, best) | (np.isnan(x) & ~np.isnan(best))
        best, place = functions.where(better, x, best), functions.where(better, i, place)
    return place


@implements(np.sort)
def sort(a: Any, axis: int | None = -1) -> Any:
    found = _along(_by_insertion, a, axis)
    return found if axis is None else np.moveaxis(found, -1, axis)


def _by_insertion(row: list[Any]) -> list[Any]:
    for i in _insertion_order(len(row)):
        row[i - 1], row[i] = np.fmin(row[i - 1], row[i]), np.maximum(row[i - 1], row[i])
    return row


@implements(np.argsort)
def argsort(a: Any, axis: int | None = -1, **options: Any) -> Any:
    """Equal entries keep their order."""

    def order(row: list[Any]) -> list[Any]:
        pairs = [np.array([x, i], object) for i, x in enumerate(row)]
        for i in _insertion_order(len(row)):
            first, second = pairs[i - 1], pairs[i]
            swap = (first[0] > second[0]) | (np.isnan(first[0]) & ~np.isnan(second[0]))
            pairs[i - 1], pairs[i] = where(swap, second, first), where(swap, first, second)
        return [place for _, place in pairs]

    found = _along(order, a, axis)
    return found if axis is None else np.moveaxis(found, -1, axis)


def _insertion_order(size: int) -> Iterator[int]:
    """Ordering each of these entries with the one before it sorts them all."""
    return (i for end in range(1, size) for i in range(end, 0, -1))


@implements(np.median)
def median(a: Any, axis: int | None = None) -> Any:
    def middle(row: list[Any]) -> Any:
        row = _by_insertion(row)
        return where(np.isnan(row[-1]), math.nan, (row[len(row) // 2] + row[~(len(row) // 2)]) / 2)

    return _along(middle, a, axis)


def _along(function: Callable[[list[Any]], Any], a: Any, axis: int | None) -> Any:
    """What it gives for each row along an axis. Any axes of that come last."""
    rows = as_array(a).ravel() if axis is None else np.moveaxis(as_array(a), axis, -1)
    found = as_array([function(list(row)) for row in rows.reshape(-1, rows.shape[-1])])
    return found.reshape(rows.shape[:-1] + found.shape[1:])


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    return elementwise(lambda x: place_among(a, x, side), v)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    if not is_symbolic(bins) and bins[0] > bins[-1]:
        return len(bins) - digitize(x, bins[::-1], right)
    return searchsorted(bins, x, "left" if right else "right")


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    xp, fp = (as_array(y) if is_symbolic(y) else np.asarray(concrete(y), float) for y in (xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not len(xp):
        raise ValueError(f"np.interp needs two equal tables, got shapes {xp.shape}, {fp.shape}.")
    if period is not None:
        x, order = as_array(x) % period, np.argsort(xp % period)
        xp, fp, left, right = (xp % period)[order], fp[order], None, None
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    if not is_symbolic(xp) and np.any(np.diff(xp) < 0):
        raise ValueError("np.interp needs its xp to increase.")
    slopes = np.append(np.diff(fp) / np.diff(xp), 0.0)

    def at(x: Any) -> Any:
        piece = place_among(xp[1:], x, "right")
        start, value, slope = (entry_of(table, piece) for table in (xp, fp, slopes))
        beyond = [fp[0] if left is None else left, fp[-1] if right is None else right]
        return select([x < xp[0], x > xp[-1]], beyond, slope * (x - start) + value)

    return elementwise(at, x)
