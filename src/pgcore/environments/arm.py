import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array
from .._kernels.layouts import Constants
from .base import Environment


@dataclass(frozen=True, eq=False, kw_only=True)
class Arm(Environment):
    """A planar arm of length 1 whose tip must be at `via` at `via_time`, and stop at `goal`.

    `start` has an angle for each joint. An action is the joints' rates, which they follow with a
    lag of `lag` seconds. A state is the angles and then the rates. The episode ends at `duration`.

    The cost is `miss_cost` times the squared distance to each point at its time, `speed_cost` times
    the final ‖rates‖², and `effort_cost` times the integral of ‖rates‖².
    """

    start: ArrayLike = (0.0, 0.0, 0.0)
    via: ArrayLike = (0.5, 0.4)
    goal: ArrayLike = (0.0, 0.8)
    via_time: float = 0.5
    duration: float = 1.0
    dt: float = 0.01
    lag: float = 0.03
    miss_cost: float = 100.0
    speed_cost: float = 1.0
    effort_cost: float = 0.01

    kernel = "arm"
    terminates = True

    @property
    def actions(self) -> int:
        return np.size(self.start)

    @property
    def states(self) -> int:
        return 2 * self.actions

    def kernel_constants(self) -> Constants:
        start = check.vector("start", self.start, check.MAX_JOINTS)
        dt = check.positive("dt", self.dt)
        via, goal = check.shaped("via", self.via, (2,)), check.shaped("goal", self.goal, (2,))
        vars(self).update(start=start, via=via, goal=goal)
        steps = check.steps("duration", self.duration, dt)
        if check.steps("via_time", self.via_time, dt) > steps:
            raise ValueError(f"via_time must not exceed the duration, got {self.via_time}.")
        return [
            len(start),
            round(float(self.via_time) / dt),
            steps,
            dt,
            -math.expm1(-dt / check.positive("lag", self.lag)),
            via,
            goal,
            check.non_negative("miss_cost", self.miss_cost),
            check.non_negative("speed_cost", self.speed_cost),
            check.non_negative("effort_cost", self.effort_cost),
            start,
        ]

    def joints(self) -> ArrayLike:
        return self.start

    @check.in_range("states")
    def tip(self, states: ArrayLike) -> Array:
        """Where the tip is, (..., 2), for `states` of shape (..., states)."""
        headings = check.last_axis("states", states, self.states)[..., : self.actions].cumsum(-1)
        return np.stack([np.cos(headings).mean(axis=-1), np.sin(headings).mean(axis=-1)], axis=-1)
