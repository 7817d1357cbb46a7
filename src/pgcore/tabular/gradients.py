"""J, ∇J and F of a softmax policy on an MDP, by dynamic programming over the task's horizon."""

import numpy as np

from .. import _checks as check
from .._checks import Array
from ..closed_forms import Exact, solve
from ..policies import LinearSoftmax
from ..task import Task
from .mdp import MDP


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
