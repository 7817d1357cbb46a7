"""A first policy for an undiscounted MDP, under which every value is finite.

Policy iteration can only improve on it. If it ever reaches a policy that never ends and earns
something, the optimum is infinite, and evaluating that policy says where.
"""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from .._checks import Indices
from .evaluation import name_states
from .mdp import MDP


def ending_policy(mdp: MDP) -> Indices:
    """Rest for nothing where that is possible, and elsewhere head for a rest or the end."""
    from scipy.sparse.csgraph import dijkstra

    matrix, (states, actions) = mdp._matrix(mdp._probabilities), (mdp.n_states, mdp.n_actions)
    free = _free_for_ever(mdp, matrix)
    resting = free.any(axis=1)
    pairs, successors = matrix.nonzero()
    edges = np.ones(len(pairs)), (successors, pairs // actions)
    backwards = scipy.sparse.csr_array(edges, shape=(states + 1, states + 1))
    targets = np.append(np.flatnonzero(resting), states)
    distances = dijkstra(backwards, indices=targets, unweighted=True, min_only=True)
    if np.isinf(distances).any():
        raise ValueError(
            f"the values are not finite at discount 1: from "
            f"{name_states(np.isinf(distances[:-1]))} "
            "no policy ends or stops collecting rewards."
        )
    nearer = matrix.data * (
        distances[matrix.indices] < distances[:-1].repeat(actions).repeat(np.diff(matrix.indptr))
    )
    progress = np.add.reduceat(nearer, matrix.indptr[:-1]).reshape(states, actions)
    return np.asarray(np.where(resting, free.argmax(axis=1), progress.argmax(axis=1)))


def _free_for_ever(mdp: MDP, matrix: Any) -> NDArray[np.bool_]:
    """The actions, (S, A), that earn nothing and lead only to states that have such actions."""
    free, into = (mdp._rewards == 0).reshape(mdp.n_states, -1), matrix.tocsc()
    resting = free.any(axis=1)
    lost = np.flatnonzero(~resting)
    while len(lost):
        pairs = into[:, lost].indices
        free.flat[pairs] = False
        touched = np.unique(pairs // mdp.n_actions)
        lost = touched[resting[touched] & ~free[touched].any(axis=1)]
        resting[lost] = False
    return np.asarray(free)
