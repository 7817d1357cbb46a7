"""For a network that reads states: an actor and a neural critic, trained on replayed steps."""

import math

import numpy as np

from .._base.checks import Array, Shape
from .._kernels.neural.off_policy import Network, Trainer
from ..episodes import Episodes
from ..neural.moments import Moments
from ..neural.shapes import LARGEST, PLANES, DenseShape, adam
from ..simulation import Proposal, Task
from .actor import Actor, episodes_for, mean_length, next_key
from .base import State, Update
from .keep_best import Improver
from .replay import Columns, appended, rows_of

# The constants were tuned on the tasks that docs/gymnasium.md marks as used for tuning. Actions
# are in halves of their range, and values in tenths of what typical rewards would add up to.
VALUE = 10
HORIZONS, LOWEST_DISCOUNT, HIGHEST_DISCOUNT = 5, 0.9, 0.99  # so many look-aheads fit an episode
LOOKAHEAD, LOOKAHEAD_CUT = 3, 1

CRITIC, CRITIC_GAIN = (128, 128), 0.5
QUANTILES, MOST_OUTPUTS = 16, 256  # with many choices, each has fewer
DROPPED = 1 / 8  # of the quantiles, from the targets
BLOCKS = 2  # of 64 steps, in a minibatch
ACTOR_PERIOD = 2  # the critic's updates for each of the actor's
ACTOR_RATE, CRITIC_RATE, WEIGHT_DECAY = 1e-3, 1e-3, 0.01
RATE_HALF_LIFE = 1e9
TARGET_RATE = 0.02
SMOOTHING = 0.1  # noise on the actions that the critic judges
RESTORING, SHRINKING = 0.1, 0.001  # pulls on an action: back within its bounds, and to the centre
ENTROPY, TEMPERATURE_RATE = 0.3, 0.02  # of the largest, for a choice among actions
NORMALS = 4096  # the smoothing takes its noise from so many

FIRST_REPLAYS, LAST_REPLAYS, REPLAY_HALF_LIFE = 1.0, 1.0, 100_000  # minibatches for each new step
MOST_MINIBATCHES = 10_000  # in an update
FEWEST_STEPS, GROWTH, MOST_STEPS = 50, 1 / 300, 2000  # in an update, as a share of all so far

WARM_STEPS, WARM_EPISODES = 1000, 8  # until both, it explores widely
SIGMA, WIDE_SIGMA = 0.2, 0.6  # of each step's noise
SPREAD, WIDE_SPREAD = 0.15, 0.7  # of the noise that comes from each episode's own last layer
SAMPLES = 32


