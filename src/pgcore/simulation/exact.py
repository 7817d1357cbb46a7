"""The expected return without sampling, where the environment and the policy allow it."""

from dataclasses import replace
from functools import lru_cache, singledispatch

import numpy as np

from .._base.checks import Array
from ..environments import LQR, Catch, Environment, GaussianBandit, MultiArmedBandit
from ..environments.catch import EachColumn
from ..features import Polynomial, Raw, Scaled
from ..policies.distributions import softmax
from .blocks import WIDEST_GROUP
from .loop import Loop

MOST_COLUMNS = WIDEST_GROUP // 2  # of Catch, so that one block holds an episode for each


@singledispatch
def exact_returns(
    environment: Environment, loop: Loop, thetas: Array, explore: bool
) -> Array | None:
    """For each of `thetas` (m, d), with or without the policy's noise; None if there is no way."""
    return None


@exact_returns.register
def _gaussian_bandit(bandit: GaussianBandit, loop: Loop, thetas: Array, explore: bool) -> Array:
    quiet = _without_luck(loop).mean_returns(thetas)
    return np.asarray(quiet - _variances(loop, thetas, explore).sum(axis=1))


@exact_returns.register
def _armed_bandit(bandit: MultiArmedBandit, loop: Loop, thetas: Array, explore: bool) -> Array:
    if not explore:
        return _without_luck(loop).mean_returns(thetas)
    return np.array([np.dot(softmax(loop.policy.outputs_at(x, 1)), bandit.means) for x in thetas])


@exact_returns.register
def _catch(catch: Catch, loop: Loop, thetas: Array, explore: bool) -> Array | None:
    """Without the policy's noise, the ball's column decides the episode."""
    if explore or catch.columns > MOST_COLUMNS:
        return None
    return _without_luck(loop).mean_returns(thetas, n=catch.columns)


@lru_cache(maxsize=4)
def _without_luck(loop: Loop) -> Loop:
    environment = loop.environment
    if isinstance(environment, Catch):
        return replace(loop, environment=EachColumn(environment.rows, environment.columns))
    return replace(loop, environment=replace(environment, noise=0.0))  # type: ignore[type-var]


@exact_returns.register
def _regulator(lqr: LQR, loop: Loop, thetas: Array, explore: bool) -> Array | None:
    """For a policy that is affine in the state."""
    basis = _affine_basis(loop)
    if basis is None:
        return None
    weights = thetas[:, : loop.policy.n_weights].reshape(len(thetas), lqr.actions, -1)
    return lqr.expected_returns(
        weights @ basis, _variances(loop, thetas, explore), loop.horizon, loop.discount
    )


@lru_cache(maxsize=4)
def _affine_basis(loop: Loop) -> Array | None:
    """The matrix that gives a linear policy's inputs from the state and a constant 1."""
    policy, features = loop.policy, getattr(loop.policy, "features", None)
    if not (policy.linear and (type(features) in (Raw, Scaled) or features == Polynomial(1))):
        return None
    assert callable(features)
    n = policy.inputs
    corners = features(np.eye(n + 1, n))  # at each unit vector, and at the origin
    corners = np.hstack([corners, np.ones((n + 1, int(getattr(policy, "bias", 0))))])
    corners[:n] -= corners[n]
    return corners.T


def _variances(loop: Loop, thetas: Array, explore: bool) -> Array:
    """Of each action, (m, actions)."""
    if not explore:
        return np.zeros((len(thetas), loop.policy.outputs))
    return np.square([loop.policy.sigmas(theta) for theta in thetas])
