"""Dynamic movement primitives (DMPs), which follow the clock rather than the state."""

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array
from .._base.spans import Spans
from .._kernels.acting import follow
from .._kernels.controller import controller
from .._kernels.layouts import pack
from .._kernels.policies import dmp as kernel
from .._kernels.tables import PolicyTable
from ..environments import Environment
from .base import Policy, Steps
from .distributions import Gaussian
from .scores import LinearScores, Scores

SLACK = 1e-6  # by which rounding may pass a limit


class _Found(float):
    """A dt that an environment or a demonstration supplied, so that the next task may change it."""


@dataclass(frozen=True, eq=False)
class DMP(Policy, ABC):
    """The action is ẏ = z + Φ(x_t)·b + ε, with ε ~ N(0, σ²) and τ² ż = α (β (goal − y) − τ z).

    y starts at `start`, and z at 0. θ holds b joint by joint. Unless you give them, `dt` is that
    of the task's environment, and `start` is 0 or wherever a swimmer's or an arm's joints start.
    """

    dof: int
    basis: int = 6
    sigma: ArrayLike = 0.5
    _: KW_ONLY
    start: Any = None
    goal: ArrayLike = 0.0
    alpha: float = 8.0
    beta: float = 2.0
    dt: float | None = None
    learn_sigma: bool = False
    _found_start: Any = field(default=None, repr=False)  # if `start` equals it, nobody chose that

    inputs, linear = 0, True

    def __post_init__(self) -> None:
        dof = check.integer("dof", self.dof, 1, check.MAX_JOINTS)
        if self.start is None:
            vars(self).update(start=0.0, _found_start=np.zeros(dof))
        if not (self.dt is None or isinstance(self.dt, _Found)):
            vars(self)["dt"] = check.positive("dt", self.dt)
        basis = check.integer("basis", self.basis, 1, check.MAX_BASIS)
        noise = Gaussian(dof, self.sigma, self.learn_sigma)
        vars(self).update(
            dof=dof,
            outputs=dof,
            basis=basis,
            n_weights=dof * basis,
            distribution=noise,
            sigma=noise.sigma,
            learn_sigma=noise.learn_sigma,
            start=check.shaped("start", self.start, (dof,)),
            goal=check.shaped("goal", self.goal, (dof,)),
            alpha=check.non_negative("alpha", self.alpha),
            beta=check.non_negative("beta", self.beta),
        )
        check.integer("the number of parameters", self.n_parameters, 0, check.MAX_PARAMETERS)
        self._times()

    @abstractmethod
    def _times(self) -> tuple[float, float]:
        """τ, and the seconds that one movement or cycle takes."""

    @abstractmethod
    def _fill_features(self, fraction: float, steps: int, out: bytearray) -> None:
        """τ Φ, where a step is that fraction of a movement or cycle."""

    @abstractmethod
    def _placed_on(self, path: Array, dt: float) -> Self:
        """This primitive with the goal, and whatever else, that a demonstration fixes."""

    @check.in_range("the times")
    def features(self, steps: int | None = None, *, dt: float | None = None) -> Array:
        """Φ(x_t), (steps, basis). By default the steps cover one movement or cycle."""
        dt, (tau, seconds) = self._time_step(dt), self._times()
        steps = check.steps("the movement", seconds, dt) if steps is None else steps
        steps = check.integer("steps", steps, 1, check.MAX_HORIZON)
        check.fits("The features for this horizon and basis", 24 * steps * self.basis)
        out = bytearray(8 * steps * self.basis)
        self._fill_features(dt / seconds, steps, out)
        return np.frombuffer(out).reshape(steps, self.basis) / tau

    @check.in_range("theta, start or goal")
    def path(self, theta: ArrayLike, steps: int | None = None, *, dt: float | None = None) -> Array:
        """The noise-free y at the start of each step, (steps, dof)."""
        theta, dt = check.parameters(theta, self.n_parameters), self._time_step(dt)
        features = self.features(steps, dt=dt)
        table, clock = self._kernel(features, dt), np.empty((len(features), 0))
        check.fits("This path", 32 * len(clock) * self.dof)
        self._require_stable(dt)
        try:
            rates = follow(table, theta, clock)
        except OverflowError:
            raise ValueError("theta and goal must be small enough to give a finite path.") from None
        return self.integrate(rates, dt)

    @check.in_range("demonstration")
    def imitate(self, demonstration: ArrayLike, *, dt: float | None = None) -> tuple[Self, Array]:
        """A primitive placed on `demonstration` (steps, dof), and the θ that fits it best."""
        path, dt = check.finite_array("demonstration", demonstration), self._time_step(dt)
        path = path[:, None] if path.ndim == 1 == self.dof else path
        if path.ndim != 2 or path.shape[1] != self.dof or len(path) < 2:
            raise ValueError(
                f"demonstration must have shape (steps, {self.dof}) with at least two steps, "
                f"got {path.shape}."
            )
        own_dt = self.dt if dt == self.dt else _Found(dt)
        policy = replace(self._placed_on(path, dt), start=path[0], _found_start=path[0], dt=own_dt)
        theta = policy.initial_theta()
        # The path is linear in θ, so a weight's effect is the path of a joint with it alone.
        probe = replace(policy, dof=self.basis, start=0, goal=0, sigma=0, learn_sigma=False)
        effects = probe.path(np.eye(self.basis).ravel(), len(path))
        weights = scipy.linalg.lstsq(effects, path - policy.path(theta, len(path)), cond=1e-9)[0]
        theta[: self.n_weights] = weights.T.ravel()
        return policy, theta

    @check.in_range("actions")
    def noise(self, theta: ArrayLike, actions: ArrayLike, *, dt: float | None = None) -> Array:
        """The ε, (steps, dof), under which the primitive gives these actions."""
        rates, dt = check.last_axis("actions", actions, self.dof), self._time_step(dt)
        if rates.ndim != 2 or not len(rates):
            raise ValueError(f"actions must have shape (steps, {self.dof}), got {rates.shape}.")
        self._require_stable(dt)
        steps = Steps(Spans(np.array([len(rates)])), None, rates)
        means = self._means(check.parameters(theta, self.n_parameters), steps, dt)
        return check.finite_array("the noise of these actions", rates - means)

    def integrate(self, rates: Array, dt: float | None = None) -> Array:
        """The y at the start of each step, (steps, dof), to which these actions lead."""
        return np.asarray(np.add(self.start, self._time_step(dt) * (rates.cumsum(axis=0) - rates)))

    def act(self, *arguments: Any, **options: Any) -> Any:
        raise ValueError(f"{type(self).__name__} follows the clock, not states; use its path.")

    def kernel(self, horizon: int) -> PolicyTable:
        return self._kernel(self.features(horizon), self._time_step(None))

    def outputs_along(self, theta: Array, steps: Steps) -> Array:
        return self._means(theta, steps, self._time_step(None))

    def scores_along(self, theta: Array, steps: Steps, noise: Array) -> Scores:
        features = self.features_along(steps)
        return LinearScores(self.distribution, theta, features, noise, steps.spans, by_step=True)

    def features_along(self, steps: Steps) -> Array:
        return self._first_features(int(steps.spans.lengths.max()))

    def controller(self, horizon: int) -> object:
        features = self.features(horizon).tobytes()
        return controller(self.kernel(horizon), None, features, self.basis, self.dof, horizon)

    def action_effects(self, horizon: int) -> tuple[Array, Array]:
        self._require_stable(self._time_step(None))
        table, clock = self.kernel(horizon), np.empty((horizon, 0))
        zero, *units = np.eye(self.basis + 1, self.n_parameters, -1)
        quiet = follow(table, zero, clock)
        return quiet, np.transpose([follow(table, x, clock)[:, 0] - quiet[:, 0] for x in units])

    def placed_in(self, environment: Environment) -> Self:
        """Joints integrate the rates from where they are, so the spring must pull from there."""
        self._fitted(environment, "dof")
        theirs, joints = getattr(environment, "dt", None), environment.joints()
        dt = self.dt if type(self.dt) is float else _Found(self._time_step(theirs))
        if environment.costly:  # a simulation would report its divergence, but a robot would obey
            self._require_stable(dt)
        if joints is None:
            return replace(self, dt=dt)
        start = check.shaped("start", joints, (self.dof,))
        chosen_start = start if np.array_equal(self.start, self._found_start) else self.start
        for name, own, needed in ("dt", dt, theirs), ("start", chosen_start, start):
            if not np.allclose(own, np.asarray(needed), rtol=SLACK, atol=SLACK**2):
                raise ValueError(
                    f"{name} must be {needed} for the joints of {type(environment).__name__} to "
                    f"follow the path, got {own}. Leave it out, or change the environment's."
                )
        return replace(self, dt=dt, start=start, _found_start=start)

    @lru_cache(maxsize=4)  # noqa: B019  (every update asks for the same)
    def _first_features(self, steps: int) -> Array:
        return self.features(steps)

    def _means(self, theta: Array, steps: Steps, dt: float) -> Array:
        """z + Φ·b, where z answers to the actions so far and not to θ."""
        spans, weights = steps.spans, theta[: self.n_weights].reshape(self.dof, self.basis)
        forcing = self.features(int(spans.lengths.max()), dt=dt) @ weights.T
        goal, actions = np.subtract(self.goal, self.start), np.ascontiguousarray(steps.actions)
        springs = kernel.spring_rates(actions, spans.lengths, goal, *self._spring(dt))
        return np.asarray(springs + forcing[spans.times])

    def _spring(self, dt: float) -> tuple[float, float, float]:
        tau, _ = self._times()
        return dt, self.alpha / tau, self.beta / tau

    def _require_stable(self, dt: float) -> None:
        """Jury's test on the spring's step."""
        _, alpha, beta = self._spring(dt)
        damping, stiffness = dt * alpha, dt * alpha * dt * beta
        if not 2 * damping - 4 - SLACK <= stiffness <= (1 + SLACK) * damping:
            raise ValueError(f"dt must be small enough for the spring to be stable, got {dt}.")

    def _kernel(self, features: Array, dt: float) -> PolicyTable:
        _, _, learned_sigma, _ = self.distribution.head(self.n_weights)
        numbers = self.distribution.initial_sigmas, np.subtract(self.goal, self.start), features
        return PolicyTable(
            "policies.dmp",
            pack([self.dof, self.basis, learned_sigma, *self._spring(dt), *numbers]),
            parameters=self.n_parameters,
            inputs=0,
            noises=self.dof,
            traces=0,
            memories=2 * self.dof,
            scratch=0,
        )

    def _time_step(self, given: float | None) -> float:
        if given is None and self.dt is None:
            raise ValueError("dt must be given, here or to the DMP, or to its task's environment.")
        return check.positive("dt", self.dt if given is None else given)


