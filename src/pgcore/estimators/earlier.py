"""A learner's latest episodes, for a critic whose updates are too small to fit it to.

They do not depend on the new episodes' actions, so a baseline from them adds no bias.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _checks as check
from .._scores import ranges
from .._store import Store
from .base import ScoreEstimator
from .critic import FOLDS

MOST_EPISODES = 4 * FOLDS
MOST_STEPS = 20_000  # unless that would leave a fold empty


def are_needed(estimator: ScoreEstimator) -> bool:
    return estimator.rollouts < FOLDS and estimator._fits_values() and not estimator._overridden()


def remembered(store: Store) -> dict[str, NDArray[Any]]:
    """The new episodes and then the earlier ones, as many as are worth keeping."""
    parts = [store] if store.earlier is None else [store, store.earlier]
    # A store is sorted by length, but its rows keep the order of arrival.
    orders = [np.argsort(part.starts) for part in parts]
    pairs = list(zip(parts, orders, strict=True))
    lengths = np.concatenate([part.lengths[order] for part, order in pairs])
    kept = min(MOST_EPISODES, max(FOLDS, int(np.count_nonzero(lengths.cumsum() <= MOST_STEPS))))
    steps = int(lengths[:kept].sum())
    rows = [(part, ranges(part.starts[order], part.lengths[order])) for part, order in pairs]
    arrays: dict[str, NDArray[Any]] = {"lengths": lengths[:kept]}
    for name in "rewards", "states":
        arrays[name] = np.concatenate([getattr(part, name)[own] for part, own in rows])[:steps]
    for name in ("final_states", "terminated") if store.final_states is not None else ():
        arrays[name] = np.concatenate([getattr(part, name)[order] for part, order in pairs])[:kept]
    return {f"earlier.{name}": array for name, array in arrays.items()}


def recalled(memory: dict[str, NDArray[Any]], like: Store) -> Store | None:
    """The kernels trust these arrays, and a memory may come from a file."""
    if "earlier.lengths" not in memory or like.states is None:
        return None
    lengths, width = memory["earlier.lengths"].astype(np.int64), like.states.shape[1]
    if lengths.ndim != 1 or lengths.min(initial=check.MAX_HORIZON + 1) not in range(
        1, check.MAX_HORIZON + 1
    ):
        raise ValueError("the learner's memory is damaged.")
    n, steps = len(lengths), sum(lengths.tolist())

    def take(name: str, shape: tuple[int, ...], otherwise: float = np.nan) -> Any:
        value = memory.get(f"earlier.{name}", np.full((), otherwise))
        if value.shape != shape or not check.all_finite(value):
            raise ValueError("the learner's memory is damaged.")
        return np.asarray(value, np.float64)

    told_ends = "earlier.final_states" in memory
    return replace(
        like,
        rewards=take("rewards", (steps,)),
        states=take("states", (steps, width)),
        starts=lengths.cumsum() - lengths,
        lengths=lengths,
        final_states=take("final_states", (n, width)) if told_ends else np.zeros((n, width)),
        terminated=take("terminated", (n,)) != 0 if told_ends else np.ones(n, np.bool_),
    )
