"""Arrays of episodes as users bring them: padded, or one array for each episode."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Array


class Layout:
    """Where each episode lies once its steps are rows of a flat array. The rewards decide that."""

    def __init__(self, rewards: Any, lengths: ArrayLike | None) -> None:
        self.rewards, self.room = _rows("rewards", rewards)
        if self.rewards.ndim != 1:
            raise ValueError(
                "rewards must have shape (episodes, steps), or be a list with one vector for each "
                f"episode; an episode's shape is {(int(self.room[0]), *self.rewards.shape[1:])}."
            )
        self.starts, self.lengths = np.add.accumulate(self.room) - self.room, self.room
        if lengths is not None:
            given = check.shaped("lengths", lengths, self.room.shape)
            if np.any((given % 1 != 0) | (given < 1) | (given > self.room)):
                raise ValueError(
                    f"lengths must be integers from 1 to the steps given, got {given}."
                )
            self.lengths = given.astype(np.int64)

    def flatten(self, name: str, value: Any) -> Array:
        """(rows, width), where a value without a last axis has width 1."""
        rows, room = _rows(name, value)
        if rows.ndim > 2 or room.tobytes() != self.room.tobytes():
            raise ValueError(
                f"{name} must have {_describe(self.room)} to match rewards, and then at most one "
                f"more axis; got {_describe(room, rows.shape[1:])}."
            )
        if not rows.size:
            raise ValueError(f"{name} must not be empty.")
        return rows.reshape(len(rows), -1)

    def taken(self) -> Any:
        """Which rows are steps rather than padding."""
        return np.arange(len(self.rewards)) < (self.starts + self.lengths).repeat(self.room)

    def require_finite(self, name: str, rows: Array) -> None:
        if check.all_finite(rows):
            return
        bad = np.flatnonzero(self.taken() & ~np.isfinite(rows).reshape(len(rows), -1).all(axis=1))
        if len(bad):
            episode = np.searchsorted(self.starts, bad[0], side="right") - 1
            raise ValueError(
                f"{name} must be finite, got {rows[bad[0]]} in episode {episode} "
                f"at step {bad[0] - self.starts[episode]}."
            )


def _rows(name: str, value: Any) -> tuple[Array, Any]:
    """The steps of all episodes one after another, and how many each has."""
    if value.dtype.hasobject if isinstance(value, np.ndarray) else isinstance(value, Sequence):
        parts = [check.real_array(name, part) for part in value]
        if parts and all(part.ndim and len(part) for part in parts):
            if len({part.shape[1:] for part in parts}) > 1:
                raise ValueError(f"{name} must have the same width in every episode.")
            return np.concatenate(parts), np.array([len(part) for part in parts])
    else:
        array = check.real_array(name, value)
        if array.ndim >= 2 and array.shape[0] and array.shape[1]:
            n, steps = array.shape[:2]
            return array.reshape(n * steps, *array.shape[2:]), np.array([steps]).repeat(n)
    raise ValueError(
        f"{name} must hold one or more episodes of one or more steps; "
        f"for one episode, use [{name}]."
    )


def _describe(room: Any, rest: tuple[int, ...] = ()) -> str:
    if room.min() == room.max():
        return f"shape {(len(room), int(room[0]), *rest)}"
    return f"episodes of {np.array2string(room, threshold=8)} steps"