class OffPolicy(Improver):
    """Its state has the `Actor`'s, the critic's planes and "target", and the "replay"."""

    off_policy, trial_share = True, 0.3

    def init(self, task: Task, theta: Array) -> State:
        actor = Actor(task)
        return actor.first_state(theta) | {
            "replay": np.empty((0, Columns.of(actor).width), np.float32),
            "rewards": Moments.empty(1),
            "critic_steps": 0,
            "log_temperature": 0.0,
            "episodes": 0,
            "length": task.horizon,
        }

    def propose(self, task: Task, state: State, rng: np.random.Generator) -> Proposal:
        """Noise in the weights is correlated in time (Rückstieß et al., 2008)."""
        actor, steps = Actor(task), _steps(state)
        n = episodes_for(task, np.clip(GROWTH * steps, FEWEST_STEPS, MOST_STEPS), state["length"])
        warming = steps < WARM_STEPS or state["episodes"] < WARM_EPISODES
        thetas = np.tile(state["theta"], (n, 1))
        if actor.shape.extras:
            sigma = WIDE_SIGMA if warming else SIGMA
            thetas[:, -actor.shape.extras :] = np.log(sigma / actor.sigmas)
        if steps:
            spread = (WIDE_SPREAD if warming else SPREAD) / _last_inputs_norm(actor, state, rng)
            for theta in thetas:
                last = actor.shape.layers(theta)[-1]
                last += spread * actor.unit[:, None] * rng.standard_normal(last.shape)
        return Proposal(thetas, explore=True, detailed=True, every_step=True)

    def update(
        self, task: Task, state: State, episodes: Episodes, rng: np.random.Generator
    ) -> Update:
        actor, discount = Actor(task), _discount(task)
        features = actor.features_of(episodes.observations)
        inputs = np.array(Moments.of(features, state["inputs"]))
        rewards = Moments.of(episodes.rewards[:, None], state["rewards"])
        lookahead = np.where(episodes.terminated, LOOKAHEAD, LOOKAHEAD_CUT).clip(1, max(1, round(.03 / (1 - discount))))
        replay = appended(state["replay"], rows_of(actor, episodes, features, discount, lookahead))
        after = state | {"replay": replay, "rewards": np.array(rewards)}
        after["episodes"] += len(episodes)
        after["length"] = mean_length(episodes) if episodes.explore else state["length"]

        shape = _critic_shape(actor)
        critic = state["critic"] if "critic" in state else shape.untrained(rng, CRITIC_GAIN)
        networks = policy, critic, target = (
            Network(actor.shape, actor.planes(state, inputs), state["actor_steps"]),
            Network(shape, critic, state["critic_steps"]),
            Network(shape, state.get("target", critic[:1])),
        )
        trainer = _trainer(actor, after | {"inputs": inputs}, networks, rng)
        trainer.train(_minibatches(_steps(after), len(features)))

        after |= actor.trained(policy.packed(), policy.steps, inputs)
        after |= {"critic": critic.packed(), "target": target.packed()}
        after |= {"critic_steps": critic.steps, "log_temperature": trainer.log_temperature}
        return Update(after, {})

    def forget(self, task: Task, state: State, repeated: Episodes) -> State:
        """A simulator may just be noisier than its seed, and new steps correct the critic anyway."""
        return state

    def state_shapes(self, task: Task) -> dict[str, Shape]:
        actor = Actor(task)
        size = _critic_shape(actor).n_parameters
        return actor.state_shapes() | {
            "replay": ("steps", Columns.of(actor).width),
            "rewards": Moments.empty(1).shape,
            "critic": (PLANES, size),
            "target": (1, size),
            **dict.fromkeys(["critic_steps", "log_temperature", "episodes", "length"], ()),
        }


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


def _minibatches(steps: float, new_steps: int) -> int:
    """Many while each step is news, and fewer as the replay grows."""
    replays = LAST_REPLAYS + (FIRST_REPLAYS - LAST_REPLAYS) / (1 + steps / REPLAY_HALF_LIFE)
    return min(MOST_MINIBATCHES, math.ceil(replays * new_steps))


def _last_inputs_norm(actor: Actor, state: State, rng: np.random.Generator) -> float:
    """The typical norm of what the last layer gets, its bias's 1 included."""
    x = state["replay"][rng.integers(len(state["replay"]), size=SAMPLES), : actor.features]
    for layer in actor.shape.layers(state["theta"])[:-1]:
        x = np.tanh(np.einsum("ni,oi->no", x, layer[:, :-1]) + layer[:, -1])
    return math.sqrt(1 + np.square(x).sum() / SAMPLES)


def _trainer(
    actor: Actor,
    state: State,
    networks: tuple[Network, Network, Network],
    rng: np.random.Generator,
) -> Trainer:
    columns, quantiles = Columns.of(actor), _quantiles(actor)
    reward = VALUE * (1 - _discount(actor.task))  # what a typical one is scaled to
    slowing = 1 / math.sqrt(1 + _steps(state) / RATE_HALF_LIFE)
    settings = {
        "blocks": BLOCKS,
        "actor_period": ACTOR_PERIOD,
        "quantiles": quantiles,
        "kept": quantiles - int(DROPPED * quantiles),
        "choices": actor.choices,
        "target_rate": TARGET_RATE,
        "smoothing": SMOOTHING,
        "restoring": RESTORING * reward,
        "shrinking": SHRINKING * reward,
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
    numbers = (x.clip(-LARGEST, LARGEST).astype(np.float32) for x in (origins, factors, limits))
    normals = rng.standard_normal(NORMALS, np.float32)
    return Trainer(
        settings, columns._asdict(), state["replay"], *numbers, normals, networks,
        state["log_temperature"], next_key(rng),
    )  # fmt: skip
