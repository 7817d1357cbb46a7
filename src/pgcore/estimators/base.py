from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, ClassVar, TypeVar

from numpy.typing import ArrayLike

from .. import _checks as check
from .._checks import Array
from .._compute import Compute, cut
from .._seeds import Keys, Seed, one_key
from .._simulation import WIDEST_GROUP, DivergenceError, Sampling
from .._store import Store
from .._threads import count_workers
from ..episodes import Episodes
from ..rollouts import Rollouts
from ..task import Task
from ._batches import run_batches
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
        theta = check.parameters(theta, task.n_parameters)
        self._require_bounds(task, theta)
        compute = Compute.of(workers, executor, task)
        return self._simulate_each(task, theta[None], one_key(rng), compute)[0]

    def _require_bounds(self, task: Task, theta: Array) -> None:
        """Only pgcore's own simulations may run at a θ outside them, and never perturbed."""
        if task.environment._opaque or not isinstance(self, ScoreEstimator):
            task._require_within_bounds(theta)

    def _together(self, task: Task) -> int:
        """How many estimates to make in one call: enough to fill the lanes, in bounded memory."""
        if self._sampling(task) is None or task.environment._capacity or self._overridden():
            return 1
        return max(1, min(SLAB // 2, SLAB_NUMBERS // task.n_parameters) // self.rollouts)

    def _estimate_each(
        self, task: Task, thetas: Array, keys: Keys, compute: Compute
    ) -> list[Estimate]:
        """What `estimate` gives for each of `thetas` (m, d), even if a subclass overrides it."""
        if type(self).estimate is Estimator.estimate:
            return self._simulate_each(task, thetas, keys, compute)
        options: dict[str, Any] = {"workers": compute.threads, "executor": compute.executor}
        return [
            _checked(self, self.estimate(task, theta.copy(), rng=key, **options))
            for theta, key in zip(thetas, keys.tolist(), strict=True)
        ]

    def _overridden(self) -> bool:
        return type(self).estimate is not Estimator.estimate

    def _simulate_each(
        self, task: Task, thetas: Array, keys: Keys, compute: Compute
    ) -> list[Estimate]:
        """An estimate for each of `thetas` (m, d), simulated together so that lanes are full."""
        sampling, (m, d) = self._sampling(task), thetas.shape
        if isinstance(self, ScoreEstimator) and (sampling is None or self._reads_episodes()):
            return [
                self._from_any(self._simulate(task, thetas[i].copy(), keys[i : i + 1], compute))
                for i in range(m)
            ]
        assert sampling is not None
        totals: list[Sums] = []
        paired = sampling.perturbed > 0 and task.environment.stochastic
        for slab in _slabs(self.rollouts, d, sampling.pooled):
            results, group = run_batches(task, sampling, thetas, keys, slab, compute)
            for row in range(m):
                part: Sums = (
                    Average.of_groups(results[row], len(slab), group)
                    if sampling.pooled
                    else self._of_bounded(task, thetas[row], results[row], paired)
                )
                if slab.start:
                    totals[row] = totals[row].merge(part)
                else:
                    totals.append(part)
        return [self._finish(total, d) for total in totals]

    def _of_bounded(self, task: Task, theta: Array, columns: Array, paired: bool) -> Sums:
        return self._of_columns(columns, paired)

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

    def from_episodes(
        self, episodes: Episodes | Rollouts, *, workers: int | None = None
    ) -> Estimate:
        """The gradient from all of `episodes`, whatever `rollouts` is."""
        episodes = Episodes._of(episodes)
        self._require_enough(len(episodes))
        return _apply(self._from_store, episodes, workers)

    def summarize(self, episodes: Episodes | Rollouts, *, workers: int | None = None) -> Summary:
        """A summary of constant size, to `merge` with those of other batches and then `estimate`.

        Each batch has a baseline of its own.
        """
        episodes = Episodes._of(episodes)
        sums = _apply(self._summarize, episodes, workers)
        return self._summary(sums, episodes._store.d, len(episodes))

    def _has_critic(self) -> bool:
        """Whether it reads the states, even if the policy does not."""
        return False

    def _fits_values(self) -> bool:
        """Whether it has a value function, which can learn from a learner's earlier episodes."""
        return self._has_critic()

    def _reads_episodes(self) -> bool:
        """Whether a subclass has a `from_episodes` of its own."""
        return type(self).from_episodes is not ScoreEstimator.from_episodes

    def _simulate(self, task: Task, theta: Array, key: Keys, compute: Compute) -> Store:
        return Store.simulated(task, theta, key, range(self.rollouts), compute, self._has_critic())

    def _from_any(self, store: Store) -> Estimate:
        if self._reads_episodes():
            return _checked(self, self.from_episodes(Episodes._of(store), workers=store.workers))
        return self._from_store(store)

    def _from_store(self, store: Store) -> Estimate:
        return self._summarize(store).estimate()

    def _summarize(self, store: Store) -> Sums:
        raise ValueError(f"{self!r} needs several passes, so it takes its episodes all at once.")


def _checked(estimator: Estimator, estimate: Estimate) -> Estimate:
    check.instance(f"the result of {type(estimator).__name__}", estimate, Estimate, "an Estimate")
    check.integer("the episodes of an estimate", estimate.episodes, 1, check.MAX_ROLLOUTS)
    return estimate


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
