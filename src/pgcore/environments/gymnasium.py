"""Gymnasium's environments as pgcore's."""

import pickle
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self

import cloudpickle
import gymnasium
import numpy as np

from .._checks import Array
from .._kernels.acting import draw
from .._settings import Settings, describe, first_difference
from .base import Carried
from .gymnasium_stack import Stack
from .python import InPython
from .turns import turn_on

SEEDS = 2**31  # many simulators take no larger seed than an int32
PROBE_STEPS = 50
GIVE_A_FUNCTION = "Give Task a function that makes the environment, edits included."


class Gymnasium(InPython):
    """A Gymnasium environment or vector environment with Box or Discrete spaces.

    `source` is one, or its registered name, or a function that makes it. Observations are
    flattened, and actions clipped to their Box. Each episode starts with a seeded reset. A vector
    environment runs one episode in each of its copies at a time, and ignores a copy once its
    episode has ended, so short episodes get no extra weight.
    """

    def __init__(self, source: Any, horizon: int) -> None:
        self._source, self._horizon = source, horizon
        self.env: Any = _made(source, horizon)
        self._stack = Stack(self.env)
        self._original: Settings | None = None  # if this is a copy that has yet to be compared
        self._unstepped: Settings | None = None  # its arrays before the first episode
        self._vector = isinstance(self.env, gymnasium.vector.VectorEnv)
        prefix = "single_" if self._vector else ""
        seen, taken = (getattr(self.env, f"{prefix}{x}_space") for x in ("observation", "action"))
        for name, space in ("observation", seen), ("action", taken):
            if not isinstance(space, gymnasium.spaces.Box | gymnasium.spaces.Discrete):
                raise ValueError(f"the {name} space must be a Box or Discrete, got {space}.")
        size, discrete = int(np.prod(taken.shape)), isinstance(taken, gymnasium.spaces.Discrete)
        states, capacity = int(np.prod(seen.shape)), int(getattr(self.env, "num_envs", 1))
        self._declare(states, None, None if discrete else size, taken.n if discrete else None)
        self._open(capacity, *(() if discrete else (taken.low.ravel(), taken.high.ravel())))
        vars(self).update(stochastic=True, dt=self._stack.dt)
        self._turn = turn_on(id(self.env.unwrapped), *(id(copy[-1]) for copy in self._stack.copies))
        self._first_state, self._first_action = (int(getattr(x, "start", 0)) for x in (seen, taken))
        self._dtype = taken.dtype
        self._rounded = not discrete and taken.dtype.kind != "f"
        # Views in the shapes of the spaces spare reshaping at each step.
        self._seen = self._states.reshape(capacity, *seen.shape)
        self._taken = self._actions.reshape(capacity, *taken.shape)
        self._one_choice, self._one_action = self._actions[0].data, self._taken[0, ...]
        core, vector = self.env.unwrapped, gymnasium.vector
        self._one_seed = self._vector and not isinstance(
            core, vector.SyncVectorEnv | vector.AsyncVectorEnv
        )
        # Gymnasium 1.1 shares the metadata among all vector environments of a kind.
        mode = getattr(core, "autoreset_mode", self.env.metadata.get("autoreset_mode", "NextStep"))
        self._autoreset = vector.AutoresetMode(mode).value
        if self._autoreset == "NextStep" and not getattr(core, "shared_memory", True):
            raise ValueError(
                "without shared_memory, an AsyncVectorEnv may reset twice and lose a step; "
                "give it shared_memory=True or another autoreset_mode."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        try:  # unlike pickle, it takes the local functions that vector environments hold
            source = cloudpickle.dumps(self._source)
        except Exception as error:
            raise ValueError(f"{self.env} cannot be copied: {error}. {GIVE_A_FUNCTION}") from error
        return _copy, (source, self._horizon, self._original or self._editable())

    def __repr__(self) -> str:
        return f"Gymnasium({self.env})"

    @property
    def _time_limit(self) -> int | None:
        return self._stack.time_limit

    def _in_task(self, horizon: int, low: Array, high: Array) -> Self:
        limit = self._time_limit
        if limit is None or horizon <= limit:
            return self
        if isinstance(self._source, str):
            return type(self)(self._source, horizon)
        raise ValueError(
            f"horizon must be at most {limit}, the time limit of {self.env}, got {horizon}. "
            f"For longer episodes, make it with max_episode_steps={horizon}."
        )

    def _settings(self) -> dict[str, Any]:
        """An array that has changed since the first episode is no constant after all."""
        constants, before = self._stack.constants(), self._unstepped or {}
        now = _arrays_of(constants)
        return {key: x for key, x in constants.items() if before.get(key) in (None, now.get(key))}

    def _editable(self) -> Settings:
        """The constants that pickling may lose. Other arrays may be state, changed in place."""
        constants = self._stack.constants().items()
        kept = {
            k: x for k, x in constants if k.startswith("model.") or not isinstance(x, np.ndarray)
        }
        return describe("env", kept)

    def _exclusive(self, horizon: int) -> AbstractContextManager[object]:
        if self._original is not None:
            if difference := first_difference(self._original, self._editable()):
                raise ValueError(
                    f"a copy of {self.env} lacks your edits: {difference}. {GIVE_A_FUNCTION}"
                )
            self._original = None
        if self._unstepped is None:
            self._unstepped = _arrays_of(self._stack.constants())
        return super()._exclusive(horizon)

    def _check_executor(self, executor: Executor, horizon: int) -> None:
        """Workers run each piece on a new copy, which must behave as the original would."""
        if any(layer.update_running_mean for layer in self._stack.normalisers):
            raise ValueError(
                f"executor cannot run {self.env}, whose running statistics depend on every earlier "
                "episode. Set its update_running_mean to False, or leave out the executor."
            )
        if isinstance(executor, ThreadPoolExecutor):
            return
        first, second = (pickle.loads(pickle.dumps(self)) for _ in range(2))
        try:
            fresh = first._probe(horizon)
            if second._probe(horizon) != fresh:  # it has noise that no seed decides
                return
            if first._probe(horizon) != fresh:
                raise ValueError(
                    f"executor cannot run {self.env}, whose episodes depend on the earlier ones."
                )
        finally:
            first.env.close()
            second.env.close()
        if self._probe(horizon) != fresh:
            raise ValueError(f"a copy of {self.env} behaves differently. {GIVE_A_FUNCTION}")

    def _probe(self, horizon: int) -> bytes:
        """The start of an episode with a fixed seed and fixed actions."""
        uniforms = np.empty((min(horizon, PROBE_STEPS), self.actions))
        draw(0, False, True, uniforms)
        if self.choices:
            actions = self._first_action + np.floor(uniforms * self.choices)
        else:
            actions = np.clip(2 * uniforms - 1, *self._limits.T)
        with self._exclusive(horizon):
            self._seeds[:] = self._ended[:] = 0
            self._reset(self._capacity)
            seen = [self._states.tobytes()]
            for self._actions[:] in actions:
                self._step(self._capacity)
                seen += [self._states.tobytes(), self._rewards.tobytes()]
                if self._ended.any():
                    break
        return b"".join(seen)

    def _carried(self) -> Carried:
        return self._stack.carried()

    def _restore(self, carried: Carried) -> None:
        with self._turn.lock:
            self._stack.restore(carried, only_normalisers=False)

    def _starting_from(self, carried: Carried) -> AbstractContextManager[object]:
        running = any(layer.update_running_mean for layer in self._stack.normalisers)
        return self._with_statistics(carried) if running else nullcontext()

    @contextmanager
    def _with_statistics(self, carried: Carried) -> Iterator[None]:
        with self._turn.lock:
            self._stack.restore(carried, only_normalisers=True)
            try:
                yield
            except BaseException:  # these episodes are lost to the run, so they must not count
                self._stack.restore(carried, only_normalisers=True)
                raise

    @contextmanager
    def _held_still(self) -> Iterator[None]:
        with self._turn.lock:
            running = [layer for layer in self._stack.normalisers if layer.update_running_mean]
            before = self._carried() if running else {}
            try:
                for layer in running:
                    layer.update_running_mean = False
                yield
            finally:
                self._stack.restore(before, only_normalisers=True)
                for layer in running:
                    layer.update_running_mean = True

    def _reset(self, count: int) -> None:
        seed: int | list[int] = int(self._seeds[0] * SEEDS)
        if self._vector and not self._one_seed:
            seed = (self._seeds * SEEDS).astype(np.int64).tolist()
        if self._vector:  # for copies that this block does not use
            self._actions[:] = np.clip(self._first_action, *self._limits.T)
        observation = self.env.reset(seed=seed)[0]
        if np.shape(observation) != self._seen.shape[not self._vector :]:
            raise ValueError(
                f"an observation must have its space's shape {self._seen.shape[1:]}, "
                f"got {np.shape(observation)[self._vector :]}."
            )
        self._seen[:] = observation

    def _step(self, count: int) -> None:
        if self._rounded:
            self._actions.round(out=self._actions)
        if self._vector:
            self._step_all()
        else:
            if self.choices:
                action: Any = int(self._one_choice[0])
            else:
                action = self._one_action.astype(self._dtype)
            self._seen[0], self._rewards[:], terminated, truncated, _ = self.env.step(action)
            if terminated or truncated:
                self._ended[0] = 1 if terminated else 2

    def _step_all(self) -> None:
        actions = self._taken.astype(self._dtype)
        self._seen[:], rewards, terminated, truncated, info = self.env.step(actions)
        self._rewards[:] = np.ravel(rewards)
        done = terminated | truncated
        if np.count_nonzero(done):
            self._ended[truncated], self._ended[terminated] = 2, 1
            if self._autoreset == "SameStep":
                for i in done.nonzero()[0]:
                    listed = isinstance(info, list)  # by the wrapper DictInfoToList
                    self._seen[i] = info[i]["final_obs"] if listed else info["final_obs"][i]
            elif self._autoreset == "Disabled":  # it would refuse to step an ended copy
                self.env.reset(options={"reset_mask": done})


def _made(source: Any, horizon: int) -> Any:
    if isinstance(source, str):
        return gymnasium.make(source, max_episode_steps=horizon)
    env = source() if isinstance(source, type) or not hasattr(source, "action_space") else source
    if not hasattr(env, "action_space"):
        raise TypeError(f"environment must be or make one of Gymnasium's, got {env!r}.")
    return env


def _copy(source: bytes, horizon: int, original: Settings) -> Gymnasium:
    """It is compared when first used, since an error while unpickling would break the pool."""
    copy = Gymnasium(pickle.loads(source), horizon)
    copy._original = original
    return copy


def _arrays_of(constants: dict[str, Any]) -> Settings:
    arrays = ((name, x) for name, x in constants.items() if isinstance(x, np.ndarray))
    return {name: describe(name, array)[name] for name, array in arrays}
