import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from .. import _checks as check
from .._checks import Array
from .._kernels.policies import dmp as kernel
from .._kernels.tables import PolicyTable
from ..environments import Environment
from .base import Policy


@dataclass(frozen=True)
class RhythmicDMP(Policy):
    """A periodic dynamic movement primitive for each of `dof` joints.

    The action is ẏ = z + Φ(x_t)·b + ε, with ε ~ N(0, σ²) and ż = α(β(0 − y) − z). θ holds b joint
    by joint. `dt` defaults to the environment's.
    """

    dof: int
    basis: int = 6
    sigma: float = 0.5
    _: KW_ONLY
    period: float = 1.0
    alpha: float = 8.0
    beta: float = 2.0
    dt: float | None = None

    def __post_init__(self) -> None:
        check.integer("dof", self.dof, 1, 1000)
        check.integer("basis", self.basis, 1, 1000)
        check.non_negative("sigma", self.sigma)
        check.positive("period", self.period)
        check.non_negative("alpha", self.alpha)
        check.non_negative("beta", self.beta)
        if self.dt is not None:
            check.positive("dt", self.dt)

    @property
    def n_parameters(self) -> int:
        return int(self.dof) * int(self.basis)

    @property
    def noises(self) -> int:
        return int(self.dof)

    def table(self, environment: Environment, horizon: int) -> PolicyTable:
        if environment.actions != self.dof:
            raise ValueError(
                f"dof must be {environment.actions} to match the actions of "
                f"{type(environment).__name__}, got {self.dof}."
            )
        dt = self._time_step(environment)
        constants = [self.dof, self.basis, self.sigma, dt, self.alpha, self.beta]
        return PolicyTable(
            kernel,
            np.concatenate([constants, self._features(horizon, dt).ravel()]),
            parameters=self.n_parameters,
            inputs=0,
            noises=self.noises,
            memories=2 * self.noises,
        )

    def rollout_features(self, environment: Environment, states: Array) -> Array:
        n, horizon, _ = states.shape
        features = self._features(horizon, self._time_step(environment))
        return np.broadcast_to(features, (n, *features.shape))

    def check_score(self) -> None:
        if self.sigma == 0:
            raise ValueError(
                "sigma (σ) is 0, so the policy has no score. "
                "Give it a positive sigma, or use finite differences (FiniteDifferences)."
            )

    def _time_step(self, environment: Environment) -> float:
        dt = getattr(environment, "dt", self.dt)
        if dt is None:
            raise ValueError(f"dt must be given, since {type(environment).__name__} has none.")
        if self.dt is not None and not math.isclose(self.dt, dt, rel_tol=1e-6):
            raise ValueError(f"dt must be {dt} to match the environment, got {self.dt}.")
        return float(dt)

    def _features(self, steps: int, dt: float) -> Array:
        check.fits("The features for this horizon and basis", 16 * steps * int(self.basis))
        features = np.empty((steps, self.basis))
        kernel.rhythmic_features(2 * math.pi * dt / float(self.period), features)
        return features
