"""Optimal values and policies of a known MDP."""

from dataclasses import dataclass

import numpy as np

from .._base import checks as check
from .._base.checks import Array, Indices
from .._kernels.tabular.planning import Backups
from .evaluation import policy_values
from .mdp import MDP
from .undiscounted import ending_policy

TOLERANCE = 1e-9
ROUNDING = 8 * float(np.finfo(float).eps)
MOST_ROUNDS = 2000  # of sweeps, before exact solves take over


@dataclass(frozen=True, eq=False)
class Solution:
    """What a planner found."""

    values: Array
    """The optimal value of each state, (S,)."""
    policy: Indices
    """An optimal action for each state, (S,)."""
    error_bound: float
    """No value is further than this from the truth. 0 means exact, up to a linear solve."""


def value_iteration(mdp: MDP, *, tolerance: float | None = None) -> Solution:
    """Back up every state until no value can be off by more than `tolerance`.

    The default is 1e-9, or the least that float64 can vouch for. Undiscounted values have no such
    bound, so they are finished by exact policy iteration.
    """
    return _iterate(mdp, tolerance, 0)


def policy_iteration(mdp: MDP, *, exact: bool = False, tolerance: float | None = None) -> Solution:
    """Evaluate the policy and make it greedy, in turn.

    By default a few sweeps evaluate it (modified policy iteration), and `tolerance` is as for
    `value_iteration`. With `exact`, a linear solve does, until the policy stops changing.
    """
    if not check.flag("exact", exact):
        return _iterate(mdp, tolerance, 12)
    check.instance("mdp", mdp, MDP, "an MDP")
    return _improve_exactly(
        mdp, ending_policy(mdp) if mdp.discount == 1 else mdp.rewards.argmax(axis=1)
    )


def _iterate(mdp: MDP, tolerance: float | None, evaluations: int) -> Solution:
    check.instance("mdp", mdp, MDP, "an MDP")
    wanted = TOLERANCE if tolerance is None else check.positive("tolerance", tolerance)
    if mdp.discount == 1:
        return _improve_exactly(mdp, ending_policy(mdp))
    model, reach = mdp.backups(), mdp.discount / (1 - mdp.discount)
    values, improved = np.zeros((2, mdp.n_states + 1))
    policy, ends = np.zeros(mdp.n_states, np.int64), mdp.model.successors.max() == mdp.n_states
    span, slow, in_place = np.inf, 0, None

    for _ in range(MOST_ROUNDS):
        least, most = model.sweep(values, improved, policy)
        least, most = (min(least, 0), max(most, 0)) if ends else (least, most)
        # MacQueen's bounds: the truth exceeds each new value by between reach · least and · most.
        middle, error = reach * (least + most) / 2, reach * (most - least) / 2
        floor = ROUNDING * (1 + reach) * float(abs(improved).max())
        if not np.isfinite(error):
            raise ValueError("the values are too large to represent; scale the rewards down.")
        if error <= max(wanted - floor, floor):
            if error + floor > wanted and tolerance is not None:
                raise ValueError(
                    f"tolerance must be at least {2 * floor:.1e} for values of this size."
                )
            found = improved[:-1] + middle
            found[mdp.terminal] = improved[:-1][mdp.terminal]
            return Solution(found, policy, error + floor)
        values, improved = improved, values
        slow, span = slow + (most - least > 0.8 * span), most - least
        if slow >= 2:  # a slowly mixing model, where news must travel far
            if in_place is None:
                # From below, a state takes up its best neighbour's news; from above, the stalest.
                in_place = model.without_loops()
                values[:-1] += reach * least
            _settle_in_place(
                in_place, values, policy, evaluations, max(wanted, floor) / (1 + reach)
            )
        elif evaluations:
            fixed = model.following(policy)
            for _ in range(evaluations):
                least, most = fixed.sweep(values, improved)
                values, improved = improved, values
                if most - least < 0.02 * span:
                    break
    return _improve_exactly(mdp, policy)


def _settle_in_place(
    model: Backups, values: Array, policy: Indices, evaluations: int, goal: float
) -> None:
    """Gauss–Seidel sweeps, forth and back, which carry a change across the whole model at once."""
    previous = np.zeros_like(values)
    for _ in range(20):
        before = values.copy()
        model.sweep(values, values)
        least, most = model.sweep(values, values, policy, True)
        if max(most, -least) < goal / 2:
            return
        if evaluations:
            fixed = model.following(policy)
            for _ in range(evaluations // 6):
                fixed.sweep(values, values)
                fixed.sweep(values, values, None, True)
        # Once each change repeats the last but for a factor, add up their geometric series.
        change = values - before
        peak = int(abs(change).argmax())
        ratio = change[peak] / previous[peak] if abs(previous[peak]) > abs(change[peak]) else 0.0
        if ratio > 0.5 and abs(change - ratio * previous).max() < 0.05 * (1 - ratio) * abs(
            change[peak]
        ):
            values += ratio / (1 - ratio) * change
            change[:] = 0
        previous = change


def _improve_exactly(mdp: MDP, policy: Indices) -> Solution:
    """An action changes only for a clearly better one, so ties cannot make this cycle."""
    states, seen, model = np.arange(mdp.n_states), set(), mdp.backups()
    losses = abs(mdp.rewards) - mdp.rewards
    while True:
        values = np.append(policy_values(mdp, policy[:, None] == np.arange(mdp.n_actions)), 0)
        seen.add(hash(policy.tobytes()))
        q = model.q_values(values)
        best, sizes = q.argmax(axis=1), model.q_values(abs(values)) + losses
        rounding = 1e-12 * np.maximum(sizes[states, best], sizes[states, policy])
        better = q[states, best] > q[states, policy] + rounding
        following = np.where(better, best, policy)
        if hash(following.tobytes()) in seen:
            return Solution(values[:-1], policy, 0.0)
        policy = following
