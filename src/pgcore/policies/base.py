from abc import ABC, abstractmethod

import numpy as np

from .._checks import Array
from .._kernels.tables import PolicyTable
from ..environments import Environment


class Policy(ABC):
    """A family of distributions over actions, π(a | s, t; θ), that runs in a kernel."""

    @property
    @abstractmethod
    def n_parameters(self) -> int:
        """The size of θ."""

    @property
    @abstractmethod
    def noises(self) -> int:
        """How many numbers of noise each step records."""

    @abstractmethod
    def table(self, environment: Environment, horizon: int) -> PolicyTable:
        """Its kernel, set up for a task. Raises ValueError if it does not fit the environment."""

    @abstractmethod
    def rollout_features(self, environment: Environment, states: Array) -> Array:
        """Φ, (n, T, K), along the (n, T, states) trajectories of a rollout."""

    @abstractmethod
    def check_score(self) -> None:
        """Raise ValueError if ∇log π does not exist."""

    def initial_theta(self) -> Array:
        return np.zeros(self.n_parameters)
