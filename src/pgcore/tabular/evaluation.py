"""The exact values of a fixed policy."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import lapack

from .._base import checks as check
from .._base.checks import Array, Indices
from .._kernels.tabular.graphs import spread_back
from .mdp import MDP
from .tables import probabilities_of

MOST_SOLVED_DENSELY = 150
MOST_STEPS = 1e13  # expected of an episode; beyond, rounding swamps its chance of ending


class Chain(NamedTuple):
    """A Markov chain's transitions, where S is the end, and each state's expected reward."""

    states: Indices
    successors: Indices
    probabilities: Array
    rewards: Array


def evaluate_policy(mdp: MDP, policy: ArrayLike) -> Array:
    """The value of each state, (S,), under an action (S,) or probabilities (S, A) for each."""
    check.instance("mdp", mdp, MDP, "an MDP")
    return policy_values(mdp, probabilities_of(policy, mdp.n_states, mdp.n_actions))


def policy_values(mdp: MDP, weights: NDArray[Any]) -> Array:
    chances = weights.ravel()[mdp.model.pairs] * mdp.model.probabilities
    rewards = (weights * mdp.model.rewards.reshape(weights.shape)).sum(axis=1)
    chain = Chain(
        mdp.model.pairs // mdp.n_actions, mdp.model.successors.astype(np.int64), chances, rewards
    )
    return chain_values(chain, mdp.discount)


def chain_values(chain: Chain, discount: float) -> Array:
    """Solve V = r + γPV. A state that can never earn anything is worth 0, even without an end."""
    rewards, size, possible = chain.rewards, len(chain.rewards), chain.probabilities.nonzero()
    states, successors = chain.states[possible], chain.successors[possible]
    earning = spread_back(states, successors, 1, np.append(rewards == 0, True))[0] >= 0
    if discount == 1:
        trapped = spread_back(states, successors, 1, earning)[0][:size] < 0
        if trapped.any():
            raise ValueError(
                f"the values are not finite at discount 1: from "
                f"{name_states(trapped & (rewards != 0))} "
                "the policy never ends, and goes on collecting rewards."
            )
    inner = earning[successors]
    entries = -discount * chain.probabilities[possible][inner], (states[inner], successors[inner])
    values = _solve(entries, rewards) if rewards.any() else np.zeros(size)
    if not abs(values).max() / MOST_STEPS <= abs(rewards).max():
        raise ValueError("the values are too large to compute; an end may be too unlikely.")
    return values


def name_states(marked: NDArray[np.bool_]) -> str:
    states = np.flatnonzero(marked)
    more = f" and {len(states) - 10:,} more" if len(states) > 10 else ""
    return f"state{'s' * (len(states) > 1)} {', '.join(map(str, states[:10]))}{more}"


def _solve(entries: tuple[Array, tuple[Any, Any]], right: Array) -> Array:
    """For the identity plus a matrix with these entries."""
    size, (values, (rows, columns)) = len(right), entries
    if size <= MOST_SOLVED_DENSELY:
        dense = np.bincount(rows * size + columns, values, size * size).reshape(size, size)
        *_, solution, singular = lapack.dgesv(dense + np.eye(size), right)
        return np.full(size, np.inf) if singular else np.asarray(solution)
    matrix = scipy.sparse.csr_array(entries, shape=(size, size)) + scipy.sparse.eye_array(size)
    # A well-mixed chain would fill an LU factor densely, but is just what iteration solves quickly.
    found = _iterate(matrix, right, 100)
    if found is None and _is_well_mixed(matrix):  # with some slow part, such as a corridor
        found = _iterate(matrix, right, size)
    return _factorise(matrix, right) if found is None else found


def _factorise(matrix: Any, right: Array) -> Array:
    from scipy.sparse.linalg import splu

    try:
        return np.asarray(splu(matrix.tocsc()).solve(right))
    except RuntimeError:  # it is singular
        return np.full(len(right), np.inf)


@np.errstate(all="ignore")
def _iterate(matrix: Any, right: Array, most: int) -> Array | None:
    from scipy.sparse.linalg import bicgstab

    x, residual = np.zeros(len(right)), right
    for _ in range(4):  # each round refines the last
        size = abs(residual).max()
        change, failed = bicgstab(matrix, residual / size, rtol=1e-10, maxiter=most)
        x = x + size * change
        if failed > 0 or not check.all_finite(x):
            return None
        residual = right - matrix @ x
        if abs(residual).max() <= 4e-15 * max(abs(right).max(), abs(x).max()):
            return np.asarray(x)
    return None


def _is_well_mixed(matrix: Any) -> bool:
    """Whether no numbering brings neighbours as close together as they are on a grid."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    places, (rows, columns) = reverse_cuthill_mckee(matrix).argsort(), matrix.nonzero()
    return bool(np.median(abs(places[rows] - places[columns])) > 3 * len(places) ** 0.5)
