"""A first policy for an undiscounted MDP, under which every value is finite.

Policy iteration can only improve on it. If it ever reaches a policy that never ends and earns
something, the optimum is infinite, and evaluating that policy says where.
"""

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Indices
from .._kernels.tabular.graphs import spread_back
from .evaluation import name_states
from .mdp import MDP


def ending_policy(mdp: MDP) -> Indices:
    """Rest for nothing where that is possible, and elsewhere head for a rest or the end."""
    pairs = mdp.model.pairs
    successors = mdp.model.successors.astype(np.int64)
    actions = mdp.n_actions
    free = _free_for_ever(mdp, successors)
    resting = free.any(axis=1)
    distances = spread_back(pairs, successors, actions, np.append(~resting, False))[0]
    if distances.min() < 0:
        raise ValueError(
            f"the values are not finite at discount 1: from {name_states(distances[:-1] < 0)} "
            "no policy ends or stops collecting rewards."
        )
    nearer = mdp.model.probabilities * (distances[successors] < distances[pairs // actions])
    progress = np.add.reduceat(nearer, mdp.model.rows[:-1]).reshape(free.shape)
    return np.asarray(np.where(resting, free.argmax(axis=1), progress.argmax(axis=1)))


def _free_for_ever(mdp: MDP, successors: Indices) -> NDArray[np.bool_]:
    """The actions, (S, A), that earn nothing and lead only to states that have such actions."""
    free = (mdp.model.rewards == 0).reshape(mdp.n_states, -1)
    own, needed = free.ravel()[mdp.model.pairs], np.append(free.sum(axis=1), 1)
    _, spoiled = spread_back(mdp.model.pairs[own], successors[own], mdp.n_actions, needed)
    return np.asarray(free & ~spoiled[: free.size].reshape(free.shape))
