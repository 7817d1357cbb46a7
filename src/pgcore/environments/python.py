"""Environments that are written in Python."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array
from .._kernels.layouts import Constants
from .external import Declared
from .turns import Turn


class InPython(Declared):
    """The kernel fills `_seeds` or `_actions`, calls a method, and reads the other arrays."""

    kernel = "python"
    costly = True

    def _open(
        self, capacity: int, turn: Turn, low: ArrayLike = -np.inf, high: ArrayLike = np.inf
    ) -> None:
        vars(self)["capacity"] = capacity
        self._states = np.zeros((capacity, self.states))
        self._actions = np.zeros((capacity, self.actions))
        self._rewards, self._ended, self._seeds = np.zeros((3, capacity))
        self._limits = np.empty((self.actions, 2))
        self._limits[:, 0], self._limits[:, 1] = low, high
        self._turn = turn
        self.errors: list[BaseException] = []
        """Where the kernel leaves what a method raised."""

    @abstractmethod
    def start_episodes(self, count: int) -> None:
        """Set the first `count` states. `_seeds` are uniform in [0, 1)."""

    @abstractmethod
    def take_step(self, count: int) -> None:
        """Set the states and rewards, and `_ended` to 1 for a true end or 2 for a time limit."""

    def kernel_constants(self) -> Constants:
        arrays = self._states, self._actions, self._rewards, self._ended, self._seeds
        addresses = [array.ctypes.data for array in arrays]
        return [id(self), self.states, self.actions, *addresses, self._limits]

    def exclusive(self, horizon: int) -> AbstractContextManager[object]:
        return self._turn.to_step()

    def failure(self, status: int, rollout: int, step: int) -> BaseException:
        error = self.errors.pop()
        which = f"rollout {rollout}" if self.capacity == 1 else f"the rollouts from {rollout} on"
        error.add_note(f"The environment raised this at step {step} of {which}.")
        return error


class Function(InPython):
    """One step, whose reward is a function of the action. That is clipped to the task's bounds."""

    takes_parameters = True

    def __init__(
        self,
        function: Callable[[Array], float],
        size: int,
        low: ArrayLike = -np.inf,
        high: ArrayLike = np.inf,
        turn: Turn | None = None,
    ) -> None:
        if not callable(function):
            raise TypeError(f"function must be callable, got {function!r}.")
        self.function = function
        self._declare(1, None, check.integer("n_parameters", size, 1, check.MAX_WIDTH), None)
        self._open(1, turn or Turn(), low, high)

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self.function, self.actions, *self._limits.T)

    def in_task(self, horizon: int, low: Array, high: Array) -> Self:
        size = self.actions
        return type(self)(self.function, size, low[:size], high[:size], self._turn)

    def start_episodes(self, count: int) -> None:
        self._states[0] = 1

    def take_step(self, count: int) -> None:
        value = self.function(self._actions[0].copy())
        if not isinstance(value, float):
            array = check.real_array("the function's result", value)
            if array.size != 1:
                raise ValueError(f"the function must return one number, got shape {array.shape}.")
            value = array.item()
        self._rewards[0], self._ended[0] = value, 1
