"""From a user's `rng` to the 64-bit keys that the kernels take."""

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
    # The kernels hash their key, and making a Generator costs as much as several rollouts.
    if isinstance(rng, int | np.integer) and 0 <= rng < 2**64:
        return np.array([rng], dtype=np.uint64)
    return draw_keys(rng, 1)
