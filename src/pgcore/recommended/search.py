"""For a policy that follows the clock, or a function: trust-region steps on a reward model."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from .. import _checks as check
from .._checks import Array, Shape
from .._simulation import DivergenceError
from ..asking import Report
from ..methods import Memory, Outcome, Position, Witness
from ..task import Task
from .base import FromReports
from .quadratic import Quadratic
from .reward_model import filters_of, model_return

BATCH = 4
PATIENCE = 5  # updates without progress, before a restart
UNKNOWN = -1.0
LARGEST = 1e30  # wider bounds are no bounds
SURPRISE = 7.0  # standard deviations of a return, by which a repeat shows that the task has changed


@dataclass
class Progress:
    """One climb. θ itself is the best point of all the climbs so far."""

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
    def of(cls, task: Task, theta: Array, memory: Memory) -> Self:
        if memory:
            own = ((field.name, memory[field.name]) for field in fields(cls))
            now = cls(**{name: x.astype(float) if x.ndim else float(x) for name, x in own})  # type: ignore[arg-type]
            if now.radius <= 0:
                raise ValueError("the learner's memory is damaged.")
            return now
        start, stretches = theta[: task.policy.n_weights], len(filters_of(task).starts)
        sure = not (task.environment.stochastic or task.environment._costly)
        empty = np.empty((0, len(start))), np.empty((0, stretches))
        return cls(start, start, *empty, _first_radius(task), 0.0 if sure else UNKNOWN)

    def memory(self) -> Memory:
        return {name: np.asarray(x, np.float64) for name, x in vars(self).items()}


class Search(FromReports):
    def rollouts(self, task: Task) -> int:
        return BATCH

    def memory_shapes(self, task: Task) -> dict[str, Shape]:
        d, stretches = task.policy.n_weights, len(filters_of(task).starts)
        shapes: dict[str, Shape] = {field.name: () for field in fields(Progress)}
        return shapes | {
            "centre": (d,),
            "aim": (d,),
            "points": ("kept", d),
            "rewards": ("kept", stretches),
        }

    def restart(self, at: Position, report: Report) -> Memory:
        """A new climb from θ. If the report is of θ itself, that is the value to beat."""
        now = Progress.of(at.task, at.theta, {})
        if np.array_equal(report.theta, at.theta) and not at.task.environment.stochastic:
            now.points, now.rewards = now.centre[None], _stretches(at.task, [report])
            now.noise = Progress.of(at.task, at.theta, at.memory).noise
            if not now.noise:
                now.value = now.first_value = now.best_value = float(now.rewards.sum())
        return now.memory()

    def propose(self, at: Position) -> tuple[Array, bool]:
        """The aim and points around it. If returns may be noisy, the centre is tried again too."""
        task, theta, memory, _, key = at
        now = Progress.of(task, theta, memory)
        offsets = np.random.default_rng(key).standard_normal((BATCH, len(now.centre)))
        distance = now.radius * (0.5 if len(now.points) else 1.0)
        offsets *= distance / np.linalg.norm(offsets, axis=1, keepdims=True)
        points = now.aim + offsets
        points[:2] = now.aim, now.centre if now.noise else points[1]
        thetas = np.tile(theta, (BATCH, 1))
        thetas[:, : len(now.centre)] = points
        return task._clip(thetas), False

    def from_reports(self, at: Position, told: Mapping[int, Report], workers: int) -> Outcome:
        task, theta, memory, _, key = at
        now, rewards = Progress.of(task, theta, memory), _stretches(task, list(told.values()))
        points = task._clip(np.array([x.theta for x in told.values()]))[:, : len(now.centre)]
        returns = dict(zip(told, rewards.sum(axis=1).tolist(), strict=True))

        _measure_noise(now, returns)
        now.points, now.rewards = np.vstack([now.points, points]), np.vstack([now.rewards, rewards])
        model = (_move_in_noise if now.noise else _move)(task, now, points, returns)
        low, high = (side[: len(now.centre)] for side in task._box)
        now.radius = min(now.radius, _length(np.minimum(high / 2 - low / 2, 2 * LARGEST)) or 1.0)
        step = model.peak(now.radius, low - now.centre, high - now.centre)
        now.aim, now.promise = now.centre + step, float(model(step))

        found = theta.copy()
        if now.noise or now.value > now.best_value:
            found[: len(now.centre)] = now.centre
            now.best_value = -np.inf if now.noise else now.value
        if np.array_equal(found[: len(now.centre)], now.centre):
            now.best_radius = now.radius
        if now.radius > LARGEST:
            raise DivergenceError("the return keeps rising without limit; give the task bounds.")
        # The probes would mislead on the curve, and the return at θ itself is known.
        value = returns.get(1, max(returns.values())) if now.noise else now.best_value
        witness = _witness(now, found, key)
        if now.stalls >= PATIENCE:
            now = _restart(task, now, found[: len(now.centre)], key)
        outcome = Outcome.of_move(at, found, now.memory(), len(told), float(value))
        return outcome._replace(witness=witness)


def _stretches(task: Task, reports: list[Report]) -> Array:
    """Each episode's discounted reward in each stretch, (n, stretches)."""
    steps = np.zeros((len(reports), task.horizon))
    for row, report in zip(steps, reports, strict=True):
        row[: len(report.rewards)] = report.discounted(task.discount)
    return np.add.reduceat(steps, filters_of(task).starts, axis=1)


