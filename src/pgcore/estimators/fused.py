"""The fast path of the one-pass estimators: sums come from the rollout loop, not episodes."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from .._base import checks as check
from .._base.checks import Array
from .._base.compute import Compute, cut
from .._base.seeds import Keys
from .._kernels.summaries import moments
from ..simulation.blocks import GROUP, WIDEST_GROUP
from ..simulation.collecting import Proposal, collect
from ..simulation.loop import Loop, Sampling
from .estimate import Estimate, padded
from .summaries import Average, Sums

SLAB = 50 * WIDEST_GROUP  # rollouts that are summarised at once, to bound the memory
SLAB_NUMBERS = 2**21
ROLLOUTS_PER_WEIGHT = 20  # that a slab needs for a jackknife of its own


class Around(NamedTuple):
    """Where some episodes were drawn."""

    theta: Array
    bounds: tuple[Array, Array] | None = None
    paired: bool = False


# The numbers that `Simulation` describes, the size of their groups, and the steps for each θ.
Results: TypeAlias = tuple[Array, int, list[int]]


def most_together(loop: Loop, rollouts: int) -> int:
    """How many estimates fill the lanes, in bounded memory."""
    if _is_stored(loop, rollouts):
        return 1
    return max(1, min(SLAB // 2, SLAB_NUMBERS // loop.policy.n_parameters) // rollouts)


def estimates(
    loop: Loop,
    sampling: Sampling,
    rollouts: int,
    sums_of_columns: Callable[[Array, Around], Sums],
    thetas: Array,
    keys: Keys,
    compute: Compute,
) -> list[Estimate]:
    """One for each of `thetas` (m, d), simulated together so that the lanes are full."""
    totals: list[Sums] = []
    steps, bounds = [0] * len(keys), (loop.low, loop.high)
    stored = bool(sampling.credit) and _is_stored(loop, rollouts)
    for slab in _slabs(rollouts, thetas.shape[1], sampling.pooled):
        results, group, taken = _run(loop, sampling, stored, thetas, keys, slab, compute)
        for i, count in enumerate(taken):
            part: Sums
            if sampling.pooled:
                part = Average.of_groups(results[i], len(slab), group)
            else:
                part = sums_of_columns(results[i], Around(thetas[i], bounds, sampling.paired))
            if slab.start:
                totals[i] = totals[i].merge(part)
            else:
                totals.append(part)
            steps[i] += count
    found = []
    for i, total in enumerate(totals):
        estimate = total.estimate()
        estimate.steps = steps[i]
        found.append(padded(estimate, thetas.shape[1]) if sampling.perturbed else estimate)
    return found


def _is_stored(loop: Loop, rollouts: int) -> bool:
    """Whether a group is stored and then scored, since it cannot or should not run as one block."""
    return bool(loop.capacity) or (loop.slow and GROUP // 2 <= rollouts < 2 * GROUP)


@lru_cache(maxsize=64)
def _slabs(rollouts: int, d: int, pooled: bool) -> list[range]:
    if pooled:  # a group leaves only two rows
        size = min(10 * SLAB, 12 * SLAB_NUMBERS // d)
    else:
        size = max(min(SLAB, SLAB_NUMBERS // d), ROLLOUTS_PER_WEIGHT * d)
        what = "A regression on this many rollouts and parameters"
        check.fits(what, 16 * d * min(size, rollouts))
    return cut(range(rollouts), max(2, size // WIDEST_GROUP) * WIDEST_GROUP)


def _run(
    loop: Loop,
    sampling: Sampling,
    stored: bool,
    thetas: Array,
    keys: Keys,
    rollouts: range,
    compute: Compute,
) -> Results:
    capacity = loop.capacity
    if compute.executor is not None:
        block = max(2, capacity) if capacity else WIDEST_GROUP
        pieces = compute.cut(rollouts, GROUP if stored else block)
        if len(pieces) > 1 or not stored:
            return _joined(
                compute.map(_run, loop, sampling, stored, thetas, keys, each=pieces), sampling
            )
    if stored:
        (theta,), (key,) = thetas, keys.tolist()
        groups = cut(rollouts, GROUP)
        return _joined([_stored(loop, sampling, theta, key, x, compute) for x in groups], sampling)
    simulation, plan = loop.run(sampling, thetas, keys, rollouts, compute.threads)
    return simulation.results, plan.group, simulation.steps


def _stored(
    loop: Loop, sampling: Sampling, theta: Array, key: int, group: range, compute: Compute
) -> Results:
    episodes = collect(loop, Proposal(theta, len(group)), theta, key, compute, group.start)
    columns = episodes.terms(sampling.credit, sampling.baseline)
    return ((moments(columns) if sampling.pooled else columns)[None], GROUP, [episodes.spans.rows])


def _joined(parts: list[Results], sampling: Sampling) -> Results:
    if len(parts) == 1:
        return parts[0]
    numbers, groups, steps = zip(*parts, strict=True)
    axis = 1 if sampling.pooled else 2
    return (np.concatenate(numbers, axis), groups[0], np.sum(steps, axis=0).tolist())
