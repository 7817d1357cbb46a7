from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _checks as check
from ._checks import Array

if TYPE_CHECKING:
    from .task import Task


@dataclass(frozen=True, eq=False, repr=False)
class Rollouts:
    """n episodes of at most T steps. Steps after an episode's end hold zeros."""

    task: Task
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
    def features(self) -> Array:
        """Φ(x_t), (n, T, K). Read-only where all episodes share it."""
        policy, shared = self.task._network
        if shared is not None:
            return np.broadcast_to(shared, (len(self), *shared.shape))
        check.fits("These features", 8 * self.rewards.size * policy.n_features)
        taken = np.arange(self.task.horizon) < self.lengths[:, None]
        features = np.zeros((*taken.shape, policy.n_features))
        features[taken] = policy.features(self.observations[taken])
        return features

    def __len__(self) -> int:
        return len(self.returns)

    def __repr__(self) -> str:
        return f"<Rollouts: {len(self)} episodes, mean return {self.returns.mean():.4g}>"
