from dataclasses import dataclass
from typing import ClassVar

from ..episodes import Credit, Episodes
from ..simulation import Task
from ..simulation.loop import Sampling
from .base import ScoreEstimator
from .baselines import Baseline, ValueBaseline, optimal_columns, weights_less
from .summaries import Average


@dataclass(frozen=True)
class _LikelihoodRatio(ScoreEstimator):
    rollouts: int = 12
    baseline: Baseline = "mean"

    _credit: ClassVar[Credit]

    def __post_init__(self) -> None:
        super().__post_init__()
        named = str(self.baseline) in ("mean", "optimal")
        if not (named or isinstance(self.baseline, ValueBaseline | None)):
            raise ValueError(
                f"baseline must be 'mean', 'optimal', a ValueBaseline or None, "
                f"got {self.baseline!r}."
            )

    @property
    def _reads_states(self) -> bool:
        return isinstance(self.baseline, ValueBaseline)

    def _sampling(self, task: Task) -> Sampling | None:
        if self.rollouts == 1 and self.baseline == "optimal":
            raise ValueError(
                "baseline 'optimal' needs at least 2 rollouts; a ValueBaseline learns from one."
            )
        if self.baseline not in ("mean", None):
            return None
        return Sampling(True, self._credit, self.baseline is not None, pooled=True)

    def _sums(self, episodes: Episodes) -> Average:
        if self.baseline == "optimal":
            return Average.of(optimal_columns(episodes, self._credit))
        if isinstance(self.baseline, ValueBaseline):
            weights = weights_less(self.baseline, episodes, self._credit)
            return Average.of_pieces(episodes.each_terms(weights))
        return Average.of_pieces(episodes.each_terms(self._credit, self.baseline is not None))


class Reinforce(_LikelihoodRatio):
    """The mean of (Σ_t ψ_t)(R − b), where ψ_t = ∇log π(a_t | s_t).

    By default the baseline b is the mean return of the other episodes.
    """

    _credit = Credit.RETURN


class PolicyGradientTheorem(_LikelihoodRatio):
    """The mean of Σ_t ψ_t (G_t − b_t), where G_t = Σ_{k≥t} γ^k r_k. Also known as GPOMDP.

    By default the baseline b_t is the mean G_t of the other episodes.
    """

    _credit = Credit.REWARD_TO_GO
