"""The policy gradient theorem on Pendulum and CartPole in JAX, stopping when all episodes have."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np

from .devices import over_chunks

CHUNK = 256


def pendulum(x, action):
    torque, tilt = jnp.clip(action, -2, 2), x[3] - 2 * np.pi * jnp.round(x[3] / (2 * np.pi))
    rate = jnp.clip(x[2] + 0.05 * (15 * x[1] + 3 * torque), -8, 8)
    angle, cost = x[3] + 0.05 * rate, tilt**2 + 0.1 * x[2] ** 2 + 0.001 * torque**2
    return jnp.stack([jnp.cos(angle), jnp.sin(angle), rate, angle]), -cost, False


def cart_pole(x, action):
    sine, cosine = jax.lax.optimization_barrier((jnp.sin(x[2]), jnp.cos(x[2])))
    drive = (20 * action - 10 + 0.05 * x[3] ** 2 * sine) / 1.1
    turn = (9.8 * sine - cosine * drive) / (0.5 * (4 / 3 - 0.1 * cosine**2 / 1.1))
    x = x + 0.02 * jnp.stack([x[1], drive - 0.05 * turn * cosine / 1.1, x[3], turn])
    return x, 1.0, (abs(x[0]) > 2.4) | (abs(x[2]) > np.pi / 15)


def summed_terms(model, theta, start, draws):
    discrete, hidden, horizon, sigma = model
    step, inputs, outputs = (cart_pole, 4, 2) if discrete else (pendulum, 3, 1)
    n, layers, at = start.shape[1], [], 0
    for source, size in zip((inputs, *hidden), (*hidden, outputs), strict=True):
        layers.append(theta[at : (at := at + size * (source + bool(hidden)))].reshape(size, -1))

    def network(layers, x):
        if not hidden:
            return (layers[0][:, :, None] * x).sum(axis=1)
        for layer in layers[:-1]:
            x = jnp.tanh(layer[:, :-1] @ x + layer[:, -1:])
        return layers[-1][:, :-1] @ x + layers[-1][:, -1:]

    def advance(carry):
        t, x, alive, seen, deltas, rewards = carry
        out = network(layers, x[:inputs])
        if discrete:
            p = jax.nn.sigmoid(out[0] - out[1])
            action = 1.0 * (draws[t] >= p)
            delta = jnp.stack([1 - action - p, action + p - 1])
        else:
            action, delta = out[0] + draws[t], draws[t, None] / sigma**2
        following, reward, ended = step(x, action)
        seen, deltas = seen.at[t].set(x[:inputs]), deltas.at[t].set(alive * delta)
        rewards, x = rewards.at[t].set(alive * reward), jnp.where(alive, following, x)
        return t + 1, x, alive & ~jnp.asarray(ended), seen, deltas, rewards

    records = [jnp.zeros((horizon, *shape, n)) for shape in ([inputs], [outputs], [])]
    steps, _, _, seen, deltas, rewards = jax.lax.while_loop(
        lambda carry: (carry[0] < horizon) & carry[2].any(),
        advance,
        (0, start, jnp.ones(n, bool), *records),
    )
    to_go = jax.lax.cumsum(rewards, reverse=True)
    deltas *= (to_go - to_go.mean(axis=1, keepdims=True))[:, None] * n / (n - 1)

    stretch = 20 if n < CHUNK else 4  # enough columns for an efficient product

    def pull_back(k, totals):
        x, delta = (
            jnp.hstack(jax.lax.dynamic_slice_in_dim(a, k * stretch, stretch))
            for a in (seen, deltas)
        )
        (parts,) = jax.vjp(lambda layers: network(layers, x), layers)[1](delta)
        return [total + part for total, part in zip(totals, parts, strict=True)]

    totals = jax.lax.fori_loop(0, -(-steps // stretch), pull_back, [0 * w for w in layers])
    return jnp.concatenate([total.ravel() for total in totals])


@cache
def compiled(model, n):
    discrete, _, horizon, sigma = model

    def chunk(theta, seed):
        first, second = jax.random.split(jax.random.key(seed))
        x = jax.random.uniform(first, (4, n), minval=-1)
        if discrete:
            return summed_terms(model, theta, 0.05 * x, jax.random.uniform(second, (horizon, n)))
        start = jnp.stack([jnp.cos(np.pi * x[3]), jnp.sin(np.pi * x[3]), x[2], np.pi * x[3]])
        return summed_terms(model, theta, start, sigma * jax.random.normal(second, (horizon, n)))

    return over_chunks(chunk)


def gradient(model, theta, rollouts, rng, given=None):
    if given is not None:
        total = summed_terms(model, jnp.asarray(theta), *(jnp.asarray(x.T) for x in given))
    else:
        total = compiled(model, min(CHUNK, rollouts))(theta, rollouts // CHUNK, rng)
    return np.asarray(total) / rollouts
