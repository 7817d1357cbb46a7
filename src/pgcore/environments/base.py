from abc import ABC, abstractmethod
from importlib import import_module
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.tables import EnvironmentTable


class Environment(ABC):
    """The sizes and constants of a simulation whose steps run in a kernel."""

    kernel: ClassVar[str]
    """The name of its file in pgcore_ext/environments/."""

    @property
    @abstractmethod
    def states(self) -> int:
        """How many numbers make a state."""

    @property
    @abstractmethod
    def actions(self) -> int:
        """How many numbers make an action."""

    @abstractmethod
    def constants(self) -> ArrayLike:
        """The numbers that the kernel reads, in the order of its `Constants`."""

    @property
    def observed(self) -> int:
        """How many of the state's first numbers a policy sees."""
        return self.states

    @property
    def stochastic(self) -> bool:
        """Whether its starts or steps are random."""
        return False

    @property
    def terminates(self) -> bool:
        """Whether an episode can end before the horizon."""
        return False

    def table(self) -> EnvironmentTable:
        return EnvironmentTable(
            import_module(f"pgcore._kernels.environments.{self.kernel}"),
            np.array(self.constants(), dtype=np.float64),
            states=self.states,
            observed=self.observed,
            actions=self.actions,
            stochastic=self.stochastic,
            terminates=self.terminates,
        )
