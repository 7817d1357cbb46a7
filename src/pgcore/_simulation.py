"""The one way from Python into the rollout loop."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _checks as check
from . import _threads
from ._checks import Array, Indices
from ._kernels.rollout import Simulation
from ._seeds import Keys

if TYPE_CHECKING:
    from .learner import Learner
    from .task import Task

GROUP = 48  # rollouts that step together and share a baseline, as in the kernel
WIDEST_GROUP = 4 * GROUP  # where episodes end early


class DivergenceError(FloatingPointError):
    """A simulation or an update produced NaN or infinity."""

    run: Learner | None = None
    """If it stopped `learn`, the learner as it was before the failed update."""

    _row = 0  # which of several parameter vectors it was


class Credit(IntEnum):
    """The weight w_t in an episode's term Σ_t w_t ψ_t. The values match credit.pxd."""

    NO_SCORE = 0
    UNIT = 1
    RETURN = 2
    REWARD_TO_GO = 3


class Sampling(NamedTuple):
    """How to vary the rollouts, and what to work out for each besides its return."""

    explore: bool = False  # with the policy's noise
    credit: Credit = Credit.NO_SCORE
    baseline: bool = False
    pooled: bool = False  # keep only each group's mean and sum of squares
    perturbed: int = 0  # how many of the first parameters to perturb
    spread: float = 0.0  # with this standard deviation


class Tracks(NamedTuple):
    """Where the loop records trajectories. The first four are indexed [rollout][step]."""

    rewards: Array
    states: Array
    actions: Array
    noise: Array
    final_states: Array
    lengths: Indices
    terminated: NDArray[np.bool_]

    @staticmethod
    def per_step(task: Task, states: int, actions: int) -> int:
        return 1 + states + actions + task.policy.outputs

    @classmethod
    def allocate(
        cls, new: Callable[..., Any], task: Task, n: int, states: int, actions: int
    ) -> Tracks:
        """For the first `states` numbers of each state, and likewise of each action."""
        size = n * task.horizon * cls.per_step(task, states, actions)
        check.fits(f"The trajectories of {n:,} rollouts", 8 * size)
        steps = [new((n, task.horizon, width)) for width in (states, actions, task.policy.outputs)]
        ends = new((n, states)), new(n, np.int64), new(n, np.bool_)
        return cls._make([new((n, task.horizon)), *steps, *ends])


def simulate(
    task: Task,
    sampling: Sampling,
    thetas: Array,
    keys: Keys,
    rollouts: range,
    workers: int,
    tracks: Tracks | None = None,
) -> Simulation:
    """Run `rollouts` for each of `thetas` (m, d) and `keys` (m,). See `Simulation`."""
    m, d = thetas.shape
    simulation = Simulation(
        *task._tables,
        task.horizon,
        task.discount,
        thetas,
        keys,
        rollouts.start,
        len(rollouts),
        sampling,
    )
    if sampling.perturbed:
        simulation.bound(*task._box)
    if tracks is not None:
        simulation.record(tracks)

    check.fits("Simulating this policy over this horizon", simulation.workspace)
    work = m * len(rollouts) * task.horizon * (task.environment.states + d)
    room = check.MAX_BYTES // simulation.workspace
    threads = min(workers, simulation.blocks, room, work // _threads.MIN_THREADED_WORK or 1)
    with task.environment._exclusive(task.horizon):
        threads = 1 if task.environment._capacity else threads
        run = task.environment._watched(simulation.work, simulation.cancel)
        failures = _threads.share(run, simulation.cancel, threads)
        if any(failures):
            _, index, step, status = min(filter(None, failures))
            row, rollout = divmod(index, len(rollouts))
            if status:
                raise task.environment._failure(status, rollouts[rollout], step)
            error = DivergenceError(
                f"rollout {rollouts[rollout]} diverged at step {step}: "
                "its state, action or reward is not finite."
            )
            error._row = row
            raise error
    return simulation
