"""For a policy that follows the clock, or a function: trust-region steps on a reward model."""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from .._base import checks as check
from .._base.checks import Array, Shape
from .._base.errors import DivergenceError
from ..episodes import Episodes
from ..simulation import Proposal, Task
from .base import Method, State, Update, Witness
from .quadratic import Quadratic
from .reward_model import filters_of, model_return

# The constants were tuned on the tasks that docs/recommended.md marks as used for tuning.
BATCH = 4
PROBE_DISTANCE = 0.5  # from the aim, in radii
USUAL_SIGMA = 0.5  # the scale of θ, where neither bounds nor noise tell of one
LARGEST = 1e30  # wider bounds are no bounds
UNKNOWN = -1.0  # as a noise

# The trust region (Conn, Gould and Toint, 2000).
PREDICTED = 0.3  # of the gain that the model promised
AT_EDGE = 0.7  # of the radius
GROWTH, SHRINKAGE = 1.4, 0.8
NOISY_GROWTH, NOISY_SHRINKAGE = 1.3, 0.85
CLEAR = 4  # standard deviations, by which a batch's returns must differ to tell anything
DRIFT = 1.03  # the growth while they do not
NOISE_MEMORY = 0.8  # the weight of the earlier repeats in the noise's variance

# The remembered episodes.
MOST_KEPT = 60  # besides one for each parameter
AGEING = 200  # episodes of age that count as one radius of distance
SURPRISE = 7.0  # standard deviations of a return, by which a repeat shows that the task has changed

# Restarts.
STALL = 2e-3  # a smaller share of the climb's gain so far is no progress
PATIENCE = 5  # updates without progress
REFINE_EVERY = 4  # climbs


@dataclass
class Climb:
    """The state besides θ, which is the best point of all the climbs so far."""

    centre: Array
    aim: Array  # the model's peak, which the next batch tries
    points: Array  # the remembered episodes' parameters, (n, d)
    rewards: Array  # and their rewards, (n, stretches)
    radius: float
    noise: float  # the spread of the returns at one point: 0, UNKNOWN or an estimate
    value: float = -np.inf  # at the centre
    first_value: float = -np.inf
    promise: float = 0.0  # the gain that the model expects at the aim
    stalls: float = 0
    climbs: float = 0
    best_value: float = -np.inf
    best_radius: float = 0.0  # at the end of the climb that found θ

    @classmethod
    def of(cls, state: State) -> Self:
        if state["radius"] <= 0:
            raise ValueError("the learner's state is damaged.")
        return cls(**{name: state[name] for name in cls.__dataclass_fields__})

    def returns_at_centre(self) -> Array:
        return np.asarray(self.rewards[(self.points == self.centre).all(axis=1)].sum(axis=1))


class Batch(NamedTuple):
    points: Array
    returns: Array
    at_aim: float | None  # unless that episode was lost
    at_centre: float | None  # where the centre was tried again


