from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as check
from .._checks import Array
from .._simulation import Sampling
from ..task import Task
from .base import Estimator
from .estimate import Estimate
from .summaries import GrowingRegression, Regression, Summary


@dataclass(frozen=True)
class FiniteDifferences(Estimator):
    """Least squares of the returns on [Δθ, 1], with Δθ ~ N(0, sigma² I) and the policy's noise off.

    It estimates the gradient of the noise-free return, smoothed over `sigma`, and leaves a learned
    σ alone. In a random environment, pairs of rollouts share their luck and their constant.
    """

    sigma: float = 0.5

    fewest_rollouts = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check.positive("sigma", self.sigma)

    def sampling(self, task: Task) -> Sampling:
        return Sampling(perturbed=task.policy.n_weights, spread=self.sigma)

    def from_perturbations(self, perturbations: ArrayLike, returns: ArrayLike) -> Estimate:
        """The gradient from Δθ, (n, d), and the returns at θ + Δθ, (n,)."""
        columns = _columns(perturbations, returns)
        self._require_enough(columns.shape[1])
        return self._finish(Regression.of(columns), len(columns) - 1)

    def summarize(self, perturbations: ArrayLike, returns: ArrayLike) -> Summary:
        """A summary of constant size, to `merge` with those of other batches and then `estimate`."""
        return GrowingRegression.of(_columns(perturbations, returns))

    def _finish(self, summary: Summary, d: int) -> Estimate:
        fit = summary.estimate()
        gradient, error = fit.gradient, fit.standard_error
        if len(gradient) < d:
            gradient, error = (np.pad(x, (0, d - len(x))) for x in (gradient, error))
        return Estimate(gradient, error, fit.episodes, fit.mean_return, fit.rank)


def _columns(perturbations: ArrayLike, returns: ArrayLike) -> Array:
    changes = check.finite_array("perturbations", perturbations)
    if changes.ndim != 2 or not changes.size:
        raise ValueError(f"perturbations must have shape (n, d), got {changes.shape}.")
    values = check.shaped("returns", np.atleast_1d(returns), (len(changes),))
    return np.ascontiguousarray(np.vstack([changes.T, values]))
