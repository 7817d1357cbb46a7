"""The exact return of a softmax policy on an MDP, by dynamic programming."""

import numpy as np

from .._base.checks import Array
from ..features import OneHot
from ..policies import Policy
from ..policies.distributions import softmax
from ..simulation.exact import exact_returns
from ..simulation.loop import Loop
from .mdp import MDP


@exact_returns.register
def _returns(mdp: MDP, loop: Loop, thetas: Array, explore: bool) -> Array | None:
    model, returns, previous = mdp.backups(loop.discount), np.empty(len(thetas)), np.empty(0)
    for i, theta in enumerate(thetas):
        try:
            policy = _probabilities(mdp, loop, theta, explore)
        except ValueError:  # the features do not cover every state, though episodes may not mind
            return None
        # Along a learning curve, the greedy policy seldom changes.
        same, previous = np.array_equal(policy, previous), policy
        returns[i] = (
            returns[i - 1] if same else model.expected_return(policy, mdp.start, loop.horizon)
        )
    return returns


def _probabilities(mdp: MDP, loop: Loop, theta: Array, explore: bool) -> Array:
    """Of each action in each state, (S, A)."""
    if is_table(mdp, loop.policy):
        logits = theta.reshape(mdp.n_actions, -1).T.copy()  # the kernel would take S² steps
    else:
        logits = loop.policy.outputs_at(theta, np.arange(mdp.n_states)[:, None])
    if explore:
        return softmax(logits)
    return np.asarray(logits.argmax(axis=1)[:, None] == np.arange(mdp.n_actions), np.float64)


def is_table(mdp: MDP, policy: Policy) -> bool:
    """Whether θ has a preference for each pair, as in `MDP.task`."""
    one_hot = getattr(policy, "features", None) == OneHot(mdp.n_states)
    return one_hot and bool(policy.linear)
