"""Baselines beyond the mean. Each episode's comes from the others, so none adds bias."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from .._base import checks as check
from .._base.checks import Array, Indices
from .._base.spans import Spans
from .._kernels.logs import add_optimal_terms
from ..episodes import Credit, Episodes
from ..features import Features
from .critic import EPISODES_OF, FOLDS, Basis, Critic, as_basis, features_for, folds_of, of_others
from .neural_critic import neural_values

TIME_POWERS = 3  # 1, t and t²


@dataclass(frozen=True)
class ValueBaseline:
    """A fitted value V(s, t): each step's mean, plus `features` of s times a quadratic in t.

    `Reinforce` uses the value of the first state. Where a learner's updates have fewer than 8
    episodes, V is fitted to those of its earlier updates too.

    With `features="network"`, a network of s and t takes the place of the features. By default
    they are `Polynomial(2)` for states of up to 24 numbers, and the network for larger ones.
    """

    features: Basis = None

    def __post_init__(self) -> None:
        vars(self)["features"] = as_basis(self.features)


Baseline: TypeAlias = Literal["mean", "optimal"] | ValueBaseline | None


def weights_less(baseline: Baseline, episodes: Episodes, credit: Credit) -> Array:
    """w_t for each step, for any baseline but the optimal one."""
    if not isinstance(baseline, ValueBaseline):
        return episodes.credit(credit, baseline is not None)
    features = features_for(baseline.features, episodes.require("observations", "ValueBaseline"))
    advantages = _of_episodes if credit == Credit.RETURN else _of_steps
    return advantages(episodes.with_earlier, features)[-episodes.spans.rows :]


def _of_episodes(episodes: Episodes, features: Features | None) -> Array:
    """R − V(s₀), at each step."""
    spans = episodes.spans
    first_states = episodes.observations[spans.sort(spans.starts)]
    one_step = Spans(np.ones(spans.n, np.int64))
    returns = spans.sort(episodes.returns)
    errors = _errors(
        features, first_states, np.ones((spans.n, 1)), one_step, returns, episodes.workers
    )
    return spans.unsort(errors).repeat(spans.lengths)


def _of_steps(episodes: Episodes, features: Features | None) -> Array:
    """γ^t (G_t − V(s_t, t)), where G_t is discounted from t on."""
    longest, times = episodes.lengths.max(), episodes.times
    powers = np.vander(np.arange(longest) / longest - 0.5, TIME_POWERS).take(times, axis=0)
    to_go = episodes.sums_to_go(episodes.rewards, episodes.discount)
    errors = _errors(
        features, episodes.observations, powers, episodes.spans, to_go, episodes.workers
    )
    return np.asarray((episodes.discount ** np.arange(longest))[times] * errors)


@np.errstate(invalid="ignore", over="ignore")  # the critic reports these as errors
def _errors(
    features: Features | None,
    states: Array,
    powers: Array,
    spans: Spans,
    targets: Array,
    workers: int | None,
) -> Array:
    """The targets, minus the other folds' mean at that step, minus their fit of what remains."""
    times, first, longest = spans.times, spans.sort(spans.starts)[0], spans.lengths.max()
    cells = folds_of(spans).repeat(spans.lengths) * longest + times
    # Measured from the longest episode, equal returns leave exactly zero.
    origins = targets[first : first + longest]
    targets = targets - origins[times]
    sums = of_others(np.bincount(cells, targets, FOLDS * longest).reshape(FOLDS, -1))
    counts = of_others(np.bincount(cells, None, FOLDS * longest).reshape(FOLDS, -1))
    means = np.where(counts > 0, sums / np.maximum(counts, 1), -origins)
    if features is None:
        remaining = [targets - mean[times] for mean in means]
        values = neural_values(np.hstack([states, powers]), remaining, spans, workers)[0]
        return np.asarray(targets - means.ravel()[cells] - values)
    critic = Critic(features, states, powers, spans, workers)
    rights = [
        np.delete(critic.sums(targets - mean[times]), own, axis=1).sum(axis=1)
        for own, mean in zip(EPISODES_OF, means, strict=True)
    ]
    return np.asarray(targets - means.ravel()[cells] - critic.values(critic.fit(np.array(rights))))


def optimal_columns(episodes: Episodes, credit: Credit) -> Array:
    """Each episode's term, with the baseline E[ψ² G] / E[ψ²] for each parameter (and step).

    Where no other episode has a score, the baseline is their plain mean.
    """
    scores = episodes.score_sums
    check.fits("The scores of these episodes", 16 * scores.d * scores.n)
    columns = np.zeros((scores.d + 1, scores.n))
    columns[-1] = episodes.spans.sort(episodes.returns)
    to_go, less_mean = (episodes.credit(credit, baseline) for baseline in (False, True))
    pieces: Iterable[tuple[Array, Indices]]
    if credit == Credit.RETURN:
        pieces = [(episodes.terms(Credit.UNIT)[:-1, None], scores.starts[None])]
    else:
        pieces = scores.each_stretch()
    for piece, rows in pieces:
        add_optimal_terms(piece, rows, to_go, less_mean, columns)
    return columns
