"""Environments that are written in Python."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as check
from .._checks import Array
from .._constants import Constants
from .external import Declared
from .turns import Turn


class InPython(Declared):
    """The kernel fills `_seeds` or `_actions`, calls a method, and reads the other arrays."""

    _kernel = "python"
    _costly = True

    def _open(self, capacity: int, low: ArrayLike = -np.inf, high: ArrayLike = np.inf) -> None:
        vars(self)["_capacity"] = capacity
        self._states = np.zeros((capacity, self.states))
        self._actions = np.zeros((capacity, self.actions))
        self._rewards, self._ended, self._seeds = np.zeros((3, capacity))
        self._limits = np.empty((self.actions, 2))
        self._limits[:, 0], self._limits[:, 1] = low, high
        self._turn = Turn()
        self._error: BaseException | None = None

    @abstractmethod
    def _reset(self, count: int) -> None:
        """Set the first `count` states. `_seeds` are uniform in [0, 1)."""

    @abstractmethod
    def _step(self, count: int) -> None:
        """Set the states and rewards, and `_ended` to 1 for a true end or 2 for a time limit."""

    def _constants(self) -> Constants:
        arrays = self._states, self._actions, self._rewards, self._ended, self._seeds
        addresses = [array.ctypes.data for array in arrays]
        return [id(self), self.states, self.actions, *addresses, self._limits]

    def _exclusive(self, horizon: int) -> AbstractContextManager[object]:
        return self._turn.to_step()

    def _failure(self, status: int, rollout: int, step: int) -> BaseException:
        error, self._error = self._error, None
        assert error is not None
        which = f"rollout {rollout}" if self._capacity == 1 else f"the rollouts from {rollout} on"
        error.add_note(f"The environment raised this at step {step} of {which}.")
        return error


class Function(InPython):
    """One step, whose reward is a function of the action. That is clipped to the task's bounds."""

    def __init__(
        self,
        function: Callable[[Array], float],
        size: int,
        low: ArrayLike = -np.inf,
        high: ArrayLike = np.inf,
    ) -> None:
        if not callable(function):
            raise TypeError(f"function must be callable, got {function!r}.")
        self.function = function
        self._declare(1, None, check.integer("n_parameters", size, 1, check.MAX_WIDTH), None)
        self._open(1, low, high)

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self.function, self.actions)

    def _in_task(self, horizon: int, low: Array, high: Array) -> Self:
        bounded = type(self)(self.function, self.actions, low[: self.actions], high[: self.actions])
        bounded._turn = self._turn
        return bounded

    def _reset(self, count: int) -> None:
        self._states[0] = 1

    def _step(self, count: int) -> None:
        value = check.real_array("the function's result", self.function(self._actions[0].copy()))
        if value.size != 1:
            raise ValueError(f"the function must return one number, got shape {value.shape}.")
        self._rewards[0], self._ended[0] = value.item(), 1
