"""What some functions read from outside themselves, so that a change to it can be noticed."""

import dis
import inspect
from collections import deque
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import repeat
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from .._base.bytecode import codes_in
from .errors import TraceError, is_library, refusal_at
from .holders import (
    ABSENT,
    Cell,
    ClassAttributes,
    Holder,
    Items,
    Members,
    Namespace,
    Numbers,
    Slots,
)
from .symbols import is_number

Found: TypeAlias = Iterator[tuple[str, Any]]  # values, with the names that the user knows them by

STORES = {dis.opmap["STORE_ATTR"], dis.opmap["STORE_GLOBAL"]}
WRAPPED = {"__wrapped__", "py_func", "pyfunc"}  # by functools, Numba and np.vectorize


class Watch:
    """It follows the names in their code: into globals, closures, objects and other functions."""

    def __init__(self, functions: list[Any]) -> None:
        self._packages = {_package_of(function) for function in functions}
        self._codes: list[CodeType] = []
        self._mentioned: set[str] = set()
        self._assigned: set[str] = set()
        known = -1
        while known < len(self._codes):  # each function that is found may name more attributes
            known = len(self._codes)
            self._walk(functions)

    def changed(self) -> list[str]:
        """Their names. Every simulation asks, so the usual answer is quick."""
        return [name for x in self._holders if not x.is_unchanged() for name in x.changed_names()]

    def refuse_changes(self) -> None:
        """After a call of the functions, which must leave all as it was. So this puts it back."""
        if not (changed := self.changed()):
            return
        for holder in self._holders:
            if not holder.is_unchanged():
                holder.put_back()
        problem = f"`{changed[0]}` is kept between calls. Put it in the state or the memory."
        steps = [(code, x) for code in self._codes for x in dis.get_instructions(code)]
        for code, step in sorted(steps, key=lambda pair: "STORE" not in pair[1].opname):
            if step.argval == changed[0] and step.positions and step.positions.lineno:
                raise refusal_at(problem, code.co_filename, step.positions.lineno)
        raise TraceError(problem)

    def _walk(self, functions: list[Any]) -> None:
        self._holders: list[Holder] = []
        self.reached: dict[int, Any] = {}
        waiting = [("", function) for function in functions]
        while waiting:
            name, x = waiting.pop()
            if not (is_number(x) or x is ABSENT or id(x) in self.reached):
                self.reached[id(x)] = x
                waiting += self._inside(name, x)

    def _inside(self, name: str, x: Any) -> Found:
        if isinstance(x, FunctionType):
            yield from self._in_function(x)
        elif isinstance(x, MethodType):
            yield from [(name, x.__func__), (name, x.__self__)]
        elif isinstance(x, partial):
            yield from [(name, x.func), (name, x.args), *x.keywords.items()]
        elif isinstance(x, staticmethod | classmethod | property):
            yield name, x.fget if isinstance(x, property) else x.__func__
        elif isinstance(x, tuple):
            yield from zip(getattr(x, "_fields", repeat(name)), x, strict=False)
            yield "", type(x)
        elif isinstance(x, list | deque | set):
            yield from self._held(Members(x, [name]))
        elif isinstance(x, Mapping):
            yield from self._held(Items(x, [name]))
        elif hasattr(type(x), "__array__") and not isinstance(x, np.generic):
            yield from self._held(Numbers(x, [name]))
        elif not isinstance(x, ModuleType | type) or self._is_users(x):
            yield from self._in_object(x)

    def _in_function(self, function: FunctionType) -> Found:
        if not self._is_users(function):
            yield "", getattr(function, "__wrapped__", ABSENT)
            return
        codes = list(codes_in(function.__code__))
        for code in codes:
            self._read(code)
        names = self._present(function.__globals__, {x for code in codes for x in code.co_names})
        names = [name for name in names if function.__globals__.get(name) is not np]
        yield from self._held(Namespace(function.__globals__, names))
        for name, cell in zip(codes[0].co_freevars, function.__closure__ or (), strict=True):
            yield from self._held(Cell(cell, [name]))
        for parameter in inspect.signature(function, follow_wrapped=False).parameters.values():
            yield parameter.name, parameter.default
        attributes = self._present(vars(function), self._mentioned) if vars(function) else []
        yield from self._held(Namespace(vars(function), attributes))

    def _read(self, code: CodeType) -> None:
        if code not in self._codes:
            self._codes.append(code)
            # Text may name an attribute too, through `getattr`.
            self._mentioned |= {*code.co_names, *(x for x in code.co_consts if type(x) is str)}
            self._assigned |= {x.argval for x in dis.get_instructions(code) if x.opcode in STORES}

    def _in_object(self, x: Any) -> Found:
        """Or in a class or a module."""
        own, kind = getattr(x, "__dict__", {}), x if isinstance(x, type) else type(x)
        yield from (("", base) for base in kind.__mro__)
        names = self._mentioned | WRAPPED
        if not isinstance(x, ModuleType):  # operators are not named, and `vars` names nothing
            names |= {name for name in own if name.startswith("__") or is_number(own[name])}
        if not self._is_users(kind):  # its properties may give any of its arrays
            names |= {name for name in own if isinstance(own[name], np.ndarray)}
        names = set(self._present(own, names - {"__annotations__", "__dataclass_fields__"}))
        if isinstance(x, type):
            yield from self._held(ClassAttributes(x, sorted(names)))
        elif hasattr(x, "__dict__"):  # it may come to have its own, in place of its class's
            yield from self._held(Namespace(own, sorted(names | self._mentioned & set(dir(kind)))))
        slots = [name for name in getattr(type(x), "__slots__", ()) if hasattr(x, name)]
        yield from self._held(Slots(x, slots))

    def _present(self, space: Mapping[str, Any], names: set[str]) -> list[str]:
        """Or that the functions might put there."""
        return sorted(name for name in names if name in space or name in self._assigned)

    def _held(self, holder: Holder) -> Found:
        if holder.names:
            self._holders.append(holder)
        return holder.named_values()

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
