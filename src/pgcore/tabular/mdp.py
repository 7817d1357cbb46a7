"""A finite Markov decision process, stored in proportion to its transitions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Array, Indices
from .._kernels.layouts import Constants
from .._kernels.tabular.planning import Backups
from .._kernels.tabular.sampling import alias_table
from ..environments import Environment
from ..features import OneHot
from ..policies import LinearSoftmax
from ..simulation import Task
from .grids import read_grid
from .transitions import OwnTransitions, Transitions, from_arrays, from_toy_text, start_of


@dataclass(frozen=True, eq=False)
class Model:
    """Transitions as flat lists. Those of the pair s·A + a begin at `rows[s * A + a]`."""

    rows: NDArray[np.int32]
    successors: NDArray[np.int32]  # where S is the end
    probabilities: Array
    paid: Array
    rewards: Array  # expected of each pair

    def __post_init__(self) -> None:
        vars(self).update({name: check.read_only(x) for name, x in vars(self).items()})

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.rows, self.successors, self.probabilities, self.paid, self.rewards)

    @cached_property
    def pairs(self) -> Indices:
        """That of each transition."""
        return np.arange(len(self.rewards)).repeat(np.diff(self.rows))


class MDP(Environment):
    """S states and A actions.

    `transitions` is (S, A, S), or (S·A, S) with row s·A + a, dense or sparse; or it is a list
    with a sparse (S, S) for each action. `rewards` is per state (S,), per action (S, A), or per
    transition in the form of `transitions`. `start` is a state or a distribution over them, by
    default uniform over those that are not terminal.

    `terminal` lists states, or marks them, where an episode ends. Such a state pays its own reward
    once if rewards are per state, and is otherwise worth 0.

    An MDP is read-only; `replace` makes a changed copy.
    """

    kernel = "mdp"
    states, stochastic, terminates = 1, True, True
    model: Model
    n_states: int
    n_actions: int
    discount: float
    start: Array
    terminal: NDArray[np.bool_]
    layout: NDArray[np.str_] | None = None
    """For a grid, its symbols. The states are the cells other than walls, row by row."""

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        *,
        discount: float = 1.0,
        terminal: ArrayLike = (),
        start: ArrayLike | None = None,
    ) -> None:
        self._build(from_arrays(transitions, rewards, terminal, start), discount)

    @classmethod
    def from_gymnasium(cls, env: Any, *, discount: float = 1.0) -> Self:
        """From a toy-text environment, or its name. Its time limit is not part of the MDP."""
        return cls.of_transitions(from_toy_text(env), discount)

    @classmethod
    def from_grid(
        cls,
        text: str | Iterable[Any],
        *,
        step_reward: float = -0.04,
        slip: float = 0.1,
        exits: Mapping[str, float] | None = None,
        cliff_reward: float = -100.0,
        discount: float = 1.0,
    ) -> Self:
        """From rows of `.` floor, `#` wall, `S` start, `C` cliff and exits, by default + − and G.

        `exits` maps symbols to their rewards, by default 1, −1 and 0. Actions 0 to 3 go up, right,
        down and left, and veer to each side with chance `slip`. A cliff leads back to the start.

        FrozenLake's maps can be read too, as text or as a list of rows: `F` is floor, and by
        default a hole `H` is an exit that pays 0, and `G` one that pays 1.
        """
        layout, transitions = read_grid(text, step_reward, slip, exits, cliff_reward)
        self = cls.of_transitions(transitions, discount)
        vars(self)["layout"] = check.read_only(layout)
        return self

    def replace(
        self,
        *,
        start: ArrayLike | None = None,
        discount: float | None = None,
        rewards: ArrayLike | None = None,
    ) -> Self:
        """A copy with another start, discount, or expected reward for each pair, (S, A)."""
        changes: dict[str, Any] = {}
        if start is not None:
            changes["start"] = start_of(start, self.terminal)
        if discount is not None:
            changes["discount"] = check.fraction("discount", discount)
        if rewards is not None:
            given = check.shaped("rewards", rewards, self.rewards.shape)
            skipped = self.terminal & ~self.rewards.any(axis=1)  # no transition leads there
            if given[skipped].any():
                raise ValueError("rewards must stay 0 in the terminal states that pay nothing.")
            paid = self.model.paid + (given - self.rewards).ravel()[self.model.pairs]
            changes["model"] = replace(self.model, paid=paid, rewards=given.flatten())
        copy = type(self).__new__(type(self))
        copy.__setstate__(self.__getstate__() | changes)
        return copy

    @classmethod
    def of_transitions(cls, transitions: Transitions, discount: float) -> Self:
        """:meta private:"""
        return cls.__new__(cls)._build(transitions, discount)

    def _build(self, transitions: Transitions, discount: float) -> Self:
        rows, successors, probabilities, paid = transitions.by_row()
        rewards = np.add.reduceat(probabilities * paid, rows[:-1])
        self.__setstate__(
            {
                "model": Model(rows, successors, probabilities, paid, rewards),
                "n_states": len(transitions.start),
                "n_actions": transitions.actions,
                "discount": check.fraction("discount", discount),
                "start": transitions.start,
                "terminal": transitions.terminal,
            }
        )
        return self

    @property
    def choices(self) -> int:
        return self.n_actions

    @property
    def rewards(self) -> Array:
        """The expected reward of each state and action, (S, A)."""
        return check.read_only(self.model.rewards.reshape(self.n_states, -1))

    @property
    def transitions(self) -> Any:
        """Sparse (S·A, S). What a row lacks of 1 is its chance of ending the episode."""
        entries: Any = self.model.probabilities, self.model.successors, self.model.rows
        shape = len(self.model.rewards), self.n_states + 1
        matrix = OwnTransitions(scipy.sparse.csr_array(entries, shape, copy=True)[:, :-1])
        matrix.sum_duplicates()  # or SciPy would try to, in place
        matrix.data.flags.writeable = False
        return matrix

    def q_values(self, values: ArrayLike) -> Array:
        """The reward plus the discounted value of what follows, (S, A)."""
        return self.backups().q_values(
            np.append(check.shaped("values", values, (self.n_states,)), 0)
        )

    def task(self, horizon: int = 1000, **options: Any) -> Task:
        """For gradient methods: a softmax with a preference `theta[a * S + s]` for each pair."""
        policy = LinearSoftmax(1, self.n_actions, features=OneHot(self.n_states))
        return Task(self, policy, horizon, **options)

    @property
    def state_labels(self) -> int:  # type: ignore[override]
        return self.n_states

    def kernel_constants(self) -> Constants:
        return [self.n_states, self.n_actions, *(array.ctypes.data for array in self._aliases)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_aliases"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            vars(self)[name] = check.read_only(value) if isinstance(value, np.ndarray) else value

    def __setattr__(self, name: str, value: Any) -> None:
        if name in (*MDP.__annotations__, "rewards", "transitions"):
            raise AttributeError(f"an MDP's {name} is read-only; mdp.replace makes a changed copy.")
        super().__setattr__(name, value)

    def settings(self) -> dict[str, Any]:
        transitions = {"rows": self.model.rows, "successors": self.model.successors}
        transitions |= {"probabilities": self.model.probabilities}  # type: ignore[dict-item]
        return {"transitions": transitions, "rewards": self.model.paid, "start": self.start}

    def __repr__(self) -> str:
        return (
            f"<MDP: {self.n_states:,} states, {self.n_actions} actions, discount {self.discount}>"
        )

    def backups(self, discount: float | None = None) -> Backups:
        """:meta private:"""
        model = self.model
        arrays = model.rows, model.successors, model.probabilities, model.rewards
        return Backups(*arrays, self.discount if discount is None else discount, self.n_actions)

    @cached_property
    def _aliases(self) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
        starts = np.flatnonzero(self.start).astype(np.int32)
        rows = np.append(self.model.rows, self.model.rows[-1] + len(starts)).astype(np.int32)
        table = alias_table(
            rows,
            np.append(self.model.successors, starts),
            np.append(self.model.probabilities, self.start[starts]),
            np.append(self.model.paid, np.zeros(len(starts))),
        )
        return rows, np.frombuffer(table, np.uint8)
