"""The return, ∇J and F of a softmax policy on an MDP, by dynamic programming."""

import numpy as np

from .. import _checks as check
from .._checks import Array
from .._exact_returns import exact_returns
from ..closed_forms import Exact, solve
from ..features import OneHot
from ..policies import LinearSoftmax, MLPSoftmax
from ..task import Task
from .mdp import MDP


@exact_returns.register
def _returns(mdp: MDP, task: Task, thetas: Array, explore: bool) -> Array | None:
    model, returns, previous = mdp._backups(task.discount), np.empty(len(thetas)), np.empty(0)
    for i, theta in enumerate(thetas):
        try:
            policy = _probabilities(mdp, task, theta, explore)
        except ValueError:  # the features do not cover every state, though episodes may not mind
            return None
        # Along a learning curve, the greedy policy seldom changes.
        same, previous = np.array_equal(policy, previous), policy
        returns[i] = (
            returns[i - 1] if same else model.expected_return(policy, mdp.start, task.horizon)
        )
    return returns


def _probabilities(mdp: MDP, task: Task, theta: Array, explore: bool) -> Array:
    """Of each action in each state, (S, A)."""
    policy = task.policy
    assert isinstance(policy, LinearSoftmax | MLPSoftmax)
    if isinstance(policy, LinearSoftmax) and policy.features == OneHot(mdp.n_states):
        logits = theta.reshape(mdp.n_actions, -1).T.copy()  # the kernel would take S² steps
    else:
        logits = policy._logits(theta, np.arange(mdp.n_states)[:, None])
    if not explore:
        return np.asarray(logits.argmax(axis=1)[:, None] == np.arange(mdp.n_actions), np.float64)
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


@solve.register
def _softmax(mdp: MDP, task: Task, theta: Array) -> Exact:
    policy, states = task.policy, np.arange(mdp.n_states)[:, None]
    if not isinstance(policy, LinearSoftmax):
        raise ValueError("task has no closed form unless its policy is a LinearSoftmax.")
    check.fits("The visits over this horizon", 8 * task.horizon * mdp.n_states)
    pi, features = policy.probabilities(theta, states), policy.features(states)
    transitions, rewards = mdp.transitions, mdp.rewards
    visits = [mdp.start]
    for _ in range(task.horizon - 1):
        visits.append(transitions.T @ (visits[-1][:, None] * pi).ravel())

    values, by_logit = np.zeros(mdp.n_states), np.zeros_like(pi)
    for chance in reversed(visits):
        q = rewards + task.discount * (transitions @ values).reshape(pi.shape)
        values = (pi * q).sum(axis=1)
        by_logit = task.discount * by_logit + chance[:, None] * pi * (q - values[:, None])

    total, actions = np.sum(visits, axis=0), range(mdp.n_actions)
    weights = total[:, None, None] * pi[:, :, None] * (np.eye(mdp.n_actions) - pi[:, None])
    fisher = np.block(
        [[features.T * weights[:, a, b] @ features for b in actions] for a in actions]
    )
    return Exact(float(mdp.start @ values), (by_logit.T @ features).ravel(), fisher)
