from dataclasses import dataclass

import numpy as np

from .._base import checks as check
from .._base.checks import Array
from .._kernels.layouts import Constants
from .base import Environment


@dataclass(frozen=True, kw_only=True)
class Pendulum(Environment):
    """Gymnasium's Pendulum-v1: swing up from a random angle with a weak motor.

    A policy sees cos θ, sin θ and the rate of θ, and gives the torque. The state ends with θ.
    """

    gravity: float = 10.0
    max_torque: float = 2.0
    max_speed: float = 8.0
    dt: float = 0.05

    kernel = "pendulum"
    states, observed, stochastic = 4, 3, True

    @property
    def action_limits(self) -> Array:
        return np.array([[-self.max_torque], [self.max_torque]], np.float64)

    def kernel_constants(self) -> Constants:
        return [
            check.finite("gravity", self.gravity),
            check.positive("max_torque", self.max_torque),
            check.positive("max_speed", self.max_speed),
            check.positive("dt", self.dt),
        ]
