"""Estimators that perturb the parameters, and turn the policy's own noise off."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as check
from .._checks import Array
from .._simulation import Sampling
from ..task import Task
from .base import Estimator
from .estimate import Estimate
from .summaries import Average, GrowingRegression, Summary, Sums

OUT_OF_REACH = 9.0  # standard deviations, further than any normal that the kernels draw


@dataclass(frozen=True)
class PerturbingEstimator(Estimator):
    """With Δθ ~ N(0, sigma² I), it estimates the gradient of the smoothed noise-free return.

    θ + Δθ is clipped to the task's bounds, and the estimate rests on the change that is left. A
    learned σ is left alone.
    """

    sigma: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["sigma"] = check.positive("sigma", self.sigma)

    def _sampling(self, task: Task) -> Sampling:
        if type(self).from_perturbations is not PerturbingEstimator.from_perturbations:
            check.not_overridden(self, ("from_perturbations",), "on a task, override estimate")
        return Sampling(perturbed=task.policy.n_weights, spread=self.sigma)

    def from_perturbations(self, perturbations: ArrayLike, returns: ArrayLike) -> Estimate:
        """The gradient from Δθ, (n, d), and the returns at θ + Δθ, (n,)."""
        columns = _columns(perturbations, returns)
        self._require_enough(columns.shape[1])
        return self._finish(self._of_columns(columns, False), len(columns) - 1)

    def _from_trials(self, task: Task, theta: Array, tried: Array, returns: Array) -> Estimate:
        """From the parameters that were tried around θ, (n, d)."""
        columns = _columns((tried - theta)[:, : task.policy.n_weights], returns)
        return self._finish(self._of_bounded(task, theta, columns, False), len(theta))

    def summarize(self, perturbations: ArrayLike, returns: ArrayLike) -> Summary:
        """A summary of constant size, to `merge` with those of other batches and `estimate`."""
        columns = _columns(perturbations, returns)
        return self._summary(self._mergeable(columns), len(columns) - 1, columns.shape[1])

    def _mergeable(self, columns: Array) -> Sums:
        return self._of_columns(columns, False)

    def _finish(self, summary: Sums, d: int) -> Estimate:
        fit = summary.estimate()
        rest = d - len(fit.gradient)  # a learned σ

        def padded(x: Array) -> Array:
            return np.concatenate([x, np.zeros(rest)]) if rest else x

        numbers = fit.episodes, fit.mean_return, fit.rank
        return Estimate(padded(fit.gradient), lambda: padded(fit.standard_error), *numbers)


class FiniteDifferences(PerturbingEstimator):
    """Least squares of the returns on [Δθ, 1], with Δθ ~ N(0, sigma² I).

    In a random environment, pairs of rollouts share their luck and their constant.
    """

    _fewest_rollouts = 2

    def _mergeable(self, columns: Array) -> Sums:
        return GrowingRegression.of(columns)


class PGPE(PerturbingEstimator):
    """Parameter-based exploration: the mean of Δθ (R − b) / sigma², with Δθ ~ N(0, sigma² I).

    b is the mean return of the other episodes. Unlike a regression, it is unbiased with fewer
    episodes than parameters.
    """

    @np.errstate(all="ignore")
    def _of_bounded(self, task: Task, theta: Array, columns: Array, paired: bool) -> Sums:
        """Clipping shifts and narrows Δθ. Undoing both keeps the estimate of a slope unbiased."""
        low, high = (((side - theta) / self.sigma)[: len(columns) - 1] for side in task._box)
        if max(low.max(), -high.min()) > -OUT_OF_REACH:
            mean, variance = _clipped_normal(low, high)
            columns[:-1] -= self.sigma * mean[:, None]
            columns[:-1] /= np.where(variance > 0, variance, np.inf)[:, None]
        return self._of_columns(columns, paired)

    @np.errstate(all="ignore")  # the average reports what is not finite
    def _of_columns(self, columns: Array, paired: bool) -> Sums:
        n, weights = columns.shape[1], columns[-1].copy()
        if n > 1:
            weights -= weights[0]  # so that equal returns give exactly zero
            weights = (weights - weights.mean()) * (n / (n - 1))
        columns[:-1] *= weights / np.square(self.sigma)
        return Average.of(columns)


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
