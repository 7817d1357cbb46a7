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
    g, n_squared = m.mass * p.T @ p, n * n
    kn, kt, spin_drag = m.normal_drag, m.tangential_drag, m.normal_drag * m.length**2 / 12
    stiffness, damping, limit, inertia = m.stiffness, m.damping, m.max_torque, m.inertia
    alpha, beta, mass, speed_reward, cost = m.alpha, m.beta, m.mass, m.speed_reward, m.torque_cost

    @numba.njit(**OPTIONS)
    def episode(forcing, noise, out):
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

    @numba.njit(parallel=True, **OPTIONS)
    def sample(thetas, sigma, rngs):
        count = len(thetas)
        rewards, noise = np.empty((count, horizon)), np.empty((count, horizon, joints))
        for thread in numba.prange(THREADS):
            for i in range(thread * count // THREADS, (thread + 1) * count // THREADS):
                draw(rngs[np.int64(thread)], sigma, noise[i])
                episode(force(thetas[i]), noise[i], rewards[i])
        return rewards, noise

    @numba.njit(parallel=True, **OPTIONS)
    def gradient(theta, sigma, rollouts, rngs, given):
        # A thread sums ε·G, ε and G over its share of each group; the baseline comes in at the end.
        group, forcing = min(GROUP, rollouts), force(theta)
        parts = THREADS if rollouts == group else 1
        shares = rollouts // group * parts
        products = np.zeros((THREADS, horizon, joints))
        noise_sums, to_go_sums = np.zeros((shares, horizon, joints)), np.zeros((shares, horizon))
        for thread in numba.prange(THREADS):
            noise, rewards = np.empty((horizon, joints)), np.empty(horizon)
            for share in range(thread, shares, THREADS):
                for i in range(share * rollouts // shares, (share + 1) * rollouts // shares):
                    if given.size:
                        noise[:] = given[:, :, i]
                    else:
                        draw(rngs[np.int64(thread)], sigma, noise)
                    episode(forcing, noise, rewards)
                    to_go = 0.0
                    for t in range(horizon - 1, -1, -1):
                        to_go += rewards[t]
                        to_go_sums[share, t] += to_go
                        for j in range(joints):
                            products[thread, t, j] += noise[t, j] * to_go
                            noise_sums[share, t, j] += noise[t, j]
        return products, noise_sums, to_go_sums

    @numba.njit(**OPTIONS)
    def estimate(theta, sigma, rollouts, rngs, given):
        products, noise_sums, to_go_sums = gradient(theta, sigma, rollouts, rngs, given)
        group = min(GROUP, rollouts)
        parts = len(noise_sums) * group // rollouts
        total, out = products.sum(axis=0), np.zeros(joints * basis)
        for share in range(len(noise_sums)):
            for other in range(share // parts * parts, (share // parts + 1) * parts):
                for t in range(horizon):
                    for j in range(joints):
                        total[t, j] -= noise_sums[share, t, j] * to_go_sums[other, t] / group
        for t in range(horizon):
            for j in range(joints):
                for k in range(basis):
                    out[j * basis + k] += total[t, j] * features[t, k]
        return out * (group / ((group - 1) * rollouts * sigma**2))

    return sample, estimate


def sample(m, thetas, sigma, rng):
    rewards, noise = kernels(m)[0](thetas, sigma, streams(rng))
    return rewards.T, noise.transpose(1, 2, 0)


def gradient(m, theta, rollouts, rng, noise=None):
    return kernels(m)[1](
        theta, m.sigma, rollouts, streams(rng), NO_NOISE if noise is None else noise
    )
