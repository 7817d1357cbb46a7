"""The steps that an off-policy method learns from again and again, as rows of one table."""

from typing import NamedTuple, Self

import numpy as np

from .._base.checks import Array
from ..episodes import Episodes
from ..neural.shapes import Floats, in_single
from .actor import Actor

MOST_ROWS, MOST_BYTES = 10**6, 2**29
KEPT = 0.75  # of a full table, when it makes room


class Columns(NamedTuple):
    """Where each begins in a row, after the features.

    A step's "reward" sums those of some steps, and its "discount" applies to the value of the row
    that is "jump" further on. Each episode ends with a row for its last state, whose jump is 0.
    """

    mask: int
    action: int
    reward: int
    discount: int
    jump: int
    width: int

    @classmethod
    def of(cls, actor: Actor) -> Self:
        action = actor.features + actor.policy.masked * actor.choices
        reward = action + (1 if actor.choices else actor.policy.outputs)
        return cls(actor.features, action, *range(reward, reward + 4))


def rows_of(
    actor: Actor, episodes: Episodes, features: Array, discount: float, lookahead: int
) -> Floats:
    """`features` are those of the steps, and `lookahead` how many rewards each sums."""
    lengths, columns, n = episodes.lengths, Columns.of(actor), len(episodes)
    left = lengths.repeat(lengths) - episodes.times
    jumps = np.minimum(left, lookahead)
    rewards = np.zeros(len(left))
    for k in range(jumps.max()):
        rewards += discount**k * np.roll(episodes.rewards, -k) * (k < jumps)
    ended = (jumps == left) & episodes.terminated.repeat(lengths)
    actions = actor.actions_of(episodes)
    actions = actions if actor.choices else actions.clip(*actor.limits())
    masks, final = actor.masks_of(episodes.observations), episodes.last_known_observations()

    rows = np.zeros((len(left) + n, columns.width), np.float32)
    steps = np.arange(len(left)) + np.arange(n).repeat(lengths)
    rows[steps] = in_single(features, masks, actions, rewards, discount**jumps * ~ended, jumps)
    last_states = in_single(actor.features_of(final), actor.masks_of(final))
    rows[steps[episodes.spans.lasts] + 1, : columns.action] = last_states
    return rows


def appended(table: Floats, rows: Floats) -> Floats:
    """A longer view of the same memory if that has room, so the old table stays as it was."""
    width = table.shape[1]
    capacity = min(MOST_ROWS, MOST_BYTES // (table.itemsize * width))
    rows, memory = rows[-capacity:], table.base
    if len(table) + len(rows) > capacity:
        table, memory = table[len(table) - max(0, int(KEPT * capacity) - len(rows)) :], None
    size = len(table) + len(rows)
    if not (
        isinstance(memory, np.ndarray) and memory.shape[1:] == (width,) and len(memory) >= size
    ):
        memory = np.empty((min(capacity, 2 * size), width), np.float32)
        memory[: len(table)] = table
    memory[len(table) : size] = rows
    return memory[:size]
