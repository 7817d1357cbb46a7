from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
import scipy.linalg

from .._base import checks as check
from .._base.checks import Array
from .._base.errors import DivergenceError
from .._base.linalg import product, solve
from ..episodes import Credit, Episodes
from ..policies.scores import PIECE, Scores
from .base import ScoreEstimator
from .baselines import ValueBaseline, weights_less
from .estimate import Estimate
from .likelihood_ratio import PolicyGradientTheorem
from .summaries import Average

MOST_SOLVED_DIRECTLY = 300
ERROR_GROUPS = 32
DAMPING = 0.01  # of the information that the episodes hold about a network's output bias
# The least eigenvalue of the scores' correlations is usually above this for a linear policy, and
# far below for a network. Under `DEPENDENT` it is rounding, as between a softmax's preferences.
NEARLY_DEPENDENT, DEPENDENT = 1e-3, 1e-11
MOST_INSPECTED = 10_000  # steps


@dataclass(frozen=True)
class NaturalGradient(ScoreEstimator):
    """(F + `damping` I)⁻¹∇J, with ∇J from the policy gradient theorem and F = mean Σ_t ψ_t ψ_tᵀ.

    The solver is "direct", or "cg" for at most `iterations` of conjugate gradients, which never
    form F. "auto" solves directly up to 300 parameters.

    A network's F is nearly singular, so its default `damping` is 0.01 / σ² for each step of an
    episode. For a linear policy it is 0. Scores that come as arrays, or from a policy of your own,
    are damped by 0.01 of F's largest entry if they are nearly dependent.
    """

    baseline: Literal["mean"] | ValueBaseline | None = "mean"
    _: KW_ONLY
    damping: float | None = None
    solver: Literal["auto", "direct", "cg"] = "auto"
    iterations: int = 10

    natural, unbiased = True, False

    def __post_init__(self) -> None:
        super().__post_init__()
        if PolicyGradientTheorem(baseline=self.baseline).baseline == "optimal":
            raise ValueError("baseline must be 'mean', a ValueBaseline or None, got 'optimal'.")
        if str(self.solver) not in ("auto", "direct", "cg"):
            raise ValueError(f"solver must be 'auto', 'direct' or 'cg', got {self.solver!r}.")
        if self.damping is not None:
            check.non_negative("damping", self.damping)
        check.integer("iterations", self.iterations, 1, check.MAX_PARAMETERS)

    def from_weights(self, episodes: Episodes, weights: Array) -> Estimate:
        """The same for the gradient mean Σ_t w_t ψ_t, with any `weights` (steps,).

        :meta private:
        """
        plain = Average.of_pieces(episodes.each_terms(weights)).estimate()
        small = self.solver == "auto" and len(episodes.theta) <= MOST_SOLVED_DIRECTLY
        way = self._directly if small or self.solver == "direct" else self._iteratively
        return way(episodes, weights, plain)

    @property
    def _reads_states(self) -> bool:
        return isinstance(self.baseline, ValueBaseline)

    def _estimate(self, episodes: Episodes) -> Estimate:
        return self.from_weights(
            episodes, weights_less(self.baseline, episodes, Credit.REWARD_TO_GO)
        )

    def _damping(self, episodes: Episodes) -> float:
        if self.damping is not None:
            return float(self.damping)
        scores, policy = episodes.score_sums, episodes.policy
        if scores.linear:
            return 0.0
        if scores.linear is None or policy is None:
            per_step = _largest_square_if_nearly_dependent(scores)
        else:
            per_step = float(np.mean(policy.sigmas(episodes.theta) ** -2))
        return float(DAMPING * episodes.lengths.mean() * per_step)

    def _directly(self, episodes: Episodes, weights: Array, plain: Estimate) -> Estimate:
        scores = episodes.score_sums
        fisher = scores.fisher() / scores.n
        damped = fisher + self._damping(episodes) * np.eye(scores.d)
        gradient, rank = solve(damped, plain.gradient)

        def standard_error() -> Array:
            return sandwich(episodes, damped, weights - scores.slopes(gradient), rank)

        fisher_norm = max(0.0, float(np.einsum("i,ij,j", gradient, fisher, gradient))) ** 0.5
        return Estimate(gradient, standard_error, scores.n, plain.mean_return, rank, fisher_norm)

    def _iteratively(self, episodes: Episodes, weights: Array, plain: Estimate) -> Estimate:
        from scipy.sparse.linalg import LinearOperator, cg

        damping, scores = self._damping(episodes), episodes.score_sums
        n, d = scores.n, scores.d

        def times_fisher(v: Array) -> Array:
            pieces = episodes.each_terms(scores.slopes(v))
            return np.asarray(sum(piece[:-1].sum(axis=1) for piece in pieces) / n + damping * v)

        @check.in_range("the scores or the damping", DivergenceError)
        def descend(b: Array) -> Array:
            fisher = LinearOperator((d, d), times_fisher, dtype=np.float64)
            return np.asarray(cg(fisher, b, rtol=1e-8, maxiter=self.iterations)[0])

        def standard_error() -> Array:
            # A solve for each episode would cost too much, so groups stand in for them.
            groups = min(n, ERROR_GROUPS)
            if groups == 1:
                return np.full(d, np.inf)
            residuals = episodes.weights(weights - scores.slopes(gradient))
            pulls = np.zeros((groups, d))
            for piece in scores.each_terms(residuals, np.arange(n, dtype=np.float64) % groups):
                np.add.at(pulls, piece[-1].astype(np.int64), piece[:-1].T / n)
            spread = [descend(pull) for pull in pulls - np.mean(pulls, axis=0)]
            return np.asarray(np.linalg.norm(spread, axis=0) * np.sqrt(groups / (groups - 1)))

        def fisher_norm() -> float:
            return float(check.norm(scores.slopes(gradient)) / n**0.5)

        gradient = descend(plain.gradient)
        return Estimate(gradient, standard_error, n, plain.mean_return, None, fisher_norm)


def _largest_square_if_nearly_dependent(given: Scores) -> float:
    """The largest mean ψ² of the user's scores, which for a network is about 1 / σ²; or else 0."""
    assert given.of_rows is not None
    steps = given.spans.rows
    most = max(MOST_SOLVED_DIRECTLY, min(MOST_INSPECTED, 4 * PIECE // given.d))
    scores = given.of_rows(np.linspace(0, steps - 1, min(steps, most), dtype=int))
    squares = np.einsum("ti,ti->i", scores, scores)
    # If some of the parameters are nearly dependent, so are all.
    some = np.flatnonzero(squares)[-MOST_SOLVED_DIRECTLY:]
    if not (len(some) and check.all_finite(squares)):
        return 0.0
    standard = scores[:, some] / np.sqrt(squares[some])
    values = scipy.linalg.eigvalsh(product(standard.T, standard))
    nearly_dependent = values[values > DEPENDENT].min() < NEARLY_DEPENDENT
    return float(squares.max() / len(scores)) if nearly_dependent else 0.0


def sandwich(episodes: Episodes, matrix: Array, residuals: Array, rank: int) -> Array:
    """The standard error of the w that solves mean Σ_t ψ_t residual_t(w) = 0.

    `matrix` is minus the derivative of that mean.
    """
    if episodes.spans.rows <= rank + 1:
        return np.full(len(matrix), np.inf)
    inverse = solve(matrix, np.eye(len(matrix)))[0]
    pulls = (np.vstack([product(inverse, c[:-1]), c[-1]]) for c in episodes.each_terms(residuals))
    return Average.of_pieces(pulls).standard_error()
