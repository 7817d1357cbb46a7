"""A task's episodes as padded arrays, with the whole state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import checks as check
from .._base.checks import Array
from .._base.spans import Spans
from ..episodes import Episodes
from ..policies.base import Steps
from .collecting import repeated, to_columns


@dataclass(frozen=True, eq=False, repr=False)
class Rollouts:
    """n episodes of at most T steps. Steps after an episode's end hold zeros."""

    task: Any
    """The `Task` that ran them."""
    theta: Array
    """The parameters that acted, (d,)."""
    explore: bool
    """Whether the policy's noise was on."""
    returns: Array
    """Σ_t γ^t r_t, (n,)."""
    rewards: Array
    """r_t, not discounted, (n, T)."""
    states: Array
    """The state in which each action was taken, (n, T, states)."""
    actions: NDArray[Any]
    """As sampled, before the environment clips them: (n, T, actions), or integers (n, T)."""
    noise: Array
    """The action minus its mean, (n, T, outputs): ε_t, or one-hot minus the probabilities."""
    final_states: Array
    """The state after the last step, (n, states)."""
    lengths: NDArray[np.int64]
    """The number of steps taken, (n,)."""
    terminated: NDArray[np.bool_]
    """Whether the environment ended the episode, rather than the horizon alone, (n,)."""

    @property
    def observations(self) -> Array:
        """The part of `states` that a policy sees, (n, T, observed)."""
        return self.states[..., : self.task.environment.observed]

    @cached_property
    def episodes(self) -> Episodes:
        """The same as a batch without padding."""
        actions = self.actions.reshape(*self.rewards.shape, -1)
        steps = self.rewards, np.ascontiguousarray(self.observations), actions, self.noise
        final = self.final_states[:, : self.task.environment.observed]
        ends = final, self.lengths.copy(), self.terminated
        record, loop = [*steps, *ends], self.task.loop
        room = loop.room_to_record(len(self), loop.environment.observed, loop.environment.actions)
        shortest = 1 if loop.environment.terminates else loop.horizon
        fits = all(np.shape(given) == x.shape for given, x in zip(record, room, strict=True))
        if not (fits and shortest <= self.lengths.min() <= self.lengths.max() <= loop.horizon):
            raise ValueError("these rollouts were edited; give the arrays to Episodes.from_policy.")
        columns = to_columns(loop, record)
        theta = check.parameters(self.theta, self.task.n_parameters)
        columns["thetas"] = repeated(theta, len(self))
        batch: Episodes = self.task.loop.episodes(columns, theta, explore=self.explore)
        return batch

    @cached_property
    def features(self) -> Array:
        """Φ(x_t), (n, T, K). Read-only where all episodes share it."""
        policy, horizon = self.task.policy, self.task.horizon
        if not policy.inputs:
            shared = policy.features_along(Steps(Spans(np.array([horizon])), None, None))
            return np.broadcast_to(shared, (len(self), *shared.shape))
        taken = np.arange(horizon) < self.lengths[:, None]
        rows = policy.features_along(Steps(Spans(self.lengths), self.observations[taken], None))
        check.fits("These features", 8 * taken.size * rows.shape[1])
        features = np.zeros((*taken.shape, rows.shape[1]))
        features[taken] = rows
        return features

    def __len__(self) -> int:
        return len(self.returns)

    def __repr__(self) -> str:
        return f"<Rollouts: {len(self)} episodes, mean return {self.returns.mean():.4g}>"
