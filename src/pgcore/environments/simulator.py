"""A user's simulator, written as one step of one system in NumPy."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from numpy.typing import ArrayLike

from .._base import checks as check
from .._kernels.layouts import Constants
from .dynamics import Dynamics
from .external import Declared
from .simulator_python import Interpreted
from .simulator_tracing import InLanes


class Simulator(Declared):
    """An environment from NumPy functions, which are compiled to run one rollout in each lane.

    `rng` is used like a `numpy.random.Generator`. A function that needs none may leave it out.

    :param step: `step(state, action, rng)` returns `(state, reward)` or `(state, reward, ended)`.
    :param reset: `reset(rng)` returns the first state: an array, or a dict, tuple or dataclass of
        numbers and arrays.
    :param actions: The numbers in a continuous action, which `step` gets as an array.
    :param choices: Or how many discrete actions there are, of which `step` gets the integer.
    :param observe: `observe(state, rng)` returns what the policy sees, by default the whole state.
    :param bounds: `(low, high)`, each a number or one for each action. Actions are clipped to them.
    :param dt: The seconds in a step, which a movement primitive needs.
    :param compile: If False, the functions run in Python, one episode at a time.
    """

    operations: int | None = None
    """In one compiled step, counting each round of `repeat`."""

    def __init__(
        self,
        step: Callable[..., Any],
        reset: Callable[..., Any],
        *,
        actions: int | None = None,
        choices: int | None = None,
        observe: Callable[..., Any] | None = None,
        bounds: tuple[ArrayLike, ArrayLike] | None = None,
        dt: float | None = None,
        compile: bool = True,
    ) -> None:
        self._declare(1, None, actions, choices, dt)
        self._limit(bounds)
        dynamics = Dynamics(
            step, reset, observe, None if self.choices else self.actions, self.bounds
        )
        self._runner: InLanes | Interpreted
        if check.flag("compile", compile):
            self._runner = InLanes(dynamics, [step, reset, observe], self.action_space)
        else:
            self._runner = Interpreted(dynamics)
        vars(self).update(self._runner.traits)
        self._layout = dynamics.layout
        vars(self).update(
            states=dynamics.shown + dynamics.size, observed=dynamics.shown or dynamics.size
        )

    def unpack(self, states: ArrayLike) -> Any:
        """Rows of `Rollouts.states`, (..., states), in the form that `reset` returns.

        Each number and array in it gains the leading axes.
        """
        rows = check.real_array("states", states)
        if rows.shape[-1:] != (self.states,):
            raise ValueError(f"states must have shape (..., {self.states}), got {rows.shape}.")
        return self._layout.of_row(rows[..., -self._layout.size :], typed=False)

    def kernel_constants(self) -> Constants:
        return self._runner.constants(self.states, self.actions)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"bounds": self.bounds} | self._runner.settings()

    def exclusive(self, horizon: int) -> AbstractContextManager[object]:
        return self._runner.exclusive()

    def failure(self, status: int, rollout: int, step: int) -> BaseException:
        assert isinstance(self._runner, Interpreted)
        error = self._runner.errors.pop()
        error.add_note(f"The simulator raised this at step {step} of rollout {rollout}.")
        return error
