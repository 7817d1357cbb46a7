"""Gymnasium's spaces as parts that need no Gymnasium."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from .encoding import Part


def parts_of(name: str, space: Any) -> list[Part]:
    """Of the "observation" or the "action" space."""
    if parts := list(_parts(name, space, ())):
        return parts
    raise ValueError(f"the {name} space must not be empty, got {space}.")


def _parts(name: str, space: Any, path: tuple[str | int, ...]) -> Iterator[Part]:
    if isinstance(space, spaces.Dict) and all(isinstance(key, str) for key in space):
        for key, inner in space.items():
            yield from _parts(name, inner, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for place, inner in enumerate(space):
            yield from _parts(name, inner, (*path, place))
    else:
        *sides, categorical = _range(name, space)
        low, high = (np.broadcast_to(x, space.shape).astype(np.float64).ravel() for x in sides)
        yield Part(path, space.shape, space.dtype.name, low, high, categorical)


def _range(name: str, space: Any) -> tuple[Any, Any, bool]:
    if isinstance(space, spaces.Box):
        return space.low, space.high, False
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1, True
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1, True
    if isinstance(space, spaces.MultiBinary):  # a flag that is observed needs no one-hot
        return 0, 1, name == "action"
    raise ValueError(
        f"the {name} space must be a Box, Discrete, MultiDiscrete or MultiBinary, or a Tuple or a "
        f"Dict of those with strings as keys, got {space}."
    )
