"""Indexing by simulated values: choosing an entry, and searching a table."""

from collections.abc import Iterator
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from .aliases import link
from .arrays import as_array, concrete, elementwise, implements, is_symbolic, unsupported
from .errors import refusal
from .functions import negation, require, where
from .masks import Selection, masked_by, under
from .symbols import NOT_AN_INTEGER, Symbol, current, is_number, real, record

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
        place = where(is_after(entry_of(table, place + half)), place + half, place)
        size -= half
    return place + real(is_after(entry_of(table, place)))


def within(index: Any, size: int) -> Any:
    """The index from 0 on. Where Python would raise IndexError, the function fails."""
    if type(index) is not Symbol:
        return range(size)[index]
    if 0 < index.choices <= size:
        return index
    require((index >= -size) & (index < size), IndexError("index out of range"))
    return where(index < 0, index + size, real(index))


@implements("getitem")
def getitem(array: Any, key: Any) -> Any:
    """`array` may also be a plain table of any size."""
    parts = key if type(key) is tuple else (key,)
    if any(map(_is_window, parts)):
        return _windows(array, parts)
    if masked := masked_by(array, key):
        return Selection(*masked)
    places, index = _places(array.shape, key)
    flat, is_view = array.ravel(), type(index) is Symbol and places.ndim > 1
    if is_view and index.index in current().unjoinable:
        return _chosen(index, list(_views(array, key)))
    columns = [flat[column] for column in places.reshape(len(places), -1).T]
    found = as_array([entry_of(column, x) for x in as_array(index).flat for column in columns])
    found = found.reshape(np.shape(index) + places.shape[1:])
    if is_view and array.dtype == object:
        link(index, found, list(_views(array, key)))
    return found if found.ndim else found.item()


def _is_window(part: Any) -> bool:
    return type(part) is slice and is_symbolic(part)


def _windows(array: Any, parts: tuple[Any, ...]) -> Any:
    """Of slices such as `i : i + 5`."""
    if not all(type(x) is slice or is_number(x) for x in parts):
        raise unsupported("A simulated slice beside an array, None or ...")
    others = tuple(slice(None) if _is_window(x) else x for x in parts)
    found = getitem(array, others) if is_symbolic(others) else array[others]
    for axis, part in enumerate(x for x in parts if type(x) is slice):
        if _is_window(part):
            found = np.moveaxis(_window(np.moveaxis(found, axis, 0), part), 0, axis)
    return found


def _window(array: Any, part: slice) -> Any:
    (base, first), (other_base, last) = _offset_of(part.start), _offset_of(part.stop)
    if base != other_base or part.step is not None:
        raise refusal(NOT_AN_INTEGER)
    start, size = part.start, int(last - first)
    require((start >= 0) & (start <= len(array) - size), IndexError("a window passes an end"))
    views = [array[i : i + size] for i in range(len(array) - size + 1) if array.dtype == object]
    if views and start.index in current().unjoinable:
        return _chosen(start, views)
    found = getitem(array, start + np.arange(size))
    link(start, found, views)
    return found


def _chosen(index: Symbol, views: list[Any]) -> Any:
    """Each on a path of its own."""
    return next((view for i, view in enumerate(views[:-1]) if index == i), views[-1])


def _offset_of(x: Any) -> tuple[int | None, float]:
    """A node, and the constant that is added to it."""
    if type(x) is not Symbol:
        return None, 0
    node = x.trace.graph.nodes[x.index]
    if node.operation in ("add", "subtract"):
        a, b = map(x.trace.symbol, node.arguments)
        a, b = (b, a) if node.operation == "add" and type(b) is Symbol else (a, b)
        if type(b) is not Symbol:
            base, offset = _offset_of(a)
            return base, offset + (b if node.operation == "add" else -b)
    return x.index, 0


def _views(array: Any, key: Any) -> Iterator[Any]:
    """For each value that the simulated indices may take, in the order of `_places`."""
    parts = key if type(key) is tuple else [key]
    values = (
        range(size) if is_symbolic(x) else [x] for x, size in zip(parts, array.shape, strict=False)
    )
    return map(array.__getitem__, product(*values))


@implements("setitem")
def setitem(array: Any, key: Any, value: Any) -> None:
    if masked := masked_by(array, key):
        view, mask = masked
        view[...] = elementwise(where, mask, under(mask, value), view)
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
    if any(part is None or part is Ellipsis or _is_window(part) for part in parts):
        raise unsupported(
            "A simulated index beside None or ..., or assigning to a simulated slice,"
        )
    axes = [axis for axis, part in enumerate(parts) if is_symbolic(part)]
    index: Any = 0
    for axis in axes:
        own = elementwise(lambda x, size=shape[axis]: within(x, size), parts[axis])
        index = own if axis == axes[0] else index * shape[axis] + own
    places = np.moveaxis(np.arange(np.prod(shape)).reshape(shape), axes, range(len(axes)))
    others = concrete(tuple(part for axis, part in enumerate(parts) if axis not in axes))
    return places.reshape(-1, *places.shape[len(axes) :])[:, *others], index
