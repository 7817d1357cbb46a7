"""Every step of a vector environment, whose copies start again while the slowest goes on.

The rollout loop sees one long episode in each copy. This notes where the real ones ended, and cuts
the record there afterwards.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Array

RUNNING, TERMINATED, TRUNCATED = 0, 1, 2  # as in pgcore.h
IDLE = 3  # a step that only reset the copy


class Restarts:
    def __init__(self) -> None:
        self._blocks: list[list[NDArray[np.int8]]] = []  # each step's outcome in each copy
        self._final_states: dict[tuple[int, int], Array] = {}  # by rollout and step
        self._first = self._count = 0

    def begin(self, count: int) -> None:
        """A block of so many rollouts."""
        self._blocks.append([])
        self._first, self._count = self._first + self._count, count
        self._unfinished, self._just_ended = np.ones(count, bool), np.zeros(count, bool)

    def note(self, ended: Array, states: Array, resets_next: bool) -> bool:
        """Of a step, and the states that it led to. Returns whether all have had an episode."""
        steps, outcomes = self._blocks[-1], ended[: self._count].astype(np.int8)
        if resets_next:
            outcomes[self._just_ended] = IDLE
        self._just_ended = (outcomes == TERMINATED) | (outcomes == TRUNCATED)
        for copy in np.flatnonzero(self._just_ended).tolist():
            self._final_states[self._first + copy, len(steps)] = states[copy].copy()
        steps.append(outcomes)
        self._unfinished &= ~self._just_ended
        return not self._unfinished.any()

    def cut(self, columns: dict[str, NDArray[Any]], first: int) -> dict[str, NDArray[Any]]:
        """The real episodes, with their rollouts, counted from `first`, as "indices"."""
        outcomes = np.concatenate([np.transpose(steps).ravel() for steps in self._blocks])
        ends = columns["lengths"].cumsum()
        outcomes[ends[outcomes[ends - 1] == RUNNING] - 1] = TRUNCATED
        taken = outcomes != IDLE
        lasts = np.flatnonzero(taken & (outcomes != RUNNING))
        rollouts = ends.searchsorted(lasts, side="right")
        steps = lasts - (ends - columns["lengths"])[rollouts]
        final_states = [
            self._final_states.get((rollout, step), columns["final_observations"][rollout])
            for rollout, step in zip(rollouts.tolist(), steps.tolist(), strict=True)
        ]
        by_step = "rewards", "observations", "actions", "noise"
        return {name: columns[name][taken] for name in by_step} | {
            "lengths": np.diff(taken.cumsum()[lasts], prepend=0),
            "terminated": outcomes[lasts] == TERMINATED,
            "final_observations": np.array(final_states),
            "indices": first + rollouts,
        }
