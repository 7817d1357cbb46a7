from dataclasses import dataclass
from typing import Literal

import numpy as np

from .. import _checks as check
from .._linalg import product, solve
from .._simulation import Credit, Sampling
from .._store import Store
from ..features import Features
from ..task import Task
from .base import ScoreEstimator
from .estimate import Estimate
from .natural_gradient import sandwich
from .summaries import Average, GrowingRegression, Regression, Sums


@dataclass(frozen=True)
class EpisodicNAC(ScoreEstimator):
    """The episodic natural actor-critic: least squares of the returns on [Σ_t ψ_t, 1].

    The weights are the natural gradient F⁻¹∇J, where F is the Fisher matrix of whole episodes.
    If `baseline` is one of `pgcore.features`, those of the first state join the constant. If it is
    "time", each step's reward to go is fitted, with a constant for each step.
    """

    baseline: Literal["constant", "time"] | Features = "constant"

    natural = True
    _fewest_rollouts = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self._has_critic() or str(self.baseline) in ("constant", "time")):
            raise ValueError(
                f"baseline must be 'constant', 'time' or features, got {self.baseline!r}."
            )

    def _sampling(self, task: Task) -> Sampling | None:
        task.policy._check_score()
        return Sampling(True, Credit.UNIT) if self.baseline == "constant" else None

    def _has_critic(self) -> bool:
        return isinstance(self.baseline, Features)

    def _fits_values(self) -> bool:
        return False

    def _from_store(self, store: Store) -> Estimate:
        if isinstance(self.baseline, Features):
            return _with_start_features(store, self.baseline)
        if self.baseline == "time":
            return _with_time_variant_baseline(store)
        return Regression.of(store.credited(Credit.UNIT, False)).estimate()

    def _summarize(self, store: Store) -> Sums:
        if self.baseline != "constant":
            return super()._summarize(store)
        return GrowingRegression.of(store.credited(Credit.UNIT, False))


def _with_start_features(store: Store, features: Features) -> Estimate:
    columns, d = store.credited(Credit.UNIT, False), store.d
    start = features(store.observed("A baseline of start features")[store.starts]).T
    fit = Regression.of(np.ascontiguousarray(np.vstack([columns[:-1], start, columns[-1]])))
    start_rank = Regression.of(np.ascontiguousarray(np.vstack([start, columns[-1]]))).rank
    gradient, error = fit.weights[:d], np.sqrt(fit.variance()[:d])
    norm = float(np.std(gradient @ columns[:-1], ddof=1))
    return Estimate(gradient, error, store.n, float(fit.mean[-1]), fit.rank - start_rank, norm)


@np.errstate(invalid="ignore", over="ignore")  # the solver reports these as errors
def _with_time_variant_baseline(store: Store) -> Estimate:
    """Peters and Schaal's: solve Σ_t cov(ψ_t, G_t − wᵀΨ_t) = 0, with Ψ_t = Σ_{k≥t} ψ_k."""
    n, d = store.n, store.d
    check.fits("The scores of these episodes", 8 * d * (n + 4 * d))
    fisher, later = np.zeros((d, d)), np.zeros((d, n))
    for scores, rows in store.scores.each_stretch():
        to_go, tail = np.empty_like(scores), later[:, : rows.shape[1]]
        for t in reversed(range(len(rows))):  # several times quicker than cumsum on this axis
            tail = np.add(tail, scores[:, t], out=to_go[:, t])
        later[:, : rows.shape[1]] = tail
        fisher += product(scores.reshape(d, -1), to_go.reshape(d, -1).T)
        fisher -= product(scores.sum(axis=2), to_go.sum(axis=2).T) / n
    fisher /= n - 1
    weights = store.weights(Credit.REWARD_TO_GO, True)
    plain = Average.of_pieces(store.each_columns(weights)).estimate()
    gradient, rank = solve(fisher, plain.gradient)
    slopes = store.scores.slopes(gradient)
    return Estimate(
        gradient,
        lambda: sandwich(
            store, fisher, weights - store.weights(Credit.REWARD_TO_GO, True, slopes), rank
        ),
        n,
        plain.mean_return,
        rank,
        float(np.linalg.norm(slopes) / n**0.5),
    )
