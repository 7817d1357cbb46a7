"""J, ∇J and F in closed form, to check estimators against."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array
from .._base.errors import DivergenceError
from ..environments import LQR
from ..features import Raw
from ..policies import LinearGaussian, LinearSoftmax
from ..simulation import Task
from ..tabular import MDP


@dataclass(frozen=True, eq=False)
class Exact:
    """The truth about a task at some θ, with the policy's noise on."""

    value: float
    """J."""
    gradient: Array
    """∇J, (d,)."""
    fisher: Array
    """F = E[Σ_t ψ_t ψ_tᵀ], (d, d)."""

    @property
    def natural_gradient(self) -> Array:
        """F⁻¹∇J, of least norm if F is singular."""
        return np.asarray(scipy.linalg.pinvh(self.fisher, rtol=1e-12) @ self.gradient)


def exact(task: Task, theta: ArrayLike) -> Exact:
    """J, ∇J and F for a regulator under `LinearGaussian`, or an MDP under `LinearSoftmax`."""
    check.instance("task", task, Task, "a Task")
    task.policy.distribution.require_score()
    check.fits("The Fisher matrix of this many parameters", 16 * task.n_parameters**2)
    with np.errstate(over="ignore", invalid="ignore"):
        result = _solve(task, check.parameters(theta, task.n_parameters))
    if not all(check.all_finite(np.asarray(part)) for part in vars(result).values()):
        raise DivergenceError("the return at theta is too large to represent.")
    return result


def _solve(task: Task, theta: Array) -> Exact:
    if isinstance(task.environment, LQR):
        return _regulator(task.environment, task, theta)
    if isinstance(task.environment, MDP):
        return _softmax(task.environment, task, theta)
    raise ValueError(f"task has no closed form, since it is on {type(task.environment).__name__}.")


def _regulator(lqr: LQR, task: Task, theta: Array) -> Exact:
    """Second moments Σ_t of the state go forward in time, and the cost to go xᵀP_t x goes back."""
    policy, gamma = task.policy, task.discount
    if not (isinstance(policy, LinearGaussian) and isinstance(policy.features, Raw)):
        raise ValueError(
            "task has no closed form unless its policy is LinearGaussian on raw states."
        )
    check.fits("The moments over this horizon", 8 * task.horizon * lqr.states**2)
    (w,), variances = policy.layers(theta), policy.sigmas(theta) ** 2
    b, r = lqr.B, (lqr.R + lqr.R.T) / 2
    loop, cost = lqr.A + b @ w, (lqr.Q + lqr.Q.T) / 2 + w.T @ r @ w

    moments = [np.outer(lqr.start, lqr.start) + lqr.start_covariance]
    for _ in range(task.horizon - 1):
        moments.append(loop @ moments[-1] @ loop.T + b * variances @ b.T + lqr.noise_covariance)

    value, by_w, by_log_sigma, p = 0.0, np.zeros_like(w), np.zeros(len(w)), np.zeros_like(loop)
    for moment in reversed(moments):
        value = gamma * value - float(np.sum(cost * moment) + np.diag(r) @ variances)
        by_w = gamma * by_w - 2 * (r @ w + gamma * b.T @ p @ loop) @ moment
        by_log_sigma = gamma * by_log_sigma - 2 * variances * np.diag(r + gamma * b.T @ p @ b)
        p = cost + gamma * loop.T @ p @ loop

    fisher = np.kron(np.diag(1 / variances), np.sum(moments, axis=0))
    fisher = scipy.linalg.block_diag(fisher, 2 * task.horizon * np.eye(len(w)))
    d = task.n_parameters
    return Exact(float(value), np.append(by_w, by_log_sigma)[:d], fisher[:d, :d])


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
