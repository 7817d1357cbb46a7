"""The policy gradient theorem for a linear policy on the scalar models, wholly in Numba."""

from functools import cache

import numba
import numpy as np

from .numba_tools import OPTIONS, THREADS, on_stack, streams
from .scalar_models import models

GROUP = 48
NOT_GIVEN = np.empty((0, 0)), np.empty((0, 0, 0))
MODELS = models(np, numba.njit(inline="always", **OPTIONS), on_stack)


@cache
def kernel(name, states, actions, horizon, sigma):
    step, d = MODELS[name], states * actions

    @numba.njit(**OPTIONS)
    def simulate(theta, rng, given, index, records, to_go):
        """Keeps each step's state and noise."""
        x, u, (starts, noise) = on_stack(states), on_stack(actions), given
        for i in range(states):
            x[i] = starts[index, i] if starts.size else 0.1 * rng.standard_normal()
        for t in range(horizon):
            for i in range(states):
                records[t, i] = x[i]
            for j in range(actions):
                action = noise[index, t, j] if noise.size else sigma * rng.standard_normal()
                records[t, states + j] = action
                for i in range(states):
                    action += theta[j * states + i] * x[i]
                u[j] = action
            to_go[t] = step(x, u)
        for t in range(horizon - 1, 0, -1):
            to_go[t - 1] += to_go[t]

    @numba.njit(**OPTIONS)
    def accumulate(records, to_go, first, every, out):
        baseline, total = np.zeros(horizon), on_stack(d)
        for row in to_go:
            for t in range(horizon):
                baseline[t] += row[t] / len(to_go)
        for k in range(d):
            total[k] = 0.0
        for index in range(first, len(to_go), every):
            for t in range(horizon):
                for j in range(actions):
                    weight = (to_go[index, t] - baseline[t]) * records[index, t, states + j]
                    for i in range(states):
                        total[j * states + i] += weight * records[index, t, i]
        for k in range(d):
            out[k] += total[k]

    @numba.njit(**OPTIONS)
    def buffers():
        return np.empty((GROUP, horizon, states + actions)), np.empty((GROUP, horizon))

    @numba.njit(**OPTIONS)
    def one_group(theta, rng, given, records, to_go, out):
        for i in range(GROUP):
            simulate(theta, rng, given, i, records[i], to_go[i])
        accumulate(records, to_go, 0, 1, out)

    @numba.njit(parallel=True, **OPTIONS)
    def estimate(theta, groups, rngs, given):
        totals = np.zeros((THREADS, len(theta) + 16))  # padded, so threads share no cache line
        if groups == 1:
            records, to_go = buffers()
            for thread in numba.prange(THREADS):
                for i in range(thread, GROUP, THREADS):
                    simulate(theta, rngs[np.int64(thread)], given, i, records[i], to_go[i])
            for thread in numba.prange(THREADS):
                accumulate(records, to_go, np.int64(thread), THREADS, totals[thread])
        else:
            for thread in numba.prange(THREADS):
                own, sums = buffers()
                for _ in range(thread, groups, THREADS):
                    one_group(theta, rngs[np.int64(thread)], given, own, sums, totals[thread])
        return totals

    return estimate


def gradient(model, theta, rollouts, rng, given=NOT_GIVEN):
    """`rollouts` is a multiple of 48. `given` is the starts (n, states), and ε (n, T, actions)."""
    totals, sigma = kernel(*model)(theta, rollouts // GROUP, streams(rng), given), model[-1]
    return totals.sum(axis=0)[: len(theta)] * (GROUP / ((GROUP - 1) * rollouts * sigma**2))
