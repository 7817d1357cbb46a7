"""Between an environment's own observations and actions, and the rows of numbers of a policy."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import checks as check
from .._base.checks import Array

MOST_COMBINATIONS = 64  # of discrete actions, for a softmax to choose among them all


@dataclass(frozen=True, eq=False)
class Part:
    """An array at some `path` of dict keys and tuple positions.

    `low` and `high` are flat. If it is `categorical`, each entry is a label: an integer between
    those, whose size means nothing.
    """

    path: tuple[str | int, ...]
    shape: tuple[int, ...]
    dtype: str
    low: Array
    high: Array
    categorical: bool = False

    @classmethod
    def reals(cls, low: Array, high: Array) -> "Part":
        return cls((), low.shape, "float64", low, high)

    @classmethod
    def label(cls, count: int, start: int = 0) -> "Part":
        return cls((), (), "int64", np.full(1, start), np.full(1, start + count - 1), True)

    @cached_property
    def counts(self) -> list[int]:
        """How many labels each entry has."""
        return [int(n) for n in self.high - self.low + 1]

    @cached_property
    def width(self) -> int:
        """With a number for each label."""
        return sum(self.counts) if self.categorical else len(self.low)

    def name(self, root: str) -> str:
        return ".".join([root, *map(str, self.path)])


@dataclass(frozen=True, eq=False)
class Observations:
    """A lone array or integer is read as it is. Otherwise labels become one-hot."""

    parts: Sequence[Part]

    @cached_property
    def plain(self) -> bool:
        return _is_plain(self.parts)

    @cached_property
    def size(self) -> int:
        return len(self.parts[0].low) if self.plain else sum(part.width for part in self.parts)

    def encode(self, observation: Any) -> Array:
        """(..., size), for one observation or for a batch as a vector environment gives it."""
        rows = [self._encode(part, observation) for part in self.parts]
        return rows[0] if len(rows) == 1 else np.concatenate(rows, axis=-1)

    def _encode(self, part: Part, observation: Any) -> Array:
        name = part.name("observation")
        try:
            for key in part.path:
                observation = observation[key]
        except (LookupError, TypeError):
            raise ValueError(f"{name} is missing.") from None
        values = check.real_array(name, observation)
        values = values[None] if part.shape == (1,) and not values.ndim else values
        batch = values.shape[: values.ndim - len(part.shape)]
        if values.shape != (*batch, *part.shape):
            raise ValueError(f"{name} must have shape {part.shape}, got {values.shape}.")
        values = values.reshape(*batch, len(part.low))
        if self.plain or not part.categorical:
            return values
        if np.any((values < part.low) | (values > part.high) | (values != values.round())):
            raise ValueError(f"{name} must be integers from {part.low} to {part.high}.")
        places = (values - part.low).astype(np.int64) + np.cumsum([0, *part.counts[:-1]])
        np.put_along_axis(one_hot := np.zeros((*batch, part.width)), places, 1.0, axis=-1)
        return one_hot


@dataclass(frozen=True, eq=False)
class Actions:
    """A lone array or integer is given as it is.

    Several labels with few combinations are one choice among those. Otherwise each label has a
    score from −1 to 1, and the highest wins.
    """

    parts: Sequence[Part]

    @cached_property
    def plain(self) -> bool:
        return _is_plain(self.parts)

    @cached_property
    def counts(self) -> list[int]:
        return [n for part in self.parts if part.categorical for n in part.counts]

    @cached_property
    def choices(self) -> int | None:
        if not all(part.categorical for part in self.parts):
            return None
        combinations = math.prod(self.counts)
        return combinations if self.plain or combinations <= MOST_COMBINATIONS else None

    @cached_property
    def limits(self) -> Array:
        """Of a continuous action's numbers, (2, size)."""
        return np.hstack(
            [
                np.outer([-1, 1], np.ones(part.width))
                if part.categorical
                else [part.low, part.high]
                for part in self.parts
            ]
        )

    @cached_property
    def combinations(self) -> NDArray[np.int64]:
        """For each choice, every label's place among its own, (choices, labels)."""
        return np.array(list(np.ndindex(*self.counts)))

    def decode(self, rows: NDArray[Any]) -> Any:
        """From choices (...,) or numbers (..., size)."""
        values = self._of_choices(rows) if self.choices else self._of_numbers(rows)
        batch = rows.shape if self.choices else rows.shape[:-1]
        return _nested(
            {
                part.path: x.astype(part.dtype).reshape((*batch, *part.shape))[()]
                for part, x in zip(self.parts, values, strict=True)
            }
        )

    def allowed(self, mask: Any) -> Array:
        """1 for each choice that `mask` allows, and else 0.

        For several labels it is a tuple with a mask for each, or those joined into one.
        """
        joined = (
            np.concatenate(mask, axis=-1) if isinstance(mask, tuple) and np.ndim(mask[0]) else mask
        )
        flags = check.last_axis("action_mask", joined, sum(self.counts)) != 0
        if len(self.counts) > 1:
            flags = flags[..., self.combinations + np.cumsum([0, *self.counts[:-1]])].all(axis=-1)
        return np.asarray(flags, np.float64)

    def _of_choices(self, choices: NDArray[Any]) -> Iterator[NDArray[Any]]:
        if self.plain:
            yield choices
            return
        places, first = self.combinations[choices.astype(np.int64)], 0
        for part in self.parts:
            yield part.low + places[..., first : (first := first + len(part.low))]

    def _of_numbers(self, rows: Array) -> Iterator[NDArray[Any]]:
        rows, first = np.minimum(np.maximum(rows, self.limits[0]), self.limits[1]), 0
        for part in self.parts:
            own = rows[..., first : (first := first + part.width)]
            if part.categorical:
                scores = np.split(own, np.cumsum(part.counts[:-1]), axis=-1)
                yield part.low + np.stack([x.argmax(axis=-1) for x in scores], axis=-1)
            else:
                yield own if part.dtype.startswith("float") else own.round()


def _is_plain(parts: Sequence[Part]) -> bool:
    return not parts[0].path and not (parts[0].categorical and parts[0].shape)


def _nested(by_path: dict[tuple[str | int, ...], Any]) -> Any:
    if () in by_path:
        return by_path[()]
    branches = {
        key: _nested({path[1:]: x for path, x in by_path.items() if path[0] == key})
        for key in dict.fromkeys(path[0] for path in by_path)
    }
    return branches if isinstance(next(iter(branches)), str) else tuple(branches.values())
