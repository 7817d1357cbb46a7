from dataclasses import dataclass
from typing import ClassVar, Literal

from .._simulation import Credit, Sampling
from ..task import Task
from .base import Estimator
from .summaries import Average


@dataclass(frozen=True)
class _LikelihoodRatio(Estimator):
    rollouts: int = 12
    baseline: Literal["mean"] | None = "mean"

    credit: ClassVar[Credit]
    summary = Average

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.baseline not in ("mean", None):
            raise ValueError(f"baseline must be 'mean' or None, got {self.baseline!r}.")

    def sampling(self, task: Task) -> Sampling:
        task.policy.check_score()
        return Sampling(True, self.credit, self.baseline is not None)


class Reinforce(_LikelihoodRatio):
    """The mean of (Σ_t ψ_t)(R − b), where ψ_t = ∇log π(a_t | s_t).

    The baseline b is the mean return of the other episodes, or 0 with `baseline=None`.
    """

    credit = Credit.RETURN


class PolicyGradientTheorem(_LikelihoodRatio):
    """The mean of Σ_t ψ_t (G_t − b_t), where G_t = Σ_{k≥t} γ^k r_k. Also known as GPOMDP.

    The baseline b_t is the mean G_t of the other episodes, or 0 with `baseline=None`.
    """

    credit = Credit.REWARD_TO_GO
