"""Learned tables, and the policies that they suggest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array, Indices
from .transitions import SLACK


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """What a tabular method learned. An entry that was never visited is NaN."""

    values: Array
    """Of each state, (S,)."""
    visits: Indices
    """The returns or transitions behind each entry: (S, A) if there is a `q`, else (S,)."""
    q: Array | None = None
    """Of each state and action, (S, A)."""

    @property
    def policy(self) -> Indices:
        """The greedy one."""
        if self.q is None:
            raise ValueError("a policy needs a Q-table, and this method learns only values.")
        return greedy(self.q)

    def __repr__(self) -> str:
        seen = np.count_nonzero(~np.isnan(self.values))
        return f"<Table: {seen:,} of {len(self.values):,} states visited>"


def greedy(q: ArrayLike) -> Indices:
    """The first best action in each state, (S,). NaN, for untried, counts as the worst."""
    table = check.real_array("q", q)
    if table.ndim != 2 or not table.size:
        raise ValueError(f"q must have shape (S, A), got {table.shape}.")
    return np.asarray(np.where(np.isnan(table), -np.inf, table).argmax(axis=1))


def epsilon_greedy(q: ArrayLike, epsilon: float) -> Array:
    """The probabilities, (S, A), of acting greedily except for a random action with chance ε."""
    q = check.real_array("q", q)
    best, actions, epsilon = greedy(q), q.shape[1], check.fraction("epsilon", epsilon)
    return np.asarray((1 - epsilon) * (best[:, None] == np.arange(actions)) + epsilon / actions)


def probabilities_of(policy: Any, states: int, actions: int) -> Array:
    """A policy as (S, A), from that or from an action for each state."""
    table = check.finite_array("policy", policy)
    if table.shape == (states,):
        table, what = 1.0 * (table[:, None] == np.arange(actions)), f"be an action below {actions}"
        bad = ~table.any(axis=1)
    elif table.shape == (states, actions):
        bad = (table.min(axis=1) < 0) | (abs(table.sum(axis=1) - 1) > SLACK)
        what = "have probabilities that sum to 1"
    else:
        raise ValueError(
            f"policy must have shape ({states},) or ({states}, {actions}), got {table.shape}."
        )
    if bad.any():
        raise ValueError(f"policy must {what} in each state, but does not in state {bad.argmax()}.")
    return np.asarray(table / table.sum(axis=1, keepdims=True))
