from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array
from .._kernels.layouts import Constants
from .base import Environment


@dataclass(frozen=True)
class Swimmer(Environment):
    """A planar chain of equal links in a viscous fluid, rewarded for moving along x.

    An action is the rate of each joint's target angle, which a PD controller tracks. A state is
    the link angles, their rates, the velocity of the centre of mass, the target angles and the
    position of the centre of mass; a policy sees all but the position. `inertia` defaults to that
    of a thin rod.
    """

    links: int = 3
    _: KW_ONLY
    mass: float = 1.0
    length: float = 1.0
    inertia: float | None = None
    normal_drag: float = 7.5
    tangential_drag: float = 0.3
    dt: float = 0.01
    stiffness: float = 100.0
    damping: float = 2.0
    max_torque: float = 30.0
    speed_reward: float = 1e-2
    torque_cost: float = 1e-6

    kernel = "swimmer"

    @property
    def states(self) -> int:
        return 3 * int(self.links) + 3

    @property
    def observed(self) -> int:
        return self.states - 2

    @property
    def actions(self) -> int:
        return int(self.links) - 1

    def kernel_constants(self) -> Constants:
        mass, length = check.positive("mass", self.mass), check.positive("length", self.length)
        rod = mass * length * length / 12
        inertia = check.positive("inertia", rod if self.inertia is None else self.inertia)
        normal_drag = check.non_negative("normal_drag", self.normal_drag)
        links = check.integer("links", self.links, 2, check.MAX_LINKS)
        dt, lever = check.positive("dt", self.dt), 3 * rod / inertia
        return [
            links,
            dt,
            check.non_negative("stiffness", self.stiffness),
            check.non_negative("damping", self.damping),
            check.non_negative("max_torque", self.max_torque),
            check.finite("speed_reward", self.speed_reward),
            check.finite("torque_cost", self.torque_cost),
            -normal_drag / mass,
            -check.non_negative("tangential_drag", self.tangential_drag) / mass,
            0.5 / inertia,
            0.5 / inertia * normal_drag * length * length / 12,
            *(lever + 1, lever - 1, (lever - 1) * (lever - 1)),
            *(1 / length, dt * length / links, 2 * dt, 2 * dt * lever),
            1 - (np.arange(check.MAX_LINKS) + 0.5) / links,
        ]

    def joints(self) -> float:
        return 0.0

    @check.in_range("states")
    def outline(self, states: ArrayLike) -> Array:
        """The ends of the links, (..., links + 1, 2), for `states` of shape (..., states)."""
        states = check.last_axis("states", states, self.states)
        angles = states[..., : self.links]
        links = self.length * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        ends = np.insert(links, 0, 0.0, axis=-2).cumsum(axis=-2)
        centre = (ends[..., 1:, :] - links / 2).mean(axis=-2, keepdims=True)
        return np.asarray(ends - centre + states[..., None, -2:])