class Search(Method):
    remembers_returns = True

    def init(self, task: Task, theta: Array) -> State:
        start, stretches = theta[: task.policy.n_weights], len(filters_of(task).starts)
        repeatable = not (task.environment.stochastic or task.environment.costly)
        nothing = np.empty((0, len(start))), np.empty((0, stretches))
        climb = Climb(start, start, *nothing, _first_radius(task), 0.0 if repeatable else UNKNOWN)
        return {"theta": theta} | vars(climb)

    def propose(self, task: Task, state: State, rng: np.random.Generator) -> Proposal:
        """The aim and points around it. If returns may be noisy, the centre is tried again too."""
        now = Climb.of(state)
        offsets = rng.standard_normal((BATCH, len(now.centre)))
        distance = now.radius * (PROBE_DISTANCE if len(now.points) else 1.0)
        offsets *= distance / np.linalg.norm(offsets, axis=1, keepdims=True)
        thetas = state["theta"][None].repeat(BATCH, axis=0)
        points = thetas[:, : len(now.centre)]
        points[:] = now.aim + offsets
        points[0] = now.aim
        if now.noise:
            points[1] = now.centre
        return Proposal(thetas)

    def update(
        self, task: Task, state: State, episodes: Episodes, rng: np.random.Generator
    ) -> Update:
        now, rewards = Climb.of(state), _stretch_rewards(task, episodes)
        d, returns = len(now.centre), rewards.sum(axis=1)
        by_index = dict(zip(episodes.indices.tolist(), returns.tolist(), strict=True))
        points = task.loop.clip(episodes.thetas)[:, :d]
        batch = Batch(points, returns, by_index.get(0), by_index.get(1) if now.noise else None)

        _measure_noise(now, batch)
        now.points, now.rewards = np.vstack([now.points, points]), np.vstack([now.rewards, rewards])
        model = (_move_in_noise if now.noise else _move)(task, now, batch)
        _aim(task, now, model)

        # The probes would mislead on the curve, so it shows the return at θ itself.
        theta = state["theta"].copy()
        if now.noise:
            theta[:d], now.best_value = now.centre, -np.inf
            value = returns.max() if batch.at_centre is None else batch.at_centre
        else:
            if now.value > now.best_value:
                theta[:d], now.best_value = now.centre, now.value
            value = now.best_value
        if np.array_equal(theta[:d], now.centre):
            now.best_radius = now.radius
        figures = {"return": float(value), "radius": now.radius}
        witness = _witness(task, now, theta)
        if now.stalls >= PATIENCE:
            now = _restart(task, now, theta[:d], rng)
        return Update({"theta": theta} | vars(now), figures, witness=witness)

    def forget(self, task: Task, state: State, repeated: Episodes) -> State:
        """A new climb from θ. If θ itself was repeated, that is the value to beat."""
        theta = state["theta"]
        now = Climb.of(self.init(task, theta))
        if np.array_equal(repeated.thetas, [theta]):
            now.points, now.rewards = now.centre[None], _stretch_rewards(task, repeated)
            now.noise = state["noise"]
            if not now.noise:
                now.value = now.first_value = now.best_value = float(now.rewards.sum())
        return {"theta": theta} | vars(now)

    def state_shapes(self, task: Task) -> dict[str, Shape]:
        d, stretches = task.policy.n_weights, len(filters_of(task).starts)
        shapes: dict[str, Shape] = {field.name: () for field in fields(Climb)}
        kept: dict[str, Shape] = {"points": ("kept", d), "rewards": ("kept", stretches)}
        return shapes | {"centre": (d,), "aim": (d,)} | kept


def _stretch_rewards(task: Task, episodes: Episodes) -> Array:
    """Each episode's discounted reward in each stretch, (n, stretches)."""
    steps, taken = np.zeros((len(episodes), task.horizon)), np.arange(task.horizon)
    steps[taken < episodes.lengths[:, None]] = episodes.rewards
    if task.discount < 1:
        steps *= task.discount**taken
    return np.add.reduceat(steps, filters_of(task).starts, axis=1)


def _measure_noise(now: Climb, batch: Batch) -> None:
    """From the gap between two returns at the centre."""
    if batch.at_centre is None:
        return
    earlier = now.returns_at_centre().tolist()
    if not len(now.points) and batch.at_aim is not None:  # the first aim is the centre
        earlier = [batch.at_aim]
    if earlier:
        gap = abs(batch.at_centre - earlier[-1]) / np.sqrt(2)
        kept = 0.0 if now.noise == UNKNOWN else NOISE_MEMORY
        now.noise = float(np.hypot(kept**0.5 * now.noise, (1 - kept) ** 0.5 * gap))


def _move(task: Task, now: Climb, batch: Batch) -> Quadratic:
    """Go to the best episode, and trust the model further if it predicted that."""
    best = float(batch.returns.max())
    gain = best - now.value
    if now.value == -np.inf:
        now.first_value = float(batch.returns[0])
    else:
        reached_edge = _length(now.aim - now.centre) > AT_EDGE * now.radius
        if reached_edge and _predicted(now, batch.at_aim, now.value):
            now.radius *= GROWTH
        elif gain <= 0:
            now.radius *= SHRINKAGE
        progressed = gain > STALL * (now.value - now.first_value)
        now.stalls = 0 if progressed else now.stalls + 1
    if gain > 0:
        now.centre, now.value = batch.points[batch.returns.argmax()], best
    return _fit(task, now)


