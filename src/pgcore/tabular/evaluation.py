"""The exact values of a fixed policy."""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from .. import _checks as check
from .._checks import Array
from .mdp import MDP
from .tables import probabilities_of

MOST_SOLVED_DENSELY = 150


def evaluate_policy(mdp: MDP, policy: ArrayLike) -> Array:
    """The value of each state, (S,), under an action (S,) or probabilities (S, A) for each."""
    return chain_values(*chain_of(mdp, policy), mdp.discount)


def chain_of(mdp: MDP, policy: ArrayLike) -> tuple[Any, Array]:
    """The Markov chain, (S, S + 1) with the end last, and each state's expected reward."""
    check.instance("mdp", mdp, MDP, "an MDP")
    weights = probabilities_of(policy, mdp.n_states, mdp.n_actions).ravel()
    pairs = np.flatnonzero(weights)
    mix = scipy.sparse.csr_array(
        (weights[pairs], (pairs // mdp.n_actions, pairs)), shape=(mdp.n_states, len(weights))
    )
    return mix @ mdp._matrix(mdp._probabilities), np.asarray(mix @ mdp._rewards)


def chain_values(chain: Any, rewards: Array, discount: float) -> Array:
    """Solve V = r + γPV. At γ = 1, states that never end are worth 0 if they earn nothing."""
    solved = np.ones(len(rewards), np.bool_)
    if discount == 1:
        solved = ~_trapped(chain)
        if rewards[~solved].any():
            raise ValueError(
                f"the values are not finite at discount 1: from "
                f"{name_states(~solved & (rewards != 0))} "
                "the policy never ends, and goes on collecting rewards."
            )
    values = np.zeros(len(rewards))
    if rewards[solved].any():
        inner = chain[:, :-1] if solved.all() else chain[solved][:, np.flatnonzero(solved)]
        values[solved] = _solve(
            scipy.sparse.eye_array(inner.shape[0]) - discount * inner, rewards[solved]
        )
    return values


def name_states(marked: NDArray[np.bool_]) -> str:
    states = np.flatnonzero(marked)
    more = f" and {len(states) - 10:,} more" if len(states) > 10 else ""
    return f"state{'s' * (len(states) > 1)} {', '.join(map(str, states[:10]))}{more}"


def _trapped(chain: Any) -> NDArray[np.bool_]:
    """The states in classes that the chain never leaves."""
    from scipy.sparse.csgraph import connected_components

    count, labels = connected_components(chain[:, :-1], connection="strong")
    sources, targets = chain.nonzero()
    leaves = np.zeros(count, np.bool_)
    leaves[labels[sources][labels[sources] != np.append(labels, -1)[targets]]] = True
    return np.asarray(~leaves[labels])


def _solve(matrix: Any, right: Array) -> Array:
    from scipy.sparse.linalg import bicgstab, splu

    if len(right) <= MOST_SOLVED_DENSELY:
        return np.asarray(scipy.linalg.lu_solve(scipy.linalg.lu_factor(matrix.toarray()), right))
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
