"""What Python's own syntax and built-in functions mean for simulated values."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np

from .arrays import TracedArray, as_array, cast, concrete, is_symbolic, owned, unmixed
from .branches import as_condition, branch
from .errors import TraceError, refusal
from .functions import both, either, negation, require, where
from .indexing import getitem, within
from .symbols import Symbol, current, is_number, is_truth

NOTHING_TO_CATCH = (
    "compiled arithmetic gives infinity or NaN, and raises nothing that could be caught here. "
    "Test the value with `if`."
)


def and_(a: Any, later: Callable[[], Any]) -> Any:
    return branch(a, later, lambda: False if is_truth(a) else a)


def or_(a: Any, later: Callable[[], Any]) -> Any:
    return branch(a, lambda: True if is_truth(a) else a, later)


def not_(a: Any) -> Any:
    return negation(as_condition(a))


def surely(flag: Any) -> bool:
    return as_condition(flag) is True


def holds(test: Any) -> bool:
    """The condition of a `while`."""
    if type(condition := as_condition(test)) is Symbol:
        raise refusal(
            "a `while` cannot depend on simulated values. Write `for _ in range(most):` with an "
            "`if ...: break` inside."
        )
    return bool(condition)


def contains(x: Any, container: Any) -> Any:
    listed = isinstance(container, list | tuple | set | frozenset | range | np.ndarray)
    if listed and is_number(x) and (is_symbolic(x) or is_symbolic(container)):
        return reduce(either, (x == member for member in container if is_number(member)), False)
    return x in container


def identical(x: Any, constant: bool) -> bool:
    """`x is True`, or `x is False`."""
    if type(x) is Symbol and is_truth(x):
        raise refusal("`is True` and `is False` do not work on NumPy's truths. Write `if x:`.")
    return x is constant


@contextmanager
def catching(arithmetic: bool) -> Iterator[None]:
    """Held in a `try` block, whose handlers may be for `arithmetic` errors."""
    trace = current()
    recorded, trace.catching = trace.recorded, trace.catching + 1
    try:
        yield
        if arithmetic and trace.recorded > recorded:
            raise refusal(NOTHING_TO_CATCH)
    except TraceError as error:
        trace.swallowed = error
        raise
    finally:
        trace.catching -= 1


def item(container: Any, key: Any) -> Any:
    if type(container) is Symbol:
        return owned(as_array(container)[key])
    if isinstance(container, TracedArray):
        return container[key]
    if isinstance(container, np.ndarray):
        if is_symbolic(key):
            return getitem(container, key)
        found = container[concrete(key)]
        return found if np.may_share_memory(found, container) else owned(found)
    if type(key) is Symbol and isinstance(container, list | tuple | range):
        if all(map(is_number, container)):
            return getitem(np.asarray(container), key)
        return _entry(within(key, len(container)), list(enumerate(container)))
    if type(key) is Symbol and isinstance(container, Mapping):
        entries = [(name, x) for name, x in container.items() if is_number(name)]
        known = reduce(either, (key == name for name, _ in entries), False)
        require(known, KeyError("no such key"))
        return _entry(key, entries)
    found = container[key]
    return unmixed(owned(found)) if container is np.r_ or container is np.c_ else found


def get(mapping: Mapping[Any, Any], key: Any, default: Any = None) -> Any:
    if type(key) is not Symbol:
        return mapping.get(key, default)
    return _entry(key, [*(x for x in mapping.items() if is_number(x[0])), (None, default)])


def target(container: Any) -> Any:
    """Of an assignment to one of its items."""
    return _Target(container) if type(container) in (list, dict) else container


class _Target:
    def __init__(self, container: Any) -> None:
        self.container = container

    def __getitem__(self, key: Any) -> Any:
        return item(self.container, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        container = self.container
        if type(key) is not Symbol:
            container[key] = value
            return
        if isinstance(container, list):
            key, places = within(key, len(container)), list(range(len(container)))
        else:
            item(container, key)  # which fails where it would be a new key
            places = list(filter(is_number, container))
        for place in places:
            container[place] = _entry(key, [(place, value), (None, container[place])])


def _entry(key: Symbol, entries: list[tuple[Any, Any]]) -> Any:
    (name, value), *others = entries
    return branch(key == name, lambda: value, lambda: _entry(key, others)) if others else value


def _extreme(builtin: Any, beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def choose(best: Any, x: Any) -> Any:
        if is_number(best) and is_number(x):
            return where(beats(x, best), x, best)
        return branch(beats(x, best), lambda: x, lambda: best)

    def extreme(*arguments: Any, **options: Any) -> Any:
        values = list(arguments[0]) if len(arguments) == 1 else arguments
        if "key" in options or not is_symbolic(values):
            return builtin(values, **options)
        return reduce(choose, values)

    return extreme


def _conversion(kind: type) -> Callable[..., Any]:
    def convert(*x: Any) -> Any:
        if len(x) == 1 and isinstance(x[0], Symbol | np.ndarray) and is_symbolic(x):
            return cast(as_array(x[0]).item(), kind)
        return kind(*x)

    convert.dtype = np.dtype(kind)  # type: ignore[attr-defined]  # so that it serves as one, too
    return convert


def _isinstance(x: Any, kinds: Any) -> bool:
    """A simulated value is a float, unless it is a choice or a truth."""
    kinds = tuple(
        STANDS_FOR.get(kind, kind) for kind in (kinds if type(kinds) is tuple else [kinds])
    )
    example: Real | Any = x
    if type(x) is Symbol:
        example = np.True_ if is_truth(x) else 0 if x.choices else np.float64(0)
    return isinstance(example, kinds)


BUILT_IN: dict[Any, Callable[..., Any]] = {kind: _conversion(kind) for kind in (float, int, bool)}
STANDS_FOR = {conversion: kind for kind, conversion in BUILT_IN.items()}
BUILT_IN |= {
    min: _extreme(min, lambda x, best: x < best),
    max: _extreme(max, lambda x, best: x > best),
    any: lambda values: reduce(either, map(as_condition, values), False),
    all: lambda values: reduce(both, map(as_condition, values), True),
    isinstance: _isinstance,
}
