from dataclasses import dataclass

import numpy as np

from .. import _checks as check
from .._simulation import Sampling
from ..task import Task
from .base import Estimator
from .summaries import Regression


@dataclass(frozen=True)
class FiniteDifferences(Estimator):
    """Least squares of the returns on [Δθ, 1], with Δθ ~ N(0, sigma² I) and the policy's noise off.

    It estimates the gradient of the noise-free return, smoothed over `sigma`.
    """

    sigma: float = 0.5

    summary = Regression

    def __post_init__(self) -> None:
        super().__post_init__()
        check.positive("sigma", self.sigma)

    def sampling(self, task: Task) -> Sampling:
        return Sampling(spread=np.full(task.n_parameters, float(self.sigma)))
