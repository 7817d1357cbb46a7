"""The policy gradient theorem on Pendulum and CartPole in Numba, with 0 to 2 hidden layers."""

from functools import cache

import numba
import numpy as np

from .numba_tools import OPTIONS, THREADS, on_stack, streams

GROUP = 64
NOT_GIVEN = np.empty((0, 0)), np.empty((0, 0))


@numba.njit(inline="always", **OPTIONS)
def pendulum(x, action):
    torque, tilt = min(max(action, -2.0), 2.0), x[3] - 2 * np.pi * np.rint(x[3] / (2 * np.pi))
    reward = -(tilt * tilt + 0.1 * x[2] * x[2] + 0.001 * torque * torque)
    x[2] = min(max(x[2] + 0.05 * (15 * x[1] + 3 * torque), -8.0), 8.0)
    x[3] += 0.05 * x[2]
    x[0], x[1] = np.cos(x[3]), np.sin(x[3])
    return reward, False


@numba.njit(inline="always", **OPTIONS)
def cart_pole(x, action):
    sine, cosine = np.sin(x[2]), np.cos(x[2])
    drive = (20 * action - 10 + 0.05 * x[3] * x[3] * sine) / 1.1
    turn = (9.8 * sine - cosine * drive) / (0.5 * (4 / 3 - 0.1 * cosine * cosine / 1.1))
    x[0], x[1] = x[0] + 0.02 * x[1], x[1] + 0.02 * (drive - 0.05 * turn * cosine / 1.1)
    x[2], x[3] = x[2] + 0.02 * x[3], x[3] + 0.02 * turn
    return 1.0, abs(x[0]) > 2.4 or abs(x[2]) > np.pi / 15


@cache
def kernel(discrete, hidden, horizon, sigma):
    step, inputs, outputs = (cart_pole, 4, 2) if discrete else (pendulum, 3, 1)
    depth, width = len(hidden), max(hidden, default=0)
    bias, last = min(depth, 1), width or inputs
    second = width * (inputs + 1)  # where each layer begins in θ
    final = second + (depth == 2) * width * (width + 1)
    columns, top = inputs + depth * width + outputs, inputs + depth * width - last

    @numba.njit(inline="always", **OPTIONS)
    def unit(theta, at, record, first, n):
        total = theta[at + n] if bias else 0.0
        for i in range(n):
            total += theta[at + i] * record[first + i]
        return total

    @numba.njit(**OPTIONS)
    def simulate(theta, rng, given, index, records, to_go):
        """Keeps each step's input, activations and ∂ log π / ∂ output."""
        x, (starts, draws) = on_stack(4), given
        for i in range(4):
            x[i] = starts[index, i] if starts.size else 0.1 * rng.random() - 0.05
        if not discrete and not starts.size:
            x[2], x[3] = 20 * x[2], 20 * np.pi * x[3]
            x[0], x[1] = np.cos(x[3]), np.sin(x[3])
        to_go[:] = 0
        for t in range(horizon):
            record = records[t]
            for i in range(inputs):
                record[i] = x[i]
            for o in range(width):
                record[inputs + o] = unit(theta, o * (inputs + 1), record, 0, inputs)
            for layer in range(depth):
                for o in range(width if layer else 0):
                    record[top + o] = unit(theta, second + o * (width + 1), record, inputs, width)
                for o in range(inputs + layer * width, inputs + (layer + 1) * width):
                    record[o] = 1 - 2 / (np.exp(2 * record[o]) + 1)  # quicker than tanh
            out = unit(theta, final, record, top, last)
            if discrete:
                p = 1 / (1 + np.exp(unit(theta, final + last + bias, record, top, last) - out))
                action = 1.0 * ((draws[index, t] if draws.size else rng.random()) >= p)
                record[columns - 2], record[columns - 1] = 1 - action - p, action + p - 1
            else:
                noise = draws[index, t] if draws.size else sigma * rng.standard_normal()
                action, record[columns - 1] = out + noise, noise / sigma**2
            to_go[t], ended = step(x, action)
            if ended:
                break
        for k in range(t, 0, -1):
            to_go[k - 1] += to_go[k]
        return t + 1

    @numba.njit(inline="always", **OPTIONS)
    def add(total, at, delta, record, first, n):
        for i in range(n):
            total[at + i] += delta * record[first + i]
        if bias:
            total[at + n] += delta

    @numba.njit(**OPTIONS)
    def accumulate(theta, records, to_go, baseline, length, total):
        upper, lower = on_stack(64), on_stack(64)
        for t in range(length):
            record = records[t]
            for i in range(width):
                upper[i] = lower[i] = 0.0
            for o in range(outputs):
                delta = (to_go[t] - baseline[t]) * record[columns - outputs + o]
                add(total, final + o * (last + bias), delta, record, top, last)
                for i in range(width):
                    upper[i] += delta * theta[final + o * (last + 1) + i]
            for o in range(width if depth == 2 else 0):
                delta = upper[o] * (1 - record[top + o] ** 2)
                add(total, second + o * (width + 1), delta, record, inputs, width)
                for i in range(width):
                    lower[i] += delta * theta[second + o * (width + 1) + i]
            for o in range(width):
                delta = (lower[o] if depth == 2 else upper[o]) * (1 - record[inputs + o] ** 2)
                add(total, o * (inputs + 1), delta, record, 0, inputs)

    @numba.njit(**OPTIONS)
    def buffers(n):
        return np.empty((n, horizon, columns)), np.empty((n, horizon)), np.empty(n, np.int64)

    @numba.njit(**OPTIONS)
    def mean(to_go):
        out = np.zeros(horizon)
        for row in to_go:
            for t in range(horizon):
                out[t] += row[t] / len(to_go)
        return out

    @numba.njit(parallel=True, **OPTIONS)
    def estimate(theta, n, rngs, given):
        totals = np.zeros((THREADS, len(theta) + 16))  # padded, so threads share no cache line
        if n <= GROUP:
            records, to_go, lengths = buffers(n)
            for thread in numba.prange(THREADS):
                for i in range(thread, n, THREADS):
                    lengths[i] = simulate(
                        theta, rngs[np.int64(thread)], given, i, records[i], to_go[i]
                    )
            baseline = mean(to_go)
            for thread in numba.prange(THREADS):
                for i in range(thread, n, THREADS):
                    accumulate(theta, records[i], to_go[i], baseline, lengths[i], totals[thread])
        else:
            for thread in numba.prange(THREADS):
                (own, sums, steps), rng = buffers(2 * GROUP), rngs[np.int64(thread)]
                for group in range(thread, n // GROUP, THREADS):
                    size = GROUP + n % GROUP * (group == 0)
                    for i in range(size):
                        steps[i] = simulate(theta, rng, given, i, own[i], sums[i])
                    shared = mean(sums[:size])
                    for i in range(size):
                        accumulate(theta, own[i], sums[i], shared, steps[i], totals[thread])
        return totals

    return estimate


def gradient(model, theta, rollouts, rng, given=NOT_GIVEN):
    """`given` is the starts (n, 4), and each step's ε or uniform number (n, T)."""
    totals, group = kernel(*model)(theta, rollouts, streams(rng), given), min(GROUP, rollouts)
    return totals.sum(axis=0)[: len(theta)] * (group / ((group - 1) * rollouts))
