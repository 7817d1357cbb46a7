"""Arrays of episodes as users bring them: padded, or one array for each episode."""

from collections.abc import Iterator, Sequence, ValuesView
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _checks as check
from ._checks import Array


class Layout:
    """Where each episode lies once its steps are rows of a flat array. The rewards decide that."""

    def __init__(self, rewards: Any, lengths: ArrayLike | None) -> None:
        rewards = episodes_in(rewards)
        rows, self.room = _rows("rewards", rewards)
        if rows.shape[1:] not in ((), (1,)):
            raise ValueError(
                "rewards must have shape (episodes, steps), or be a list with one vector for each "
                f"episode; an episode's shape is {(int(self.room[0]), *rows.shape[1:])}."
            )
        self.rewards = rows.reshape(-1)
        self.starts, self.lengths = np.add.accumulate(self.room) - self.room, self.room
        if lengths is None and _is_masked(rewards):
            lengths = [np.ma.count(episode) for episode in rewards]
        if lengths is not None:
            given = check.shaped("lengths", lengths, self.room.shape)
            if np.any((given % 1 != 0) | (given < 1) | (given > self.room)):
                raise ValueError(
                    f"lengths must be integers from 1 to the steps given, got {given}."
                )
            self.lengths = given.astype(np.int64)

    def flatten(self, name: str, value: Any) -> Array:
        """(rows, width), where a value without a last axis has width 1."""
        rows, room = _rows(name, episodes_in(value))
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


def episodes_in(value: Any) -> list[Any] | NDArray[Any]:
    """A list with an entry for each episode, or a padded array. Either can be read many times."""
    if isinstance(value, Sequence | Iterator | ValuesView):
        return list(value)
    array = np.asanyarray(value)
    return list(array) if array.dtype == object and array.ndim == 1 else array


def _is_masked(value: Any) -> bool:
    parts = value if isinstance(value, list) else [value]
    return any(isinstance(part, np.ndarray) and hasattr(part, "mask") for part in parts)


def _unmasked(name: str, value: Any) -> Array:
    """Masked entries become NaN, which is refused in a step and never read in the padding."""
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        return np.where(value.mask, np.nan, check.real_array(name, np.asarray(value)))
    return check.real_array(name, value)


def _rows(name: str, value: list[Any] | NDArray[Any]) -> tuple[Array, Any]:
    """The steps of all episodes one after another, and how many each has."""
    if isinstance(value, list):
        parts = [_unmasked(name, part) for part in value]
        if parts and all(part.ndim and len(part) for part in parts):
            if len({part.shape[1:] for part in parts}) > 1:
                raise ValueError(f"{name} must have the same width in every episode.")
            return np.concatenate(parts), np.array([len(part) for part in parts])
    else:
        array = _unmasked(name, value)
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
