from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._base import checks as check
from .._base.checks import Array
from .._base.linalg import product, solve
from ..episodes import Credit, Episodes
from ..features import Features, as_features
from ..simulation import Task
from ..simulation.loop import Sampling
from .base import ScoreEstimator
from .estimate import Estimate
from .natural_gradient import sandwich
from .summaries import Average, GrowingRegression, Regression, Sums


@dataclass(frozen=True)
class EpisodicNAC(ScoreEstimator):
    """The episodic natural actor-critic: least squares of the returns on [Σ_t ψ_t, 1].

    The weights are the natural gradient F⁻¹∇J, where F is the Fisher matrix of whole episodes.
    If `baseline` is features, those of the first state join the constant. If it is
    "time", each step's reward to go is fitted, with a constant for each step.
    """

    baseline: Literal["constant", "time"] | Features = "constant"

    natural, unbiased = True, False
    fewest_rollouts, remembers = 2, 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if callable(self.baseline):
            vars(self)["baseline"] = as_features(self.baseline)
        if not (self._reads_states or str(self.baseline) in ("constant", "time")):
            raise ValueError(
                f"baseline must be 'constant', 'time' or features, got {self.baseline!r}."
            )

    @property
    def _reads_states(self) -> bool:
        return isinstance(self.baseline, Features)

    def _sampling(self, task: Task) -> Sampling | None:
        return Sampling(True, Credit.UNIT) if self.baseline == "constant" else None

    def _estimate(self, episodes: Episodes) -> Estimate:
        if isinstance(self.baseline, Features):
            return _with_start_features(episodes, self.baseline)
        if self.baseline == "time":
            return _with_time_variant_baseline(episodes)
        return Regression.of(episodes.terms(Credit.UNIT)).estimate()

    def _sums(self, episodes: Episodes) -> Sums:
        if self.baseline != "constant":
            return super()._sums(episodes)
        return GrowingRegression.of(episodes.terms(Credit.UNIT))


def _with_start_features(episodes: Episodes, features: Features) -> Estimate:
    columns, d = episodes.terms(Credit.UNIT), len(episodes.theta)
    states = episodes.require("observations", "A baseline of start features")
    start = features(states[episodes.score_sums.starts]).T
    fit = Regression.of(np.ascontiguousarray(np.vstack([columns[:-1], start, columns[-1]])))
    start_rank = Regression.of(np.ascontiguousarray(np.vstack([start, columns[-1]]))).rank
    gradient, error = fit.weights[:d], np.sqrt(fit.variance()[:d])
    norm = float(np.std(gradient @ columns[:-1], ddof=1))
    return Estimate(
        gradient, error, len(episodes), float(fit.mean[-1]), fit.rank - start_rank, norm
    )


@np.errstate(invalid="ignore", over="ignore")  # the solver reports these as errors
def _with_time_variant_baseline(episodes: Episodes) -> Estimate:
    """Peters and Schaal's: solve Σ_t cov(ψ_t, G_t − wᵀΨ_t) = 0, with Ψ_t = Σ_{k≥t} ψ_k."""
    n, d = len(episodes), len(episodes.theta)
    check.fits("The scores of these episodes", 8 * d * (n + 4 * d))
    fisher, later = np.zeros((d, d)), np.zeros((d, n))
    for scores, rows in episodes.score_sums.each_stretch():
        to_go, tail = np.empty_like(scores), later[:, : rows.shape[1]]
        for t in reversed(range(len(rows))):  # several times quicker than cumsum on this axis
            tail = np.add(tail, scores[:, t], out=to_go[:, t])
        later[:, : rows.shape[1]] = tail
        fisher += product(scores.reshape(d, -1), to_go.reshape(d, -1).T)
        fisher -= product(scores.sum(axis=2), to_go.sum(axis=2).T) / n
    fisher /= n - 1
    weights = episodes.rewards_to_go(baseline=True)
    plain = Average.of_pieces(episodes.each_terms(weights)).estimate()
    gradient, rank = solve(fisher, plain.gradient)
    slopes = episodes.score_sums.slopes(gradient)

    def standard_error() -> Array:
        fitted = Episodes.of_columns({"rewards": slopes}, episodes.theta, spans=episodes.spans)
        return sandwich(episodes, fisher, weights - fitted.rewards_to_go(baseline=True), rank)

    fisher_norm = check.norm(slopes) / n**0.5
    return Estimate(gradient, standard_error, n, plain.mean_return, rank, fisher_norm)
