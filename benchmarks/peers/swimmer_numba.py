"""The swimmer in Numba: sizes fixed at compile time, state on the stack, fastmath, all cores."""

from functools import cache

import numba
import numpy as np

from .numba_tools import OPTIONS, THREADS, on_stack, streams
from .swimmer_numpy import GROUP

NO_NOISE = np.empty((0, 0, 0))


@cache
def kernels(m):
    n, joints, basis, horizon, dt = m.links, m.links - 1, m.basis, m.horizon, m.dt
    p, features = m.levers(), m.features()
    g, n_squared, sigma = m.mass * p.T @ p, n * n, m.sigma
    kn, kt, spin_drag = m.normal_drag, m.tangential_drag, m.normal_drag * m.length**2 / 12
    stiffness, damping, limit, inertia = m.stiffness, m.damping, m.max_torque, m.inertia
    alpha, beta, mass, speed_reward, cost = m.alpha, m.beta, m.mass, m.speed_reward, m.torque_cost

    @numba.njit(**OPTIONS)
    def episode(forcing, noise, out, track=None):
        """`track` gets each step's state without the position, and then its action."""
        angle, rate, y, z = on_stack(n), on_stack(n), on_stack(n), on_stack(n)
        s, c, fx, fy, a = on_stack(n), on_stack(n), on_stack(n), on_stack(n), on_stack(n)
        matrix = on_stack(n_squared)
        vx = vy = 0.0
        for i in range(n):
            angle[i] = rate[i] = y[i] = z[i] = 0.0
        for t in range(horizon):
            effort = 0.0
            for i in range(n):
                s[i], c[i], a[i] = np.sin(angle[i]), np.cos(angle[i]), -spin_drag * rate[i]
            if track is not None:
                for i in range(n):
                    track[t, i], track[t, n + i] = angle[i], rate[i]
                track[t, 2 * n], track[t, 2 * n + 1] = vx, vy
                for j in range(joints):
                    track[t, 2 * n + 2 + j] = y[j]
                    track[t, 3 * n + 1 + j] = z[j] + forcing[t, j] + noise[t, j]
            for j in range(joints):
                y_rate = z[j] + forcing[t, j] + noise[t, j]
                torque = stiffness * (y[j] - angle[j + 1] + angle[j])
                torque = min(
                    max(torque + damping * (y_rate - rate[j + 1] + rate[j]), -limit), limit
                )
                z[j] -= dt * alpha * (beta * y[j] + z[j])
                y[j] += dt * y_rate
                a[j] -= torque
                a[j + 1] += torque
                effort += torque * torque
            for i in range(n):
                ux, uy = vx, vy
                for j in range(n):
                    ux -= p[i, j] * (rate[j] * s[j])
                    uy += p[i, j] * (rate[j] * c[j])
                normal, tangent = kn * (c[i] * uy - s[i] * ux), kt * (c[i] * ux + s[i] * uy)
                fx[i], fy[i] = normal * s[i] - tangent * c[i], -normal * c[i] - tangent * s[i]
            for i in range(n):
                ux = uy = 0.0
                for j in range(n):
                    ux += p[j, i] * fx[j] + g[i, j] * (c[j] * rate[j] * rate[j])
                    uy += p[j, i] * fy[j] + g[i, j] * (s[j] * rate[j] * rate[j])
                    matrix[i * n + j] = g[i, j] * (c[i] * c[j] + s[i] * s[j])
                a[i] += c[i] * uy - s[i] * ux
                matrix[i * n + i] = g[i, i] + inertia
                vx += dt / (n * mass) * fx[i]
                vy += dt / (n * mass) * fy[i]
            for j in range(n):
                matrix[j * n + j] = 1 / matrix[j * n + j]
                for i in range(j + 1, n):
                    factor = matrix[i * n + j] * matrix[j * n + j]
                    a[i] -= factor * a[j]
                    for k in range(j + 1, i + 1):
                        matrix[i * n + k] -= factor * matrix[k * n + j]
            for j in range(n - 1, -1, -1):
                for i in range(j + 1, n):
                    a[j] -= matrix[i * n + j] * a[i]
                a[j] *= matrix[j * n + j]
                rate[j] += dt * a[j]
                angle[j] += dt * rate[j]
            out[t] = speed_reward * vx - cost * effort

    @numba.njit(**OPTIONS)
    def force(theta):
        out = np.zeros((horizon, joints))
        for t in range(horizon):
            for j in range(joints):
                for k in range(basis):
                    out[t, j] += features[t, k] * theta[j * basis + k]
        return out

    @numba.njit(**OPTIONS)
    def draw(rng, sigma, out):
        for t in range(horizon):
            for j in range(joints):
                out[t, j] = sigma * rng.standard_normal() if sigma else 0.0

    def sample(thetas, sigma, rngs):
        count = len(thetas)
        rewards, noise = np.empty((count, horizon)), np.empty((count, horizon, joints))
        for thread in numba.prange(THREADS):
            for i in range(thread * count // THREADS, (thread + 1) * count // THREADS):
                draw(rngs[np.int64(thread)], sigma, noise[i])
                episode(force(thetas[i]), noise[i], rewards[i])
        return rewards, noise

    def evaluate(thetas):
        returns, quiet = np.empty(len(thetas)), np.zeros((horizon, joints))
        for i in numba.prange(len(thetas)):
            rewards = np.empty(horizon)
            episode(force(thetas[i]), quiet, rewards)
            returns[i] = rewards.sum()
        return returns

    def record(theta, count, rngs, steps):
        rewards, noise = np.empty((count, horizon)), np.empty((count, horizon, joints))
        tracks, forcing = np.empty((count, steps, 4 * n)), force(theta)
        for thread in numba.prange(THREADS):
            for i in range(thread * count // THREADS, (thread + 1) * count // THREADS):
                draw(rngs[np.int64(thread)], sigma, noise[i])
                if steps:
                    episode(forcing, noise[i], rewards[i], tracks[i])
                else:
                    episode(forcing, noise[i], rewards[i])
        return rewards, noise, tracks

    @numba.njit(**OPTIONS)
    def add_share(forcing, first, last, rng, given, scale, sums):
        """Of scale ε·G, ε and G, in that order along the last axis."""
        noise, rewards = np.empty((horizon, joints)), np.empty(horizon)
        for i in range(first, last):
            if given.size:
                noise[:] = given[:, :, i]
            else:
                draw(rng, sigma, noise)
            episode(forcing, noise, rewards)
            to_go = 0.0
            for t in range(horizon - 1, -1, -1):
                to_go += scale * rewards[t]
                sums[t, 2 * joints] += to_go
                for j in range(joints):
                    sums[t, j] += noise[t, j] * to_go
                    sums[t, joints + j] += noise[t, j]

    @numba.njit(**OPTIONS)
    def add_group(sums, size, out):
        """The baseline comes in here, once the whole group is known."""
        for t in range(horizon):
            baseline = sums[t, 2 * joints] / size if size > 1 else 0.0
            for j in range(joints):
                for k in range(basis):
                    term = sums[t, j] - sums[t, joints + j] * baseline
                    out[j * basis + k] += term * features[t, k]

    @numba.njit(**OPTIONS)
    def add_groups(forcing, first, rollouts, rng, given, sums, out):
        for group in range(first, rollouts // GROUP, THREADS):
            end = rollouts if group + 1 == rollouts // GROUP else (group + 1) * GROUP
            size, sums[:] = end - group * GROUP, 0
            add_share(forcing, end - size, end, rng, given, size / (size - 1), sums)
            add_group(sums, size, out)

    @numba.njit(**OPTIONS)
    def buffers():
        padded = joints * basis + 16  # so that threads share no cache line
        return np.zeros((THREADS, horizon, 2 * joints + 1)), np.zeros((THREADS, padded))

    @numba.njit(**OPTIONS)
    def finish(sums, out, rollouts):
        if rollouts < 2 * GROUP:
            add_group(sums.sum(axis=0), rollouts, out[0])
        return out.sum(axis=0)[: joints * basis] / (rollouts * sigma**2)

    def gradient(theta, rollouts, rngs, given):
        forcing, (sums, out) = force(theta), buffers()
        for thread in numba.prange(THREADS):
            rng = rngs[np.int64(thread)]
            if rollouts < 2 * GROUP:  # the threads share the one group
                first, last = thread * rollouts // THREADS, (thread + 1) * rollouts // THREADS
                scale = rollouts / max(1, rollouts - 1)
                add_share(forcing, first, last, rng, given, scale, sums[thread])
            else:
                add_groups(forcing, thread, rollouts, rng, given, sums[thread], out[thread])
        return finish(sums, out, rollouts)

    return {
        (function.__name__, parallel): numba.njit(parallel=parallel, **OPTIONS)(function)
        for function in (sample, evaluate, record, gradient)
        for parallel in (False, True)
    }


def kernel(m, name, count):
    """A few steps are done sooner without threads."""
    return kernels(m)[name, count > 1 and count * m.horizon * m.links > 300]


def sample(m, thetas, sigma, rng):
    rewards, noise = kernel(m, "sample", len(thetas))(thetas, sigma, streams(rng))
    return rewards.T, noise.transpose(1, 2, 0)


def evaluate(m, thetas):
    return kernel(m, "evaluate", len(thetas))(thetas)


def record(m, theta, rollouts, rng, states=True):
    """The rewards (n, T), ε (n, T, joints), and each state beside its action."""
    return kernel(m, "record", rollouts)(theta, rollouts, streams(rng), m.horizon * states)


def gradient(m, theta, rollouts, rng, noise=None):
    given = NO_NOISE if noise is None else noise
    return kernel(m, "gradient", rollouts)(theta, rollouts, streams(rng), given)
