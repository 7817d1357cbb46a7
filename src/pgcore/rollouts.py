from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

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
    returns: Array
    """Σ_t γ^t r_t, (n,)."""
    rewards: Array
    """r_t, not discounted, (n, T)."""
    states: Array
    """The state in which each action was taken, (n, T, states)."""
    actions: Array
    """As sampled, before the environment clips them, (n, T, actions)."""
    noise: Array
    """ε_t, the action minus its mean, (n, T, actions)."""
    final_states: Array
    """The state after the last step, (n, states)."""
    lengths: NDArray[np.int64]
    """The number of steps taken, (n,)."""

    @classmethod
    def zeros(cls, task: Task, n: int) -> Rollouts:
        steps, environment = (n, task.horizon), task.environment
        per_step = 1 + environment.states + environment.actions + task.policy.noises
        check.fits(f"The trajectories of {n:,} rollouts", 8 * n * task.horizon * per_step)
        return cls(
            task,
            returns=np.zeros(n),
            rewards=np.zeros(steps),
            states=np.zeros((*steps, environment.states)),
            actions=np.zeros((*steps, environment.actions)),
            noise=np.zeros((*steps, task.policy.noises)),
            final_states=np.zeros((n, environment.states)),
            lengths=np.zeros(n, dtype=np.int64),
        )

    @cached_property
    def features(self) -> Array:
        """Φ(x_t), (n, T, K). Read-only where all episodes share it."""
        return self.task.policy.rollout_features(self.task.environment, self.states)

    def __len__(self) -> int:
        return len(self.returns)

    def __repr__(self) -> str:
        return f"<Rollouts: {len(self)} episodes, mean return {self.returns.mean():.4g}>"
