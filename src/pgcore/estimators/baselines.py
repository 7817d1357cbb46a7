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
from ..features import Features, Polynomial, as_features
from .critic import EPISODES_OF, FOLDS, Critic, of_others

TIME_POWERS = 3  # 1, t and t²


@dataclass(frozen=True)
class ValueBaseline:
    """A fitted value V(s, t): each step's mean, plus `features` of s times a quadratic in t.

    `Reinforce` uses the value of the first state. Where a learner's updates have fewer than 8
    episodes, V is fitted to those of its earlier updates too.
    """

    features: Features = Polynomial(2)

    def __post_init__(self) -> None:
        vars(self)["features"] = as_features(self.features)


Baseline: TypeAlias = Literal["mean", "optimal"] | ValueBaseline | None


def weights_less(baseline: Baseline, episodes: Episodes, credit: Credit) -> Array:
    """w_t for each step, for any baseline but the optimal one."""
    if not isinstance(baseline, ValueBaseline):
        return episodes.credit(credit, baseline is not None)
    episodes.require("observations", "ValueBaseline")
    advantages = _of_episodes if credit == Credit.RETURN else _of_steps
    return advantages(episodes.with_earlier, baseline.features)[-episodes.spans.rows :]


def _of_episodes(episodes: Episodes, features: Features) -> Array:
    """R − V(s₀), at each step."""
    spans = episodes.spans
    first_states = episodes.observations[spans.sort(spans.starts)]
    one_step = Spans(np.ones(spans.n, np.int64))
    critic = Critic(features, first_states, np.ones((spans.n, 1)), one_step, episodes.workers)
    return spans.unsort(_errors(critic, spans.sort(episodes.returns))).repeat(spans.lengths)


def _of_steps(episodes: Episodes, features: Features) -> Array:
    """γ^t (G_t − V(s_t, t)), where G_t is discounted from t on."""
    longest, times = episodes.lengths.max(), episodes.times
    powers = np.vander(np.arange(longest) / longest - 0.5, TIME_POWERS).take(times, axis=0)
    critic = Critic(features, episodes.observations, powers, episodes.spans, episodes.workers)
    errors = _errors(critic, episodes.sums_to_go(episodes.rewards, episodes.discount))
    return np.asarray((episodes.discount ** np.arange(longest))[times] * errors)


@np.errstate(invalid="ignore", over="ignore")  # the critic reports these as errors
def _errors(critic: Critic, targets: Array) -> Array:
    """The targets, minus the other folds' mean at that step, minus their fit of what remains."""
    spans = critic.spans
    times, first, longest = spans.times, spans.sort(spans.starts)[0], spans.lengths.max()
    cells = critic.folds.repeat(spans.lengths) * longest + times
    # Measured from the longest episode, equal returns leave exactly zero.
    origins = targets[first : first + longest]
    targets = targets - origins[times]
    sums = of_others(np.bincount(cells, targets, FOLDS * longest).reshape(FOLDS, -1))
    counts = of_others(np.bincount(cells, None, FOLDS * longest).reshape(FOLDS, -1))
    means = np.where(counts > 0, sums / np.maximum(counts, 1), -origins)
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
