"""For a network that reads states: an actor and a neural critic, trained on replayed steps."""

import math

import numpy as np

from .._base.checks import Array, Shape
from .._kernels.neural.off_policy import Network, Trainer
from ..episodes import Episodes
from ..neural.moments import Moments
from ..neural.shapes import PLANES, DenseShape, adam, single
from ..simulation import Proposal, Task
from .actor import Actor, episodes_for, mean_length, next_key
from .base import State, Update
from .keep_best import Improver
from .replay import Columns, appended, rows_of

# The constants were tuned on the tasks that docs/gymnasium.md marks as used for tuning. Actions
# are in halves of their range, and values in tenths of what typical rewards would add up to.
VALUE = 10
HORIZONS = 5  # so many times the steps that the discount looks ahead fit in an episode
LOWEST_DISCOUNT, HIGHEST_DISCOUNT = 0.9, 0.99
LOOKAHEAD = 0.03  # of those steps, which a target sums where episodes can end

CRITIC = 128, 128
GAIN = 0.5  # of the first weights
QUANTILES, MOST_OUTPUTS = 16, 256  # with many choices, each has fewer
DROPPED = 1 / 8  # of the quantiles, from the targets of continuous actions
TARGET_RATE = 0.035
ACTOR_PERIOD = 2  # the critic's updates for each of the actor's
ACTOR_RATE, CRITIC_RATE, WEIGHT_DECAY = 4e-4, 1.3e-3, 0.01
RATE_HALF_LIFE = 200_000  # steps, and likewise below; for the square of the rates

# An update has a minibatch for each new step. It has two for the first few, since what little it
# then does to the policy is soon tried.
DOUBLED, MOST_MINIBATCHES = 200, 10_000
FEWEST_STEPS, MOST_STEPS, GROWTH = 50, 2000, 1 / 300  # in an update; and as a share of all so far
MOST_EPISODES = 32  # each has parameters of its own

# Against exploiting the critic's errors.
SMOOTHING = 0.3  # noise on the actions that it judges
NORMALS = 4096  # from which that noise is taken
RESTORING = 0.1  # a pull on an action, back within its bounds
FIRST_SHRINKING, LAST_SHRINKING, SHRINKING_HALF_LIFE = 0.4, 0.04, 5000  # and one to the centre
ENTROPY, TEMPERATURE_RATE = 0.3, 0.02  # of the largest, for a choice among actions

SIGMA, WIDE_SIGMA = 0.3, 0.6  # of each step's noise
SPREAD, WIDE_SPREAD = 0.15, 0.7  # of the noise that comes from each episode's own last layer
WARM_STEPS, WARM_EPISODES = 1000, 8  # until both, all episodes explore widely
STILL_WIDE = 4  # after that, the n-th does with this probability over n
# The usual noises are for actions of this size. A policy with smaller ones has less of them.
VIGOROUS, LEAST_VIGOUR = 0.85, 0.15
SAMPLES, RECENT = 64, 2000  # states on which that is measured, among so many steps
BOLDER, CALMER, MOST_DARING = 1.6, 0.97, 2.0  # factors on the noise, for each update and in all


