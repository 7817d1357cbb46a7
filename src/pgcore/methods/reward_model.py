"""A model of each stretch's reward, for a policy that follows the clock.

Such a policy's actions are linear in θ. The reward of a stretch of time is taken to be a share of
the one before, plus a quadratic in the recent actions. That law is the same at all times, so an
episode teaches it once for each stretch. What it leaves unexplained gets quadratics of its own.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from .._base.checks import Array, Indices
from .._base.linalg import product
from ..simulation import Task
from .quadratic import Quadratic, fit_quadratic

STRETCHES, FEWEST_STRETCHES = 25, 5
MEMORIES = (np.inf, 1 / 8, 1 / 32, 0)  # of the running averages, as shares of the horizon
MOST_SHARED_INPUTS = 40
RIDGE = 3e-4  # of the mean square of each kind of term
SPECIAL = 0.2  # a stretch with this share of what is unexplained gets a quadratic of its own


class Filters(NamedTuple):
    """At the end of each stretch, running averages of the actions: `offset` + `matrix` θ."""

    starts: Indices  # each stretch's first step
    offset: Array  # (stretches, filters, actions)
    matrix: Array  # (stretches, filters, actions, weights)


@lru_cache(maxsize=1)
def filters_of(task: Task) -> Filters:
    policy, steps, d = task.policy, task.horizon, task.policy.n_weights
    starts = np.unique(np.arange(STRETCHES) * steps // STRETCHES)
    linear = policy.action_effects(steps) if len(starts) >= FEWEST_STRETCHES else None
    if linear is None:
        return Filters(starts[:1], np.empty((1, 0, 0)), np.empty((1, 0, 0, d)))
    quiet, effects = linear
    ages = np.append(starts[1:], steps)[:, None, None] - 1 - np.arange(steps)
    memories = np.maximum(np.array(MEMORIES) * steps, 0.5)[:, None]
    windows = np.exp(-abs(ages) / memories) * (ages >= 0)
    windows /= np.sqrt(np.square(windows @ effects).sum(axis=2).mean(axis=0))[:, None]
    matrix = np.einsum("sfk,ab->sfabk", windows @ effects, np.eye(policy.outputs))
    return Filters(starts, windows @ quiet, matrix.reshape(*matrix.shape[:3], d))


def model_return(
    filters: Filters, centre: Array, changes: Array, rewards: Array, weights: Array
) -> Quadratic:
    """From episodes at `centre` + `changes`, whose stretches earned `rewards` (n, stretches)."""
    d, (_, kinds, actions) = len(centre), filters.offset.shape
    model, errors = Quadratic(np.zeros(d), np.zeros((d, d))), rewards
    if 0 < kinds * actions <= MOST_SHARED_INPUTS:
        model, errors = _shared_law(filters, centre, changes, rewards, weights)
    sizes = weights**2 @ (errors - errors[0]) ** 2
    special = np.flatnonzero((sizes > SPECIAL * sizes.sum()) & (kinds > 0))
    for stretch in special:
        views = [*filters.matrix[stretch], np.eye(d)]
        fits = [fit_quadratic(changes @ view.T, errors[:, stretch], weights) for view in views]
        best = int(np.argmax([likelihood for _, likelihood in fits]))
        model = model.plus(fits[best][0].through(views[best]))
    rest = np.delete(errors, special, axis=1).sum(axis=1)
    return model.plus(fit_quadratic(changes, rest, weights)[0])


@cache
def _pairs(size: int) -> tuple[Indices, Indices]:
    return np.triu_indices(size)


def _shared_law(
    filters: Filters, centre: Array, changes: Array, rewards: Array, weights: Array
) -> tuple[Quadratic, Array]:
    """Its model of the return, and what it leaves unexplained of each stretch's part in that."""
    (n, stretches), d = rewards.shape, len(centre)
    matrix = filters.matrix.reshape(stretches, -1, d)
    at_centre = filters.offset.reshape(stretches, -1) + matrix @ centre
    moves = product(changes, matrix.reshape(-1, d).T).reshape(n, stretches, -1)
    design, size = _design(at_centre + moves, rewards, weights), matrix.shape[1]
    law = _fit_law(design, weights, size)
    carried, linear, products = law[0], law[1 : 1 + size], law[1 + size :]

    # A stretch's own part of its reward is carried into all the later ones.
    worth = np.cumsum(carried ** np.arange(stretches))[::-1]
    curvature = np.zeros((size, size))
    curvature[_pairs(size)] = products
    curvature += curvature.T
    effects = (worth[:, None, None] * matrix).reshape(-1, d)
    gradient = np.einsum("i,id->d", (linear + at_centre @ curvature).ravel(), effects)
    hessian = product(effects.T, (curvature @ matrix).reshape(effects.shape))
    fitted = np.einsum("nsk,k->ns", design[..., :-1], law)
    return Quadratic(gradient, hessian), worth * (design[..., -1] - fitted)


def _design(inputs: Array, rewards: Array, weights: Array) -> Array:
    """The reward before, the inputs, their products and the reward, less each stretch's mean."""
    (n, stretches, size), (left, right) = inputs.shape, _pairs(inputs.shape[2])
    design = np.empty((n, stretches, 2 + size + len(left)))
    design[:, 0, 0], design[:, 1:, 0] = 0, rewards[:, :-1]
    design[..., 1 : 1 + size], design[..., -1] = inputs, rewards
    products = design[..., 1 + size : -1]
    np.multiply(inputs.take(left, axis=2), inputs.take(right, axis=2), out=products)
    design -= design[0]  # so that equal episodes leave exactly zero
    design -= np.einsum("n,nsk->sk", weights**2 / (weights @ weights), design)
    return design


def _fit_law(design: Array, weights: Array, size: int) -> Array:
    """Ridge regression, in which a stretch with huge rewards does not rule the others."""
    spread = np.sqrt(weights**2 @ design[..., -1] ** 2)
    usual = max(float(np.median(spread)), 1e-6 * spread.max()) or 1.0
    trust = usual / np.maximum(spread, usual)
    rows = (design * (weights[:, None] * trust)[..., None]).reshape(-1, design.shape[2])
    gram = blas.dsyrk(1.0, rows.T)  # the upper triangle
    scales = gram.diagonal()[:-1].copy()
    for kind in slice(1, 1 + size), slice(1 + size, None):
        scales[kind] = scales[kind].mean()
    _, law, failed = lapack.dposv(gram[:-1, :-1] + np.diag(RIDGE * scales + 1e-300), gram[:-1, -1])
    if failed:
        law[:] = 0
    law[0] = law[0].clip(0, 1)
    return np.asarray(law)
