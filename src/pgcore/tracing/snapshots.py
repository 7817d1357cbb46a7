"""The variables and containers that a piece of the user's function could change."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from .layout import parts_of
from .symbols import current, is_number

Contents: TypeAlias = dict[Any, Any]
UNSET = object()


class Snapshot:
    """Of all that these functions can reach, and that the traced function has made."""

    def __init__(self, *functions: Any) -> None:
        reached = list(_reachable(list(functions)))
        self.containers = [x for x in reached if not isinstance(x, Iterator)]
        self.is_complete = len(self.containers) == len(reached)  # an iterator cannot go back
        self.contents = self.now()

    def now(self) -> list[Contents]:
        return [_contents_of(container) for container in self.containers]

    def holds(self, x: Any) -> bool:
        return any(x is container for container in self.containers)

    def changed(self) -> bool:
        return not all(map(same, self.contents, self.now()))

    def fill(self, contents: list[Contents]) -> None:
        for container, wanted in zip(self.containers, contents, strict=True):
            if not same(wanted, _contents_of(container)):
                _fill(container, wanted)


def same(a: Contents, b: Contents) -> bool:
    return a.keys() == b.keys() and all(
        x is b[key] or _same_text(x, b[key]) for key, x in a.items()
    )


def _same_text(a: Any, b: Any) -> bool:
    return type(a) is type(b) is bytes and a == b


def _reachable(waiting: list[Any]) -> Iterator[Any]:
    seen, outside = set(), current().outside
    while waiting:
        x = waiting.pop()
        if is_number(x) or id(x) in seen or id(x) in outside or isinstance(x, type | ModuleType):
            continue
        seen.add(id(x))
        if isinstance(x, FunctionType):
            waiting += x.__closure__ or ()
        elif isinstance(x, MethodType):
            waiting.append(x.__self__)
        elif isinstance(x, Iterator):
            yield x
        elif isinstance(x, tuple):
            waiting += x
        elif isinstance(x, CellType | np.ndarray | set) or _has_contents(x):
            yield x
            waiting += () if isinstance(x, np.ndarray) else _contents_of(x).values()


def _has_contents(x: Any) -> bool:
    own = type(x).__module__.startswith("pgcore.")
    return not own and (hasattr(x, "__dict__") or parts_of(x) is not None)


def _contents_of(x: Any) -> Contents:
    if isinstance(x, CellType):
        with suppress(ValueError):
            return {0: x.cell_contents}
        return {0: UNSET}
    if isinstance(x, np.ndarray):
        return dict(enumerate(x.flat)) if x.dtype == object else {0: x.tobytes()}
    if isinstance(x, set):
        return dict.fromkeys(x)
    return dict(vars(x)) if (parts := parts_of(x)) is None else parts


def _fill(x: Any, contents: Contents) -> None:
    if isinstance(x, CellType):
        x.cell_contents = contents[0]
        if contents[0] is UNSET:
            del x.cell_contents
    elif isinstance(x, np.ndarray):
        objects = x.dtype == object
        if x.flags.writeable:  # or else it is a view of another
            x.flat[:] = list(contents.values()) if objects else np.frombuffer(contents[0], x.dtype)
    elif isinstance(x, list | deque):
        x.clear()
        x.extend(contents.values())
    elif isinstance(x, dict | set):
        x.clear()
        x.update(contents)
    else:
        getattr(x, "__dict__", {}).clear()
        for name, value in contents.items():
            object.__setattr__(x, name, value)