class OffPolicy(Improver):
    """Its state has the `Actor`'s, the critic's planes and "target", the "replay" and counts."""

    off_policy, trial_share = True, 0.3

    def init(self, task: Task, theta: Array) -> State:
        actor = Actor(task)
        replay = np.empty((0, Columns.of(actor).width), np.float32)
        tables = {"replay": replay, "rewards": Moments.empty(1)}
        return actor.first_state(theta) | tables | _first_numbers(task)

    def propose(self, task: Task, state: State, rng: np.random.Generator) -> Proposal:
        """Noise in the last layer's weights is correlated in time, as noise at each step is not."""
        actor, steps, length = Actor(task), _steps(state), state["length"]
        wanted = np.clip(GROWTH * steps, FEWEST_STEPS, MOST_STEPS)
        n = episodes_for(task, min(wanted, MOST_EPISODES * length), length)
        warming = steps < WARM_STEPS or state["episodes"] < WARM_EPISODES
        wide = rng.random(n) < (1 if warming else STILL_WIDE / state["episodes"])

        thetas = np.tile(state["theta"], (n, 1))
        noise = max(state["vigour"], state["daring"])
        if actor.shape.extras:
            sigmas = np.where(wide, WIDE_SIGMA, SIGMA * noise)
            thetas[:, -actor.shape.extras :] = np.log(sigmas[:, None] / actor.sigmas)
        spreads = np.where(wide, WIDE_SPREAD, SPREAD * noise) * state["weight_noise"]
        for theta, spread in zip(thetas, spreads, strict=True):
            last = actor.shape.layers(theta)[-1]
            last += spread * actor.unit[:, None] * rng.standard_normal(last.shape)
        return Proposal(thetas, explore=True, detailed=True, every_step=True)

    def update(
        self, task: Task, state: State, episodes: Episodes, rng: np.random.Generator
    ) -> Update:
        actor = Actor(task)
        after, shape = _with_episodes(actor, state, episodes), _critic_shape(actor)
        planes = state["critic"] if "critic" in state else shape.untrained(rng, GAIN)
        networks = policy, critic, target = (
            Network(actor.shape, actor.planes(state, after["inputs"], GAIN), state["actor_steps"]),
            Network(shape, planes, state["critic_steps"]),
            Network(shape, state.get("target", planes[:1])),
        )
        trainer = _trainer(actor, after, networks, rng)
        new_steps = episodes.spans.rows
        trainer.train(min(MOST_MINIBATCHES, new_steps + min(new_steps, DOUBLED)))

        after |= actor.trained(policy.packed(), policy.steps, after["inputs"])
        after |= {"critic": critic.packed(), "target": target.packed()}
        after |= {"critic_steps": critic.steps, "log_temperature": trainer.log_temperature}
        return Update(after | _habits(actor, after, rng), {})

    def forget(self, task: Task, state: State, repeated: Episodes) -> State:
        """A simulator may just have noise of its own, and new steps correct the critic anyway."""
        return state

    def state_shapes(self, task: Task) -> dict[str, Shape]:
        actor = Actor(task)
        size = _critic_shape(actor).n_parameters
        return actor.state_shapes() | {
            "replay": ("steps", Columns.of(actor).width),
            "rewards": Moments.empty(1).shape,
            "critic": (PLANES, size),
            "target": (1, size),
            **dict.fromkeys(_first_numbers(task), ()),
        }


def _first_numbers(task: Task) -> State:
    counts = {"critic_steps": 0, "episodes": 0, "true_ends": 0, "length": task.horizon}
    noise = {"vigour": 1.0, "daring": LEAST_VIGOUR, "weight_noise": 0.0, "log_temperature": 0.0}
    return counts | noise


def _with_episodes(actor: Actor, state: State, episodes: Episodes) -> State:
    """A target of several rewards spreads news of an end sooner, but their noise biases it."""
    features, discount = actor.features_of(episodes.observations), _discount(actor.task)
    true_ends = state["true_ends"] + int(episodes.terminated.sum())
    lookahead = max(1, round(LOOKAHEAD / (1 - discount))) if true_ends or actor.choices else 1
    return state | {
        "inputs": np.array(Moments.of(features, state["inputs"])),
        "rewards": np.array(Moments.of(episodes.rewards[:, None], state["rewards"])),
        "replay": appended(
            state["replay"], rows_of(actor, episodes, features, discount, lookahead)
        ),
        "episodes": state["episodes"] + len(episodes),
        "true_ends": true_ends,
        "daring": _daring(actor.task, state, episodes)
        if true_ends and episodes.explore
        else state["daring"],
        "length": mean_length(episodes) if episodes.explore else state["length"],
    }