def _witness(now: Progress, theta: Array, key: int) -> Witness | None:
    """θ, and the return that it is remembered to have."""
    if not now.noise:
        return Witness(theta[None], False, key, float(now.best_value), 0.0)
    repeats = now.rewards[(now.points == now.centre).all(axis=1)].sum(axis=1)
    if not len(repeats):
        return None
    return Witness(theta[None], False, key, float(repeats.mean()), SURPRISE * max(now.noise, 0.0))


def _measure_noise(now: Progress, returns: dict[int, float]) -> None:
    if not now.noise or 1 not in returns:
        return
    earlier = now.rewards[(now.points == now.centre).all(axis=1)].sum(axis=1)
    if not len(now.points) and 0 in returns:  # the first aim is the centre
        earlier = np.array([returns[0]])
    if len(earlier):
        gap = abs(returns[1] - earlier[-1]) / np.sqrt(2)
        now.noise = (
            gap if now.noise == UNKNOWN else float(np.sqrt(0.8 * now.noise**2 + 0.2 * gap**2))
        )


def _move(task: Task, now: Progress, points: Array, returns: dict[int, float]) -> Quadratic:
    """Go to the best episode, and trust the model further if it foresaw that."""
    values = np.array(list(returns.values()))
    gain = values.max() - now.value
    if now.value == -np.inf:
        now.first_value = values[0]
    else:
        foreseen = returns.get(0, -np.inf) - now.value > 0.3 * now.promise
        far = _length(now.aim - now.centre) > 0.7 * now.radius
        now.radius *= 1.4 if foreseen and far else 0.8 if gain <= 0 else 1.0
        now.stalls = 0 if gain > 2e-3 * (now.value - now.first_value) else now.stalls + 1
    if gain > 0:
        now.centre, now.value = points[values.argmax()], values.max()
    return _fit(task, now)


def _move_in_noise(
    task: Task, now: Progress, points: Array, returns: dict[int, float]
) -> Quadratic:
    """The best episode may just be lucky, so the model picks. The region stays above the noise."""
    values, model = np.array(list(returns.values())), _fit(task, now)
    gains = model(points - now.centre)
    clear = np.ptp(values) > 4 * now.noise
    foreseen = returns.get(0, -np.inf) - returns.get(1, np.inf) > 0.3 * now.promise
    now.radius *= (1.3 if foreseen else 0.85) if clear else 1.03
    change = (points[gains.argmax()] - now.centre) * (gains.max() > 0)
    if change.any():
        now.centre = points[gains.argmax()]
    return Quadratic(model.gradient + model.hessian @ change, model.hessian)


def _fit(task: Task, now: Progress) -> Quadratic:
    """Keep the episodes nearest the centre, and weigh them by their nearness."""
    distances = np.linalg.norm(now.points - now.centre, axis=1)
    # The latest few always stay, so that old repeats of the centre cannot crowd them out.
    age = np.arange(len(distances))[::-1]
    kept = np.argsort(
        np.where(age < 2 * BATCH, 0, distances + now.radius * age / 200), kind="stable"
    )
    kept = np.sort(kept[: 60 + len(now.centre)])
    now.points, now.rewards = now.points[kept], now.rewards[kept]
    weights = 1 / (1 + (distances[kept] / now.radius) ** 3)
    return model_return(filters_of(task), now.centre, now.points - now.centre, now.rewards, weights)


def _restart(task: Task, now: Progress, best: Array, key: int) -> Progress:
    """Climb from afar in search of a higher peak, and every fourth time refine the best one."""
    rng, (low, high) = np.random.default_rng([key, 1]), (side[: len(best)] for side in task._box)
    radius = max(_first_radius(task), _length(best) / 2)
    start = (best + 2 * radius / np.sqrt(len(best)) * rng.standard_normal(len(best))).clip(
        low, high
    )
    if now.climbs % 4 == 1:
        start, radius = best, max(now.best_radius / 2, 1e-9 * radius)
    fresh = Progress(start, start, now.points[:0], now.rewards[:0], radius, 0.0)
    fresh.best_value, fresh.best_radius = now.best_value, now.best_radius
    fresh.climbs = now.climbs + 1
    return fresh


@check.in_range("sigma")
def _first_radius(task: Task) -> float:
    """From the bounds, or else from the policy's noise, which is all that tells of a scale."""
    low, high = (side[: task.policy.n_weights] for side in task._box)
    sigma = float(task.policy._initial_sigmas().mean()) or 0.5
    return (
        1.5 * _length(np.where(high / 8 - low / 8 < LARGEST / 1e3, high / 8 - low / 8, 2 * sigma))
        or 1.0
    )


def _length(x: Array) -> float:
    return float(np.sqrt(x @ x))
