"""Baselines beyond the mean. Each episode's comes from the others, so none adds bias."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from .. import _checks as check
from .._checks import Array, Indices
from .._simulation import Credit
from .._store import Store
from ..features import Features, Polynomial
from .critic import FOLDS, Design, cross_fit


@dataclass(frozen=True)
class ValueBaseline:
    """A fitted value V(s, t): each step's mean, plus `features` of s times a quadratic in t.

    `Reinforce` uses the value of the first state.
    """

    features: Features = field(default_factory=lambda: Polynomial(2))

    def __post_init__(self) -> None:
        check.instance("features", self.features, Features, "one of pgcore.features")

    def weights(self, store: Store, credit: Credit) -> Array:
        states, (rows, episodes, steps) = store.observed("ValueBaseline"), store.index
        weights = np.zeros(len(store.rewards))
        if credit == Credit.RETURN:
            first, every = states[store.starts], np.arange(store.n)
            errors = _errors(lambda i: self.features(first[i]), store.returns, every, 0 * every)
            weights[rows] = errors[episodes]
            return weights

        def design(i: Indices) -> Array:
            features, time = self.features(states[rows[i]]), steps[i, None] / store.lengths[0] - 0.5
            return np.hstack([features, features * time, features * time**2])

        to_go = store.to_go(store.rewards, store.discount)[rows]
        weights[rows] = store.discounts[steps] * _errors(design, to_go, episodes, steps)
        return weights


def _errors(design: Design, targets: Array, episodes: Indices, steps: Indices) -> Array:
    """The targets, minus the other folds' mean at that step, minus their fit of what remains."""
    cells, size = steps * FOLDS + episodes % FOLDS, (steps.max() + 1) * FOLDS
    # Measured from the first episode, the longest, equal returns leave exactly zero.
    origins = targets[: size // FOLDS]
    sums, counts = (
        np.bincount(cells, x, size).reshape(-1, FOLDS) @ (1 - np.eye(FOLDS))
        for x in (targets - origins[steps], None)
    )
    means = np.where(counts > 0, origins[:, None] + sums / np.maximum(counts, 1), 0.0)
    values = cross_fit(design, lambda i: targets[i, None] - means[steps[i]], episodes)
    return np.asarray(targets - means.ravel()[cells] - values)


Baseline: TypeAlias = Literal["mean", "optimal"] | ValueBaseline | None


@np.errstate(invalid="ignore", over="ignore")  # the summary reports these as errors
def optimal_columns(store: Store, credit: Credit) -> Array:
    """Each episode's term, with the baseline E[ψ² G] / E[ψ²] for each parameter (and step)."""
    if credit == Credit.RETURN:
        columns = store.credited(Credit.UNIT, False)
        columns[:-1] = _weighted(columns[:-1], store.returns)
        return columns
    check.fits("The scores of these episodes", 8 * store.d * store.n)
    columns = np.vstack([np.zeros((store.d, store.n)), store.returns])
    to_go = store.weights(credit, baseline=False)
    for scores, rows in store.each_scores():
        columns[:-1, : rows.shape[1]] += _weighted(scores, to_go[rows]).sum(axis=1)
    return columns


def _weighted(scores: Array, returns: Array) -> Array:
    """ψ (G − b), for episodes along the last axis."""
    squares = scores**2
    total = squares.sum(axis=-1, keepdims=True)
    others, products = total - squares, squares * returns
    # Where the others have no score to speak of, the difference is only rounding error.
    others[others <= 1e-12 * total] = np.inf
    return np.asarray(
        scores * (returns - (products.sum(axis=-1, keepdims=True) - products) / others)
    )
