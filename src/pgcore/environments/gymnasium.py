"""Gymnasium's environments as pgcore's."""

import pickle
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self

import cloudpickle
import gymnasium
import numpy as np

from .._base.checks import Array
from .._base.settings import Settings, describe, first_difference
from .._kernels.acting import draw
from .base import Carried
from .encoding import MOST_COMBINATIONS, Actions, Observations
from .gymnasium_spaces import parts_of
from .gymnasium_stack import Stack
from .python import InPython
from .restarts import TERMINATED, TRUNCATED, Restarts
from .spaces import Discrete, Space
from .turns import turn_on

SEEDS = 2**31  # many simulators take no larger seed than an int32
PROBE_STEPS = 50
GIVE_A_FUNCTION = "Give Task a function that makes the environment, edits included."


class Gymnasium(InPython):
    """A Gymnasium environment or vector environment.

    `source` is one, or its registered name, or a function that makes it. Observations are
    flattened, and actions clipped to their Box. Each episode starts with a seeded reset. If it is
    `masked`, a policy also sees `info["action_mask"]`; None means if the first reset gives one.

    A vector environment runs one episode in each of its copies at a time. Unless `restarting`, it
    ignores a copy once its episode has ended, so short episodes get no extra weight.
    """

    def __init__(
        self,
        source: Any,
        horizon: int | None,
        masked: bool | None = False,
        original: Settings | None = None,
    ) -> None:
        self._source, self._horizon = source, horizon
        self.env: Any = _made(source, horizon)
        self._stack = Stack(self.env)
        self._original = original  # the settings that this, as a copy, has yet to be compared with
        self._unstepped: dict[str, Settings] | None = (
            None  # its containers before the first episode
        )
        self._vector = isinstance(self.env, gymnasium.vector.VectorEnv)
        prefix = "single_" if self._vector else ""
        seen, taken = (getattr(self.env, f"{prefix}{x}_space") for x in ("observation", "action"))
        self._shown = Observations(parts_of("observation", seen))
        self._given = given = Actions(parts_of("action", taken))
        capacity = int(getattr(self.env, "num_envs", 1))
        self._turn = turn_on(id(self.env.unwrapped), *(id(copy[-1]) for copy in self._stack.copies))
        masked = self._gives_mask() if masked is None else masked
        states = self._shown.size + (masked and (given.choices or 0))
        self._declare(states, None, None if given.choices else given.limits.shape[1], given.choices)
        self._open(capacity, self._turn, *(() if given.choices else given.limits))
        vars(self).update(stochastic=True, dt=self._stack.dt, masked=masked, copies=capacity)
        if any(hasattr(layer, "return_rms") for layer in self._stack.normalisers):
            self.reward_note = ", on NormalizeReward's changing scale"
        if isinstance(seen, gymnasium.spaces.Discrete):
            self.first_state, self.state_labels = int(seen.start), int(seen.n)
        self._first_action = int(taken.start) if isinstance(taken, gymnasium.spaces.Discrete) else 0
        if not given.choices:
            vars(self)["bounds"] = given.limits
        self._restarts: Restarts | None = None
        # Where nothing needs encoding, views in the shapes of the spaces spare work at each step.
        plain = self._shown.plain and given.plain and not (masked or self._vector)
        self._direct = plain and bool(given.choices or taken.dtype.kind == "f")
        if self._direct:
            self._seen, self._dtype = self._states.reshape(capacity, *seen.shape), taken.dtype
            self._one_choice = self._actions[0].data
            self._one_action = self._actions[0].reshape(taken.shape)
        core, vector = self.env.unwrapped, gymnasium.vector
        self.one_seed = self._vector and not isinstance(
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
        return _copy, (source, self._horizon, self.masked, self._original or self._editable())

    def __repr__(self) -> str:
        return f"Gymnasium({self.env})"

    @property
    def action_space(self) -> Space:
        return Discrete(self.choices, self._first_action) if self.choices else super().action_space

    @property
    def time_limit(self) -> int | None:
        return self._stack.time_limit

    def encodings(self) -> tuple[Observations, Actions]:
        return self._shown, self._given

    def in_task(self, horizon: int, low: Array, high: Array) -> Self:
        limit = self.time_limit
        if limit is None or horizon <= limit:
            return self
        if isinstance(self._source, str):
            return type(self)(self._source, horizon, self.masked)
        raise ValueError(
            f"horizon must be at most {limit}, the time limit of {self.env}, got {horizon}. "
            f"For longer episodes, make it with max_episode_steps={horizon}."
        )

    def settings(self) -> dict[str, Any]:
        """A container that has changed since the first episode is no constant after all."""
        constants, before = self._stack.constants(), self._unstepped or {}
        now = _containers_of(constants)
        return {key: x for key, x in constants.items() if before.get(key) in (None, now.get(key))}

    def _editable(self) -> Settings:
        """The constants that pickling may lose. Other containers may be state, changed in place."""
        constants = self._stack.constants().items()
        kept = {k: x for k, x in constants if k.startswith("model.") or not _is_container(x)}
        return describe("env", kept)

    def exclusive(self, horizon: int) -> AbstractContextManager[object]:
        if self._original is not None:
            if difference := first_difference(self._original, self._editable()):
                raise ValueError(
                    f"a copy of {self.env} lacks your edits: {difference}. {GIVE_A_FUNCTION}"
                )
            self._original = None
        if self._unstepped is None:
            self._unstepped = _containers_of(self._stack.constants())
        return super().exclusive(horizon)

    def check_executor(self, executor: Executor, horizon: int) -> None:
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
            fresh = first.probe(horizon)
            if second.probe(horizon) != fresh:  # it has noise that no seed decides
                return
            if first.probe(horizon) != fresh:
                raise ValueError(
                    f"executor cannot run {self.env}, whose episodes depend on the earlier ones."
                )
        finally:
            first.env.close()
            second.env.close()
        if self.probe(horizon) != fresh:
            raise ValueError(f"a copy of {self.env} behaves differently. {GIVE_A_FUNCTION}")

    def probe(self, horizon: int) -> bytes:
        """The start of an episode with a fixed seed and fixed actions."""
        uniforms = np.empty((min(horizon, PROBE_STEPS), self.actions))
        draw(0, False, True, uniforms)
        if self.choices:
            actions = self._first_action + np.floor(uniforms * self.choices)
        else:
            actions = np.clip(2 * uniforms - 1, *self._limits.T)
        with self.exclusive(horizon):
            self._seeds[:] = self._ended[:] = 0
            self.start_episodes(self.capacity)
            seen = [self._states.tobytes()]
            for self._actions[:] in actions:
                self.take_step(self.capacity)
                seen += [self._states.tobytes(), self._rewards.tobytes()]
                if self._ended.any():
                    break
        return b"".join(seen)

    def carried(self) -> Carried:
        return self._stack.carried()

    def restore(self, carried: Carried, *, only_wrappers: bool = False) -> None:
        with self._turn.lock:
            self._stack.restore(
                carried, self._stack.wrappers if only_wrappers else self._stack.layers
            )

    def starting_from(self, carried: Carried) -> AbstractContextManager[object]:
        running = any(layer.update_running_mean for layer in self._stack.normalisers)
        return self._with_statistics(carried) if running else nullcontext()

    @contextmanager
    def _with_statistics(self, carried: Carried) -> Iterator[None]:
        with self._turn.lock:
            self._stack.restore(carried, self._stack.normalisers)
            try:
                yield
            except BaseException:  # these episodes are lost to the run, so they must not count
                self._stack.restore(carried, self._stack.normalisers)
                raise

    @contextmanager
    def held_still(self) -> Iterator[None]:
        with self._turn.lock:
            running = [layer for layer in self._stack.normalisers if layer.update_running_mean]
            before = self.carried() if running else {}
            try:
                for layer in running:
                    layer.update_running_mean = False
                yield
            finally:
                self._stack.restore(before, self._stack.normalisers)
                for layer in running:
                    layer.update_running_mean = True

    @contextmanager
    def restarting(self) -> Iterator[Restarts | None]:
        with self._turn.lock:
            try:
                self._restarts = Restarts() if self.copies > 1 else None
                yield self._restarts
            finally:
                self._restarts = None

    def start_episodes(self, count: int) -> None:
        seed: int | list[int] = int(self._seeds[0] * SEEDS)
        if self._vector and not self.one_seed:
            seed = (self._seeds * SEEDS).astype(np.int64).tolist()
        if self._vector:  # for copies that this block does not use
            self._actions[:] = np.clip(self._first_action, *self._limits.T)
        if self._restarts:
            self._restarts.begin(count)
        observation, info = self.env.reset(seed=seed)
        # Where the copies stand, which for one that has just been reset is not where it ended.
        self._states[:] = self._standing = self._encoded(observation, info, self._vector)

    def take_step(self, count: int) -> None:
        if self._vector:
            self._step_all()
            return
        if not self._direct:
            observation, reward, terminated, truncated, info = self.env.step(self._decoded(0))
            self._states[0] = self._encoded(observation, info, False)
        else:
            action = (
                int(self._one_choice[0]) if self.choices else self._one_action.astype(self._dtype)
            )
            self._seen[0], reward, terminated, truncated, _ = self.env.step(action)
        self._rewards[0 if isinstance(reward, float) else ...] = reward
        if terminated or truncated:
            self._ended[0] = TERMINATED if terminated else TRUNCATED

    def _step_all(self) -> None:
        if self.masked:  # the policy does not see the copies that are idle
            allowed, chosen = self._standing[:, self._shown.size :], self._actions[:, 0]
            places = (chosen - self._first_action).astype(np.int64)
            idle = allowed[np.arange(self.capacity), places] == 0
            chosen[idle] = self._first_action + allowed[idle].argmax(axis=1)
        observations, rewards, terminated, truncated, info = self.env.step(self._decoded(...))
        self._rewards[:], done = np.ravel(rewards), terminated | truncated
        self._states[:] = self._standing = self._encoded(observations, info, True)
        if np.count_nonzero(done):
            self._ended[truncated], self._ended[terminated] = TRUNCATED, TERMINATED
            if self._autoreset == "SameStep":
                for i in done.nonzero()[0]:
                    listed = isinstance(info, list)  # by the wrapper DictInfoToList
                    final = info[i]["final_obs"] if listed else info["final_obs"][i]
                    self._states[i] = self._encoded(final, {}, False)
            elif self._autoreset == "Disabled":  # it would refuse to step an ended copy
                observations, info = self.env.reset(options={"reset_mask": done})
                fresh = self._encoded(observations, info, True)
                self._standing = np.where(done[:, None], fresh, self._states)
        if self._restarts:
            if self._restarts.note(self._ended, self._states, self._autoreset == "NextStep"):
                self._ended[:] = TRUNCATED
            else:
                self._ended[:], self._states[:] = 0, self._standing

    def _decoded(self, copies: Any) -> Any:
        return self._given.decode(
            self._actions[copies, 0] if self.choices else self._actions[copies]
        )

    def _encoded(self, observation: Any, info: Any, batched: bool) -> Array:
        states = self._shown.encode(observation)
        if states.shape[:-1] != (self.capacity,) * batched:
            raise ValueError(f"an observation must have its space's shape, got {observation!r}.")
        if not self.masked:
            return states
        allowed = np.ones((*states.shape[:-1], self.choices or 0))  # where no mask came
        for row, mask in zip(np.atleast_2d(allowed), _masks(info, batched), strict=False):
            if mask is not None:
                row[:] = self._given.allowed(mask)
        return np.concatenate([states, allowed], axis=-1)

    def _gives_mask(self) -> bool:
        if not self._given.counts:
            return False
        with self.held_still():
            masks = _masks(self.env.reset(seed=0)[1], self._vector)
        given = any(mask is not None for mask in masks)
        if given and not self._given.choices:
            raise ValueError(
                f"an action_mask needs discrete actions with at most {MOST_COMBINATIONS} "
                "combinations. Give Task a policy, which will ignore the mask."
            )
        return given


def _masks(info: Any, batched: bool) -> list[Any]:
    """Each copy's, or None."""
    if isinstance(info, list) or not batched:
        return [own.get("action_mask") for own in (info if batched else [info])]
    present = info.get("_action_mask", [True] * len(masks := info.get("action_mask", [])))
    return [mask if given else None for mask, given in zip(masks, present, strict=True)]


def _made(source: Any, horizon: int | None) -> Any:
    if isinstance(source, str):
        try:
            return gymnasium.make(source, max_episode_steps=horizon)
        except gymnasium.error.Error as error:
            raise ValueError(f"Gymnasium cannot make {source!r}: {error}") from error
    env = source() if isinstance(source, type) or not hasattr(source, "action_space") else source
    if not hasattr(env, "action_space"):
        raise TypeError(f"environment must be or make one of Gymnasium's, got {env!r}.")
    return env


def _copy(source: bytes, horizon: int | None, masked: bool, original: Settings) -> Gymnasium:
    """It is compared when first used, since an error while unpickling would break the pool."""
    return Gymnasium(pickle.loads(source), horizon, masked, original)


def _containers_of(constants: dict[str, Any]) -> dict[str, Settings]:
    return {name: describe(name, x) for name, x in constants.items() if _is_container(x)}


def _is_container(value: Any) -> bool:
    return isinstance(value, list | dict | np.ndarray)
