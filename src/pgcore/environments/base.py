from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.checks import Array
from .._base.settings import constants_of
from .._kernels.layouts import Constants, pack
from .._kernels.tables import EnvironmentTable
from .encoding import Actions, Observations, Part
from .restarts import Restarts
from .spaces import Continuous, Discrete, Space

Carried: TypeAlias = dict[str, NDArray[Any]]  # what an environment keeps from episode to episode
T = TypeVar("T")
FREE = nullcontext()


class Environment(ABC):
    """The sizes and constants of a simulation whose steps run in a kernel.

    After its sizes come the hooks through which an adapter for a user's simulator takes part.
    """

    kernel: str
    """The name of its file in pgcore_ext/environments/."""
    costly = False
    """Whether episodes cost so much that learning should spend none on its curve."""
    opaque = False
    """Whether it is the user's, so that its returns may depend on more than its settings."""
    takes_parameters: ClassVar[bool] = False
    """Whether its action stands for θ itself, so that the bounds must hold for that too."""
    one_seed = False
    """Whether the rollouts of a block share a seed, so that each one's luck depends on its slot."""
    first_state = 0
    """The least value of a discrete state."""
    state_labels = 0
    """If what a policy sees is one integer that only names the state, how many there are."""
    masked = False
    """Whether what a policy sees ends with a flag for each choice, 1 if it is allowed."""
    copies = 1
    """How many episodes run side by side, whether they are wanted or not."""
    reward_note = ""
    """What a curve's label must add about its rewards."""
    divergence_note = ""
    """What else a return that is not finite may mean."""
    work = 0
    """What a step costs beyond the usual for its size, in numbers of state."""

    @property
    @abstractmethod
    def states(self) -> int:
        """How many numbers make a state."""

    @abstractmethod
    def kernel_constants(self) -> Constants:
        """The numbers that the kernel reads, in the order of its `Constants`. Checks them, too."""

    def __post_init__(self) -> None:
        self.kernel_constants()

    @property
    def actions(self) -> int:
        """How many numbers make an action."""
        return 1

    @property
    def choices(self) -> int | None:
        """If an action is one of 0, 1, …, n − 1, then n."""
        return None

    @property
    def action_space(self) -> Space:
        """The kind and the size of its actions."""
        return Continuous(self.actions) if self.choices is None else Discrete(self.choices)

    @property
    def action_limits(self) -> Array:
        """The lowest and the highest of each continuous action, (2, actions)."""
        return np.outer([-np.inf, np.inf], np.ones(self.actions))

    @property
    def time_limit(self) -> int | None:
        """The steps after which it cuts an episode off by itself."""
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

    @property
    def scratch(self) -> int:
        """Rows of scratch that its kernel needs."""
        return self.states

    @property
    def capacity(self) -> int:
        """If not 0, it runs one block at a time, of at most this many rollouts."""
        return 0

    def joints(self) -> ArrayLike | None:
        """If its actions are the rates of joints, the angles at which those start."""
        return None

    def encodings(self) -> tuple[Observations, Actions]:
        """How its own observations and actions become a policy's."""
        space, size = self.action_space, self.observed
        seen = Part.reals(*np.outer([-np.inf, np.inf], np.ones(size)))
        if self.state_labels:
            seen = Part.label(self.state_labels, self.first_state)
        if isinstance(space, Discrete):
            return Observations([seen]), Actions([Part.label(space.size, space.start)])
        return Observations([seen]), Actions([Part.reals(*self.action_limits)])

    def table(self) -> EnvironmentTable:
        return EnvironmentTable(self, f"environments.{self.kernel}", pack(self.kernel_constants()))

    def settings(self) -> dict[str, Any]:
        """What its returns depend on, as far as that can be seen."""
        return constants_of(self)

    def in_task(self, horizon: int, low: Array, high: Array) -> Self:
        """This environment for episodes of that length, and parameters within those bounds."""
        return self

    def exclusive(self, horizon: int) -> AbstractContextManager[object]:
        """Held during a simulation."""
        return FREE

    def restarting(self) -> AbstractContextManager[Restarts | None]:
        """Held during a simulation whose `copies` should start again when their episodes end."""
        return FREE

    def watched(self, work: Callable[[], T], cancel: Callable[[], None]) -> Callable[[], T]:
        """What each thread of a simulation should call in place of `work`."""
        return work

    def check_executor(self, executor: Executor, horizon: int) -> None:  # noqa: B027
        """Raise ValueError if that executor's episodes would differ from the local ones."""

    def carried(self) -> Carried:
        """The numbers that it keeps from episode to episode, by name."""
        return {}

    def restore(self, carried: Carried, *, only_wrappers: bool = False) -> None:  # noqa: B027
        """Go back to what it once carried."""

    def starting_from(self, carried: Carried) -> AbstractContextManager[object]:
        """Held during an update, whose running statistics must be its own run's."""
        return FREE

    def held_still(self) -> AbstractContextManager[object]:
        """Held during an evaluation, which must change no running statistics."""
        return FREE

    def failure(self, status: int, rollout: int, step: int) -> BaseException:
        """The error for a status that its kernel returned."""
        return RuntimeError(
            f"the environment failed with status {status} at step {step} of rollout {rollout}."
        )
