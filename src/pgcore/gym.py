"""pgcore's environments as Gymnasium's. Importing this registers "pgcore/Swimmer-v0" and so on."""

from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from . import _checks as check
from . import tasks
from ._checks import Array
from ._kernels.stepper import Stepper
from ._simulation import DivergenceError
from .environments import CartPole, Environment

LARGE = float(np.finfo(np.float32).max)
ACTION_RANGE = 10.0  # declared for actions without a limit of their own; nothing is clipped to it


class _Copies:
    """Some copies of an environment, which step together."""

    def __init__(self, environment: Environment, count: int) -> None:
        self.environment, self.count = environment, count
        self.stepper, self.steps = Stepper(environment.table(), count), np.zeros(count, np.int64)
        self.started = False
        self.observation_space = gymnasium.spaces.Box(
            -LARGE, LARGE, (environment.observed,), np.float64
        )
        self.action_space: gymnasium.Space[Any]
        if environment.choices:
            self.action_space = gymnasium.spaces.Discrete(environment.choices)
        else:
            self.action_space = gymnasium.spaces.Box(
                -ACTION_RANGE, ACTION_RANGE, (environment.actions,), np.float64
            )

    def reset(self, which: NDArray[np.bool_], rng: np.random.Generator | None = None) -> Array:
        if rng is not None:
            self.stepper.seed(int(rng.integers(2**63)))
        observations = np.empty((self.count, self.environment.observed))
        self.stepper.reset(which.view(np.uint8), observations)
        self.steps[which], self.started = 0, True
        return observations

    def step(self, actions: Any) -> tuple[Array, Array, NDArray[np.bool_]]:
        if not self.started:
            raise gymnasium.error.ResetNeeded("call reset before step; a copy keeps no state.")
        actions, choices = check.finite_array("actions", actions), self.environment.choices
        rows = actions.shape[:1] == (self.count,) or self.count == 1
        if not rows or actions.size != self.count * self.environment.actions:
            raise ValueError(f"actions must fit {self.action_space}, got shape {actions.shape}.")
        if choices and np.count_nonzero((actions % 1 != 0) | (actions < 0) | (actions >= choices)):
            raise ValueError(f"actions must be integers from 0 to {choices - 1}, got {actions}.")
        observations = np.empty((self.count, self.environment.observed))
        rewards, ended = np.empty(self.count), np.empty(self.count, np.bool_)
        # Only environments whose episodes all last equally long read the clock.
        self.stepper.step(
            self.steps[0],
            actions.reshape(self.count, -1),
            observations,
            rewards,
            ended.view(np.uint8),
        )
        if not check.all_finite(rewards):
            raise DivergenceError("the simulation diverged: a reward is not finite.")
        self.steps += 1
        return observations, rewards, ended


class Env(gymnasium.Env[Array, Any]):
    """A built-in environment behind Gymnasium's interface."""

    def __init__(self, environment: Environment) -> None:
        self._copies = _Copies(_built_in(environment), 1)
        self.observation_space = self._copies.observation_space
        self.action_space = self._copies.action_space

    def __reduce__(self) -> tuple[Any, ...]:
        return Env, (self._copies.environment,), {"spec": self.spec}

    @property
    def dt(self) -> float | None:
        return getattr(self._copies.environment, "dt", None)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return self._copies.reset(np.ones(1, np.bool_), self.np_random)[0], {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        observations, rewards, ended = self._copies.step(action)
        return observations[0], float(rewards[0]), bool(ended[0]), False, {}


class VectorEnv(gymnasium.vector.VectorEnv[Array, Any, Any]):
    """`num_envs` copies in vector lanes. An ended copy resets on its next step."""

    def __init__(
        self, environment: Environment, num_envs: int, max_episode_steps: int | None = None
    ) -> None:
        self.metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}
        self.num_envs = check.integer("num_envs", num_envs, 1, 10**6)
        self.max_episode_steps = check.integer(
            "max_episode_steps", max_episode_steps or 10**18, 1, 10**18
        )
        self._copies = _Copies(_built_in(environment), self.num_envs)
        self._done = np.zeros(self.num_envs, np.bool_)
        self.single_observation_space = self._copies.observation_space
        self.single_action_space = self._copies.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.dt = getattr(environment, "dt", None)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        if options and "reset_mask" in options:
            raise ValueError(
                "reset_mask is not supported: all copies reset together, or when they end."
            )
        self._done[:] = False
        return self._copies.reset(~self._done, self.np_random), {}

    def step(self, actions: Any) -> tuple[Array, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated = self._copies.step(actions)
        if np.count_nonzero(self._done):
            observations = self._copies.reset(self._done)
            rewards[self._done], terminated[self._done] = 0, False
        truncated = self._copies.steps >= self.max_episode_steps
        self._done = terminated | truncated
        return observations, rewards, terminated, truncated, {}


def _built_in(environment: Environment) -> Environment:
    if not isinstance(environment, Environment) or hasattr(environment, "declare"):
        raise TypeError(f"environment must be one of pgcore's own, got {environment!r}.")
    return environment


def _make(ready: Environment, num_envs: int | None = None, **options: Any) -> Any:
    """Other options replace the constants of the ready task's environment."""
    limit = options.pop("max_episode_steps", None)
    if options.pop("render_mode", None) is not None:
        raise ValueError("render_mode must be None, since these environments do not render.")
    environment = replace(ready, **options)  # type: ignore[type-var]
    return Env(environment) if num_envs is None else VectorEnv(environment, num_envs, limit)


def _register() -> None:
    for task in (getattr(tasks, name)() for name in tasks.__all__ if name != "feedback_swimmer"):
        make = partial(_make, task.environment)
        name = f"pgcore/{type(task.environment).__name__}-v0"
        endless = not task.environment.terminates or isinstance(task.environment, CartPole)
        limit = task.horizon if endless else None
        gymnasium.register(name, make, vector_entry_point=make, max_episode_steps=limit)


_register()
