from dataclasses import dataclass
from typing import ClassVar

from .._checks import Array
from .._simulation import Credit, Sampling
from .._store import Store
from ..task import Task
from .base import ScoreEstimator
from .baselines import Baseline, ValueBaseline, optimal_columns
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

    def _sampling(self, task: Task) -> Sampling | None:
        task.policy._check_score()
        if self.baseline == "optimal" and self.rollouts == 1:
            raise ValueError(
                "baseline 'optimal' needs at least 2 rollouts; a ValueBaseline learns from one."
            )
        if self.baseline in ("mean", None):
            return Sampling(True, self._credit, self.baseline is not None, pooled=True)
        return None

    def _has_critic(self) -> bool:
        return isinstance(self.baseline, ValueBaseline)

    def _summarize(self, store: Store) -> Average:
        if self.baseline == "optimal":
            return Average.of(optimal_columns(store, self._credit))
        if isinstance(self.baseline, ValueBaseline):
            return Average.of_pieces(store.each_columns(self._weights(store)))
        return Average.of_pieces(store.each_credited(self._credit, self.baseline is not None))

    def _weights(self, store: Store) -> Array:
        if isinstance(self.baseline, ValueBaseline):
            return self.baseline._weights(store, self._credit)
        return store.weights(self._credit, self.baseline is not None)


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
