"""Proximal policy optimisation (Schulman et al., 2017)."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._base import checks as check
from .._base.checks import Array, Shape
from .._base.threads import in_threads
from .._kernels.neural.on_policy import Network, ascend
from ..episodes import Episodes
from ..estimators.generalized_advantage import advantages_of
from ..neural.moments import Moments
from ..neural.regression import Passes, ValueNetwork, value_shape
from ..neural.shapes import PLANES, Floats, adam, in_single
from ..simulation import Proposal, Task
from .actor import Actor, episodes_for, mean_length, next_key
from .base import Method, State, Update
from .keep_best import lower_bound

EPSILON, LONGEST_GRADIENT = 1e-5, 0.5  # for Adam, as in the authors' code
JUDGED = 20  # the fewest returns by which parameters count as the best
ROUNDING = 1e-5  # advantages below this share of the returns say nothing about the actions


@dataclass(frozen=True)
class PPO(Method):
    """Several epochs of Adam on each batch, while no action's probability changes by much.

    The advantages come from a neural critic, by generalised advantage estimation. Observations,
    actions and returns are normalised, so their units do not matter. It takes linear policies and
    networks. The defaults are Stable-Baselines3's.

    :param steps: About how many a batch has. Its episodes are whole.
    :param rate: Adam's.
    :param clip: How far from 1 the ratio of an action's probabilities may usefully go.
    :param discount: γ, or the task's if that is smaller.
    :param trace_decay: λ: 1 trusts the rewards, and 0 the critic.
    :param entropy: The weight of a bonus for the policy's entropy.
    """

    steps: int = 2048
    _: KW_ONLY
    epochs: int = 10
    minibatch: int = 64
    rate: float = 3e-4
    clip: float = 0.2
    discount: float = 0.99
    trace_decay: float = 0.95
    entropy: float = 0.0

    def __post_init__(self) -> None:
        vars(self).update(
            steps=check.integer("steps", self.steps, 1, check.MAX_BATCH_STEPS),
            epochs=check.integer("epochs", self.epochs, 1, check.MAX_EPOCHS),
            minibatch=check.integer("minibatch", self.minibatch, 1, check.MAX_BATCH_STEPS),
            rate=check.positive("rate", self.rate),
            clip=check.positive("clip", self.clip),
            discount=check.fraction("discount", self.discount),
            trace_decay=check.fraction("trace_decay", self.trace_decay),
            entropy=check.non_negative("entropy", self.entropy),
        )

    def init(self, task: Task, theta: Array) -> State:
        if task.policy.dense_shape() is None:
            raise ValueError(
                f"PPO needs a linear policy or a network, got {type(task.policy).__name__}. "
                "For others, use GeneralizedAdvantage or the recommended method."
            )
        task.policy.distribution.require_score()
        first = {"returns": Moments.empty(1), "length": task.horizon, "critic_steps": 0}
        best = {"champion": theta, "bar": -np.inf, "recent": np.empty(0)}
        return Actor(task).first_state(theta) | first | best

    def propose(self, task: Task, state: State, rng: np.random.Generator) -> Proposal:
        episodes = episodes_for(task, self.steps, state["length"])
        return Proposal(state["theta"], episodes, detailed=True, every_step=True)

    def update(
        self, task: Task, state: State, episodes: Episodes, rng: np.random.Generator
    ) -> Update:
        actor, discount = Actor(task), min(self.discount, task.discount)
        features = actor.features_of(episodes.observations)
        moments = np.array(Moments.of(features, state["inputs"]))
        scaling = actor.scaling(moments)
        inputs = in_single(scaling(features))
        final_inputs = in_single(scaling(actor.features_of(episodes.last_known_observations())))
        to_go = episodes.sums_to_go(episodes.rewards, discount)
        returns = Moments.of(to_go[:, None], state["returns"])
        rewards = returns.scaling(centred=False)(episodes.rewards)

        untrained = "critic" not in state
        planes = value_shape(actor.features).untrained(rng) if untrained else state["critic"]
        critic = ValueNetwork(actor.features, planes, state["critic_steps"])
        values, beyond = critic(inputs), critic(final_inputs) * ~episodes.terminated
        advantages = advantages_of(episodes, rewards, values, beyond, discount, self.trace_decay)

        policy = Network(actor.shape, actor.planes(state, moments), state["actor_steps"])
        table = _table(actor, episodes, advantages)
        log_sigmas = np.log(actor.sigmas, dtype=np.float32)
        for_policy, for_critic = self._passes(rng), self._passes(rng)
        jobs: list[Callable[[], Any]] = [
            lambda: ascend(
                policy, inputs, table, log_sigmas, self.clip, self.entropy, for_policy._asdict()
            ),
            lambda: critic.fit(inputs, values + advantages, for_critic),
        ]
        (kl, clipped), _ = in_threads(lambda job: job(), jobs, episodes.workers)

        after = actor.trained(policy.packed(), policy.steps, moments) | _best(state, episodes)
        after |= {"critic": critic.network.packed(), "critic_steps": critic.network.steps}
        after |= {"returns": np.array(returns), "length": mean_length(episodes)}
        return Update(after, {"kl": kl, "clipped": clipped})

    def best_theta(self, state: State) -> Array:
        return np.asarray(state["champion"])

    def state_shapes(self, task: Task) -> dict[str, Shape]:
        actor = Actor(task)
        return actor.state_shapes() | {
            "critic": (PLANES, value_shape(actor.features).n_parameters),
            "returns": Moments.empty(1).shape,
            "champion": (task.n_parameters,),
            "recent": ("recent",),
            **dict.fromkeys(["critic_steps", "length", "bar"], ()),
        }

    def _passes(self, rng: np.random.Generator) -> Passes:
        step = adam(self.rate, epsilon=EPSILON, longest=LONGEST_GRADIENT)
        return Passes(self.epochs, self.minibatch, step, next_key(rng))


def _table(actor: Actor, episodes: Episodes, advantages: Array) -> Floats:
    """In the columns of on_policy.pyx."""
    spread = advantages.std()
    standard = (advantages - advantages.mean()) / (spread if spread > ROUNDING else np.inf)
    log_probabilities = episodes.log_probabilities + np.log(actor.unit).sum()
    masks = actor.masks_of(episodes.observations)
    return in_single(standard, log_probabilities, actor.actions_of(episodes), masks)


def _best(state: State, episodes: Episodes) -> State:
    """The θ that ran these episodes is the champion, unless earlier ones clearly earned more."""
    new = episodes.proposed_returns()
    recent = np.append(state["recent"], new)[-max(JUDGED, len(new)) :]
    champion, bar = state["champion"], state["bar"]
    if recent.mean() >= bar:
        champion = state["theta"]
        bar = max(bar, lower_bound(recent)) if len(recent) >= JUDGED else bar
    return {"champion": champion, "bar": bar, "recent": recent}
