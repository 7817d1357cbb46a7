"""Cut a simulation into blocks of rollouts that step together. No result depends on the threads."""

from typing import NamedTuple

import numpy as np

from .._base.checks import Indices

GROUP = 48  # rollouts that share a baseline: whole vectors on every build
NARROWEST = 8  # rollouts, which fill the widest register
WIDEST_GROUP = 4 * GROUP  # where episodes end early, so that compaction has more to choose from
FEW_PARAMETERS = 256  # with more, the terms of such a group outgrow the cache; as in block.pxd
MANY = 64 * GROUP  # enough rollouts for every thread to have several blocks of two groups


class Blocks(NamedTuple):
    """Rollouts are counted through all the batches."""

    edges: Indices  # block i runs from edges[i] to edges[i + 1]
    group: int
    groups: int  # in a batch, of which the last takes the remainder
    doubled: int = 0  # the first so many blocks have two groups


def plan_blocks(
    batches: int,
    rollouts: int,
    *,
    parameters: int,
    capacity: int,
    terminates: bool,
    baseline: bool,
    room_for_two: bool,
    shares: int = 1,
) -> Blocks:
    """For some `batches` of so many `rollouts` each.

    `capacity` is the loop's, and `terminates` the environment's. `room_for_two` says whether a
    block of two groups fits the cache; each step has a fixed cost, so that is quicker in a large
    job. If no rollout's result depends on another's, a small job may be cut into more `shares`.
    """
    total = batches * rollouts
    if capacity:
        return Blocks(_edges(total, capacity), capacity, 1)
    group = GROUP
    if terminates:
        group = WIDEST_GROUP if parameters <= FEW_PARAMETERS else WIDEST_GROUP // 2
    if total < shares * group and shares > 1:
        return Blocks(_edges(total, NARROWEST * -(-total // (NARROWEST * shares))), group, 1)
    wide = room_for_two and total >= MANY and not terminates

    # Small batches share a block, unless compaction would mix the groups of their baselines.
    together = (2 * group if wide else group) // rollouts
    if together > 1 and not (baseline and terminates):
        return Blocks(_edges(total, together * rollouts), group, 1)

    groups = max(1, rollouts // group)
    doubled = (groups - 1) // 2 if wide and batches == 1 else 0
    first_groups = np.append(np.arange(0, 2 * doubled, 2), np.arange(2 * doubled, groups))
    starts = rollouts * np.arange(batches)[:, None] + group * first_groups
    return Blocks(np.append(starts, total), group, groups, doubled)


def _edges(total: int, size: int) -> Indices:
    return np.append(np.arange(0, total, size), total)
