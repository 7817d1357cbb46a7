"""Which attributes of a user's object are its settings, and which are its state.

An attribute is a variable if some method other than `__init__` assigns it, and else a constant.
"""

import dis
import inspect
from collections.abc import Iterator
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .bytecode import instructions_in

# What comes from these calls, or has such a name, differs between sessions and changes no return.
SESSION_CALLS = {"time", "perf_counter", "monotonic", "now", "getpid", "uuid4", "mkdtemp"}
SESSION_NAMES = {"verbose", "debug", "quiet", "log", "logger", "dir", "path", "file"}
SESSION_NAMES |= {"host", "port"}
PLAIN = (int, float, str, Enum, tuple, list, dict, np.ndarray, np.generic, type(None))
ABSENT = object()


class Attribute(NamedTuple):
    name: str
    owner: Any
    key: str
    variable: bool

    @property
    def value(self) -> Any:
        return getattr(self.owner, self.key)


def attributes_of(thing: Any, assigned: frozenset[str] = frozenset()) -> Iterator[Attribute]:
    """Its plain data, and that of the objects that it holds. Others assign those in `assigned`."""
    assigned = assigned | assigned_by(thing.__class__)
    for key, value in _members(thing):
        if isinstance(value, PLAIN) or hasattr(value, "__array__") or _is_generator(value):
            yield Attribute(key, thing, key, key in assigned or _is_generator(value))
        elif hasattr(value, "__dict__"):
            configuration = is_dataclass(value) or isinstance(value, SimpleNamespace)
            changing = assigned | assigned_by(value.__class__)
            for inner, held in _members(value):
                variable = inner in changing or (isinstance(held, np.ndarray) and not configuration)
                if variable or (configuration and key not in assigned):
                    yield Attribute(f"{key}.{inner}", value, inner, variable)


@cache
def assigned_by(kind: type) -> frozenset[str]:
    """The attributes that its methods other than `__init__` assign."""
    steps = (step for name, steps in _methods(kind) if name != "__init__" for step in steps)
    return frozenset(step.argval for step in steps if step.opname == "STORE_ATTR")


def _members(thing: Any) -> Iterator[tuple[str, Any]]:
    """Its own, and the constants in capitals of its class."""
    capitals = {name: getattr(thing, name) for name in dir(type(thing)) if name.isupper()}
    for key, value in (capitals | _own(thing)).items():
        of_session = key in _of_session(thing.__class__) or SESSION_NAMES & set(key.split("_"))
        if not (of_session or callable(value) or inspect.ismodule(value)):
            yield key, value


def _own(thing: Any) -> dict[str, Any]:
    """On Python 3.11 `vars` slows an object for good, so an environment is read name by name."""
    if not hasattr(thing, "unwrapped"):
        return dict(vars(thing))
    values = ((name, getattr(thing, name, ABSENT)) for name in _mentioned_by(thing.__class__))
    return {name: value for name, value in values if value is not ABSENT}


@cache
def _mentioned_by(kind: type) -> list[str]:
    """The attributes that its methods use, other than properties and methods."""
    steps = (step for _, steps in _methods(kind) for step in steps)
    names = {step.argval for step in steps if step.opname.endswith(("_ATTR", "_METHOD"))}
    members = ((name, inspect.getattr_static(kind, name, None)) for name in sorted(names))
    return [name for name, x in members if not (hasattr(x, "__get__") or name.startswith("__"))]


def _is_generator(value: Any) -> bool:
    return isinstance(value, np.random.Generator)


@cache
def _of_session(kind: type) -> frozenset[str]:
    names, from_call = set(), False
    for step in (step for _, steps in _methods(kind) for step in steps):
        if step.opname.startswith("LOAD") and step.opname != "LOAD_CONST":
            from_call |= str(step.argval) in SESSION_CALLS
        elif step.opname.startswith(("STORE", "POP", "RETURN")):  # the end of a statement
            names |= {step.argval} if from_call and step.opname == "STORE_ATTR" else set()
            from_call = False
    return frozenset(names)


def _methods(kind: type) -> Iterator[tuple[str, Iterator[dis.Instruction]]]:
    for name, member in (item for base in kind.__mro__ for item in vars(base).items()):
        function = member.fget if isinstance(member, property) else member
        if inspect.isfunction(function):
            yield name, instructions_in(inspect.unwrap(function).__code__)