def _daring(task: Task, state: State, episodes: Episodes) -> float:
    """Where episodes can end, noise that lets them all run out of time is too little to teach."""
    uneventful = np.any(episodes.lengths >= task.horizon)
    daring = state["daring"] * (BOLDER if uneventful else CALMER)
    return float(np.clip(daring, LEAST_VIGOUR, MOST_DARING))


def _steps(state: State) -> float:
    return float(Moments(*state["rewards"]).rows[0])


def _discount(task: Task) -> float:
    own = np.clip(1 - HORIZONS / task.horizon, LOWEST_DISCOUNT, HIGHEST_DISCOUNT)
    return min(float(own), task.discount)


def _quantiles(actor: Actor) -> int:
    return int(np.clip(MOST_OUTPUTS // max(1, actor.choices), 1, QUANTILES))


def _critic_shape(actor: Actor) -> DenseShape:
    inputs = actor.features + (0 if actor.choices else actor.policy.outputs)
    outputs = _quantiles(actor) * max(1, actor.choices)
    return DenseShape((inputs, *CRITIC, outputs), normalised=True)


def _habits(actor: Actor, state: State, rng: np.random.Generator) -> State:
    """On recent states: the size of its actions, and the noise in weights that moves them by 1."""
    recent, (*hidden, last) = state["replay"][-RECENT:], actor.shape.layers(state["theta"])
    x = recent[rng.integers(len(recent), size=SAMPLES), : actor.features]
    for layer in hidden:
        x = np.tanh(_affine(layer, x))
    vigour = 1.0
    if not actor.choices:
        actions = ((_affine(last, x) - actor.centre) / actor.unit).clip(-1, 1)
        vigour = float(np.clip(np.sqrt(np.square(actions).mean()) / VIGOROUS, LEAST_VIGOUR, 1))
    return {"vigour": vigour, "weight_noise": 1 / math.sqrt(1 + np.square(x).sum() / SAMPLES)}


def _affine(layer: Array, x: Array) -> Array:
    """Without BLAS, whose threads would change the rounding."""
    return np.asarray(np.einsum("ni,oi->no", x, layer[:, :-1]) + layer[:, -1])


def _trainer(
    actor: Actor,
    state: State,
    networks: tuple[Network, Network, Network],
    rng: np.random.Generator,
) -> Trainer:
    columns, quantiles = Columns.of(actor), _quantiles(actor)
    reward = VALUE * (1 - _discount(actor.task))  # what a typical one is scaled to
    slowing = 1 / math.sqrt(1 + _steps(state) / RATE_HALF_LIFE)
    youth = 1 / (1 + _steps(state) / SHRINKING_HALF_LIFE)
    shrinking = youth * FIRST_SHRINKING + (1 - youth) * LAST_SHRINKING
    settings = {
        "actor_period": ACTOR_PERIOD,
        "quantiles": quantiles,
        "kept": quantiles - (0 if actor.choices else int(DROPPED * quantiles)),
        "choices": actor.choices,
        "target_rate": TARGET_RATE,
        "smoothing": SMOOTHING * state["vigour"],
        "restoring": RESTORING * reward,
        "shrinking": shrinking * reward,
        "entropy": ENTROPY,
        "temperature_rate": TEMPERATURE_RATE,
        "actor": adam(ACTOR_RATE * slowing, weight_decay=WEIGHT_DECAY),
        "critic": adam(CRITIC_RATE * slowing, weight_decay=WEIGHT_DECAY),
    }
    inputs, rewards = actor.scaling(state["inputs"]), Moments(*state["rewards"]).scaling(False)
    origins, factors = np.zeros(columns.width), np.ones(columns.width)
    origins[: actor.features], factors[: actor.features] = inputs.origin, 1 / inputs.scale
    factors[columns.reward] = reward / rewards.scale[0]
    limits = np.zeros((2, 0)) if actor.choices else actor.limits()
    normals = rng.standard_normal(NORMALS, np.float32)
    return Trainer(
        settings, columns._asdict(), state["replay"], single(origins), single(factors),
        single(limits), normals, networks, state["log_temperature"], next_key(rng),
    )  # fmt: skip
