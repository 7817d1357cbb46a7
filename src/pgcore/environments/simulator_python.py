"""Run a simulator's dynamics in Python, for debugging and for code that cannot be compiled."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import numpy as np

from .._base.checks import Array
from .._kernels.layouts import Constants
from ..tracing.randomness import PythonGenerator
from .dynamics import Dynamics
from .turns import Turn

Stream: TypeAlias = Callable[[bool], Array]  # each rollout's next normal or uniform number, (n, 1)


class Interpreted:
    """interpreted.pyx calls it. Episodes run one at a time, since the functions may keep values."""

    def __init__(self, dynamics: Dynamics) -> None:
        dynamics.measure()
        self._dynamics, self._turn = dynamics, Turn()
        self.errors: list[BaseException] = []
        self.traits = {"kernel": "interpreted", "capacity": 1, "stochastic": True, "costly": True}

    def __reduce__(self) -> tuple[Any, ...]:
        return Interpreted, (self._dynamics,)

    def constants(self, states: int, actions: int) -> Constants:
        return [id(self), states, actions]

    def settings(self) -> dict[str, Any]:
        return {}

    def exclusive(self) -> AbstractContextManager[object]:
        return self._turn.to_step()

    def start_episodes(self, count: int, stream: Stream) -> Array:
        dynamics, generators = self._dynamics, _generators(count, stream)
        return np.array([dynamics.as_row(dynamics.start(rng)) for rng in generators], float)

    def take_steps(self, states: Array, actions: Array, over: Array, stream: Stream) -> list[Array]:
        """The next states, the rewards and the ends, each with a row for each rollout."""
        dynamics, rows = self._dynamics, []
        generators = _generators(len(states), stream)
        for state, action, ended, rng in zip(states, actions, over, generators, strict=True):
            if not ended and np.isfinite(action).all():
                numbers = dynamics.advance(state[dynamics.shown :], action, rng)
                rows.append(dynamics.as_row(numbers) + numbers[-2:])
            else:  # the loop reports such an action, and the simulator should never see it
                rows.append([*state, np.nan, False])
        table = np.array(rows, float)
        return [table[:, :-2].copy(), table[:, -2:-1].copy(), table[:, -1:].copy()]


def _generators(count: int, stream: Stream) -> list[PythonGenerator]:
    """The rollouts of a block draw together, so what one has asked for is kept for the others."""
    drawn: dict[bool, list[Array]] = {False: [], True: []}

    def generator(slot: int) -> PythonGenerator:
        used = dict.fromkeys(drawn, 0)

        def draw(normal: bool) -> Any:
            if used[normal] == len(drawn[normal]):
                drawn[normal].append(stream(normal))
            used[normal] += 1
            return drawn[normal][used[normal] - 1][slot, 0]

        return PythonGenerator(draw)

    return [generator(slot) for slot in range(count)]