@dataclass(frozen=True, eq=False, kw_only=True)
class RhythmicDMP(DMP):
    """A periodic movement of each of `dof` joints, about `goal`.

    `period` is that of the features alone. `slowdown` is τ, which stretches the whole movement in
    time, and the period with it.
    """

    period: float = 1.0
    slowdown: float = 1.0

    def _times(self) -> tuple[float, float]:
        tau = check.positive("slowdown", self.slowdown)
        return tau, tau * check.positive("period", self.period)

    def _fill_features(self, fraction: float, steps: int, out: bytearray) -> None:
        kernel.rhythmic_features(2 * math.pi * fraction, steps, self.basis, out)

    def _placed_on(self, path: Array, dt: float) -> Self:
        return replace(self, goal=path.mean(axis=0))


@dataclass(frozen=True, eq=False, kw_only=True)
class DiscreteDMP(DMP):
    """A movement of `dof` joints from `start` to `goal`, in about `duration` seconds, which is τ.

    The features fade with time, so y settles at the goal whatever the weights. They are not scaled
    by goal − start, so a movement may end where it began.
    """

    duration: float = 1.0
    alpha: float = 16.0
    beta: float = 4.0

    def _times(self) -> tuple[float, float]:
        duration = check.positive("duration", self.duration)
        return duration, duration

    def _fill_features(self, fraction: float, steps: int, out: bytearray) -> None:
        kernel.discrete_features(fraction, steps, self.basis, out)

    def _placed_on(self, path: Array, dt: float) -> Self:
        return replace(self, goal=path[-1], duration=len(path) * dt)
