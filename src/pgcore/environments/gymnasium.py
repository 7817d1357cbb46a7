"""Gymnasium's environments as pgcore's."""

from typing import Any

import numpy as np

from .python import InPython


class Gymnasium(InPython):
    """A Gymnasium environment or vector environment with Box or Discrete spaces.

    Observations are flattened, and actions clipped to their Box. Each episode starts with a seeded
    reset. A vector environment runs one episode in each of its copies at a time, and ignores a
    copy once its episode has ended, so short episodes get no extra weight.
    """

    def __init__(self, env: Any) -> None:
        import gymnasium

        self.env: Any = gymnasium.make(env) if isinstance(env, str) else env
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
        vars(self)["stochastic"] = True
        self.dt = getattr(self.env.unwrapped, "dt", None)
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
        return Gymnasium, (self.env,)

    def __repr__(self) -> str:
        return f"Gymnasium({self.env})"

    def _reset(self, count: int) -> None:
        seed: int | list[int] = int(self._seeds[0] * 2**52)
        if self._vector and not self._one_seed:
            seed = (self._seeds * 2**52).astype(np.int64).tolist()
        if self._vector:  # for copies that this block does not use
            self._actions[:] = np.clip(0, *self._limits.T)
        observation = self.env.reset(seed=seed)[0]
        if np.shape(observation) != self._seen.shape[not self._vector :]:
            raise ValueError(
                f"an observation must have its space's shape {self._seen.shape[1:]}, "
                f"got {np.shape(observation)[self._vector :]}."
            )
        self._seen[:] = observation
        if self._first_state:
            self._states -= self._first_state

    def _step(self, count: int) -> None:
        if self._rounded:
            self._actions.round(out=self._actions)
        if self._vector:
            self._step_all()
        else:
            if self.choices:
                action: Any = int(self._one_choice[0]) + self._first_action
            else:
                action = self._one_action.astype(self._dtype)
            self._seen[0], self._rewards[0], terminated, truncated, _ = self.env.step(action)
            if terminated or truncated:
                self._ended[0] = 1 if terminated else 2
        if self._first_state:
            self._states -= self._first_state

    def _step_all(self) -> None:
        actions = self._taken.astype(self._dtype)
        if self._first_action:
            actions += self._first_action
        self._seen[:], self._rewards[:], terminated, truncated, info = self.env.step(actions)
        done = terminated | truncated
        if np.count_nonzero(done):
            self._ended[truncated], self._ended[terminated] = 2, 1
            if self._autoreset == "SameStep":
                for i in done.nonzero()[0]:
                    listed = isinstance(info, list)  # by the wrapper DictInfoToList
                    self._seen[i] = info[i]["final_obs"] if listed else info["final_obs"][i]
            elif self._autoreset == "Disabled":  # it would refuse to step an ended copy
                self.env.reset(options={"reset_mask": done})
