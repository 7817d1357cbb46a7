"""pgcore's environments as Gymnasium's. Importing this registers "pgcore/Swimmer-v0" and so on."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space

from . import tasks
from ._base import checks as check
from ._base.checks import Array
from ._base.errors import DivergenceError
from ._kernels.stepper import Stepper
from .environments import CartPole, Environment, Simulator, WithReward
from .environments.external import Declared

NO_LIMIT = 10**18
LARGE = float(np.finfo(np.float32).max)
ACTION_RANGE = 10.0  # declared for actions without a limit of their own; nothing is clipped to it


class _Copies:
    """Some copies of an environment, which step together."""

    def __init__(self, environment: Environment, count: int, limit: int, autoreset: bool) -> None:
        self.environment, self.started = environment, False
        self._is_users = isinstance(environment, Declared)
        check.fits("These copies", 8 * count * (4 * environment.states + 2 * environment.actions))
        self.actions = np.zeros((count, environment.actions))
        self.observations, self.rewards = np.zeros((count, environment.observed)), np.zeros(count)
        self.terminated, self.truncated = np.zeros((2, count), np.bool_)
        arrays = self.actions, self.observations, self.rewards, self.terminated, self.truncated
        self.stepper = Stepper(environment.table(), limit, autoreset, *arrays)
        self.observation_space = gymnasium.spaces.Box(
            -LARGE, LARGE, (environment.observed,), np.float64
        )
        self.action_space: gymnasium.Space[Any]
        if environment.choices:
            self.action_space = gymnasium.spaces.Discrete(environment.choices)
        else:
            low, high = -ACTION_RANGE, ACTION_RANGE
            if isinstance(environment, Simulator):
                low, high = environment.action_limits
            self.action_space = gymnasium.spaces.Box(low, high, (environment.actions,), np.float64)

    def reset(self, rng: np.random.Generator) -> Array:
        with self.environment.exclusive(1):
            self.stepper.reset(rng.bit_generator.random_raw())
        self.started = True
        return self.observations.copy()

    def step(self, actions: Any) -> None:
        if not self.started:
            raise gymnasium.error.ResetNeeded("call reset before step; a copy keeps no state.")
        if self.actions.size == 1 and isinstance(actions, int | np.integer):
            self.actions[0, 0] = actions  # the usual case, and checking an array would double it
        else:
            given, count = check.real_array("actions", actions), len(self.actions)
            if given.size != self.actions.size or (count > 1 and len(given) != count):
                raise ValueError(f"actions must fit {self.action_space}, got shape {given.shape}.")
            self.actions[:] = given.reshape(count, -1)
        if self._is_users:
            with self.environment.exclusive(1):
                finite = self.stepper.step()
        else:
            finite = self.stepper.step()
        if not finite:
            note = self.environment.divergence_note
            raise DivergenceError(f"the simulation diverged: a reward is not finite.{note}")


class Env(gymnasium.Env[Array, Any]):
    """A built-in environment or a `Simulator` behind Gymnasium's interface."""

    def __init__(self, environment: Environment) -> None:
        self._copies = _Copies(_steppable(environment), 1, NO_LIMIT, autoreset=False)
        self.observation_space = self._copies.observation_space
        self.action_space = self._copies.action_space

    def __reduce__(self) -> tuple[Any, ...]:
        return Env, (self._copies.environment,), {"spec": self.spec}

    def __repr__(self) -> str:
        return f"Env({self._copies.environment!r})"

    @property
    def dt(self) -> float | None:
        """The seconds in a step, if it has any."""
        return getattr(self._copies.environment, "dt", None)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return self._copies.reset(self.np_random)[0], {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        one = self._copies
        one.step(action)
        return one.observations[0].copy(), one.rewards.item(), one.terminated.item(), False, {}


class VectorEnv(gymnasium.vector.VectorEnv[Array, Any, Any]):
    """`num_envs` copies in vector lanes. An ended copy resets on its next step."""

    def __init__(
        self, environment: Environment, num_envs: int, max_episode_steps: int | None = None
    ) -> None:
        self.metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}
        self.num_envs = check.integer("num_envs", num_envs, 1, check.MAX_COPIES)
        limit = NO_LIMIT if max_episode_steps is None else max_episode_steps
        limit = check.integer("max_episode_steps", limit, 1, NO_LIMIT)
        self._arguments = environment, self.num_envs, limit
        self.max_episode_steps = max_episode_steps
        self._copies = _Copies(_steppable(environment), self.num_envs, limit, autoreset=True)
        self.single_observation_space = self._copies.observation_space
        self.single_action_space = self._copies.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.dt = getattr(environment, "dt", None)

    def __reduce__(self) -> tuple[Any, ...]:
        return VectorEnv, self._arguments, {"spec": self.spec}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        if options and "reset_mask" in options:
            raise ValueError(
                "reset_mask is not supported: all copies reset together, or when they end."
            )
        return self._copies.reset(self.np_random), {}

    def step(self, actions: Any) -> tuple[Array, Any, Any, Any, dict[str, Any]]:
        copies = self._copies
        copies.step(actions)
        ends = copies.terminated.copy(), copies.truncated.copy()
        return copies.observations.copy(), copies.rewards.copy(), *ends, {}


def _steppable(environment: Environment) -> Environment:
    built_in = isinstance(environment, Environment) and not isinstance(environment, Declared)
    if not (built_in or isinstance(environment, Simulator | WithReward)):
        raise TypeError(f"environment must be pgcore's own or a Simulator, got {environment!r}.")
    return environment


def _make(task: str, num_envs: int | None = None, **options: Any) -> Any:
    """Other options replace the constants of that ready task's environment."""
    limit = options.pop("max_episode_steps", None)
    if options.pop("render_mode", None) is not None:
        raise ValueError("render_mode must be None, since these environments do not render.")
    environment = replace(getattr(tasks, task)().environment, **options)
    return Env(environment) if num_envs is None else VectorEnv(environment, num_envs, limit)


def _register() -> None:
    """The entry points are text, so that a spec can be written as JSON."""
    for ready in tasks.__all__:
        if ready == "feedback_swimmer":
            continue
        task = getattr(tasks, ready)()
        endless = not task.environment.terminates or isinstance(task.environment, CartPole)
        gymnasium.register(
            f"pgcore/{type(task.environment).__name__}-v0",
            entry_point=f"{__name__}:_make",
            vector_entry_point=f"{__name__}:_make",
            max_episode_steps=task.horizon if endless else None,
            kwargs={"task": ready},
        )


_register()
