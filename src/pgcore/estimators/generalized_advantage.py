from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import NDArray

from .._base import checks as check
from .._base.checks import Array
from .._base.linalg import product
from ..episodes import Episodes
from ..features import Features
from .base import ScoreEstimator
from .critic import EPISODES_OF, FOLDS, Basis, Critic, as_basis, features_for, of_others
from .neural_critic import Ends, neural_values
from .summaries import Average


@dataclass(frozen=True)
class GeneralizedAdvantage(ScoreEstimator):
    """The mean of Σ_t ψ_t A_t, with A_t = Σ_k (γλ)^k δ_{t+k} and δ_t = r_t + γV(s_{t+1}) − V(s_t).

    It trades bias for variance. γ is `discount`, or the task's if that is smaller, and the factor
    γ^t is dropped. λ is `trace_decay`: 1 trusts the rewards, and 0 the critic V, which is linear in
    `features`. V continues an episode that the horizon cut short, and is 0 after a true end.

    With `features="network"`, V is a network. By default the features are `Polynomial(2)` for
    states of up to 24 numbers, and the network serves for larger ones.
    """

    _: KW_ONLY
    trace_decay: float = 0.95
    discount: float = 0.99
    features: Basis = None

    unbiased = False

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["features"] = as_basis(self.features)
        for name in "trace_decay", "discount":
            vars(self)[name] = check.fraction(name, getattr(self, name))
        if self.discount == 1:
            raise ValueError("discount must be below 1, or an endless task would have no value.")

    @property
    def _reads_states(self) -> bool:
        return True

    def _sums(self, episodes: Episodes) -> Average:
        advantages = self._advantages(episodes.with_earlier)[-episodes.spans.rows :]
        return Average.of_pieces(episodes.each_terms(advantages))

    @np.errstate(invalid="ignore", over="ignore")  # the critic reports these as errors
    def _advantages(self, episodes: Episodes) -> Array:
        states, spans = episodes.require("observations", "GeneralizedAdvantage"), episodes.spans
        final_states, terminated = _ends(episodes)
        gamma, rewards = min(self.discount, episodes.discount), episodes.rewards
        # If all episodes end alike, an offset says nothing about the actions and only burdens V.
        alike = not np.ptp(spans.lengths) and terminated.all() == terminated.any()
        if alike and spans.n > 1 and not episodes.rewards_to_go(baseline=True).any():
            return np.zeros(spans.rows)  # all earned the same, so δ is only the critic's error
        if alike or not terminated.any():
            rewards = rewards - rewards[0]  # a constant reward leaves exactly zero
            rewards -= rewards.mean()

        # V(s_t) is fitted to the reward to go, plus the discounted V of where the episode was cut.
        at_end = np.zeros(spans.rows)
        at_end[spans.lasts] = gamma
        earned, reach = (episodes.sums_to_go(x, gamma) for x in (rewards, at_end))
        ends = Ends(final_states, ~terminated, reach)
        if (features := features_for(self.features, states)) is None:
            values, beyond = neural_values(states, [earned] * FOLDS, spans, episodes.workers, ends)
        else:
            values, beyond = _linear_values(features, episodes, earned, ends)
        return advantages_of(episodes, rewards, values, beyond, gamma, self.trace_decay)


def advantages_of(
    episodes: Episodes,
    rewards: Array,
    values: Array,
    beyond: Array,
    discount: float,
    trace_decay: float,
) -> Array:
    """A_t, from V at each step and `beyond` each episode's last."""
    following = np.append(values[1:], 0.0)
    following[episodes.spans.lasts] = beyond
    td_errors = rewards + discount * following - values
    return episodes.sums_to_go(td_errors, discount * trace_decay)


def _linear_values(
    features: Features, episodes: Episodes, to_go: Array, ends: Ends
) -> tuple[Array, Array]:
    """At each step, and beyond each episode's last."""
    states, spans = episodes.observations, episodes.spans
    critic = Critic(features, states, np.ones((spans.rows, 1)), spans, episodes.workers)
    beyond = features(ends.states) * ends.cut[:, None]
    earned, reach = critic.sums(to_go), critic.sums(ends.reach)
    in_order = spans.sort(beyond.T).T
    fits = critic.fit(
        of_others([earned[:, own].sum(axis=1) for own in EPISODES_OF]),
        np.array([product(reach[:, own], in_order[own]) for own in EPISODES_OF]),
    )
    return critic.values(fits), (beyond * fits[critic.folds]).sum(axis=1)


def _ends(episodes: Episodes) -> tuple[Array, NDArray[np.bool_]]:
    """After a true end the final state need not be known."""
    missing = ValueError("GeneralizedAdvantage needs the episodes' final_states and terminated.")
    try:
        final_states, terminated = episodes.final_observations, episodes.terminated
    except ValueError:
        raise missing from None
    if not check.all_finite(final_states) and np.isnan(final_states[~terminated]).any():
        raise missing
    return episodes.last_known_observations(), terminated
