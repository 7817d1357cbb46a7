"""Set JAX up for float64, with one device for each core, and share work among them."""

import os
from functools import partial

import jax
import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", CORES)


def over_chunks(chunk):
    """Compile `chunk(theta, seed)` into its sum over any number of seeds."""

    def device(theta, seeds):
        return jax.lax.map(partial(chunk, theta), seeds).sum(axis=0)

    one, many = jax.jit(chunk), jax.pmap(device, in_axes=(None, 0))

    def total(theta, chunks, rng):
        if chunks <= 1:
            return one(theta, rng.integers(2**63))
        seeds = rng.integers(2**63, size=chunks).reshape(np.gcd(CORES, chunks), -1)
        return np.sum(np.asarray(many(theta, seeds)), axis=0)

    return total
