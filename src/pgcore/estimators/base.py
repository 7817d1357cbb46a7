from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

from numpy.typing import ArrayLike

from .. import _checks as check
from .._checks import Array
from .._seeds import Keys, Seed, one_key
from .._simulation import Sampling, simulate
from .._threads import count_workers
from ..task import Task
from .estimate import Estimate
from .summaries import Average, Regression, Summary

GROUP = 192  # a multiple of every baseline group, so that no slab splits one
SLAB = 50 * GROUP
SLAB_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Estimator(ABC):
    """Estimates the gradient of a task's return from `rollouts` episodes."""

    rollouts: int = 24

    summary: ClassVar[type[Average | Regression]]

    def __post_init__(self) -> None:
        fewest = 2 if self.summary is Regression else 1
        rollouts = check.integer("rollouts", self.rollouts, fewest, check.MAX_ROLLOUTS)
        vars(self).update(rollouts=rollouts)

    @abstractmethod
    def sampling(self, task: Task) -> Sampling:
        """What the rollout loop should do, or ValueError if this method cannot serve the task."""

    def estimate(
        self, task: Task, theta: ArrayLike, *, rng: Seed = None, workers: int | None = None
    ) -> Estimate:
        """The gradient at θ. The result is the same to the bit for any number of `workers`."""
        check.instance("task", task, Task, "a Task")
        thetas = task._parameters(theta)[None]
        return self._estimate_each(task, thetas, one_key(rng), count_workers(workers))[0]

    def _estimate_each(self, task: Task, thetas: Array, keys: Keys, workers: int) -> list[Estimate]:
        """An estimate for each of `thetas` (m, d), simulated together so that lanes are full."""
        sampling = self.sampling(task)
        totals: list[Summary] = []
        for slab in _slabs(self.rollouts, thetas.shape[1], self.summary is Regression):
            batches = simulate(task, sampling, thetas, keys, slab, workers)
            parts: list[Summary] = [self.summary.of(batches[i]) for i in range(len(thetas))]
            totals = [a.merge(b) for a, b in zip(totals, parts, strict=True)] if totals else parts
        return [total.estimate() for total in totals]


@lru_cache(maxsize=64)
def _slabs(rollouts: int, d: int, regression: bool) -> tuple[range, ...]:
    """Cut the rollouts into pieces that are summarised one by one, to bound the memory."""
    size = min(SLAB, SLAB_BYTES // (8 * d))
    if regression:
        size = max(size, 20 * d)  # enough for a piece's own jackknife
    size = max(2, size // GROUP) * GROUP
    last = max(0, rollouts // size - 1) * size
    return (*(range(i, i + size) for i in range(0, last, size)), range(last, rollouts))
