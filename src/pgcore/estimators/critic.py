"""Linear value functions, fitted so that no episode judges itself."""

from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from .._base import checks as check
from .._base.checks import Array, Indices
from .._base.errors import DivergenceError
from .._base.spans import Spans
from ..episodes import Episodes
from ..features import Features, Polynomial, as_features
from ..policies import LinearGaussian

FOLDS = 8
EPISODES_OF = [slice(fold, None, FOLDS) for fold in range(FOLDS)]
RIDGE = 1e-6  # of each feature's own sum of squares
MOST_SQUARED = 24  # numbers in a state, whose products make 325 features

Basis: TypeAlias = Features | Literal["network"] | None


def as_basis(given: Any) -> Basis:
    """From the argument `features`."""
    if given is None or (isinstance(given, str) and given == "network"):
        return given  # type: ignore[return-value]
    return as_features(given)


def features_for(basis: Basis, states: Array) -> Features | None:
    """None stands for a network."""
    if basis is None and states.shape[1] <= MOST_SQUARED:
        return Polynomial(2)
    return basis if isinstance(basis, Features) else None


def folds_of(spans: Spans) -> Indices:
    """The i-th longest episode is in fold i mod 8."""
    return spans.unsort(np.arange(spans.n) % FOLDS)


def episodes_to_remember(rollouts: int) -> int:
    """Where an update leaves a fold empty. They add no bias, since they ignore its actions."""
    return 4 * FOLDS if rollouts < FOLDS else 0


class Critic:
    """V = v · φ, with φ = `factors` ⊗ `features`(state) at each row.

    That φ is the score of a linear Gaussian policy whose noise is the factors, so the policy's
    kernels make all the sums.
    """

    def __init__(
        self, features: Features, states: Array, factors: Array, spans: Spans, workers: int | None
    ) -> None:
        policy = _linear(features, states.shape[1], factors.shape[1])
        check.fits("A critic with this many features", 8 * 3 * FOLDS * policy.n_parameters**2)
        columns = {"observations": states, "noise": factors, "rewards": np.zeros(spans.rows)}
        own = {"policy": policy, "spans": spans, "workers": workers}
        self._batch = Episodes.of_columns(columns, np.zeros(policy.n_parameters), **own)
        self._features, self.phi = features, self._batch.score_sums
        self.spans, self.folds = spans, folds_of(spans)

    def sums(self, weights: Array) -> Array:
        """Σ_t w_t φ_t for each episode, (K, n), the longest first."""
        return self._batch.terms(weights)[:-1]

    def fit(self, rights: Array, bootstraps: Array | float = 0.0) -> Array:
        """For each fold, the v that solves Σ (φφᵀ − bootstrap) v = right over the other folds.

        `rights` is (folds, K), and `bootstraps` (folds, K, K) has each fold's own sum.
        """
        own = np.array([self.phi.fisher(episodes) for episodes in EPISODES_OF])
        squares, systems = of_others(own.diagonal(0, 1, 2)), of_others(own - bootstraps)
        if not (check.all_finite(systems) and check.all_finite(rights)):
            for states in np.split(self._batch.observations, self.spans.starts[1:]):
                self._features(states)  # which names a state outside their domain
            raise DivergenceError("the critic's features or returns are too large to square.")
        scales = 1 / np.sqrt(np.where(squares > 0, squares, np.inf))
        systems = scales[:, :, None] * systems * scales[:, None] + RIDGE * np.eye(self.phi.d)
        solutions = [lapack.dgesv(a, b)[2] for a, b in zip(systems, scales * rights, strict=True)]
        return np.asarray(scales * solutions)

    def values(self, fits: Array) -> Array:
        """V at each row, from its own fold's v."""
        out = np.zeros(self.spans.rows)
        for episodes, fit in zip(EPISODES_OF[: self.phi.n], fits, strict=False):
            self.phi.slopes(fit, episodes, out)
        return out


def of_others(by_fold: ArrayLike) -> Array:
    """For each fold, the sum over the others. Subtracting from a total would lose precision."""
    parts = np.asarray(by_fold)
    sums = np.zeros(parts.shape)
    for fold in range(1, FOLDS):
        np.add(sums[fold - 1], parts[fold - 1], out=sums[fold])
    later = np.zeros(parts.shape[1:])
    for fold in reversed(range(FOLDS - 1)):
        later += parts[fold + 1]
        sums[fold] += later
    return sums


@lru_cache(maxsize=16)
def _linear(features: Features, inputs: int, factors: int) -> LinearGaussian:
    return LinearGaussian(inputs, factors, 1.0, features=features)
