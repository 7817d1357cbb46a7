from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from .. import _checks as check
from .._checks import Array, Indices
from .._store import Store
from ..features import Features, Polynomial
from ..task import Task
from .base import ScoreEstimator
from .critic import FOLDS, cross_fit
from .summaries import Average


@dataclass(frozen=True)
class GeneralizedAdvantage(ScoreEstimator):
    """The mean of Σ_t ψ_t A_t, with A_t = Σ_k (γλ)^k δ_{t+k} and δ_t = r_t + γV(s_{t+1}) − V(s_t).

    It trades bias for variance. γ is `discount`, or the task's if that is smaller, and the factor
    γ^t is dropped. λ is `decay`: 1 trusts the rewards, and 0 the critic V, which is linear in
    `features`. V continues an episode that the horizon cut short, and is 0 after a true end.
    """

    _: KW_ONLY
    decay: float = 0.95
    discount: float = 0.99
    features: Features = field(default_factory=lambda: Polynomial(2))

    def __post_init__(self) -> None:
        super().__post_init__()
        check.fraction("decay", self.decay)
        check.instance("features", self.features, Features, "one of pgcore.features")
        if check.fraction("discount", self.discount) == 1:
            raise ValueError("discount must be below 1, or an endless task would have no value.")

    def sampling(self, task: Task) -> None:
        task.policy.check_score()

    def _summarize(self, store: Store) -> Average:
        return Average.of_pieces(store.each_columns(self._advantages(store)))

    def _advantages(self, store: Store) -> Array:
        gamma, (rows, episodes, steps) = min(float(self.discount), store.discount), store.index
        states = store.observed("GeneralizedAdvantage")[rows]
        if store.final_states is None or store.terminated is None:
            raise ValueError(
                "GeneralizedAdvantage needs the episodes' final_states and terminated."
            )
        states = np.vstack([states, store.final_states])
        beyond = self.features(store.final_states) * ~store.terminated[:, None]

        def bootstrap(i: Indices) -> Array:
            remaining = store.lengths[episodes[i]] - steps[i]
            return np.asarray(gamma ** remaining[:, None] * beyond[episodes[i]])

        rewards = np.zeros(len(store.rewards))
        rewards[rows] = store.rewards[rows]
        # If all episodes end alike, an offset says nothing about the actions and only burdens V.
        if store.lengths[0] == store.lengths[-1] and len(set(store.terminated)) == 1:
            rewards -= store.rewards[rows].mean()
        to_go = store.to_go(rewards, gamma)[rows]
        values = cross_fit(
            lambda i: self.features(states[i]),
            lambda i: to_go[i, None].repeat(FOLDS, axis=1),
            np.concatenate([episodes, np.arange(store.n)]),
            fitted=len(rows),
            bootstrap=bootstrap,
        )
        following = values[1 : len(rows) + 1].copy()
        following[store.lengths.cumsum() - 1] = values[len(rows) :] * ~store.terminated
        errors = np.zeros(len(store.rewards))
        errors[rows] = rewards[rows] + gamma * following - values[: len(rows)]
        return store.to_go(errors, gamma * float(self.decay))
