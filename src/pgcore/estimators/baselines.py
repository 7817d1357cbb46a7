"""Baselines beyond the mean. Each episode's comes from the others, so none adds bias."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from .. import _checks as check
from .._checks import Array, Indices
from .._kernels.logs import add_optimal_terms
from .._scores import ranges
from .._simulation import Credit
from .._store import Store
from ..features import Features, Polynomial
from .critic import EPISODES_OF, FOLDS, Critic, of_others


@dataclass(frozen=True)
class ValueBaseline:
    """A fitted value V(s, t): each step's mean, plus `features` of s times a quadratic in t.

    `Reinforce` uses the value of the first state. Where a learner's updates have fewer than 8
    episodes, V is fitted to those of its earlier updates too.
    """

    features: Features = Polynomial(2)

    def __post_init__(self) -> None:
        check.instance("features", self.features, Features, "one of pgcore.features")

    def _weights(self, store: Store, credit: Credit) -> Array:
        return self._advantages(store.for_critic, credit)[: len(store.rewards)]

    def _advantages(self, store: Store, credit: Credit) -> Array:
        states = store.observed("ValueBaseline")
        episodes = np.arange(store.n).repeat(store.lengths)
        steps = ranges(0, store.lengths)
        rows, weights = store.starts[episodes] + steps, np.zeros(len(store.rewards))
        if credit == Credit.RETURN:
            first, every, ones = states[store.starts], np.arange(store.n), np.ones((store.n, 1))
            critic = Critic(self.features, first, ones, every, np.ones_like(every), store.workers)
            weights[rows] = _errors(critic, store.returns, every, every, 0 * every)[episodes]
            return weights
        times, longest = np.zeros((len(weights), 3)), store.lengths[0]
        times[rows] = np.vander(np.arange(longest) / longest - 0.5, 3).take(steps, axis=0)
        critic = Critic(self.features, states, times, store.starts, store.lengths, store.workers)
        to_go = store.to_go(store.rewards, store.discount)[rows]
        errors = _errors(critic, to_go, rows, episodes, steps)
        weights[rows] = (store.discount ** np.arange(longest))[steps] * errors
        return weights


@np.errstate(invalid="ignore", over="ignore")  # the critic reports these as errors
def _errors(
    critic: Critic, targets: Array, rows: Indices, episodes: Indices, steps: Indices
) -> Array:
    """The targets, minus the other folds' mean at that step, minus their fit of what remains."""
    longest = steps.max() + 1
    cells, origins = episodes % FOLDS * longest + steps, targets[:longest]
    # Measured from the first episode, the longest, equal returns leave exactly zero.
    targets = targets - origins[steps]
    sums, counts = (
        of_others(np.bincount(cells, x, FOLDS * longest).reshape(FOLDS, -1))
        for x in (targets, None)
    )
    means = np.where(counts > 0, sums / np.maximum(counts, 1), -origins)
    centred, rights = np.zeros(len(critic.phi.noise)), []
    for own, mean in zip(EPISODES_OF, means, strict=True):
        centred[rows] = targets - mean[steps]
        rights.append(np.delete(critic.sums(centred), own, axis=1).sum(axis=1))
    values = critic.values(critic.fit(np.array(rights)))
    return np.asarray(targets - means.ravel()[cells] - values[rows])


Baseline: TypeAlias = Literal["mean", "optimal"] | ValueBaseline | None


def optimal_columns(store: Store, credit: Credit) -> Array:
    """Each episode's term, with the baseline E[ψ² G] / E[ψ²] for each parameter (and step).

    Where no other episode has a score, the baseline is their plain mean.
    """
    check.fits("The scores of these episodes", 16 * store.d * store.n)
    columns = np.vstack([np.zeros((store.d, store.n)), store.returns])
    to_go, less_mean = (store.weights(credit, baseline) for baseline in (False, True))
    pieces: Iterable[tuple[Array, Indices]]
    if credit == Credit.RETURN:
        pieces = [(store.credited(Credit.UNIT, False)[:-1, None], store.starts[None])]
    else:
        pieces = store.scores.each_stretch()
    for scores, rows in pieces:
        returns = to_go[rows]
        # Measured from the first episode, equal returns leave exactly zero.
        add_optimal_terms(scores, returns - returns[:, :1], less_mean[rows], columns)
    return columns
