"""From a user's `rng` to the 64-bit keys that the kernels take."""

import os
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Seed: TypeAlias = int | np.integer | np.random.SeedSequence | np.random.Generator | None
Keys: TypeAlias = NDArray[np.uint64]


def draw_keys(rng: Seed, count: int) -> Keys:
    """Unrelated keys, of which the first few do not depend on `count`."""
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"rng must be a non-negative integer, a numpy.random.Generator or None, got {rng!r}."
        ) from None
    return generator.integers(2**64, size=count, dtype=np.uint64)


def one_key(rng: Seed) -> Keys:
    """The kernels hash their key, and `draw_keys` takes as long as several rollouts."""
    if isinstance(rng, int | np.integer) and 0 <= rng < 2**64:
        return np.array([rng], dtype=np.uint64)
    if rng is None:
        return np.frombuffer(os.urandom(8), np.uint64)
    if isinstance(rng, np.random.Generator) and type(rng.bit_generator) is np.random.PCG64:
        return rng.bit_generator.random_raw(1)  # some other generators give only 32 bits
    return draw_keys(rng, 1)
