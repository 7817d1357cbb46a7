from abc import ABC, abstractmethod
from typing import ClassVar

from .._constants import Constants, pack
from .._kernels.tables import EnvironmentTable


class Environment(ABC):
    """The sizes and constants of a simulation whose steps run in a kernel."""

    kernel: ClassVar[str]
    """The name of its file in pgcore_ext/environments/."""

    @property
    @abstractmethod
    def states(self) -> int:
        """How many numbers make a state."""

    @abstractmethod
    def constants(self) -> Constants:
        """The numbers that the kernel reads, in the order of its `Constants`. Checks them, too."""

    def __post_init__(self) -> None:
        self.constants()

    @property
    def actions(self) -> int:
        """How many numbers make an action."""
        return 1

    @property
    def choices(self) -> int | None:
        """If an action is one of 0, 1, …, n − 1, then n."""
        return None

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
            f"environments.{self.kernel}",
            pack(self.constants()),
            self.states,
            self.observed,
            self.actions,
            self.stochastic,
            self.terminates,
        )
