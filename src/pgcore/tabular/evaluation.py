"""The exact values of a fixed policy."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import lapack

from .. import _checks as check
from .._checks import Array, Indices
from .._kernels.tabular.graphs import spread_back
from .mdp import MDP
from .tables import probabilities_of

MOST_SOLVED_DENSELY = 150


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
    chances = weights.ravel()[mdp._pairs] * mdp._probabilities
    rewards = (weights * mdp._rewards.reshape(weights.shape)).sum(axis=1)
    chain = Chain(mdp._pairs // mdp.n_actions, mdp._successors.astype(np.int64), chances, rewards)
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
    return _solve(entries, rewards) if rewards.any() else np.zeros(size)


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
        if singular:
            raise ValueError("the values are too large to represent, since an end is so unlikely.")
        return np.asarray(solution)
    from scipy.sparse.linalg import bicgstab, splu

    matrix = scipy.sparse.csr_array(entries, shape=(size, size)) + scipy.sparse.eye_array(size)
    # A well-mixed chain would fill an LU factor densely, but is just what iteration solves quickly.
    scale, x = abs(right).max(), np.zeros(len(right))
    with np.errstate(all="ignore"):
        for _ in range(3):  # each round refines the last
            residual = right - matrix @ x
            if abs(residual).max() <= 4e-15 * max(scale, abs(x).max()):
                return x
            size = abs(residual).max()
            change, failed = bicgstab(matrix, residual / size, rtol=1e-10, maxiter=100)
            if failed > 0 or not np.isfinite(change).all():
                break
            x = x + size * change
    return np.asarray(splu(matrix.tocsc()).solve(right))
