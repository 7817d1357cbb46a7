"""For a policy that follows the clock, or a function: trust-region steps on a reward model."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from .. import _checks as check
from .._checks import Array, Shape
from .._simulation import DivergenceError
from ..asking import Report
from ..methods import Position, Update
from ..steps import Memory
from ..task import Task
from .base import FromReports
from .quadratic import Quadratic
from .reward_model import filters_of, model_return

BATCH = 4
PATIENCE = 5  # updates without progress, before a restart
UNKNOWN = -1.0
LARGEST = 1e30  # wider bounds are no bounds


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
            now = cls(*(x.copy() if x.ndim else float(x) for x in memory))  # type: ignore[arg-type]
            if now.radius <= 0:
                raise ValueError("the learner's memory is damaged.")
            return now
        start, stretches = theta[: task.policy.n_weights], len(filters_of(task).starts)
        sure = not (task.environment.stochastic or task.environment._costly)
        empty = np.empty((0, len(start))), np.empty((0, stretches))
        return cls(start, start, *empty, _first_radius(task), 0.0 if sure else UNKNOWN)

    def memory(self) -> Memory:
        return tuple(np.asarray(getattr(self, field.name), np.float64) for field in fields(self))


class Search(FromReports):
    def rollouts(self, task: Task) -> int:
        return BATCH

    def memory_shapes(self, task: Task) -> list[Shape]:
        d, stretches = task.policy.n_weights, len(filters_of(task).starts)
        return [(d,), (d,), ("kept", d), ("kept", stretches), *[()] * (len(fields(Progress)) - 4)]

    def propose(self, at: Position) -> tuple[Array, bool]:
        """The aim and points around it. If returns may be noisy, the centre is tried again too."""
        task, theta, memory, key = at
        now = Progress.of(task, theta, memory)
        offsets = np.random.default_rng(key).standard_normal((BATCH, len(now.centre)))
        distance = now.radius * (0.5 if len(now.points) else 1.0)
        offsets *= distance / np.linalg.norm(offsets, axis=1, keepdims=True)
        points = now.aim + offsets
        points[:2] = now.aim, now.centre if now.noise else points[1]
        thetas = np.tile(theta, (BATCH, 1))
        thetas[:, : len(now.centre)] = points
        return task._clip(thetas), False

    def from_reports(self, at: Position, told: Mapping[int, Report], workers: int) -> Update:
        task, theta, memory, key = at
        now, starts = Progress.of(task, theta, memory), filters_of(task).starts
        points = self.propose(at)[0][list(told), : len(now.centre)]
        steps = np.zeros((len(told), task.horizon))
        for row, report in zip(steps, told.values(), strict=True):
            row[: len(report.rewards)] = report.discounted(task.discount)
        rewards = np.add.reduceat(steps, starts, axis=1)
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
        if now.stalls >= PATIENCE:
            now = _restart(task, now, found[: len(now.centre)], key)
        return Update(theta, found, now.memory(), len(told), float(value))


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
