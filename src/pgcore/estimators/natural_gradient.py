from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
import scipy.linalg

from .. import _checks as check
from .._checks import Array
from .._linalg import product, solve
from .._scores import PIECE, ranges
from .._simulation import DivergenceError
from .._store import Store
from ..task import Task
from .base import ScoreEstimator
from .baselines import ValueBaseline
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
    episode. For other policies it is 0. Scores that come as arrays are damped alike, by 0.01 of
    F's largest entry, if they are nearly dependent.
    """

    baseline: Literal["mean"] | ValueBaseline | None = "mean"
    _: KW_ONLY
    damping: float | None = None
    solver: Literal["auto", "direct", "cg"] = "auto"
    iterations: int = 10

    natural = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if PolicyGradientTheorem(baseline=self.baseline).baseline == "optimal":
            raise ValueError("baseline must be 'mean', a ValueBaseline or None, got 'optimal'.")
        if str(self.solver) not in ("auto", "direct", "cg"):
            raise ValueError(f"solver must be 'auto', 'direct' or 'cg', got {self.solver!r}.")
        if self.damping is not None:
            check.non_negative("damping", self.damping)
        check.integer("iterations", self.iterations, 1, check.MAX_PARAMETERS)

    def _sampling(self, task: Task) -> None:
        task.policy._check_score()

    def _has_critic(self) -> bool:
        return isinstance(self.baseline, ValueBaseline)

    def _from_store(self, store: Store) -> Estimate:
        weights = PolicyGradientTheorem(baseline=self.baseline)._weights(store)
        plain = Average.of_pieces(store.each_columns(weights)).estimate()
        return self._solve(store, weights, plain)

    def _solve(self, store: Store, weights: Array, plain: Estimate) -> Estimate:
        small = self.solver == "auto" and store.d <= MOST_SOLVED_DIRECTLY
        way = self._directly if small or self.solver == "direct" else self._iteratively
        return way(store, weights, plain)

    def _damping(self, store: Store) -> float:
        if self.damping is not None:
            return float(self.damping)
        if not store.known_policy:
            per_step = _largest_square_if_nearly_dependent(store)
        elif getattr(store.policy, "hidden", ()):
            per_step = float(np.mean(store.policy.sigmas(store.theta) ** -2))
        else:
            per_step = 0.0
        return float(DAMPING * store.lengths.mean() * per_step)

    def _directly(self, store: Store, weights: Array, plain: Estimate) -> Estimate:
        fisher = store.scores.fisher() / store.n
        damped = fisher + self._damping(store) * np.eye(store.d)
        gradient, rank = solve(damped, plain.gradient)
        return Estimate(
            gradient,
            lambda: sandwich(store, damped, weights - store.scores.slopes(gradient), rank),
            store.n,
            plain.mean_return,
            rank,
            max(0.0, float(np.einsum("i,ij,j", gradient, fisher, gradient))) ** 0.5,
        )

    def _iteratively(self, store: Store, weights: Array, plain: Estimate) -> Estimate:
        from scipy.sparse.linalg import LinearOperator, cg

        damping = self._damping(store)

        def times_fisher(v: Array) -> Array:
            return store.scores.mean_term(store.scores.slopes(v)) + damping * v

        @check.in_range("the scores or the damping", DivergenceError)
        def descend(b: Array) -> Array:
            fisher = LinearOperator((store.d, store.d), times_fisher, dtype=np.float64)
            return np.asarray(cg(fisher, b, rtol=1e-8, maxiter=self.iterations)[0])

        def standard_error() -> Array:
            # A solve for each episode would cost too much, so groups stand in for them.
            groups = min(store.n, ERROR_GROUPS)
            if groups == 1:
                return np.full(store.d, np.inf)
            residuals, pulls = weights - store.scores.slopes(gradient), np.zeros((groups, store.d))
            group_of = np.arange(store.n, dtype=np.float64) % groups
            for piece in store.scores.each_terms(residuals, group_of):
                np.add.at(pulls, piece[-1].astype(np.int64), piece[:-1].T / store.n)
            spread = [descend(pull) for pull in pulls - np.mean(pulls, axis=0)]
            return np.asarray(np.linalg.norm(spread, axis=0) * np.sqrt(groups / (groups - 1)))

        def fisher_norm() -> float:
            return float(scipy.linalg.norm(store.scores.slopes(gradient)) / store.n**0.5)

        gradient = descend(plain.gradient)
        return Estimate(gradient, standard_error, store.n, plain.mean_return, None, fisher_norm)


def _largest_square_if_nearly_dependent(store: Store) -> float:
    """The largest mean ψ² of the user's scores, which for a network is about 1 / σ²; or else 0."""
    steps = ranges(store.starts, store.lengths)
    most = max(MOST_SOLVED_DIRECTLY, min(MOST_INSPECTED, 4 * PIECE // store.d))
    scores = store.inputs[steps[np.linspace(0, len(steps) - 1, min(len(steps), most), dtype=int)]]
    squares = np.einsum("ti,ti->i", scores, scores)
    # If some of the parameters are nearly dependent, so are all.
    some = np.flatnonzero(squares)[-MOST_SOLVED_DIRECTLY:]
    if not (len(some) and check.all_finite(squares)):
        return 0.0
    standard = scores[:, some] / np.sqrt(squares[some])
    values = scipy.linalg.eigvalsh(product(standard.T, standard))
    nearly_dependent = values[values > DEPENDENT].min() < NEARLY_DEPENDENT
    return float(squares.max() / len(scores)) if nearly_dependent else 0.0


def sandwich(store: Store, matrix: Array, residuals: Array, rank: int) -> Array:
    """The standard error of the w that solves mean Σ_t ψ_t residual_t(w) = 0.

    `matrix` is minus the derivative of that mean.
    """
    if store.lengths.sum() <= rank + 1:
        return np.full(store.d, np.inf)
    inverse = solve(matrix, np.eye(store.d))[0]
    pulls = (np.vstack([product(inverse, c[:-1]), c[-1]]) for c in store.each_columns(residuals))
    return Average.of_pieces(pulls).standard_error()
