"""The one way from Python into the rollout loop."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from . import _checks as check
from . import _threads
from ._checks import Array
from ._kernels.rollout import Simulation
from ._seeds import Keys

if TYPE_CHECKING:
    from .learner import Learner
    from .rollouts import Rollouts
    from .task import Task

# Below this product of steps and numbers per step, waking a thread costs more than it saves.
MIN_THREADED_WORK = 400_000


class DivergenceError(FloatingPointError):
    """A simulation or an update produced NaN or infinity."""

    run: Learner | None = None
    """If it stopped `learn` or `compare`, the learner as it was before the failed update."""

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


def simulate(
    task: Task,
    sampling: Sampling,
    thetas: Array,
    keys: Keys,
    rollouts: range,
    workers: int,
    record: Rollouts | None = None,
) -> Simulation:
    """Run `rollouts` for each of `thetas` (m, d) and `keys` (m,). See `Simulation`."""
    m, d = thetas.shape
    environment, policy = task._tables
    simulation = Simulation(
        environment.capsule, policy.capsule, task.horizon, task.discount,
        thetas, keys, rollouts.start, len(rollouts), sampling,
    )  # fmt: skip
    if record is not None:
        simulation.record(
            record.states, record.actions, record.noise, record.rewards,
            record.final_states, record.lengths, record.terminated.view(np.uint8),
        )  # fmt: skip

    check.fits("Simulating this policy over this horizon", simulation.workspace)
    work = m * len(rollouts) * task.horizon * (task.environment.states + d)
    room = check.MAX_BYTES // simulation.workspace
    threads = min(workers, simulation.blocks, room) if work >= MIN_THREADED_WORK else 1
    with task.environment.exclusive():
        threads = 1 if task.environment.capacity else threads
        failures = _threads.share(simulation.work, simulation.cancel, threads)
        if any(failures):
            _, index, step, status = min(filter(None, failures))
            row, rollout = divmod(index, len(rollouts))
            if status:
                raise task.environment.failure(status, rollouts[rollout], step)
            error = DivergenceError(
                f"rollout {rollouts[rollout]} diverged at step {step}: "
                "its state, action or reward is not finite."
            )
            error._row = row
            raise error
    return simulation
