from dataclasses import dataclass

from .._base import checks as check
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

    def kernel_constants(self) -> Constants:
        return [
            check.finite("gravity", self.gravity),
            check.positive("max_torque", self.max_torque),
            check.positive("max_speed", self.max_speed),
            check.positive("dt", self.dt),
        ]
