"""What some functions read from outside themselves, so that a change to it can be noticed."""

import dis
import inspect
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import repeat
from operator import is_
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from .errors import TraceError, is_library, refusal_at
from .sources import codes_in
from .symbols import is_number

ABSENT = object()


class Entries(NamedTuple):
    """Some variables, attributes or items, with the values that they had."""

    names: list[str]
    read: Callable[[], Any]
    values: list[Any]
    put_back: Callable[[], object]


class Watch:
    """It follows the names in their code: into globals, closures, objects and other functions."""

    def __init__(self, functions: list[Any]) -> None:
        self._packages = {_package_of(function) for function in functions}
        self._codes: dict[CodeType, None] = {}
        self._names: set[str] = set()
        self._stored: set[str] = set()
        known = -1
        while known < len(self._codes):  # each function that is found may name more attributes
            known = len(self._codes)
            self._entries: list[Entries] = []
            self._arrays: list[tuple[str, Any, bytes]] = []
            self.reached: dict[int, Any] = {}
            waiting = [("", function) for function in functions]
            while waiting:
                name, x = waiting.pop()
                if not (is_number(x) or x is ABSENT or id(x) in self.reached):
                    self.reached[id(x)] = x
                    waiting += self._inside(name, x)

    def changed(self) -> list[str]:
        """Their names. Every simulation asks, so the usual answer is quick."""
        names = [name for name, x, then in self._arrays if np.asarray(x).tobytes() != then]
        for entries in self._entries:
            now = list(entries.read())
            if len(now) != len(entries.values):
                names.append(entries.names[0] if entries.names else "")
            elif not all(map(is_, now, entries.values)):
                names += [name for name, a, b in zip(entries.names, now, entries.values, strict=False) if a is not b]
        return names

    def refuse_changes(self) -> None:
        """After a call of the functions, which must leave all as it was. So this puts it back."""
        if not (changed := self.changed()):
            return
        for entries in self._entries:
            now = list(entries.read())
            if len(now) != len(entries.values) or not all(map(is_, now, entries.values)):
                entries.put_back()
        for _, x, then in self._arrays:
            if isinstance(x, np.ndarray) and x.flags.writeable and x.tobytes() != then:
                x.flat = np.frombuffer(then, x.dtype)
        problem = f"`{changed[0]}` is kept between calls. Put it in the state or the memory."
        steps = [(code, x) for code in self._codes for x in dis.get_instructions(code)]
        for code, step in sorted(steps, key=lambda pair: "STORE" not in pair[1].opname):
            if step.argval == changed[0] and step.positions and step.positions.lineno:
                raise refusal_at(problem, code.co_filename, step.positions.lineno)
        raise TraceError(problem)

    def _inside(self, name: str, x: Any) -> Iterator[tuple[str, Any]]:
        """Note what it holds, and give that with the names under which the user knows it."""
        if isinstance(x, FunctionType):
            yield from self._of_function(x)
        elif isinstance(x, MethodType):
            yield from [(name, x.__func__), (name, x.__self__)]
        elif isinstance(x, partial):
            yield from [(name, x.func), (name, x.args), *x.keywords.items()]
        elif isinstance(x, staticmethod | classmethod | property):
            yield name, x.fget if isinstance(x, property) else x.__func__
        elif isinstance(x, tuple):
            yield from zip(getattr(x, "_fields", repeat(name)), x, strict=False)
        elif isinstance(x, list | deque | set):
            then = list(x)
            refill = x.update if isinstance(x, set) else x.extend
            yield from self._note([name] * max(1, len(x)), x.__iter__, lambda: (x.clear(), refill(then)))
        elif isinstance(x, Mapping):
            items: Any = dict(x)
            put_back = lambda: isinstance(x, dict) and (x.clear(), x.update(items))  # noqa: E731
            yield from self._note([name] * max(1, len(x)), x.values, put_back)
        elif hasattr(type(x), "__array__") and not isinstance(x, np.generic):
            if np.asarray(x).dtype != object:
                self._arrays.append((name, x, np.asarray(x).tobytes()))
        elif not isinstance(x, ModuleType | type) or self._is_users(x):
            yield from self._of_object(x)

    def _of_function(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        if not self._is_users(function):
            yield "", getattr(function, "__wrapped__", ABSENT)
            return
        own = set()
        for code in codes_in(function.__code__):
            own |= set(code.co_names)
            if code not in self._codes:
                self._codes[code] = None
                self._names |= {*code.co_names, *(x for x in code.co_consts if type(x) is str)}
                self._stored |= {x.argval for x in dis.get_instructions(code) if x.opname in ("STORE_ATTR", "STORE_GLOBAL")}
        yield from self._of_namespace(function.__globals__, self._present(function.__globals__, own))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            put_back = partial(setattr, cell, "cell_contents", _contents(cell)[0])
            yield from self._note([name], partial(_contents, cell), put_back)
        for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
            yield name, parameter.default
        yield from self._of_namespace(vars(function), self._present(vars(function), self._names))

    def _of_object(self, x: Any) -> Iterator[tuple[str, Any]]:
        yield from (("", kind) for kind in (x if isinstance(x, type) else type(x)).__mro__)
        own = getattr(x, "__dict__", {})
        special = {name for name in own if name.startswith("__") and callable(own[name])}
        numbers = set() if isinstance(x, ModuleType) else {n for n in own if is_number(own[n])}
        names = self._names | special | numbers | {"py_func", "pyfunc", "__wrapped__"}
        inherited = self._names.intersection(dir(type(x)))  # the object may come to have its own
        keys = self._present(own, names) | inherited
        yield from self._of_namespace(own, keys, x if isinstance(x, type) else None)
        slots = [name for name in getattr(type(x), "__slots__", ()) if hasattr(x, name)]
        then = [getattr(x, name) for name in slots]
        put_back = lambda: [*map(partial(object.__setattr__, x), slots, then)]  # noqa: E731
        yield from self._note(slots, lambda: map(partial(getattr, x), slots), put_back)

    def _present(self, space: Any, names: set[str]) -> set[str]:
        """Or that the functions might put there."""
        return {name for name in names if name in space or name in self._stored}

    def _of_namespace(self, space: Any, names: set[str], kind: type | None = None) -> Iterator[tuple[str, Any]]:
        keys = sorted(names)
        then = {key: space.get(key, ABSENT) for key in keys}

        def put_back() -> None:
            for key, value in then.items():
                if space.get(key, ABSENT) is value:
                    continue
                if kind:
                    delattr(kind, key) if value is ABSENT else setattr(kind, key, value)
                else:
                    space.pop(key) if value is ABSENT else space.update({key: value})

        return self._note(keys, lambda: map(space.get, keys, repeat(ABSENT)), put_back)

    def _note(self, names: list[str], read: Callable[[], Any], put_back: Callable[[], object]) -> Iterator[tuple[str, Any]]:
        values = list(read())
        if names:
            self._entries.append(Entries(names, read, values, put_back))
        return zip(names, values, strict=False)

    def _is_users(self, x: Any) -> bool:
        """Of installed packages, only those of the functions themselves count."""
        try:
            filename = inspect.getfile(x)
        except (TypeError, OSError):  # built in, or typed at a prompt
            return _package_of(x) in self._packages
        installed = "-packages" in filename and _package_of(x) not in self._packages
        return not (is_library(filename) or installed)


def _package_of(x: Any) -> str:
    name = x.__name__ if isinstance(x, ModuleType) else getattr(x, "__module__", None)
    return (name or "").partition(".")[0]


def _contents(cell: CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return [ABSENT]
