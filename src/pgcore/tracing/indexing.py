"""Indexing by simulated values: choosing an entry, searching a table, and masks."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .arrays import as_array, concrete, elementwise, implements, is_symbolic, unsupported
from .errors import refusal
from .functions import either, negation, where
from .symbols import Symbol, current, is_truth, real, record

MOST_COMPARED = 8  # entries; a longer table of constants is quicker to look up
MOST_COUNTED = 24  # and to search by halving


def entry_of(table: Any, index: Any) -> Any:
    """For an index from 0 to the table's last."""
    if type(index) is not Symbol:
        return table[int(index)]
    if len(table) > MOST_COMPARED and not is_symbolic(table):
        entries = np.asarray(concrete(table))
        found = record("lookup", real(index), detail=entries.astype(float).tobytes())
        return found != 0 if entries.dtype == bool else found
    return reduce(lambda x, i: where(index >= i, table[i], x), range(1, len(table)), table[0])


def place_among(table: Any, x: Any, side: str) -> Any:
    """As `numpy.searchsorted`. NaN comes after everything."""

    def is_after(entry: Any) -> Any:
        return negation(x <= entry if side == "left" else x < entry)

    if len(table) <= MOST_COUNTED or is_symbolic(table):
        return sum(real(is_after(entry)) for entry in table)
    table, place, size = np.asarray(concrete(table)), 0.0, len(table)
    while size > 1:
        half = size // 2
        place, size = (
            where(is_after(entry_of(table, place + half)), place + half, place),
            size - half,
        )
    return place + real(is_after(entry_of(table, place)))


def within(index: Any, size: int) -> Any:
    """The index from 0 on. Where Python would raise IndexError, the function fails."""
    if type(index) is not Symbol:
        return range(size)[index]
    if 0 < index.choices <= size:
        return index
    trace = current()
    trace.failed = either(trace.failed, negation((index >= -size) & (index < size)))
    return where(index < 0, index + size, real(index))


@implements("getitem")
def getitem(array: Any, key: Any) -> Any:
    """`array` may also be a plain table of any size."""
    if _is_mask(key, array):
        return Selection(as_array(array), as_array(key))
    places, index = _places(array.shape, key)
    flat = array.ravel()

    def gathered(index: Any) -> Any:
        found = [entry_of(flat[column], index) for column in places.reshape(len(places), -1).T]
        return as_array(found).reshape(places.shape[1:])

    found = as_array([gathered(x) for x in as_array(index).flat])
    found = found.reshape(np.shape(index) + places.shape[1:])
    return found if found.ndim else found.item()


@implements("setitem")
def setitem(array: Any, key: Any, value: Any) -> None:
    if _is_mask(key, array):
        value = _under(key, value)
        array[...] = elementwise(where, key, value, array)
        return
    places, index = _places(array.shape, key)
    if np.ndim(index):
        raise unsupported("Assigning through an array of simulated indices")
    for i, some in enumerate(places):
        at = np.unravel_index(some, array.shape)
        array[at] = elementwise(where, index == i, value, array[at])


def _places(shape: tuple[int, ...], key: Any) -> tuple[Any, Any]:
    """The flat places for each value that the simulated indices may take, and which they take."""
    parts = list(key if type(key) is tuple else [key])
    if any(part is None or part is Ellipsis for part in parts):
        raise unsupported("A simulated index beside None or ...")
    axes = [axis for axis, part in enumerate(parts) if is_symbolic(part)]
    index: Any = 0
    for axis in axes:
        own = elementwise(lambda x, size=shape[axis]: within(x, size), parts[axis])
        index = own if axis == axes[0] else index * shape[axis] + own
    places = np.moveaxis(np.arange(np.prod(shape)).reshape(shape), axes, range(len(axes)))
    others = concrete(tuple(part for axis, part in enumerate(parts) if axis not in axes))
    return places.reshape(-1, *places.shape[len(axes) :])[:, *others], index


def _is_mask(key: Any, array: Any) -> bool:
    if type(key) is tuple or not np.ndim(key) or not all(map(is_truth, as_array(key).flat)):
        return False
    if np.shape(key) != array.shape:
        raise unsupported("A mask of another shape than its array")
    return True


class Selection(NDArrayOperatorsMixin):
    """`values[mask]`, whose size is not known. It serves for `x[mask] = f(y[mask])`, and sums."""

    def __init__(self, values: Any, mask: Any) -> None:
        self.values, self.symbolic_mask = values, mask

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return on_selections(ufunc, method, *inputs)

    def sum(self, **options: Any) -> Any:
        return np.sum(elementwise(where, self.symbolic_mask, self.values, 0.0))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self.sum() if function is np.sum else len(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return len(self)

    def __len__(self) -> int:
        raise refusal(
            "the size of x[mask] depends on simulated values. Write np.where(mask, x, 0)."
        )


@implements("masked")
def on_selections(ufunc: np.ufunc, method: str, *inputs: Any) -> Selection:
    first = next(x for x in inputs if isinstance(x, Selection))
    if method != "__call__":
        len(first)
    return Selection(ufunc(*(_under(first.symbolic_mask, x) for x in inputs)), first.symbolic_mask)


def _under(mask: Any, value: Any) -> Any:
    """One number, or the whole array behind a selection by the same mask."""
    if isinstance(value, Selection):
        masks = (
            [current().index(x) for x in as_array(y).flat] for y in (mask, value.symbolic_mask)
        )
        if next(masks) == next(masks):
            return value.values
    elif not np.ndim(value):
        return value
    raise refusal("x[mask] goes only with a number, or with y[mask]. Write np.where(mask, a, b).")
