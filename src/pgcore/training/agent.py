"""A learned policy that needs no task."""

import os
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base import files
from .._base.checks import Array
from .._base.seeds import Seed
from ..policies import Policy
from ..simulation import Task
from . import agent_files


class Agent:
    """The task's policy at θ, from the environment's own observations to its own actions.

    It has the normalisation of the observations and the bounds of the actions inside. A run's
    `agent` is one.
    """

    policy: Policy
    theta: Array

    def __init__(self, task: Task, theta: ArrayLike) -> None:
        check.instance("task", task, Task, "a Task")
        if not task.policy.inputs or task.loop.kernel.memories:
            raise ValueError(
                f"an agent acts on one observation, but {type(task.policy).__name__} follows the "
                "clock or has a memory. Use its theta, or task.controller()."
            )
        self.policy, (self._observations, self._actions) = task.policy, task.environment.encodings()
        self.theta = check.read_only(check.parameters(theta, task.n_parameters).copy())

    def __call__(
        self, observation: Any, action_mask: Any = None, *, explore: bool = False, rng: Seed = None
    ) -> Any:
        """The action for `env.step`, given an observation, or a batch of them along a first axis.

        It is the mean or the most likely action, unless `explore` asks for a sample. An agent that
        learned with `info["action_mask"]` needs it here too.
        """
        states = self._observations.encode(observation)
        if self.policy.masked != (action_mask is not None):
            needed = 'info["action_mask"]' if self.policy.masked else "None"
            raise ValueError(f"action_mask must be {needed}, as it was when this agent learned.")
        if self.policy.masked:
            allowed = self._actions.allowed(action_mask)
            if allowed.shape[:-1] != states.shape[:-1]:
                raise ValueError("action_mask must have a mask for each observation.")
            states = np.concatenate([states, allowed], axis=-1)
        return self._actions.decode(self.policy.act(self.theta, states, explore=explore, rng=rng))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one .npz file. Only another agent is replaced, unless `overwrite` is True."""
        arrays = agent_files.to_arrays(self.policy, self.theta, self._observations, self._actions)
        overwrite = check.flag("overwrite", overwrite)
        with closing(files.RunFile(path)) as file:
            file.replace(arrays, lambda: None if overwrite else agent_files.require_agent(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """It needs neither the task nor Gymnasium, and runs no code from the file."""
        self = cls.__new__(cls)
        self.policy, self.theta, self._observations, self._actions = agent_files.read(path)
        return self

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the noise-free agent as an ONNX model, in float32. It needs the extra `onnx`.

        Each input and output has a first axis for the batch. They are "observation", any
        "action_mask", and "action". A part of a Dict or Tuple adds its key: "observation.goal".
        """
        from .agent_onnx import model_of  # which imports ONNX

        model = model_of(self.policy, self.theta, self._observations, self._actions)
        Path(path).write_bytes(model.SerializeToString())

    def __repr__(self) -> str:
        return f"<Agent: {type(self.policy).__name__} with {len(self.theta):,} parameters>"
