"""Stored episodes, and their weights w_t, from which every score-based estimator is built."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from . import _checks as check
from ._checks import Array, Indices
from ._compute import MAX_PIECES, Compute, cut
from ._kernels import logs
from ._scores import PIECE, Scores, jobs, ranges
from ._seeds import Keys
from ._simulation import WIDEST_GROUP, Credit, Sampling, Tracks, simulate
from ._threads import in_threads
from .policies.network import Network
from .rollouts import Rollouts
from .task import Task


@dataclass(eq=False)
class Store:
    """Steps are rows of flat arrays; episode i has `lengths[i]` of them from `starts[i]` on.

    Rows that belong to no episode are never read. Episodes are sorted, the longest first, so that
    those still on at any step come first.
    """

    policy: Network
    theta: Array
    inputs: Array  # (rows, inputs), or (steps, inputs) if `by_step`
    by_step: bool
    noise: Array  # (rows, outputs)
    rewards: Array  # (rows,)
    starts: Indices
    lengths: Indices
    discount: float
    states: Array | None = None  # (rows, observed), for critics
    final_states: Array | None = None  # (n, observed)
    terminated: NDArray[np.bool_] | None = None
    workers: int = 1
    known_policy: bool = True  # or else `policy` only stands for scores that the user gave
    earlier: Store | None = None  # episodes of past updates, which a critic may also learn from

    def __post_init__(self) -> None:
        if np.count_nonzero(self.lengths[1:] > self.lengths[:-1]):
            order = np.argsort(-self.lengths, kind="stable")
            self.starts, self.lengths = self.starts[order], self.lengths[order]
            if self.final_states is not None and self.terminated is not None:
                self.final_states = self.final_states[order]
                self.terminated = self.terminated[order]
        self.n, self.d = len(self.lengths), len(self.theta)
        self.log = logs.Log(self.rewards, self.starts, self.lengths, self.discount)
        self.returns = self.log.returns

    @classmethod
    def simulated(
        cls, task: Task, theta: Array, key: Keys, rollouts: range, compute: Compute, critic: bool
    ) -> Store:
        """A policy that follows the clock keeps no states, unless they are for a `critic`."""
        states = task.environment.observed if critic or isinstance(task.policy, Network) else 0
        tracks = _record_all(task, theta, key, states, rollouts, compute)
        return cls.packed(
            task, theta, tracks.states, tracks.noise, tracks.rewards, tracks.lengths,
            tracks.final_states, tracks.terminated, compute.threads,
        )  # fmt: skip

    @classmethod
    def packed(
        cls,
        task: Task,
        theta: Array,
        states: Array | None,
        noise: Array,
        rewards: Array,
        lengths: Indices,
        final_states: Array | None,
        terminated: NDArray[np.bool_],
        workers: int,
    ) -> Store:
        """From a task's episodes, one after another without padding."""
        policy, by_step = task._network
        inputs = states if by_step is None else by_step
        if inputs is None:
            raise ValueError(f"{type(policy).__name__} needs the episodes' states.")
        return cls(
            policy, theta, inputs, by_step is not None, noise, rewards, lengths.cumsum() - lengths,
            lengths, task.discount, states, final_states, terminated, workers,
        )  # fmt: skip

    @classmethod
    def of_rollouts(cls, batch: Rollouts) -> Store:
        if not batch.explore:
            raise ValueError("episodes must come from explore=True, or they have no scores.")
        task, seen = batch.task, batch.task.environment.observed
        task.policy._check_score()
        taken = np.arange(task.horizon) < batch.lengths[:, None]
        steps = batch.observations[taken], batch.noise[taken], batch.rewards[taken]
        ends = batch.lengths, batch.final_states[:, :seen], batch.terminated
        return cls.packed(task, batch.theta, *steps, *ends, 1)

    @cached_property
    def for_critic(self) -> Store:
        """These episodes and the `earlier` ones, with their rows in that order and no scores."""
        earlier = self.earlier
        if earlier is None:
            return self
        joined = {
            name: None if own is None else np.concatenate([own, getattr(earlier, name)])
            for name in ("rewards", "lengths", "states", "final_states", "terminated")
            for own in [getattr(self, name)]
        }
        starts = np.append(self.starts, len(self.rewards) + earlier.starts)
        return replace(self, starts=starts, earlier=None, **joined)  # type: ignore[arg-type]

    @cached_property
    def scores(self) -> Scores:
        spans = np.array([self.starts * (not self.by_step), self.starts, self.lengths])
        return Scores(self.policy, self.theta, self.inputs, self.noise, spans, self.workers)

    def weights(self, credit: Credit, baseline: bool, extra: Array | None = None) -> Array:
        """w_t for each row. `extra` takes the place of the discounted rewards."""
        out = np.zeros(len(self.rewards))
        log = self.log if extra is None else logs.Log(extra, self.starts, self.lengths, 1.0)
        log.weights(credit, baseline, out)
        return out

    def to_go(self, x: Array, discount: float) -> Array:
        """Σ_{k≥t} discount^(k−t) x_k for each row."""
        out = np.zeros(len(x))
        logs.sums_to_go(x, self.starts, self.lengths, discount, out)
        return out

    def each_columns(self, weights: Array) -> Iterator[Array]:
        """Σ_t w_t ψ_t and then the return, (d + 1, episodes), in pieces of bounded size."""
        return self.scores.each_terms(weights, self.returns)

    def each_credited(self, credit: Credit, baseline: bool) -> Iterator[Array]:
        """The same with the weights of that credit."""
        precisions = self.policy._plain_precisions
        if precisions is None or self.d * self.n > 8 * PIECE:
            return self.each_columns(self.weights(credit, baseline))
        out = np.empty((self.d + 1, self.n))
        out[-1] = self.returns
        arguments = credit, baseline, self.inputs, self.by_step, self.noise, precisions
        in_threads(
            lambda part: self.log.linear_terms(*arguments, part.start, out[:-1, part]),
            jobs(self.lengths, self.d, most=16),  # each reads all the returns
            self.workers,
        )
        return iter([out])

    def credited(self, credit: Credit, baseline: bool) -> Array:
        """The same in one piece."""
        check.fits("The scores of these episodes", 16 * self.d * self.n)
        first, *others = self.each_credited(credit, baseline)
        return np.hstack([first, *others]) if others else first

    def observed(self, user: str) -> Array:
        if self.states is None:
            raise ValueError(f"{user} needs the episodes' states.")
        return self.states


