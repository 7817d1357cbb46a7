"""A user's `reset`, `step` and `observe` as functions of rows, which may be traced or run."""

from typing import Any

import numpy as np

from .._base import checks as check
from .._base.checks import Array
from ..tracing.layout import Layout, one_number_in
from ..tracing.randomness import PythonGenerator
from ..tracing.signatures import Caller
from ..tracing.symbols import is_truth, truth


class Dynamics:
    """Both `start` and `advance` give a list: the state, what is observed, and then any more."""

    def __init__(
        self, step: Any, reset: Any, observe: Any, actions: int | None, bounds: Array | None
    ) -> None:
        self._step = Caller("step", step, ("state", "action"), ("rng",))
        self._reset = Caller("reset", reset, (), ("rng",))
        self._observe = None
        if observe is not None:
            self._observe = Caller("observe", observe, ("state",), ("rng",))
        self._action = Layout(kind="i") if actions is None else Layout(shape=(actions,))
        self._bounds = bounds

    def measure(self) -> None:
        """Find the sizes, from one call of `reset` and `observe`."""
        rng = some_generator()
        self.layout = Layout.of(state := self._reset(rng), "the state from reset")
        self.size = check.integer("the size of the state", self.layout.size, 1, check.MAX_WIDTH)
        self.first_state = self.layout.flatten(state, "the state from reset")
        self.shown = 0
        """The numbers that `observe` gives, which go in front of the state's own in a row."""
        if self._observe is not None:
            seen = self._observe(self.layout.build(self.first_state), rng)
            self._seen = Layout.of(seen, "the observation")
            self.shown = check.integer(
                "the observation's size", self._seen.size, 1, check.MAX_WIDTH
            )

    def start(self, rng: Any) -> list[Any]:
        state = self.layout.flatten(self._reset(rng), "the state from reset")
        return state + self.observation(state, rng)

    def advance(self, state: Any, action: Any, rng: Any) -> list[Any]:
        """After the state and the observation come the reward and whether the episode ended."""
        action = self._action.build(action)
        if self._bounds is not None:
            action = np.clip(action, *self._bounds)
        result = self._step(self.layout.build(state), action, rng)
        if not isinstance(result, tuple) or len(result) not in (2, 3):
            found = f"{len(result)} values" if isinstance(result, tuple) else type(result).__name__
            raise TypeError(
                f"step must return (state, reward) or (state, reward, ended), got {found}."
            )
        following = self.layout.flatten(result[0], "the state from step")
        reward = one_number_in(result[1], "the reward from step")
        ended = len(result) == 3 and one_number_in(result[2], "the flag ended from step")
        if is_truth(reward) and not is_truth(ended):
            raise TypeError("step must return the reward before the flag ended, not after it.")
        return [*following, *self.observation(following, rng), reward, truth(ended)]

    def observation(self, state: Any, rng: Any) -> list[Any]:
        if self._observe is None:
            return []
        return self._seen.flatten(self._observe(self.layout.build(state), rng), "the observation")

    def as_row(self, numbers: list[Any]) -> list[Any]:
        """The observation and then the state, as the kernels keep them."""
        return numbers[self.size : self.size + self.shown] + numbers[: self.size]


def some_generator() -> PythonGenerator:
    source = np.random.default_rng(0)
    return PythonGenerator(lambda normal: source.standard_normal() if normal else source.random())
