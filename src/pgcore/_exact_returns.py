"""The expected return without sampling, where the environment and the policy allow it."""

from __future__ import annotations

from functools import singledispatch
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from ._checks import Array
from .environments import LQR, Catch, Environment, GaussianBandit, MultiArmedBandit
from .environments.catch import CatchFrom
from .features import Polynomial, Raw, Scaled
from .policies import LinearGaussian, LinearSoftmax, MLPGaussian, MLPSoftmax

if TYPE_CHECKING:
    from .task import Task

MOST_COLUMNS = 100  # of Catch, each of which takes a simulation
PIECE = 2**18  # numbers in a stack of matrices


@singledispatch
def exact_returns(
    environment: Environment, task: Task, thetas: Array, explore: bool
) -> Array | None:
    """For each of `thetas` (m, d), with or without the policy's noise; None if there is no way."""
    return None


@exact_returns.register(GaussianBandit)
def _gaussian_bandit(
    bandit: GaussianBandit, task: Task, thetas: Array, explore: bool
) -> Array | None:
    quiet = task._on(GaussianBandit(bandit.target))._mean_returns(thetas)
    return np.asarray(quiet - _variances(task, thetas, explore).sum(axis=1))


@exact_returns.register(MultiArmedBandit)
def _armed_bandit(bandit: MultiArmedBandit, task: Task, thetas: Array, explore: bool) -> Array:
    if not explore:
        return task._on(MultiArmedBandit(bandit.means, 0))._mean_returns(thetas)
    assert isinstance(task.policy, LinearSoftmax | MLPSoftmax)
    return np.array([np.dot(task.policy.probabilities(theta, 1), bandit.means) for theta in thetas])


@exact_returns.register(Catch)
def _catch(catch: Catch, task: Task, thetas: Array, explore: bool) -> Array | None:
    """Without the policy's noise, the ball's column decides the episode."""
    if explore or catch.columns > MOST_COLUMNS:
        return None
    games = (CatchFrom(catch.rows, catch.columns, column) for column in range(catch.columns))
    return np.asarray(sum(task._on(game)._mean_returns(thetas) for game in games) / catch.columns)


class Stretch(NamedTuple):
    """Some steps of x' = Lx + w with the cost xᵀCx, for a stack of such systems."""

    loop: Array  # carries the state from the start to the end
    noise: Array  # the covariance that the state gains meanwhile
    cost: Array  # P, where the first state costs xᵀPx
    noise_cost: Array
    discount: float

    def followed_by(self, later: Self) -> Stretch:
        met = (later.cost * self.noise).sum(axis=(1, 2))
        return Stretch(
            later.loop @ self.loop,
            later.loop @ self.noise @ later.loop.swapaxes(1, 2) + later.noise,
            self.cost + self.discount * (self.loop.swapaxes(1, 2) @ later.cost @ self.loop),
            self.noise_cost + self.discount * (later.noise_cost + met),
            self.discount * later.discount,
        )

    def repeated(self, times: int) -> Stretch:
        """By doubling, so that a long horizon costs little more than a short one."""
        if times == 1:
            return self
        half = self.repeated(times // 2)
        even = half.followed_by(half)
        return even.followed_by(self) if times % 2 else even


@exact_returns.register(LQR)
def _regulator(lqr: LQR, task: Task, thetas: Array, explore: bool) -> Array | None:
    """For a policy that is affine in the state. A constant 1 joins that, to carry the offset."""
    policy, n = task.policy, lqr.states
    if not isinstance(policy, LinearGaussian | MLPGaussian) or len(policy._shapes) > 1:
        return None
    if not (isinstance(policy.features, Raw | Scaled) or policy.features == Polynomial(1)):
        return None
    if len(thetas) > (most := PIECE // (n + 1) ** 2):
        pieces = np.split(thetas, range(most, len(thetas), most))
        return np.hstack([_regulator(lqr, task, piece, explore) for piece in pieces])  # type: ignore[misc]

    corners = policy.features(np.eye(n + 1, n))  # at each unit vector, and at the origin
    corners = np.hstack([corners, np.ones((n + 1, int(policy._bias)))])
    corners[:n] -= corners[n]
    gains = thetas[:, : policy.n_weights].reshape(len(thetas), lqr.actions, -1) @ corners.T
    a, q, disturbance, start = np.zeros((4, n + 1, n + 1))
    a[:n, :n], a[n, n], q[:n, :n], disturbance[:n, :n] = lqr.A, 1, lqr.Q, lqr.noise_covariance
    b, mean = np.vstack([lqr.B, np.zeros(lqr.actions)]), np.append(lqr.start, 1)
    start[:n, :n] = lqr.start_covariance
    variances = _variances(task, thetas, explore)
    step = Stretch(
        loop=a + b @ gains,
        noise=disturbance + b * variances[:, None] @ b.T,
        cost=q + gains.swapaxes(1, 2) @ lqr.R @ gains,
        noise_cost=(variances * lqr.R.diagonal()).sum(axis=1),
        discount=task.discount,
    )
    whole = step.repeated(task.horizon)
    costs = (whole.cost * (start + np.outer(mean, mean))).sum(axis=(1, 2)) + whole.noise_cost
    return np.asarray(-costs)


def _variances(task: Task, thetas: Array, explore: bool) -> Array:
    """Of each action, (m, actions)."""
    if not explore:
        return np.zeros((len(thetas), task.policy.outputs))
    return np.square([task.policy.sigmas(theta) for theta in thetas])
