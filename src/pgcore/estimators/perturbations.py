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


@dataclass(frozen=True)
class PerturbingEstimator(Estimator):
    """With Δθ ~ N(0, sigma² I), it estimates the gradient of the smoothed noise-free return.

    A learned σ is left alone.
    """

    sigma: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["sigma"] = check.positive("sigma", self.sigma)

    def _sampling(self, task: Task) -> Sampling:
        return Sampling(perturbed=task.policy.n_weights, spread=self.sigma)

    def from_perturbations(self, perturbations: ArrayLike, returns: ArrayLike) -> Estimate:
        """The gradient from Δθ, (n, d), and the returns at θ + Δθ, (n,)."""
        columns = _columns(perturbations, returns)
        self._require_enough(columns.shape[1])
        return self._finish(self._of_columns(columns, False), len(columns) - 1)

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

    @np.errstate(all="ignore")  # the average reports what is not finite
    def _of_columns(self, columns: Array, paired: bool) -> Sums:
        n, weights = columns.shape[1], columns[-1].copy()
        if n > 1:
            weights -= weights[0]  # so that equal returns give exactly zero
            weights = (weights - weights.mean()) * (n / (n - 1))
        columns[:-1] *= weights / np.square(self.sigma)
        return Average.of(columns)


def _columns(perturbations: ArrayLike, returns: ArrayLike) -> Array:
    changes = check.finite_array("perturbations", perturbations)
    if changes.ndim != 2 or not changes.size:
        raise ValueError(f"perturbations must have shape (n, d), got {changes.shape}.")
    values = check.shaped(
        "returns", np.atleast_1d(check.real_array("returns", returns)), (len(changes),)
    )
    return np.ascontiguousarray(np.vstack([changes.T, values]))
