from dataclasses import KW_ONLY, dataclass

import numpy as np

from .. import _checks as check
from .._checks import Array
from .._linalg import product
from .._simulation import Credit
from .._store import Store
from ..features import Features, Polynomial
from ..task import Task
from .base import ScoreEstimator
from .critic import EPISODES_OF, FOLDS, Critic, of_others
from .summaries import Average


@dataclass(frozen=True)
class GeneralizedAdvantage(ScoreEstimator):
    """The mean of Σ_t ψ_t A_t, with A_t = Σ_k (γλ)^k δ_{t+k} and δ_t = r_t + γV(s_{t+1}) − V(s_t).

    It trades bias for variance. γ is `discount`, or the task's if that is smaller, and the factor
    γ^t is dropped. λ is `trace_decay`: 1 trusts the rewards, and 0 the critic V, which is linear in
    `features`. V continues an episode that the horizon cut short, and is 0 after a true end.
    """

    _: KW_ONLY
    trace_decay: float = 0.95
    discount: float = 0.99
    features: Features = Polynomial(2)

    def __post_init__(self) -> None:
        super().__post_init__()
        check.instance("features", self.features, Features, "one of pgcore.features")
        for name in "trace_decay", "discount":
            vars(self)[name] = check.fraction(name, getattr(self, name))
        if self.discount == 1:
            raise ValueError("discount must be below 1, or an endless task would have no value.")

    def _sampling(self, task: Task) -> None:
        task.policy._check_score()

    def _has_critic(self) -> bool:
        return True

    def _summarize(self, store: Store) -> Average:
        advantages = self._advantages(store.for_critic)[: len(store.rewards)]
        return Average.of_pieces(store.each_columns(advantages))

    @np.errstate(invalid="ignore", over="ignore")  # the critic reports these as errors
    def _advantages(self, store: Store) -> Array:
        states, gamma = store.observed("GeneralizedAdvantage"), min(self.discount, store.discount)
        if store.final_states is None or store.terminated is None:
            raise ValueError(
                "GeneralizedAdvantage needs the episodes' final_states and terminated."
            )
        rewards, last = store.rewards, store.starts + store.lengths - 1
        # If all episodes end alike, an offset says nothing about the actions and only burdens V.
        alike = store.lengths[0] == store.lengths[-1] and len(set(store.terminated.tolist())) == 1
        if alike and store.n > 1 and not store.weights(Credit.REWARD_TO_GO, True).any():
            return np.zeros(len(rewards))  # all earned the same, so δ is only the critic's error
        if alike or not store.terminated.any():
            rewards = rewards - rewards[store.starts[0]]  # a constant reward leaves exactly zero
            rewards -= store.to_go(rewards, 1.0)[store.starts].sum() / store.lengths.sum()

        # V(s_t) is fitted to the reward to go, plus the discounted V of where the episode was cut.
        ones, at_end = np.ones((len(rewards), 1)), np.zeros(len(rewards))
        critic = Critic(self.features, states, ones, store.starts, store.lengths, store.workers)
        beyond, at_end[last] = self.features(store.final_states) * ~store.terminated[:, None], gamma
        earned, reach = (critic.sums(store.to_go(x, gamma)) for x in (rewards, at_end))
        fits = critic.fit(
            of_others([earned[:, own].sum(axis=1) for own in EPISODES_OF]),
            np.array([product(reach[:, own], beyond[own]) for own in EPISODES_OF]),
        )
        values = critic.values(fits)
        following = np.append(values[1:], 0.0)
        following[last] = (beyond * fits[np.arange(store.n) % FOLDS]).sum(axis=1)
        return store.to_go(rewards + gamma * following - values, gamma * self.trace_decay)