def _move_in_noise(task: Task, now: Climb, batch: Batch) -> Quadratic:
    """The best episode may just be lucky, so the model picks. The region stays above the noise."""
    model = _fit(task, now)
    if np.ptp(batch.returns) <= CLEAR * now.noise:
        now.radius *= DRIFT
    elif _predicted(now, batch.at_aim, batch.at_centre):
        now.radius *= NOISY_GROWTH
    else:
        now.radius *= NOISY_SHRINKAGE
    gains = model(batch.points - now.centre)
    if gains.max() <= 0:
        return model
    before, now.centre = now.centre, batch.points[gains.argmax()]
    return Quadratic(model.gradient + model.hessian @ (now.centre - before), model.hessian)


def _predicted(now: Climb, at_aim: float | None, at_centre: float | None) -> bool:
    if at_aim is None or at_centre is None:
        return False
    return at_aim - at_centre > PREDICTED * now.promise


def _fit(task: Task, now: Climb) -> Quadratic:
    """Keep the episodes nearest the centre, and weigh them by their nearness."""
    distances = np.linalg.norm(now.points - now.centre, axis=1)
    # The latest few always stay, so that old repeats of the centre cannot crowd them out.
    age = np.arange(len(distances))[::-1]
    remoteness = np.where(age < 2 * BATCH, 0, distances + now.radius * age / AGEING)
    kept = np.sort(remoteness.argsort(kind="stable")[: MOST_KEPT + len(now.centre)])
    now.points, now.rewards = now.points[kept], now.rewards[kept]
    weights = 1 / (1 + (distances[kept] / now.radius) ** 3)
    return model_return(filters_of(task), now.centre, now.points - now.centre, now.rewards, weights)


def _aim(task: Task, now: Climb, model: Quadratic) -> None:
    """At the model's peak within the trust region, which need not outgrow the bounds."""
    low, high = _bounds(task)
    half_diagonal = _length(np.minimum(high / 2 - low / 2, 2 * LARGEST))
    now.radius = min(now.radius, half_diagonal or 1.0)
    if now.radius > LARGEST:
        raise DivergenceError("the return keeps rising without limit; give the task bounds.")
    step = model.peak(now.radius, low - now.centre, high - now.centre)
    now.aim, now.promise = now.centre + step, float(model(step))


def _witness(task: Task, now: Climb, theta: Array) -> Witness | None:
    """θ and its remembered return, if a user's simulator should give that again."""
    if not task.environment.opaque or task.environment.stochastic:
        return None
    if not now.noise:
        return Witness(Proposal(theta[None]), now.best_value)
    if not len(repeats := now.returns_at_centre()):
        return None
    return Witness(Proposal(theta[None]), float(repeats.mean()), SURPRISE * max(now.noise, 0.0))


def _restart(task: Task, now: Climb, best: Array, rng: np.random.Generator) -> Climb:
    """Climb from afar in search of a higher peak, and now and then refine the best one."""
    radius = max(_first_radius(task), _length(best) / 2)
    if now.climbs % REFINE_EVERY == 1:
        start, radius = best, max(now.best_radius / 2, 1e-9 * radius)
    else:
        jump = 2 * radius / np.sqrt(len(best)) * rng.standard_normal(len(best))
        start = (best + jump).clip(*_bounds(task))
    fresh = Climb(start, start, now.points[:0], now.rewards[:0], radius, 0.0)
    fresh.best_value, fresh.best_radius = now.best_value, now.best_radius
    fresh.climbs = now.climbs + 1
    return fresh


@check.in_range("sigma")
def _first_radius(task: Task) -> float:
    """From the bounds, or else from the policy's noise, which is all that tells of a scale."""
    low, high = _bounds(task)
    sigma, eighths = float(task.policy.distribution.initial_sigmas.mean()), high / 8 - low / 8
    if task.policy.linear is False:  # then θ is not in the action's units
        sigma = USUAL_SIGMA
    scales = np.where(eighths < LARGEST / 1e3, eighths, 2 * (sigma or USUAL_SIGMA))
    return 1.5 * _length(scales) or 1.0


def _bounds(task: Task) -> tuple[Array, Array]:
    return task.loop.low[: task.policy.n_weights], task.loop.high[: task.policy.n_weights]


def _length(x: Array) -> float:
    return float(np.sqrt(x @ x))
