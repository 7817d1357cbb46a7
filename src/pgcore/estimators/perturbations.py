"""Estimators that perturb the parameters, and turn the policy's own noise off."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array
from .._kernels.logs import subtract_others_mean
from ..episodes import Episodes
from ..simulation import Proposal, Task
from ..simulation.loop import Sampling
from .base import Estimator
from .estimate import Estimate, padded
from .fused import Around
from .summaries import Average, GrowingRegression, Summary, Sums

OUT_OF_REACH = 9.0  # standard deviations, further than any normal that the kernels draw
ANYWHERE = Around(np.empty(0))


@dataclass(frozen=True)
class PerturbingEstimator(Estimator):
    """With Δθ ~ N(0, sigma² I), it estimates the gradient of the smoothed noise-free return.

    θ + Δθ is clipped to the task's bounds, and the estimate rests on the change that is left. A
    learned σ is left alone.
    """

    sigma: float = 0.5

    unbiased = False

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["sigma"] = check.positive("sigma", self.sigma)

    def propose(self, task: Task, theta: Array) -> Proposal:
        return Proposal(theta, self.rollouts, spread=self.sigma, paired=True)

    def from_episodes(self, episodes: Episodes, **options: Any) -> Estimate:
        """The gradient from episodes whose `thetas` lie around their `theta`."""
        if episodes.explore or episodes.policy is None:
            name = type(self).__name__
            raise ValueError(f"{name} needs episodes at perturbed θ; see its from_perturbations.")
        changes = (episodes.thetas - episodes.theta)[:, : episodes.policy.n_weights]
        around = Around(episodes.theta, episodes.bounds, episodes.paired)
        sums = self._sums_of_columns(_columns(changes, episodes.returns), around)
        return padded(sums.estimate(), len(episodes.theta))

    def from_perturbations(self, perturbations: ArrayLike, returns: ArrayLike) -> Estimate:
        """The gradient from Δθ, (n, d), and the returns at θ + Δθ, (n,)."""
        columns = _columns(perturbations, returns)
        self.require_enough(columns.shape[1])
        return padded(self._sums_of_columns(columns, ANYWHERE).estimate(), len(columns) - 1)

    def summarize(self, perturbations: ArrayLike, returns: ArrayLike) -> Summary:
        """A summary of constant size, to `merge` with those of other batches and `estimate`."""
        columns = _columns(perturbations, returns)
        return self._summary(self._mergeable(columns), len(columns) - 1, columns.shape[1])

    def require_fit(self, task: Task, theta: Array | None = None) -> None:
        super().require_fit(task)
        if theta is not None:
            task.loop.require_within_bounds(theta)

    def _sampling(self, task: Task) -> Sampling:
        paired = task.environment.stochastic
        return Sampling(perturbed=task.policy.n_weights, spread=self.sigma, paired=paired)

    def _mergeable(self, columns: Array) -> Sums:
        return self._sums_of_columns(columns, ANYWHERE)


class FiniteDifferences(PerturbingEstimator):
    """Least squares of the returns on [Δθ, 1], with Δθ ~ N(0, sigma² I).

    In a random environment, pairs of rollouts share their luck and their constant.
    """

    fewest_rollouts = 2

    def _mergeable(self, columns: Array) -> Sums:
        return GrowingRegression.of(columns)


class PGPE(PerturbingEstimator):
    """Parameter-based exploration: the mean of Δθ (R − b) / sigma², with Δθ ~ N(0, sigma² I).

    b is the mean return of the other episodes. Unlike a regression, it is unbiased with fewer
    episodes than parameters.
    """

    @np.errstate(all="ignore")  # the average reports what is not finite
    def _sums_of_columns(self, columns: Array, around: Around) -> Sums:
        changes, weights = columns[:-1], columns[-1].copy()
        if around.bounds is not None:
            self._undo_clipping(changes, *(side - around.theta for side in around.bounds))
        subtract_others_mean(weights)
        changes *= weights / np.square(self.sigma)
        return Average.of(columns)

    def _undo_clipping(self, changes: Array, low: Array, high: Array) -> None:
        """Clipping shifts and narrows Δθ. Undoing both keeps the estimate of a slope unbiased."""
        low, high = low[: len(changes)] / self.sigma, high[: len(changes)] / self.sigma
        if max(low.max(), -high.min()) > -OUT_OF_REACH:
            mean, variance = _clipped_normal(low, high)
            changes -= self.sigma * mean[:, None]
            changes /= np.where(variance > 0, variance, np.inf)[:, None]


def _clipped_normal(low: Array, high: Array) -> tuple[Array, Array]:
    """The mean and the variance of a standard normal that is clipped to low ≤ 0 ≤ high."""
    from scipy.special import erf

    def moments_of_half(limit: Array) -> tuple[Array, Array]:
        limit = np.minimum(limit, OUT_OF_REACH)
        inside, peak = erf(limit / np.sqrt(2)) / 2, 1 / np.sqrt(2 * np.pi)
        first = limit * (0.5 - inside) - peak * np.expm1(-(limit**2) / 2)
        second = limit**2 * (0.5 - inside) + inside - limit * peak * np.exp(-(limit**2) / 2)
        return first, second

    (below, below_squared), (above, above_squared) = moments_of_half(-low), moments_of_half(high)
    return above - below, below_squared + above_squared - (above - below) ** 2


def _columns(perturbations: ArrayLike, returns: ArrayLike) -> Array:
    changes = check.finite_array("perturbations", perturbations)
    if changes.ndim != 2 or not changes.size:
        raise ValueError(f"perturbations must have shape (n, d), got {changes.shape}.")
    values = check.shaped("returns", check.column("returns", returns), (len(changes),))
    return np.ascontiguousarray(np.vstack([changes.T, values]))
