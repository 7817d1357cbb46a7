from dataclasses import dataclass

from .. import _checks as check
from .._constants import Constants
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

    _kernel = "pendulum"
    states, observed, stochastic = 4, 3, True

    def _constants(self) -> Constants:
        return [
            check.finite("gravity", self.gravity),
            check.positive("max_torque", self.max_torque),
            check.positive("max_speed", self.max_speed),
            check.positive("dt", self.dt),
        ]
