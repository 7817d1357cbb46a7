"""The kinds of action that an environment takes and a policy gives."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Array


@dataclass(frozen=True)
class Continuous:
    """An action is `size` real numbers."""

    size: int

    kind = "continuous"

    def from_rows(self, rows: Array) -> NDArray[Any]:
        """A kernel's actions, (..., at least size), as users see them."""
        return rows

    def checked(self, actions: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
        """A user's actions, one for each entry of `shape`."""
        return check.shaped("actions", actions, (*shape, self.size))


@dataclass(frozen=True)
class Discrete:
    """An action is one of `size` integers, from `start` on."""

    size: int
    start: int = 0

    kind = "discrete"

    def from_rows(self, rows: Array) -> NDArray[Any]:
        return rows[..., 0].astype(np.int64)[()]

    def checked(self, actions: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
        given, last = check.shaped("actions", actions, shape), self.start + self.size - 1
        if np.any((given % 1 != 0) | (given < self.start) | (given > last)):
            raise ValueError(f"actions must be integers from {self.start} to {last}.")
        return given.astype(np.int64)


Space: TypeAlias = Continuous | Discrete
