from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

from numpy.typing import ArrayLike

from .. import _checks as check
from .._checks import Array
from .._seeds import Keys, Seed, one_key
from .._simulation import DivergenceError, Sampling, simulate
from .._store import Store
from .._threads import count_workers
from ..task import Task
from .estimate import Estimate
from .summaries import Average, Regression, Summary

GROUP = 192  # a multiple of every baseline group, so that no slab splits one
SLAB = 50 * GROUP
SLAB_NUMBERS = 2**21


@dataclass(frozen=True)
class Estimator(ABC):
    """Estimates the gradient of a task's return from `rollouts` episodes."""

    rollouts: int = 24

    natural: ClassVar[bool] = False
    """Whether it estimates F⁻¹∇J."""
    fewest_rollouts: ClassVar[int] = 1

    def __post_init__(self) -> None:
        rollouts = check.integer(
            "rollouts", self.rollouts, self.fewest_rollouts, check.MAX_ROLLOUTS
        )
        vars(self).update(rollouts=rollouts)

    @abstractmethod
    def sampling(self, task: Task) -> Sampling | None:
        """What the rollout loop should work out, or None if the method needs stored episodes.

        Raises ValueError if the method cannot serve the task.
        """

    def estimate(
        self, task: Task, theta: ArrayLike, *, rng: Seed = None, workers: int | None = None
    ) -> Estimate:
        """The gradient at θ. The result is the same to the bit for any number of `workers`."""
        check.instance("task", task, Task, "a Task")
        thetas = check.parameters(theta, task.n_parameters)[None]
        return self._estimate_each(task, thetas, one_key(rng), count_workers(workers))[0]

    def _together(self, task: Task) -> int:
        """How many estimates to make in one call: enough to fill the lanes, in bounded memory."""
        if self.sampling(task) is None:
            return 1
        return max(1, min(SLAB // 2, SLAB_NUMBERS // task.n_parameters) // self.rollouts)

    def _estimate_each(self, task: Task, thetas: Array, keys: Keys, workers: int) -> list[Estimate]:
        """An estimate for each of `thetas` (m, d), simulated together so that lanes are full."""
        sampling = self.sampling(task)
        if sampling is None:
            return [self._stored(task, thetas, keys, row, workers) for row in range(len(thetas))]
        totals: list[Summary] = []
        paired = sampling.perturbed > 0 and task.environment.stochastic
        for slab in _slabs(self.rollouts, thetas.shape[1], sampling.pooled):
            simulation = simulate(task, sampling, thetas, keys, slab, workers)
            for row in range(len(thetas)):
                results = simulation.results[row]
                part: Summary = (
                    Average.of_groups(results, len(slab), simulation.group)
                    if sampling.pooled
                    else Regression.of(results, paired)
                )
                if slab.start:
                    totals[row] = totals[row].merge(part)
                else:
                    totals.append(part)
        return [self._finish(total, thetas.shape[1]) for total in totals]

    def _finish(self, summary: Summary, d: int) -> Estimate:
        return summary.estimate()

    def _stored(self, task: Task, thetas: Array, keys: Keys, row: int, workers: int) -> Estimate:
        theta, key = thetas[row].copy(), keys[row : row + 1]
        try:
            return self._from_store(Store.simulated(task, theta, key, self.rollouts, workers))
        except DivergenceError as error:
            error._row = row
            raise

    def _from_store(self, store: Store) -> Estimate:
        raise NotImplementedError


@lru_cache(maxsize=64)
def _slabs(rollouts: int, d: int, pooled: bool) -> tuple[range, ...]:
    """Cut the rollouts into pieces that are summarised one by one, to bound the memory."""
    if pooled:
        size = min(10 * SLAB, 12 * SLAB_NUMBERS // d)
    else:  # enough for a piece's own jackknife
        size = max(min(SLAB, SLAB_NUMBERS // d), 20 * d)
        check.fits(
            "A regression on this many rollouts and parameters", 16 * d * min(size, rollouts)
        )
    size = max(2, size // GROUP) * GROUP
    last = max(0, rollouts // size - 1) * size
    return (*(range(i, i + size) for i in range(0, last, size)), range(last, rollouts))
