import math
from dataclasses import dataclass

from .._base import checks as check
from .._kernels.layouts import Constants
from .base import Environment


@dataclass(frozen=True, kw_only=True)
class CartPole(Environment):
    """Gymnasium's CartPole-v1: a reward of 1 for each step, until the pole or the cart strays.

    A state is the position, the velocity, the angle and its rate. Action 0 pushes left, 1 right.
    """

    gravity: float = 9.8
    cart_mass: float = 1.0
    pole_mass: float = 0.1
    half_length: float = 0.5
    force: float = 10.0
    dt: float = 0.02
    max_position: float = 2.4
    max_angle: float = math.radians(12)

    kernel = "cart_pole"
    states, choices, stochastic, terminates = 4, 2, True, True

    def kernel_constants(self) -> Constants:
        pole_mass = check.positive("pole_mass", self.pole_mass)
        mass = check.positive("cart_mass", self.cart_mass) + pole_mass
        return [
            check.finite("gravity", self.gravity),
            check.positive("half_length", self.half_length),
            check.positive("dt", self.dt),
            check.positive("max_position", self.max_position),
            check.positive("max_angle", self.max_angle),
            check.positive("force", self.force) / mass,
            pole_mass / mass,
        ]
