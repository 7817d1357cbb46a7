"""An array that a condition or an index has chosen is a copy here, but the original in Python.

So a write to either makes the other's entry stale. If a result then depends on a stale entry,
branches.py traces again, and gives each way of choosing a path of its own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .graph import ancestors
from .symbols import Symbol, current, is_truth, record


class Link(NamedTuple):
    chooser: int  # the node of the condition or the index
    here: Any
    there: Any  # of the same shape


def link(chooser: Symbol, copy: Any, originals: list[Any]) -> None:
    links = current().links
    for original in originals:
        if original.dtype == object:  # any other is a constant
            for here, there in (copy, original), (original, copy):
                links.setdefault(_memory_of(here), []).append(Link(chooser.index, here, there))


@contextmanager
def writing(array: Any) -> Iterator[None]:
    """Held while entries of it are assigned."""
    waiting = _before_write(array, None)
    yield
    trace = current()
    while waiting:
        (chooser, here, there), before = waiting.pop()
        for i, (then, now, other) in enumerate(zip(before, here.flat, there.flat, strict=True)):
            if now is then or now is other or getattr(other, "index", None) in trace.stale:
                continue
            waiting += _before_write(there, here)
            stale = record("stale", detail=chooser)
            there.flat[i] = stale = stale != 0 if is_truth(other) else stale
            trace.stale.add(stale.index)


def choosers_behind(numbers: list[Any]) -> set[int]:
    """Of the stale entries that these depend on."""
    trace = current()
    roots = [x.index for x in numbers if type(x) is Symbol and trace.stale]
    needed = (trace.graph.nodes[index] for index in ancestors(trace.graph.nodes, roots))
    return {node.detail for node in needed if node.operation == "stale"}


def _before_write(array: Any, source: Any) -> list[tuple[Link, list[Any]]]:
    """The links of its memory, other than back to the source, and what they show now."""
    links = current().links.get(_memory_of(array), ())
    return [(x, list(x.here.flat)) for x in links if x.there is not source]


def _memory_of(array: Any) -> int:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return id(array)
