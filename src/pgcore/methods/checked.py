"""A user's method behind checks, so that a fault is named where it arises."""

import reprlib
from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from .._base import checks as check
from .._base.checks import Array, Shape
from .._base.errors import DivergenceError
from .._base.settings import Settings
from ..episodes import Episodes
from ..simulation import Proposal, Task
from ..simulation.collecting import checked_proposal
from .base import Figures, Method, Shortcut, State, Update

RESERVED = "update", "episodes", "steps", "seconds", "evaluation", "method", "trial"  # by logs


def checked(method: Method) -> Method:
    return Checked(method) if check.is_users(method) else method


class Checked(Method):
    """It hands out copies, and keeps a state in the form that a saved file gives back."""

    def __init__(self, method: Method) -> None:
        self.method, self.remembers_returns = method, method.remembers_returns

    def init(self, task: Task, theta: Array) -> State:
        return self._state("init", task, self.method.init(task, theta.copy()))

    def propose(self, task: Task, state: State, rng: np.random.Generator) -> Proposal:
        proposal = self.method.propose(task, state, rng)
        return checked_proposal(self.method, proposal, task.n_parameters)

    def update(
        self, task: Task, state: State, episodes: Episodes, rng: np.random.Generator
    ) -> Update:
        result = self.method.update(task, state, episodes, rng)
        if not (isinstance(result, Update) or (isinstance(result, tuple) and len(result) == 2)):
            raise TypeError(f"{self._name('update')} must return (state, figures), got {result!r}.")
        return Update(self._state("update", task, result[0]), self._figures(result[1]))

    def forget(self, task: Task, state: State, repeated: Episodes) -> State:
        return self._state("forget", task, self.method.forget(task, self.lend(state), repeated))

    def lend(self, state: State) -> State:
        return {name: x.copy() if isinstance(x, np.ndarray) else x for name, x in state.items()}

    def best_theta(self, state: State) -> Array:
        return self.method.best_theta(state)

    def description(self) -> Settings:
        return self.method.description()

    def parts(self) -> Sequence[object]:
        return self.method.parts()

    def state_shapes(self, task: Task) -> dict[str, Shape]:
        return self.method.state_shapes(task)

    def shortcut(self, task: Task) -> Shortcut | None:
        return self.method.shortcut(task)

    def _name(self, method: str) -> str:
        return f"{type(self.method).__name__}.{method}"

    def _state(self, method: str, task: Task, state: Any) -> State:
        if not (isinstance(state, Mapping) and "theta" in state):
            raise TypeError(
                f'{self._name(method)} must return a state, a dict with "theta", got {state!r}.'
            )
        theta = check.returned(self.method, method, "theta", state["theta"], (task.n_parameters,))
        entries = {**state, "theta": theta}.items()
        return {name: _saveable(self._name(method), task, name, value) for name, value in entries}

    def _figures(self, figures: Any) -> Figures:
        source = self._name("update")
        if not (isinstance(figures, Mapping) and all(isinstance(x, str) for x in figures)):
            raise TypeError(f"{source} must return its figures as a dict by name, got {figures!r}.")
        for name in figures.keys() & RESERVED:
            raise ValueError(f"{source} must not name a figure {name!r}, which every log has.")
        return {
            name: float(check.returned(self.method, "update", f"figure {name!r}", x, (), False))
            for name, x in figures.items()
        }


def _saveable(source: str, task: Task, name: object, value: Any) -> Any:
    if not isinstance(name, str) or not name or "/" in name:
        raise TypeError(f"{source} must name its state with strings without a /, got {name!r}.")
    if isinstance(value, Episodes) and (value.policy, value.discount) == (
        task.policy,
        task.discount,
    ):
        return value
    array = np.array(value) if isinstance(value, Number) or hasattr(value, "__array__") else None
    if array is None or array.dtype.kind not in "fiub":
        raise TypeError(
            f"{source} returned a state that cannot be saved: {name!r} must be an array, a real "
            f"number or Episodes of the task's policy and discount, got {reprlib.repr(value)}. "
            "Leave out an entry that has no value yet."
        )
    if np.isnan(array).any():
        raise DivergenceError(f"{source} returned a state with NaN in {name!r}.")
    return array if array.ndim else array.item()
