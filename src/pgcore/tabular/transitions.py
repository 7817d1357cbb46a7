"""An MDP's transitions as flat lists, from the forms in which users have them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Array

SLACK = 1e-5  # in a sum of probabilities, enough for float32


class OwnTransitions(scipy.sparse.csr_array):
    """An MDP's own, in which a terminal state has no transitions even if it pays."""


class Transitions(NamedTuple):
    """Entry i leads from the pair `rows[i]` = s·A + a to `successors[i]`, where S is the end."""

    actions: int
    rows: NDArray[Any]
    successors: NDArray[Any]
    probabilities: Array
    rewards: Array
    terminal: NDArray[np.bool_]
    last_rewards: Array  # what each terminal state pays
    start: Array

    def by_row(self) -> tuple[NDArray[np.int32], NDArray[np.int32], Array, Array]:
        """Checked, normalised and sorted by row: where each row starts, and the three lists."""
        states, actions = len(self.terminal), self.actions
        kept = (self.probabilities != 0) & ~self.terminal[self.rows // actions]
        last = np.flatnonzero(self.terminal.repeat(actions))
        rows = np.append(self.rows[kept], last)
        successors = np.append(self.successors[kept], np.full(len(last), states)).astype(np.int32)
        probabilities = np.append(self.probabilities[kept], np.ones(len(last)))
        rewards = np.append(self.rewards[kept], self.last_rewards[last // actions])
        # A terminal state that pays nothing need not be visited.
        successors[np.append(self.terminal & (self.last_rewards == 0), False)[successors]] = states

        def refuse(bad: NDArray[Any], row: NDArray[Any] | range, what: str, values: Array) -> None:
            if bad.any():
                state, action = divmod(int(row[int(bad.argmax())]), actions)
                raise ValueError(
                    f"{what}, got {values[bad][0]:.7g} in state {state}, action {action}."
                )

        refuse(~(probabilities >= 0), rows, "probabilities must be from 0 to 1", probabilities)
        refuse(~np.isfinite(rewards), rows, "rewards must be finite", rewards)
        sums = np.bincount(rows, probabilities, states * actions).astype(np.float64)
        what = "unless terminal= lists a state, its probabilities must sum to 1"
        refuse(abs(sums - 1) > SLACK, range(len(sums)), what, sums)
        order = np.argsort(rows, kind="stable")
        starts = np.append(0, np.bincount(rows).cumsum()).astype(np.int32)
        return starts, successors[order], (probabilities / sums[rows])[order], rewards[order]


def from_arrays(
    transitions: Any, rewards: Any, terminal: ArrayLike, start: ArrayLike | None
) -> Transitions:
    matrix, shape = _sparse("transitions", _array("transitions", transitions))
    states = shape[-1] if shape else 0
    if not (
        states
        and matrix.shape[0]
        and matrix.shape[0] % states == 0
        and (len(shape) == 2 or (len(shape) == 3 and shape[0] == states))
    ):
        raise ValueError(f"transitions must have shape (S, A, S) or (S·A, S), got {shape}.")
    actions = matrix.shape[0] // states
    check.integer(
        "the size of transitions", max(matrix.nnz, matrix.shape[0]), 1, check.MAX_TRANSITIONS
    )
    rows, successors, last_rewards = matrix.row, matrix.col, np.zeros(states)
    by_action = _per_action(transitions) and isinstance(rewards, list | tuple)
    given = _array("rewards", rewards)
    if by_action and not _is_sparse(given) and given.shape == (actions, states, states):
        given = given.transpose(1, 0, 2)
    if _is_sparse(given) and given.shape in {(states,), (states, actions)} - {matrix.shape}:
        given = check.real_array("rewards", given.toarray())
    elif _is_sparse(given) and given.shape == (states, actions, states):
        given = given.reshape(matrix.shape)
    if _is_sparse(given) and given.shape == matrix.shape:
        paid = check.real_array("rewards", scipy.sparse.csr_array(given)[rows, successors]).ravel()
    elif _is_sparse(given):
        raise ValueError(f"sparse rewards must have shape {matrix.shape}, got {given.shape}.")
    elif given.shape == (states,):
        paid, last_rewards = given[rows // actions], given
    elif given.shape in ((states, actions), (states * actions,)):
        paid = given.ravel()[rows]
    elif given.shape in ((states, actions, states), matrix.shape):
        paid = given.reshape(matrix.shape)[rows, successors]
    else:
        raise ValueError(
            f"rewards must have shape ({states},), ({states}, {actions}) or {shape}, "
            f"got {given.shape}."
        )

    ends = _marked(terminal, states)
    own = isinstance(transitions, OwnTransitions) and given.shape == (states, actions)
    if own and (paying := ends & given.any(axis=1)).any():
        raise ValueError(
            f"terminal state {paying.argmax()} has rewards but no transitions, so it would no "
            "longer pay them. To change an MDP, use its replace method."
        )
    # A state that only ever stays put, for nothing, is the usual way to write an end.
    stays = (successors == rows // actions) & (paid == 0)
    staying = np.bincount(rows[stays], matrix.data[stays], states * actions).reshape(
        states, actions
    )
    other = np.bincount(rows[~stays & (matrix.data != 0)] // actions, minlength=states)
    ends |= (abs(staying - 1) <= SLACK).all(axis=1) & (other == 0)
    return Transitions(
        actions, rows, successors, matrix.data, paid, ends, last_rewards, start_of(start, ends)
    )


def from_toy_text(env: Any) -> Transitions:
    import gymnasium

    from ..environments.gymnasium_stack import is_neutral, layers_of

    env = gymnasium.make(env) if isinstance(env, str) else env
    *wrappers, core = layers_of(env)
    # A class that knows nothing of the table may change anything in the methods that it overrides.
    unaware = [type(layer) for layer in wrappers if not is_neutral(layer)]
    lineage = type(core).__mro__
    base = next((x for x in lineage if x.__module__.startswith("gymnasium.envs.")), type(core))
    causes = [
        kind.__name__
        for kind, usual in [*((x, gymnasium.Wrapper) for x in unaware), (type(core), base)]
        if any(
            getattr(kind, name, None) is not getattr(usual, name, None)
            for name in ("step", "reset")
        )
    ]
    causes += ["fickle_passenger"] if getattr(core, "fickle_passenger", False) else []
    if causes:
        raise ValueError(
            f"env must behave as its table `P` says, but {causes[0]} changes that. Give the bare "
            "environment, and make your changes to the MDP with its replace method."
        )
    if not hasattr(core, "P"):
        raise ValueError(
            f"env must list its transitions in `P`, as toy-text ones do; {env} does not."
        )
    states, actions = len(core.P), len(core.P[0])
    rows, probabilities, successors, rewards, ended = np.array(
        [
            (s * actions + a, *entry)
            for s in range(states)
            for a in range(actions)
            for entry in core.P[s][a]
        ],
        dtype=np.float64,
    ).T
    if successors.min() < 0 or successors.max() >= states:
        raise ValueError(f"env must lead only to states from 0 to {states - 1}.")
    terminal = np.zeros(states, np.bool_)
    return Transitions(
        actions, rows.astype(np.int64), np.where(ended, states, successors).astype(np.int64),
        probabilities, rewards, terminal, np.zeros(states),
        start_of(getattr(core, "initial_state_distrib", None), terminal),
    )  # fmt: skip


def start_of(start: ArrayLike | None, terminal: NDArray[np.bool_]) -> Array:
    states = len(terminal)
    if start is None:
        weights = np.ones(states) if terminal.all() else 1.0 - terminal
    elif (given := check.real_array("start", start)).ndim == 0:
        weights = 1.0 * (np.arange(states) == check.integer("start", start, 0, states - 1))
    else:
        weights = check.shaped("start", given, (states,))
        if weights.min() < 0 or abs(weights.sum() - 1) > SLACK:
            raise ValueError("start must be a state, or probabilities that sum to 1.")
    return np.asarray(weights / weights.sum())


def _is_sparse(value: Any) -> bool:
    return scipy.sparse.issparse(value)


def _per_action(value: Any) -> bool:
    """Whether it lists a sparse matrix for each action."""
    objects = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == object
    return (objects or isinstance(value, list | tuple)) and any(map(_is_sparse, value))


def _array(name: str, value: Any) -> Any:
    """Dense or sparse. A sparse matrix for each action becomes (S·A, S)."""
    if _is_sparse(value):
        return value
    value = list(value) if isinstance(value, Iterator) else value
    if not _per_action(value):
        return check.real_array(name, value)
    matrices = [scipy.sparse.coo_array(matrix) for matrix in value]
    states = matrices[0].shape[-1]
    if any(matrix.shape != (states, states) for matrix in matrices):
        raise ValueError(f"{name} must have an (S, S) matrix for each action, got {value!r}.")
    return scipy.sparse.hstack(matrices, "coo").reshape((-1, states))


def _sparse(name: str, dense: Any) -> tuple[Any, tuple[int, ...]]:
    if _is_sparse(dense):
        matrix = scipy.sparse.coo_array(dense).reshape((-1, dense.shape[-1]))
        matrix = scipy.sparse.coo_array(
            (check.real_array(name, matrix.data), matrix.coords), matrix.shape
        )
        return matrix, dense.shape
    usable = dense.ndim in (2, 3) and dense.size
    return scipy.sparse.coo_array(
        dense.reshape(-1, dense.shape[-1]) if usable else (0, 0)
    ), dense.shape


def _marked(terminal: ArrayLike, states: int) -> NDArray[np.bool_]:
    listed = list(terminal) if isinstance(terminal, set | frozenset | Iterator) else terminal
    check.real_array("terminal", listed)
    given = np.atleast_1d(np.asarray(listed).tolist())  # as numbers or as bools, never as objects
    if given.dtype == np.bool_ and given.shape == (states,):
        return given.copy()
    if (
        given.dtype == np.bool_
        or not np.isin(given, np.arange(states)).all()
        or len(set(given.flat)) < given.size
    ):
        raise ValueError(
            f"terminal must list distinct states below {states}, or be a bool for each state."
        )
    return np.isin(np.arange(states), given)