def _record_all(
    task: Task, theta: Array, key: Keys, states: int, rollouts: range, compute: Compute
) -> Tracks:
    what, size = f"The trajectories of {len(rollouts):,} rollouts", len(rollouts)
    step_bytes, ends = 8 * Tracks.per_step(task, states, 0), task.environment.terminates
    check.fits(what, size * step_bytes * (1 if ends else task.horizon))
    if ends:  # most of the padding is never touched, if it comes in pieces whose memory is reused
        size = max(WIDEST_GROUP, 8 * PIECE // (step_bytes * task.horizon))
    pieces, steps = [], 0
    for part in cut(rollouts, size if compute.executor is None else MAX_PIECES * size):
        each = compute.cut(part, task.environment._capacity or WIDEST_GROUP)
        for piece in compute.map(_record, task, theta, key, states, each=each):
            pieces.append(piece)
            steps += len(piece.rewards)
        check.fits(what, steps * step_bytes)
    return Tracks(*map(np.concatenate, zip(*pieces, strict=True))) if pieces[1:] else pieces[0]


def _record(
    task: Task, theta: Array, key: Keys, states: int, rollouts: range, compute: Compute
) -> Tracks:
    """Some episodes, one after another without padding."""
    tracks = Tracks.allocate(np.empty, task, len(rollouts), states, 0)
    simulate(task, Sampling(True), theta[None], key, rollouts, compute.threads, tracks)
    steps = [x.reshape(tracks.rewards.size, *x.shape[2:]) for x in tracks[:4]]
    if task.environment.terminates:
        taken = ranges(np.arange(len(rollouts)) * task.horizon, tracks.lengths)
        steps = [x.take(taken, axis=0) for x in steps]
    return Tracks._make([*steps, *tracks[4:]])
