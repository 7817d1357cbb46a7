"""The interface that every estimator meets."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from functools import partial, wraps
from typing import Any, ClassVar, TypeAlias

from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array
from .._base.compute import Compute
from .._base.errors import DivergenceError
from .._base.seeds import Keys, Seed, one_key
from .._base.threads import count_workers
from ..episodes import Episodes
from ..simulation import Proposal, Rollouts, Task
from ..simulation.collecting import checked_proposal, collect
from ..simulation.loop import Sampling
from . import fused
from .critic import episodes_to_remember
from .estimate import Estimate
from .summaries import Regression, Summary, Sums

Estimating: TypeAlias = Callable[[Array, Keys, Compute], list[Estimate]]

NEVER_CALLED = "summarize", "from_perturbations"  # on a task
UNFUSED = frozenset({"from_episodes", "propose", "remembers"})  # a user's rule out the fast path


@dataclass(frozen=True)
class Estimator(ABC):
    """Estimates the gradient of a task's return from `rollouts` episodes.

    For an estimator of your own, subclass it and write `from_episodes`. It must keep nothing in
    itself between calls, since one estimator serves many runs.
    """

    rollouts: int = 24

    natural: ClassVar[bool] = False
    """Whether it estimates F⁻¹∇J."""
    unbiased: ClassVar[bool] = True
    """Whether it claims that its mean is ∇J, which `check` then tests."""
    remembers = 0
    """How many of a run's past episodes it wants, as `episodes.earlier`."""
    fewest_rollouts: ClassVar[int] = 1

    def __post_init__(self) -> None:
        limits = self.fewest_rollouts, check.MAX_ROLLOUTS
        vars(self)["rollouts"] = check.integer("rollouts", self.rollouts, *limits)

    def __init_subclass__(cls) -> None:
        if "from_episodes" in vars(cls) or not hasattr(cls.from_episodes, "__wrapped__"):
            cls.from_episodes = _checked(cls)  # type: ignore[method-assign]
        if "__init__" in vars(cls):  # which may set `rollouts` as any class would
            cls.__setattr__ = object.__setattr__  # type: ignore[method-assign]

    @abstractmethod
    def from_episodes(self, episodes: Episodes, **options: Any) -> Estimate:
        """The gradient from all of `episodes`, whatever `rollouts` is.

        Callers may give `Rollouts` instead, and the option `workers`. A subclass gets `Episodes`.
        """

    def propose(self, task: Task, theta: Array) -> Proposal:
        """The episodes that it needs at θ. By default they are `rollouts` with the noise on."""
        return Proposal(theta, self.rollouts, detailed=bool(self.remembers))

    def estimate(
        self,
        task: Task,
        theta: ArrayLike,
        *,
        rng: Seed = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> Estimate:
        """The gradient at θ (d,). It is the same to the bit for any `workers` and `executor`."""
        check.instance("task", task, Task, "a Task")
        theta = check.parameters(theta, task.n_parameters)
        self.require_fit(task, theta)
        keys, compute = one_key(rng), task.compute(workers, executor)
        return (self._fused(task) or self._stored(task))(theta[None], keys, compute)[0]

    # For the rest of pgcore.

    def require_fit(self, task: Task, theta: Array | None = None) -> None:
        """Raise if it cannot serve the task. Only pgcore's simulations run outside the bounds.

        :meta private:
        """
        if check.is_users(self):
            check.not_overridden(self, NEVER_CALLED, "on a task, override from_episodes")
        if theta is not None and task.environment.opaque:
            task.loop.require_within_bounds(theta)

    def together(self, task: Task) -> int:
        """How many estimates `estimating` makes at once, or 0 if it just collects episodes.

        :meta private:
        """
        if self._simulates_by_itself:
            return 1
        return fused.most_together(task.loop, self.rollouts) if self._fused(task) else 0

    def estimating(self, task: Task) -> Estimating:
        """From many θ (m, d) and keys to what `estimate` gives for each, even if overridden.

        :meta private:
        """
        if self._simulates_by_itself:
            return partial(_each, partial(self._by_itself, task))
        return self._fused(task) or self._stored(task)

    def checked_proposal(self, task: Task, theta: Array) -> Proposal:
        """:meta private:"""
        if not check.overridden(self, ("propose",)):
            return self.propose(task, theta)
        return checked_proposal(self, self.propose(task, theta.copy()), len(theta))

    def require_enough(self, episodes: int) -> None:
        """:meta private:"""
        if episodes < self.fewest_rollouts:
            name, fewest = type(self).__name__, self.fewest_rollouts
            raise ValueError(f"{name} needs at least {fewest} episodes, got {episodes}.")

    @property
    def _simulates_by_itself(self) -> bool:
        return getattr(self.estimate, "__func__", None) is not Estimator.estimate

    def _by_itself(self, task: Task, theta: Array, key: int, compute: Compute) -> Estimate:
        result = self.estimate(
            task, theta, rng=key, workers=compute.threads, executor=compute.executor
        )
        return _complete(self, "estimate", result, len(theta), self.rollouts)

    def _stored(self, task: Task) -> Estimating:
        def one(theta: Array, key: int, compute: Compute) -> Estimate:
            proposal = self.checked_proposal(task, theta)
            return self.from_episodes(collect(task.loop, proposal, theta, key, compute))

        return partial(_each, one)

    def _fused(self, task: Task) -> Estimating | None:
        sampling = None if check.overridden(self, UNFUSED) else self._sampling(task)
        if not sampling or (sampling.credit and not task.loop.kernel.compiled):
            return None
        return partial(fused.estimates, task.loop, sampling, self.rollouts, self._sums_of_columns)

    def _sampling(self, task: Task) -> Sampling | None:
        """What the rollout loop should work out, if it can spare storing the episodes."""
        return None

    def _sums_of_columns(self, columns: Array, around: fused.Around) -> Sums:
        """From each episode's Σψ or Δθ above its return, (k + 1, n)."""
        return Regression.of(columns, around.paired)

    def _summary(self, sums: Sums, d: int, episodes: int) -> Summary:
        settings = ", ".join(f"{x.name}={getattr(self, x.name)!r}" for x in fields(self)[1:])
        return Summary(sums, f"{type(self).__name__}({settings}) for {d} parameters", episodes)


def _each(
    one: Callable[..., Estimate], thetas: Array, keys: Keys, compute: Compute
) -> list[Estimate]:
    return [one(thetas[i].copy(), key, compute) for i, key in enumerate(keys.tolist())]


def _checked(kind: type[Estimator]) -> Callable[..., Estimate]:
    """Its `from_episodes`, given a checked batch, and with a checked and complete result."""
    from_episodes, users = kind.from_episodes, not kind.__module__.startswith("pgcore.")

    @wraps(from_episodes)
    def checked(self: Estimator, episodes: Any, workers: int | None = None, **options: Any) -> Any:
        batch = _batch(episodes, workers)
        self.require_enough(batch.spans.n)
        try:
            estimate = from_episodes(self, batch, **options)
        except DivergenceError:
            batch.explain_failure()
            raise
        if users:
            _complete(self, "from_episodes", estimate, len(batch.theta), batch.spans.n)
            if self.natural and batch.explore and estimate.fisher_norm is None:
                estimate.fisher_norm = (
                    check.norm(batch.slopes(estimate.gradient)) / len(batch) ** 0.5
                )
        estimate.steps = batch.spans.rows
        if math.isnan(estimate.mean_return):
            estimate.mean_return = float(batch.returns.mean())
        return estimate

    return checked


def _batch(episodes: Episodes | Rollouts, workers: int | None) -> Episodes:
    batch = episodes.episodes if isinstance(episodes, Rollouts) else episodes
    check.instance("episodes", batch, Episodes, "Episodes or Rollouts")
    if workers is not None:
        batch.workers = count_workers(workers)
    return batch


def _complete(estimator: Estimator, method: str, estimate: Estimate, d: int, n: int) -> Estimate:
    if not isinstance(estimate, Estimate):
        name = type(estimator).__name__
        raise TypeError(f"{name}.{method} must return an Estimate, got {estimate!r}.")
    estimate.gradient = check.returned(estimator, method, "a gradient", estimate.gradient, (d,))
    estimate.episodes = estimate.episodes or n
    return estimate


class ScoreEstimator(Estimator):
    """One that needs only scores and rewards, which may come from anywhere."""

    def from_episodes(self, episodes: Episodes, **options: Any) -> Estimate:
        """The gradient from all of `episodes`, whatever `rollouts` is."""
        return self._estimate(episodes, **options)

    def summarize(self, episodes: Episodes | Rollouts, *, workers: int | None = None) -> Summary:
        """A summary of constant size, to `merge` with those of other batches and then `estimate`.

        Each batch has a baseline of its own.
        """
        batch = _batch(episodes, workers)
        try:
            return self._summary(self._sums(batch), len(batch.theta), len(batch))
        except DivergenceError:
            batch.explain_failure()
            raise

    @property
    def remembers(self) -> int:  # type: ignore[override]
        return episodes_to_remember(self.rollouts) if self._reads_states else 0

    def propose(self, task: Task, theta: Array) -> Proposal:
        detailed = bool(self.remembers) or (self._reads_states and not task.policy.inputs)
        return Proposal(theta, self.rollouts, detailed=detailed)

    def require_fit(self, task: Task, theta: Array | None = None) -> None:
        super().require_fit(task, theta)
        task.policy.distribution.require_score()

    @property
    def _reads_states(self) -> bool:
        """Even if the policy does not."""
        return False

    def _estimate(self, episodes: Episodes) -> Estimate:
        return self._sums(episodes).estimate()

    def _sums(self, episodes: Episodes) -> Sums:
        raise ValueError(f"{self!r} needs several passes, so it takes its episodes all at once.")
