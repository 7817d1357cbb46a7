"""The interface that every method of learning meets."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._base.checks import Array, Shape
from .._base.compute import Compute
from .._base.settings import Settings, constants_of, describe
from ..episodes import Episodes
from ..estimators import Estimate
from ..policies import Policy
from ..simulation import Proposal, Task

State: TypeAlias = dict[str, Any]  # "theta", and any other arrays, numbers or `Episodes`
Figures: TypeAlias = dict[str, float]


class Witness(NamedTuple):
    """Episodes that earned `mean_return`, and will again as long as the state can be trusted."""

    proposal: Proposal
    mean_return: float
    tolerance: float = 0.0


class Update(NamedTuple):
    """The result of `Method.update`, of which a user's method gives the first two."""

    state: State
    figures: Figures
    estimate: Estimate | None = None
    witness: Witness | None = None


class Method(ABC):
    """A way to learn: `init` once, and then `propose` and `update` in turn.

    Whatever it must remember goes in the state, and nothing in the method itself, since one method
    serves many runs. A state is a dict with the parameters under "theta", (d,). Its other entries
    are arrays, numbers or `Episodes`, so that it can be saved. Take all randomness from `rng`.
    """

    remembers_returns = False
    """Whether the state would mislead it on a changed problem. If so, a run that is loaded on a
    user's simulator repeats its last batch, and calls `forget` if the returns differ."""

    def init(self, task: Task, theta: Array) -> State:
        """The first state, for a start at θ (d,). Raise here if the task does not suit."""
        return {"theta": theta}

    @abstractmethod
    def propose(self, task: Task, state: State, rng: np.random.Generator) -> Proposal:
        """The episodes for the next update. What it writes in `state` reaches `update`."""

    @abstractmethod
    def update(
        self, task: Task, state: State, episodes: Episodes, rng: np.random.Generator
    ) -> tuple[State, Figures] | Update:
        """The next state, and a dict of numbers for the log.

        Under ask and tell, episodes that were lost are missing from the batch.
        """

    def forget(self, task: Task, state: State, repeated: Episodes) -> State:
        """The state to go on with, once the `repeated` episodes have shown the problem changed."""
        return self.init(task, state["theta"])

    # For the rest of pgcore.

    def description(self) -> Settings:
        """What a saved run must have been made with.

        :meta private:
        """
        return {"method": type(self).__name__} | describe("method", constants_of(self))

    def best_theta(self, state: State) -> Array:
        """For the run's agent.

        :meta private:
        """
        return np.asarray(state["theta"])

    def lend(self, state: State) -> State:
        """The state that one update's `propose` and `update` get.

        :meta private:
        """
        return state

    def parts(self) -> Sequence[object]:
        """The objects that must keep no state.

        :meta private:
        """
        return [self]

    def state_shapes(self, task: Task) -> dict[str, Shape]:
        """Of the arrays that every state has after an update, to check a saved file by.

        :meta private:
        """
        return {}

    def shortcut(self, task: Task) -> "Shortcut | None":
        """:meta private:"""
        return None


class Shortcut(ABC):
    """Simulates and updates in one go, for several runs at once, without keeping the episodes."""

    episodes: int  # in an update
    together: int  # the most runs to give it

    @abstractmethod
    def advance(
        self, task: Task, states: list[State], keys: list[int], compute: Compute
    ) -> list[Update]:
        """Its figures include the "episodes", the "steps" and the "return"."""


def noise_figures(policy: Policy, theta: Array) -> Figures:
    """The mean σ of a Gaussian policy."""
    if policy.discrete:
        return {}
    return {"sigma": policy.distribution.mean_sigma(theta[policy.n_weights :])}
