"""A built-in environment under a reward of the user's."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .._base.checks import Array
from .._kernels.layouts import Constants
from .._kernels.tables import address_in
from ..tracing.layout import Layout, one_number_in
from ..tracing.plain import compile_plain, unknown_observations
from ..tracing.signatures import Caller
from ..tracing.symbols import is_tracing
from ..tracing.tracer import DIGEST, Tracer
from .base import Environment
from .external import Declared

REWARD = 3  # the buffer, as in rewarded.pyx
SHARED = ["states", "observed", "actions", "choices", "stochastic", "terminates"]
SHARED += ["first_state", "state_labels"]


class WithReward(Declared):
    """A built-in environment whose reward is a NumPy function, compiled as a `Simulator` is.

    :param reward: `reward(state, action, next_state, reward)`, which may leave out the last one or
        two. The states are whole, as in `Rollouts.states`, and the action is not yet clipped. The
        last argument is the environment's own reward.
    """

    kernel = "rewarded"
    opaque = False

    def __init__(self, environment: Environment, reward: Callable[..., Any]) -> None:
        if not isinstance(environment, Environment) or isinstance(environment, Declared):
            raise TypeError(
                f"environment must be one of pgcore's built-in ones, got {environment!r}."
            )
        call = Caller("reward", reward, ("state", "action"), ("next_state", "reward"))
        self.environment, self._inner = environment, environment.table()
        vars(self).update({name: getattr(environment, name) for name in SHARED})
        vars(self)["bounds"] = environment.action_limits
        self.dt = getattr(environment, "dt", None)
        self.discount = getattr(environment, "discount", 1.0)
        vars(self)["scratch"] = environment.scratch + environment.states
        state, choices = Layout(shape=(self.states,)), self.choices
        action = Layout(kind="i") if choices else Layout(shape=(self.actions,))

        def run(before: Any, taken: Any, after: Any, own: Any) -> list[Any]:
            if choices and is_tracing():
                taken[0].choices = choices
            result = call(state.build(before), action.build(taken), state.build(after), own[0])
            return [one_number_in(result, "the reward")]

        self._tracer = Tracer("WithReward", "write a Simulator with compile=False", [reward])
        self._program = compile_plain(self._tracer, "reward", run, self._examples(), into=REWARD)

    def _examples(self) -> list[Array]:
        sizes = [self.states, self.actions, self.states, 1]
        examples = np.split(unknown_observations(sum(sizes)), np.cumsum(sizes)[:-1], axis=1)
        if self.choices:
            examples[1] = np.arange(len(examples[1]), dtype=float)[:, None] % self.choices
        return examples

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_inner"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _inner=state["environment"].table())

    def __repr__(self) -> str:
        return f"WithReward({self.environment!r})"

    def joints(self) -> Any:
        return self.environment.joints()

    def kernel_constants(self) -> Constants:
        return [address_in(self._inner.capsule), self._program.address]

    def settings(self) -> dict[str, Any]:
        return {"environment": self.environment, DIGEST: self._program.formula.digest}

    def exclusive(self, horizon: int) -> AbstractContextManager[object]:
        self._tracer.require_unchanged()
        return self.environment.exclusive(horizon)
