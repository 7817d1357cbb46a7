"""Indexing by simulated values: choosing an entry, and searching a table."""

from functools import reduce
from typing import Any

import numpy as np

from .arrays import as_array, concrete, elementwise, implements, is_symbolic, unsupported
from .functions import either, negation, where
from .masks import Selection, mask_in, under
from .symbols import Symbol, current, real, record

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
    if (mask := mask_in(key, array.shape)) is not None:
        return Selection(as_array(array), mask)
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
    if (mask := mask_in(key, array.shape)) is not None:
        array[...] = elementwise(where, mask, under(mask, value), array)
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
