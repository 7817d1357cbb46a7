"""Dynamic movement primitives (DMPs), which follow the clock rather than the state."""

import math
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from .. import _checks as check
from .._checks import Array
from .._constants import pack
from .._kernels.acting import act
from .._kernels.policies import dmp as kernel
from .._kernels.tables import PolicyTable
from ..environments import Environment
from .base import Policy
from .network import LinearGaussian


class _Found(float):
    """A dt that an environment or a demonstration supplied, so that the next task may change it."""


@dataclass(frozen=True, eq=False)
class DMP(Policy):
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

    def __post_init__(self) -> None:
        dof = check.integer("dof", self.dof, 1, check.MAX_JOINTS)
        if self.start is None:
            vars(self).update(start=0.0, _found_start=np.zeros(dof))
        if not (self.dt is None or isinstance(self.dt, _Found)):
            vars(self)["dt"] = check.positive("dt", self.dt)
        vars(self).update(
            dof=dof,
            outputs=dof,
            basis=check.integer("basis", self.basis, 1, check.MAX_BASIS),
            start=check.shaped("start", self.start, (dof,)),
            goal=check.shaped("goal", self.goal, (dof,)),
            alpha=check.non_negative("alpha", self.alpha),
            beta=check.non_negative("beta", self.beta),
        )
        self._check_shared_fields()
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

    @property
    def n_weights(self) -> int:
        return self.dof * self.basis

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
        table, clock = self._table(features, dt), np.empty((len(features), 0))
        check.fits("This path", 32 * len(clock) * self.dof)
        self._require_stable(dt)
        try:
            rates = act(table, theta, clock, steps=len(clock))
        except OverflowError:
            raise ValueError("theta and goal must be small enough to give a finite path.") from None
        return self._integrate(rates, dt)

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
        from scipy.signal import lfilter

        rates, dt = check.last_axis("actions", actions, self.dof), self._time_step(dt)
        if rates.ndim != 2 or not len(rates):
            raise ValueError(f"actions must have shape (steps, {self.dof}), got {rates.shape}.")
        quiet = self.path(theta, len(rates) + 1, dt=dt)
        # Noise moves y, and the spring answers with a change of z that is linear in that move.
        extra, (tau, _) = rates - np.diff(quiet, axis=0) / dt, self._times()
        pull = dt * self.alpha / tau
        moved = dt * (extra.cumsum(axis=0) - extra)
        return np.asarray(
            extra - lfilter([0, -pull * self.beta / tau], [1, pull - 1], moved, axis=0)
        )

    def _integrate(self, rates: Array, dt: float | None = None) -> Array:
        return np.asarray(np.add(self.start, self._time_step(dt) * (rates.cumsum(axis=0) - rates)))

    def _placed_in(self, environment: Environment) -> Self:
        """Joints integrate the rates from where they are, so the spring must pull from there."""
        super()._placed_in(environment)
        theirs, joints = getattr(environment, "dt", None), environment._joints()
        dt = self.dt if type(self.dt) is float else _Found(self._time_step(theirs))
        if environment._costly:  # a simulation would report its divergence, but a robot would obey
            self._require_stable(dt)
        if joints is None:
            return replace(self, dt=dt)
        start = check.shaped("start", joints, (self.dof,))
        chosen_start = start if np.array_equal(self.start, self._found_start) else self.start
        for name, own, needed in ("dt", dt, theirs), ("start", chosen_start, start):
            if not np.allclose(own, np.asarray(needed), rtol=1e-6, atol=1e-12):
                raise ValueError(
                    f"{name} must be {needed} for the joints of {type(environment).__name__} to "
                    f"follow the path, got {own}. Leave it out, or change the environment's."
                )
        return replace(self, dt=dt, start=start, _found_start=start)

    def _require_stable(self, dt: float) -> None:
        """Jury's test on the spring's step."""
        step = dt / self._times()[0]
        damping, stiffness = step * self.alpha, step * step * self.alpha * self.beta
        if not 2 * damping - 4.000001 <= stiffness <= 1.000001 * damping:
            raise ValueError(f"dt must be small enough for the spring to be stable, got {dt}.")

    def _kernel(self, horizon: int) -> PolicyTable:
        return self._table(self.features(horizon), self._time_step(None))

    def _as_network(self, horizon: int) -> tuple[LinearGaussian, Array]:
        linear = LinearGaussian(self.basis, self.dof, self.sigma, learn_sigma=self.learn_sigma)
        return linear, self.features(horizon)

    def _table(self, features: Array, dt: float) -> PolicyTable:
        sizes, (tau, _) = [self.dof, self.basis, self._learned_sigma()], self._times()
        spring = [dt, self.alpha / tau, self.beta / tau]
        goal = np.subtract(self.goal, self.start)
        constants = pack([*sizes, *spring, self._initial_sigmas(), goal, features])
        return PolicyTable(
            "policies.dmp", constants, self.n_parameters, 0, self.dof, 0, 2 * self.dof, 0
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
