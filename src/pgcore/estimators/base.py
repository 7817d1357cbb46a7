from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import ClassVar, TypeVar

from numpy.typing import ArrayLike

from .. import _checks as check
from .._checks import Array
from .._compute import Compute, cut
from .._seeds import Keys, Seed, one_key
from .._simulation import WIDEST_GROUP, DivergenceError, Sampling
from .._store import Store
from .._threads import count_workers
from ..episodes import Episodes
from ..task import Task
from ._batches import run_batches, stored
from .estimate import Estimate
from .summaries import Average, Regression, Summary, Sums

T = TypeVar("T")

SLAB = 50 * WIDEST_GROUP
SLAB_NUMBERS = 2**21


@dataclass(frozen=True)
class Estimator(ABC):
    """Estimates the gradient of a task's return from `rollouts` episodes."""

    rollouts: int = 24

    natural: ClassVar[bool] = False
    """Whether it estimates F⁻¹∇J."""
    _fewest_rollouts: ClassVar[int] = 1

    def __post_init__(self) -> None:
        rollouts = check.integer(
            "rollouts", self.rollouts, self._fewest_rollouts, check.MAX_ROLLOUTS
        )
        vars(self).update(rollouts=rollouts)

    @abstractmethod
    def _sampling(self, task: Task) -> Sampling | None:
        """What the rollout loop should work out, or None if the method needs stored episodes.

        Raises ValueError if the method cannot serve the task.
        """

    def estimate(
        self,
        task: Task,
        theta: ArrayLike,
        *,
        rng: Seed = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> Estimate:
        """The gradient at θ. It is the same to the bit for any `workers` and `executor`."""
        check.instance("task", task, Task, "a Task")
        thetas = check.parameters(theta, task.n_parameters)[None]
        return self._estimate_each(task, thetas, one_key(rng), Compute.of(workers, executor))[0]

    def _together(self, task: Task) -> int:
        """How many estimates to make in one call: enough to fill the lanes, in bounded memory."""
        if self._sampling(task) is None or task.environment._capacity:
            return 1
        return max(1, min(SLAB // 2, SLAB_NUMBERS // task.n_parameters) // self.rollouts)

    def _estimate_each(
        self, task: Task, thetas: Array, keys: Keys, compute: Compute
    ) -> list[Estimate]:
        """An estimate for each of `thetas` (m, d), simulated together so that lanes are full."""
        sampling, (m, d) = self._sampling(task), thetas.shape
        if sampling is None:
            assert isinstance(self, ScoreEstimator)
            rollouts, critic = range(self.rollouts), self._has_critic()
            stores = (stored(task, thetas, keys, i, rollouts, compute, critic) for i in range(m))
            return list(map(self._from_store, stores))
        totals: list[Sums] = []
        paired = sampling.perturbed > 0 and task.environment.stochastic
        for slab in _slabs(self.rollouts, d, sampling.pooled):
            results, group = run_batches(task, sampling, thetas, keys, slab, compute)
            for row in range(m):
                part: Sums = (
                    Average.of_groups(results[row], len(slab), group)
                    if sampling.pooled
                    else self._of_columns(results[row], paired)
                )
                if slab.start:
                    totals[row] = totals[row].merge(part)
                else:
                    totals.append(part)
        return [self._finish(total, d) for total in totals]

    def _of_columns(self, columns: Array, paired: bool) -> Sums:
        return Regression.of(columns, paired)

    def _finish(self, summary: Sums, d: int) -> Estimate:
        return summary.estimate()

    def _summary(self, sums: Sums, d: int, episodes: int) -> Summary:
        settings = ", ".join(f"{x.name}={getattr(self, x.name)!r}" for x in fields(self)[1:])
        return Summary(sums, f"{type(self).__name__}({settings}) for {d} parameters", episodes)

    def _require_enough(self, episodes: int) -> None:
        if episodes < self._fewest_rollouts:
            raise ValueError(
                f"{type(self).__name__} needs at least {self._fewest_rollouts} episodes, "
                f"got {episodes}."
            )


class ScoreEstimator(Estimator):
    """One that needs only scores and rewards, which may come from anywhere."""

    def from_episodes(self, episodes: Episodes, *, workers: int | None = None) -> Estimate:
        """The gradient from all of `episodes`, whatever `rollouts` is."""
        check.instance("episodes", episodes, Episodes, "pgcore.Episodes")
        self._require_enough(len(episodes))
        return _apply(self._from_store, episodes, workers)

    def summarize(self, episodes: Episodes, *, workers: int | None = None) -> Summary:
        """A summary of constant size, to `merge` with those of other batches and then `estimate`.

        Each batch has a baseline of its own.
        """
        check.instance("episodes", episodes, Episodes, "pgcore.Episodes")
        sums = _apply(self._summarize, episodes, workers)
        return self._summary(sums, episodes._store.d, len(episodes))

    def _has_critic(self) -> bool:
        """Whether it reads the states, even if the policy does not."""
        return False

    def _from_store(self, store: Store) -> Estimate:
        return self._summarize(store).estimate()

    def _summarize(self, store: Store) -> Sums:
        raise ValueError(f"{self!r} needs several passes, so it takes its episodes all at once.")


def _apply(method: Callable[[Store], T], episodes: Episodes, workers: int | None) -> T:
    store = episodes._store
    store.workers = count_workers(workers)
    try:
        return method(store)
    except DivergenceError:
        episodes._explain_failure()
        raise


@lru_cache(maxsize=64)
def _slabs(rollouts: int, d: int, pooled: bool) -> list[range]:
    """Cut the rollouts into pieces that are summarised one by one, to bound the memory."""
    if pooled:
        size = min(10 * SLAB, 12 * SLAB_NUMBERS // d)
    else:  # enough for a piece's own jackknife
        size = max(min(SLAB, SLAB_NUMBERS // d), 20 * d)
        check.fits(
            "A regression on this many rollouts and parameters", 16 * d * min(size, rollouts)
        )
    return cut(range(rollouts), max(2, size // WIDEST_GROUP) * WIDEST_GROUP)
