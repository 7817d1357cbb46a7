"""The policy gradient theorem for a linear policy on the scalar models, in JAX."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np

from .devices import over_chunks
from .scalar_models import models

CHUNK = 240


def rope(x, u):
    """Arrays and a loop are quicker here than so many scalars."""

    def substep(_, state):
        shifts, speeds = state
        links = jnp.diff(shifts, axis=0, prepend=0) - np.array([[0], [1]])
        tension = 400 - 400 * jax.lax.rsqrt(links[:, :1] ** 2 + links[:, 1:] ** 2)
        pulls = jnp.concatenate([tension * links, u[None]])
        speeds = 0.998 * speeds + 0.004 * (pulls[1:] - pulls[:-1] - np.array([[0], [9.8]]))
        return shifts + 0.004 * speeds, speeds

    shifts, speeds = jax.lax.fori_loop(0, 16, substep, tuple(x.reshape(2, 8, 2, -1)))
    return jnp.concatenate([shifts, speeds]).reshape(32, -1), -((shifts[-1, 0] - 1) ** 2)


def on_arrays(step, x, u):
    reward = step(rows := list(x), u)
    return jnp.stack(rows), reward


MODELS = {name: partial(on_arrays, x) for name, x in models(jnp, lambda f: f, None).items()}
MODELS["rope"] = rope


def summed_terms(model, theta, start, noise):
    name, states, actions, _, sigma = model
    weights, n = theta.reshape(actions, states, 1), start.shape[1]

    def advance(x, epsilon):
        following, reward = MODELS[name](x, (weights * x).sum(axis=1) + epsilon)
        return following, (x, reward)

    _, (seen, rewards) = jax.lax.scan(advance, start, noise)
    to_go = jax.lax.cumsum(rewards, reverse=True)
    credit = (to_go - to_go.mean(axis=1, keepdims=True)) * (n / ((n - 1) * sigma**2))
    return jnp.einsum("tan,tsn->tas", credit[:, None] * noise, seen).sum(axis=0).ravel()


@cache
def compiled(model, n):
    _, states, actions, horizon, sigma = model

    def chunk(theta, seed):
        first, second = jax.random.split(jax.random.key(seed))
        start = 0.1 * jax.random.normal(first, (states, n))
        return summed_terms(
            model, theta, start, sigma * jax.random.normal(second, (horizon, actions, n))
        )

    return over_chunks(chunk)


def gradient(model, theta, rollouts, rng, given=None):
    if given is not None:
        starts, noise = given
        total = jax.jit(partial(summed_terms, model))(theta, starts.T, noise.transpose(1, 2, 0))
    else:
        total = compiled(model, min(CHUNK, rollouts))(theta, rollouts // CHUNK, rng)
    return np.asarray(total) / rollouts
