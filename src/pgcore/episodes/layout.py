"""Arrays of episodes as users bring them: padded, or one array for each episode."""

from collections.abc import Iterator, Sequence, ValuesView
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Array, Indices
from .._base.spans import Spans, even_spans, ranges


class Layout:
    """How to make flat arrays without padding of a user's. The rewards decide that."""

    def __init__(self, rewards: Any, lengths: ArrayLike | None) -> None:
        rewards = _episodes_in(rewards)
        rows, self._room = _rows("rewards", rewards)
        if rows.shape[1:] not in ((), (1,)):
            raise ValueError(
                "rewards must have shape (episodes, steps), or be a list with one vector for each "
                f"episode; an episode's shape is {(int(self._room[0]), *rows.shape[1:])}."
            )
        if lengths is None and type(rewards) is not np.ndarray and _is_masked(rewards):
            lengths = [np.ma.count(episode) for episode in rewards]
        if lengths is None and not isinstance(rewards, list):
            self.spans = even_spans(*rewards.shape[:2])
        else:
            self.spans = Spans(self._room if lengths is None else self._checked(lengths))
        self._taken = None
        if self.spans.rows < len(rows):
            self._taken = ranges(self._room.cumsum() - self._room, self.spans.lengths)
        self.rewards = self._without_padding(rows.reshape(-1))

    def flatten(self, name: str, value: Any) -> Array:
        """(steps, width), where a value without a last axis has width 1."""
        rows, room = _rows(name, _episodes_in(value))
        if rows.ndim > 2 or (room is not self._room and room.tobytes() != self._room.tobytes()):
            raise ValueError(
                f"{name} must have {_describe(self._room)} to match rewards, and then at most one "
                f"more axis; got {_describe(room, rows.shape[1:])}."
            )
        if not rows.size:
            raise ValueError(f"{name} must not be empty.")
        return self._without_padding(rows.reshape(len(rows), -1))

    def finite_rows(self, name: str, value: Any) -> Array:
        require_finite(name, rows := self.flatten(name, value), self.spans)
        return rows

    def features(self, value: Any) -> tuple[Array, bool]:
        """A row for each step of each episode; or for each step alone, if all share them."""
        features = _episodes_in(value)
        if isinstance(features, list):
            features[:1] = [check.real_array("features", first) for first in features[:1]]
            shared = bool(features) and features[0].ndim < 2
        else:
            if features.ndim == 3 and features.size and not features.strides[0]:
                features = features[0]  # as in `Rollouts`
            shared = features.ndim == 2
        if not shared:
            return self.flatten("features", features), False
        phi, longest = check.real_array("features", features), int(self.spans.lengths.max())
        if phi.ndim != 2 or (len(phi) != longest and len(phi) != self._room.max()):
            raise ValueError(
                f"features must have shape (n, T, K), or ({self._room.max()}, K) if all episodes "
                f"share them, got {phi.shape}."
            )
        return check.finite_array("features", phi[:longest]), True

    def columns(
        self, states: Any, final_states: ArrayLike | None, terminated: ArrayLike | None
    ) -> dict[str, NDArray[Any]]:
        n = self.spans.n
        columns: dict[str, NDArray[Any]] = {"rewards": self.rewards, "lengths": self.spans.lengths}
        if terminated is not None:
            columns["terminated"] = check.shaped("terminated", terminated, (n,)) != 0
        if states is not None:
            seen = columns["observations"] = self.finite_rows("states", states)
            if final_states is not None:
                shape = n, seen.shape[1]
                columns["final_observations"] = check.shaped("final_states", final_states, shape)
        return columns

    def _checked(self, lengths: ArrayLike) -> Indices:
        given = check.shaped("lengths", lengths, self._room.shape)
        if np.any((given % 1 != 0) | (given < 1) | (given > self._room)):
            raise ValueError(f"lengths must be integers from 1 to the steps given, got {given}.")
        return given.astype(np.int64)

    def _without_padding(self, rows: Array) -> Array:
        return rows if self._taken is None else rows.take(self._taken, axis=0)


def require_finite(name: str, rows: Array, spans: Spans) -> None:
    if not check.all_finite(rows):
        row = int(np.isfinite(rows).reshape(len(rows), -1).all(axis=1).argmin())
        episode = np.searchsorted(spans.starts, row, side="right") - 1
        raise ValueError(
            f"{name} must be finite, got {rows[row]} in episode {episode} "
            f"at step {row - spans.starts[episode]}."
        )


def _episodes_in(value: Any) -> list[Any] | NDArray[Any]:
    """A list with an entry for each episode, or a padded array. Either can be read many times."""
    if type(value) is np.ndarray and value.ndim > 1:
        return value
    if isinstance(value, Sequence | Iterator | ValuesView):
        return list(value)
    array = np.asanyarray(value)
    return list(array) if array.ndim == 1 and array.dtype == object else array


def _is_masked(value: Any) -> bool:
    if isinstance(value, list):
        return any(hasattr(part, "mask") and _is_masked(part) for part in value)
    return hasattr(value, "mask") and isinstance(value, np.ndarray)


def _unmasked(name: str, value: Any) -> Array:
    """Masked entries become NaN, which is refused in a step and dropped with the padding."""
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray and hasattr(value, "mask"):
        return np.where(np.ma.getmask(value), np.nan, check.real_array(name, np.asarray(value)))
    return check.real_array(name, value)


def _rows(name: str, value: list[Any] | NDArray[Any]) -> tuple[Array, Indices]:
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
            return array.reshape(n * steps, *array.shape[2:]), even_spans(n, steps).lengths
    raise ValueError(
        f"{name} must hold one or more episodes of one or more steps; "
        f"for one episode, use [{name}]."
    )


def _describe(room: Indices, rest: tuple[int, ...] = ()) -> str:
    if room.min() == room.max():
        return f"shape {(len(room), int(room[0]), *rest)}"
    return f"episodes of {np.array2string(room, threshold=8)} steps"
