"""Between a user's state, which may be made of dicts, tuples and arrays, and a row of numbers."""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._base import checks as check
from .arrays import as_array, is_symbolic, owned, unmixed
from .symbols import is_number, is_tracing, is_truth


def parts_of(x: Any) -> dict[Any, Any] | None:
    """By name or by place, if it is a container other than an array."""
    if isinstance(x, Mapping):
        return dict(x)
    if isinstance(x, list | tuple | deque):
        return dict(enumerate(x))
    if is_dataclass(x) and not isinstance(x, type):
        own = {field.name: getattr(x, field.name, None) for field in fields(x)}
        return own | getattr(x, "__dict__", {})
    return dict(vars(x)) if isinstance(x, SimpleNamespace) else None


def maker_of(x: Any) -> tuple[type, int | None]:
    return type(x), getattr(x, "maxlen", None) if isinstance(x, deque) else None


def from_parts(maker: tuple[type, int | None], parts: dict[Any, Any]) -> Any:
    kind, longest = maker
    if issubclass(kind, Mapping):
        return parts
    if issubclass(kind, deque):
        return deque(parts.values(), longest)
    if issubclass(kind, list | tuple):
        return getattr(kind, "_make", kind)(parts.values())
    made = kind.__new__(kind)
    for name, part in parts.items():
        object.__setattr__(made, name, part)
    return made


@dataclass(frozen=True)
class Layout:
    """A container with `parts`, or else numbers of a `shape`, which may be whole or truths."""

    maker: tuple[type, int | None] | None = None
    parts: tuple[tuple[Any, "Layout"], ...] = ()
    shape: tuple[int, ...] = ()
    kind: str = "f"  # as NumPy names it

    @classmethod
    def of(cls, x: Any, name: str) -> "Layout":
        if (parts := parts_of(x)) is not None:
            inner = ((key, cls.of(part, f"{name}[{key!r}]")) for key, part in parts.items())
            return cls(maker_of(x), tuple(inner))
        numbers = numbers_in(x, name)
        kind = "f" if is_symbolic(numbers) else np.asarray(numbers).dtype.kind
        return cls(shape=np.shape(x), kind=kind)

    @cached_property
    def size(self) -> int:
        return sum(part.size for _, part in self.parts) if self.maker else math.prod(self.shape)

    def flatten(self, x: Any, name: str) -> list[Any]:
        """A list will do for an array, and an array for a list."""
        if not self.maker:
            if self.size == 1 and is_number(x):
                return [x]
            numbers = numbers_in(x, name)
            if np.shape(x) != self.shape and not len(numbers) == self.size == 1:
                raise ValueError(f"{name} must have shape {self.shape}, got {np.shape(x)}.")
            return numbers
        given = dict(enumerate(x)) if isinstance(x, np.ndarray) and x.ndim else parts_of(x)
        if given is None or given.keys() != dict(self.parts).keys():
            found = type(x).__name__ if given is None else list(given)
            raise ValueError(f"{name} must have the parts {list(dict(self.parts))}, got {found}.")
        inner = (part.flatten(given[key], f"{name}[{key!r}]") for key, part in self.parts)
        return [number for numbers in inner for number in numbers]

    def build(self, numbers: Any) -> Any:
        """The value that a user's function gets, whether it is being traced or run."""
        if is_tracing():
            return self.of_symbols(iter(numbers))
        return self.of_row(np.asarray(numbers, float))

    def of_symbols(self, numbers: Iterator[Any]) -> Any:
        if self.maker:
            return from_parts(self.maker, {key: x.of_symbols(numbers) for key, x in self.parts})
        array = as_array([next(numbers) for _ in range(self.size)]).reshape(self.shape)
        if self.shape and self.kind in "iu":  # as in `of_row`
            array.whole = np.all(array == np.trunc(array))
        return owned(unmixed(array))

    def of_row(self, row: Any, typed: bool = True) -> Any:
        """From (size,), as a copy. What was whole or a truth is so again, if its value allows.

        Unless `typed`, the rows may be many, (..., size), and all stays float.
        """
        if self.maker:
            parts, start = {}, 0
            for key, part in self.parts:
                parts[key] = part.of_row(row[..., start : start + part.size], typed)
                start += part.size
            return from_parts(self.maker, parts)
        if typed and self.kind == "f" and not self.shape:
            return row[0]
        numbers = row.reshape(row.shape[:-1] + self.shape).copy()
        if typed and self.kind != "f" and np.all(abs(numbers) <= check.LARGEST_LABEL):
            whole = numbers.astype(bool if self.kind == "b" else int)
            if np.array_equal(whole, numbers):
                return whole if self.shape or self.kind == "b" else int(whole)
        return numbers[()]


def numbers_in(x: Any, name: str) -> list[Any]:
    """Of a number, or of an array or nested lists of them."""
    if type(x) is np.ndarray and x.dtype.kind in "fiub":
        return list(x.flat)
    if is_number(x):
        return [x]
    if isinstance(x, np.ndarray | Sequence) and not isinstance(x, str | bytes):
        entries = x.flat if isinstance(x, np.ndarray) else x
        return [number for entry in entries for number in numbers_in(entry, name)]
    raise TypeError(f"{name} must hold numbers, got {x!r}.")


def one_number_in(x: Any, name: str) -> Any:
    if len(numbers := numbers_in(x, name)) != 1:
        raise ValueError(f"{name} must be one number, got {len(numbers)}.")
    return numbers[0]


def with_truths(run: Any, values: list[Any], first: list[Any]) -> list[Any]:
    """What `run` makes of some carried `values`, which began as `first`.

    A value counts as a truth if it began as one, and if `run` leaves it one.
    """
    truths = [is_truth(x) for x in first]
    while True:
        results: list[Any] = run(
            [x != 0 if held else x for x, held in zip(values, truths, strict=True)]
        )
        still = [held and is_truth(x) for held, x in zip(truths, results, strict=False)]
        if still == truths:
            return results
        truths = still
