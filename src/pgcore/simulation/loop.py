"""The one way from Python into the rollout loop."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import checks as check
from .._base.checks import Array
from .._base.errors import DivergenceError
from .._base.seeds import Keys
from .._base.threads import MIN_THREADED_WORK, Threads, at_most, available_cores, share
from .._kernels.rollout import Plan, Setup, Simulation
from .._kernels.tables import PolicyTable
from ..environments import Environment
from ..episodes import Columns, Credit, Episodes
from ..policies import Policy
from .blocks import GROUP, plan_blocks

CACHE = 2**20  # bytes that stay near a core
MOST_PLANS = 16
SLOW_EPISODE = 50_000  # steps times their work, at which a group takes most of a millisecond
PYTHON_BLOCK, ENDING_PYTHON_BLOCK = 1024, 256  # rollouts that share each call of a Python policy


class Sampling(NamedTuple):
    """How to vary the rollouts, and what to work out for each besides its return."""

    explore: bool = False  # with the policy's noise
    credit: Credit = Credit.NO_SCORE
    baseline: bool = False
    pooled: bool = False  # keep only each group's mean and sum of squares
    perturbed: int = 0  # how many of the first parameters to perturb
    spread: float = 0.0  # with this standard deviation
    paired: bool = False  # rollouts 2k and 2k + 1 meet the same luck in the environment
    numbered: bool = False  # each batch is one rollout, and they are numbered through the batches


@dataclass(frozen=True, eq=False)
class Loop:
    """A policy in an environment, both checked. This is all that a worker needs of a task."""

    environment: Environment
    policy: Policy
    horizon: int
    discount: float
    low: Array
    high: Array

    def __post_init__(self) -> None:
        self.kernel: PolicyTable
        self.setup: Setup
        self.capacity: int  # if not 0, it runs one block at a time, of at most so many rollouts
        self.slow: bool  # whether part of a group is worth a thread
        self._plans: dict[tuple[int, int, Sampling], tuple[Plan, int]]
        kernel, environment = self.policy.kernel(self.horizon), self.environment
        setup = Setup(environment.table(), kernel, self.horizon, self.discount, self.low, self.high)
        capacity = environment.capacity or (0 if kernel.compiled else self._python_block())
        vars(self).update(kernel=kernel, setup=setup, capacity=capacity, _plans={})
        vars(self)["slow"] = not capacity and environment.work * self.horizon >= SLOW_EPISODE

    def __reduce__(self) -> tuple[Any, ...]:
        """The tables hold addresses, which mean nothing in another process."""
        return Loop, tuple(getattr(self, field.name) for field in fields(self))

    def run(
        self,
        sampling: Sampling,
        thetas: Array,
        keys: Keys,
        rollouts: range,
        workers: Threads,
        record: list[NDArray[Any]] | None = None,
    ) -> tuple[Simulation, Plan]:
        """Run `rollouts` for each of `thetas` (m, d) and `keys` (m,). See `Simulation`."""
        environment = self.environment
        job = len(thetas), len(rollouts), sampling
        plan, most_threads = self._plans.get(job) or self._plan(*job)
        simulation = Simulation(plan, thetas, keys, rollouts.start, len(rollouts))
        if record is not None:
            simulation.record(*record)
        self.policy.require_unchanged()
        with environment.exclusive(self.horizon):
            work = environment.watched(simulation.work, simulation.cancel)
            failures = share(work, simulation.cancel, at_most(most_threads, workers))
            if any(failures):
                _, index, step, status = min(filter(None, failures))
                row, place = divmod(index, len(rollouts))
                rollout = rollouts.start + (row if sampling.numbered else place)
                if status:
                    raise environment.failure(status, rollout, step)
                raise self._divergence(row, rollout, step)
        return simulation, plan

    def room_to_record(self, n: int, states: int, actions: int, zeros: bool = False) -> list[Any]:
        """For `Simulation.record`, with the first so many numbers of each state and action."""
        new: Any = np.zeros if zeros else np.empty
        widths = states, actions, self.policy.outputs
        check.fits(f"The trajectories of {n:,} rollouts", 8 * n * self.horizon * (1 + sum(widths)))
        steps = [new((n, self.horizon, width)) for width in widths]
        ends = new((n, states)), new(n, np.int64), new(n, np.bool_)
        return [new((n, self.horizon)), *steps, *ends]

    def mean_returns(
        self, thetas: Array, explore: bool = False, n: int = 1, key: int = 0, workers: Threads = 1
    ) -> Array:
        """Of n episodes, whose luck is the same for each of `thetas` (m, d)."""
        check.fits("The returns of these evaluations", 8 * len(thetas) * n)
        if self.environment.one_seed and len(thetas) > 1:
            return np.hstack([self.mean_returns(x[None], explore, n, key) for x in thetas])
        keys = np.array([key], np.uint64).repeat(len(thetas))
        results = self.run(Sampling(explore), thetas, keys, range(n), workers)[0].results
        return np.asarray(results.mean(axis=(1, 2)) if n > 1 else results.ravel())

    def episodes(self, columns: Columns, theta: Array, **attributes: Any) -> Episodes:
        """A batch of this task's."""
        own = {"policy": self.policy, "discount": self.discount, "bounds": (self.low, self.high)}
        return Episodes.of_columns(columns, check.read_only(theta), **own, **attributes)

    def clip(self, theta: Array) -> Array:
        return np.minimum(np.maximum(theta, self.low), self.high)

    def require_within_bounds(self, theta: Array) -> None:
        if not check.within(theta, self.low, self.high):
            i = int(np.argmax((theta < self.low) | (theta > self.high)))
            raise ValueError(
                f"theta must lie within the task's bounds, but theta[{i}] is {theta[i]}, outside "
                f"[{self.low[i]}, {self.high[i]}]. task.clip(theta) gives the nearest that does."
            )

    def _python_block(self) -> int:
        most = ENDING_PYTHON_BLOCK if self.environment.terminates else PYTHON_BLOCK
        pairs = 4 * CACHE // (self.environment.states + self.policy.n_parameters)
        return min(most, 2 * max(1, pairs))

    def _plan(self, batches: int, rollouts: int, sampling: Sampling) -> tuple[Plan, int]:
        """The plan, and the most threads that are worth waking for it."""
        scored, one_theta = sampling.credit != Credit.NO_SCORE, not sampling.perturbed
        two_groups = self.setup.block_bytes(2 * GROUP, one_theta and rollouts >= GROUP, scored)
        blocks = plan_blocks(
            batches,
            rollouts,
            parameters=self.policy.n_parameters,
            capacity=self.capacity,
            terminates=self.environment.terminates,
            baseline=sampling.baseline,
            room_for_two=two_groups <= CACHE,
            shares=available_cores() if self.slow and not (scored or sampling.pooled) else 1,
        )
        starts, ends = blocks.edges[:-1], blocks.edges[1:]
        one_theta &= np.array_equal(starts // rollouts, (ends - 1) // rollouts)
        workspace = self.setup.block_bytes(int((ends - starts).max()), one_theta, scored)
        check.fits("Simulating this policy over this horizon", workspace)
        numbers = self.horizon * (
            self.environment.states + self.environment.work + self.policy.n_parameters
        )
        worthwhile = batches * rollouts * numbers // MIN_THREADED_WORK
        threads = 1 if self.capacity else min(len(starts), check.MAX_BYTES // workspace, worthwhile)
        if len(self._plans) >= MOST_PLANS:
            self._plans.clear()
        planned = Plan(self.setup, sampling, blocks, workspace), max(1, threads)
        return self._plans.setdefault((batches, rollouts, sampling), planned)

    def _divergence(self, row: int, rollout: int, step: int) -> DivergenceError:
        cause = "its state, action or reward is not finite." + self.environment.divergence_note
        if not self.kernel.compiled:
            cause += f" The actions come from {type(self.policy).__name__}.forward."
        error = DivergenceError(f"rollout {rollout} diverged at step {step}: {cause}")
        error.row = row
        return error
