"""The swimmer in JAX: jit and scan, with the links unrolled so that XLA fuses each step."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np

from .devices import CORES
from .swimmer_numpy import GROUP

CHUNK = 1200  # rollouts that fit in the cache


def rewards(m, thetas, noise, unroll=1):
    n, p = m.links, m.levers()
    g, links = m.mass * p.T @ p, range(m.links)
    forcing = jnp.tensordot(m.features(), thetas.T.reshape(n - 1, m.basis, -1), (1, 1)) + noise

    def step(state, force):
        angle, rate, y, z, vx, vy = state
        y_rate = z + force
        torque = m.stiffness * (y - jnp.diff(angle, axis=0))
        torque += m.damping * (y_rate - jnp.diff(rate, axis=0))
        torque = jnp.clip(torque, -m.max_torque, m.max_torque)
        # The barrier keeps XLA from computing the sines again in every fusion that uses them.
        s, c = jax.lax.optimization_barrier((jnp.sin(angle), jnp.cos(angle)))

        def times(matrix, x):
            return sum(matrix[:, j, None] * x[j] for j in links)

        ux, uy = vx - times(p, rate * s), vy + times(p, rate * c)
        normal, tangent = m.normal_drag * (c * uy - s * ux), m.tangential_drag * (c * ux + s * uy)
        fx, fy = normal * s - tangent * c, -normal * c - tangent * s
        a = c * (times(p.T, fy) + times(g, s * rate**2))
        a -= s * (times(p.T, fx) + times(g, c * rate**2))
        a -= m.normal_drag * m.length**2 / 12 * rate
        a = list(a - jnp.diff(jnp.pad(torque, ((1, 1), (0, 0))), axis=0))
        matrix = [
            [g[i, j] * (c[i] * c[j] + s[i] * s[j]) for j in range(i)] + [g[i, i] + m.inertia]
            for i in links
        ]
        for j in links:
            for i in range(j + 1, n):
                factor = matrix[i][j] / matrix[j][j]
                a[i] -= factor * a[j]
                for k in range(j + 1, i + 1):
                    matrix[i][k] -= factor * matrix[k][j]
        for j in reversed(links):
            a[j] = (a[j] - sum(matrix[i][j] * a[i] for i in range(j + 1, n))) / matrix[j][j]

        rate = rate + m.dt * jnp.stack(a)
        vx, vy = vx + m.dt / (n * m.mass) * sum(fx), vy + m.dt / (n * m.mass) * sum(fy)
        y, z = y + m.dt * y_rate, z - m.dt * m.alpha * (m.beta * y + z)
        reward = m.speed_reward * vx - m.torque_cost * sum(torque**2)
        return (angle + m.dt * rate, rate, y, z, vx, vy), reward

    zeros = [jnp.zeros((*shape, noise.shape[-1])) for shape in ([n], [n], [n - 1], [n - 1], [], [])]
    return jax.lax.scan(step, tuple(zeros), forcing, unroll=unroll)[1]


def weighted_scores(m, theta, noise, unroll=1):
    group = min(GROUP, noise.shape[-1])
    to_go = jax.lax.cumsum(rewards(m, theta[None], noise, unroll), reverse=True)
    to_go = to_go.reshape(m.horizon, -1, group)
    weights = (to_go - to_go.mean(axis=2, keepdims=True)).reshape(m.horizon, 1, -1)
    return ((noise * weights).sum(axis=2).T @ m.features()).ravel() * group / (group - 1)


@cache
def compiled_gradient(m, count, unroll=1):
    def chunk(theta, seed):
        noise = m.sigma * jax.random.normal(jax.random.key(seed), (m.horizon, m.links - 1, count))
        return weighted_scores(m, theta, noise, unroll)

    def device(theta, seeds):
        return jax.lax.map(partial(chunk, theta), seeds).sum(axis=0)

    return jax.jit(chunk), jax.pmap(device, in_axes=(None, 0))


def gradient(m, theta, rollouts, rng, noise=None):
    one, many = compiled_gradient(m, min(CHUNK, rollouts))
    chunks = rollouts // CHUNK
    if noise is not None:
        total = weighted_scores(m, theta, noise)
    elif chunks <= 1:
        total = one(theta, rng.integers(2**63))
    else:
        seeds = rng.integers(2**63, size=chunks).reshape(np.gcd(CORES, chunks), -1)
        total = np.sum(np.asarray(many(theta, seeds)), axis=0)
    return np.asarray(total) / (rollouts * m.sigma**2)


@cache
def compiled_sample(m, sigma):
    def device(thetas, seed):
        shape = (m.horizon, m.links - 1, len(thetas))
        noise = (
            sigma * jax.random.normal(jax.random.key(seed), shape) if sigma else jnp.zeros(shape)
        )
        return rewards(m, thetas, noise), noise

    return jax.pmap(device)


def sample(m, thetas, sigma, rng):
    devices = np.gcd(CORES, len(thetas))
    thetas = thetas.reshape(devices, -1, thetas.shape[1])
    parts = compiled_sample(m, sigma)(thetas, rng.integers(2**63, size=devices))
    return tuple(np.concatenate(np.asarray(part), axis=-1) for part in parts)
