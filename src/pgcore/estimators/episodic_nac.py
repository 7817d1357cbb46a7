from dataclasses import dataclass

from .._simulation import Credit, Sampling
from ..task import Task
from .base import Estimator
from .summaries import Regression


@dataclass(frozen=True)
class EpisodicNAC(Estimator):
    """The episodic natural actor-critic: least squares of the returns on [Σ_t ψ_t, 1].

    The weights are the natural gradient F⁻¹∇J, where F is the Fisher matrix of whole episodes.
    """

    summary = Regression

    def sampling(self, task: Task) -> Sampling:
        task.policy.check_score()
        return Sampling(True, Credit.UNIT)
