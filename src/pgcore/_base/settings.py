"""What a problem or a method is made of, as names and short texts that can be compared."""

import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from numbers import Real
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .attributes import attributes_of

Settings: TypeAlias = dict[str, str]

MOST_LISTED, MOST_NAMED = 8, 2000  # numbers, and entries of a dict; more are given by a checksum
# Another machine may work out the last bits of a setting differently, so those do not count.
DIGITS, BITS = 10, 32


def describe(name: str, part: Any) -> Settings:
    """The class of `part`, and everything in it that can be seen, under dotted names."""
    if hasattr(part, "settings"):
        return {name: type(part).__name__} | describe(name, part.settings())
    if (is_dataclass(part) and not isinstance(part, type)) or isinstance(part, SimpleNamespace):
        return {name: type(part).__name__} | describe(name, constants_of(part))
    if isinstance(part, Mapping) and len(part) <= MOST_NAMED:
        parts = (describe(f"{name}.{key}", value) for key, value in part.items())
        return {key: text for settings in parts for key, text in settings.items()}
    return {name: _text(part)}


def constants_of(part: Any) -> dict[str, Any]:
    """A dataclass's arguments, and the public attributes that a user's `__init__` gives it."""
    names = [field.name for field in fields(part) if field.init] if is_dataclass(part) else []
    found = {name: getattr(part, name) for name in names}
    if not type(part).__module__.startswith("pgcore."):
        found |= {name: x for name, x in vars(part).items() if callable(x)}
        found |= {x.name: x.value for x in attributes_of(part) if not x.variable}
    return {name: value for name, value in found.items() if not name.startswith("_")}


def everything_in(part: Any) -> dict[str, Any]:
    """Its plain data, whether constant or not."""
    return {attribute.name: attribute.value for attribute in attributes_of(part)}


def first_difference(then: Settings, now: Settings) -> str | None:
    """A setting that only one side has could not be seen on the other, so it does not count."""
    for name, text in then.items():
        if now.get(name, text) != text:
            return f"{name} was {text}, not {now[name]}"
    return None


def is_numeric(value: Any) -> bool:
    """Whether it is a number, or an array or a flat tuple of them."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "fiub"
    return all(isinstance(x, Real) for x in (value if isinstance(value, tuple) else [value]))


def _text(value: Any) -> str:
    if value is None or isinstance(value, str | bytes | bool | Enum):
        return str(value)
    if isinstance(value, Mapping):
        value = tuple(value.items())
    value = tuple(value) if isinstance(value, list) else value
    if hasattr(value, "__array__") and not callable(value):
        value = np.asarray(value)
    if is_numeric(value):
        return _numbers(np.asarray(value))
    if isinstance(value, tuple | np.ndarray):
        text = ", ".join(map(_text, value if isinstance(value, tuple) else value.flat))
        return text if len(text) < 100 else f"text with CRC {zlib.crc32(text.encode()):08x}"
    return getattr(value, "__name__", "a function") if callable(value) else type(value).__name__


def _numbers(array: NDArray[Any]) -> str:
    numbers = array.astype(np.float64).ravel()
    if len(numbers) <= MOST_LISTED:
        return " ".join(f"{x:z.{DIGITS}g}" for x in numbers) or "empty"
    fractions, exponents = np.frexp(numbers)
    with np.errstate(over="ignore"):
        rounded = np.ldexp(np.round(fractions * 2**BITS), exponents - BITS) + 0.0
    return f"{array.shape} numbers with CRC {zlib.crc32(rounded.astype('<f8').data):08x}"
