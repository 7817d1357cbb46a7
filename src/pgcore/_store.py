"""Stored episodes, and the sums over them from which every score-based estimator is built."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _checks as check
from ._checks import Array, Indices
from ._compute import Compute, cut
from ._kernels import logs
from ._kernels import replay as kernel
from ._seeds import Keys
from ._simulation import MIN_THREADED_WORK, Credit
from ._threads import share
from .policies.network import Network
from .rollouts import Rollouts
from .task import Task

PIECE = 2**20  # numbers in a temporary array
BLOCK = 16  # episodes that the kernel takes at once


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

    def __post_init__(self) -> None:
        if np.count_nonzero(self.lengths[1:] > self.lengths[:-1]):
            order = np.argsort(-self.lengths, kind="stable")
            self.starts, self.lengths = self.starts[order], self.lengths[order]
            if self.final_states is not None and self.terminated is not None:
                self.final_states, self.terminated = (
                    self.final_states[order],
                    self.terminated[order],
                )
        self.n, self.d = len(self.lengths), len(self.theta)
        self.log = logs.Log(self.rewards, self.starts, self.lengths, self.discount)
        self.returns = self.log.returns

    @classmethod
    def simulated(
        cls, task: Task, theta: Array, key: Keys, rollouts: range, compute: Compute
    ) -> Store:
        per_episode = task.horizon * Rollouts.numbers_per_step(task)
        check.fits(
            f"The trajectories of {len(rollouts):,} rollouts", 8 * len(rollouts) * per_episode
        )
        size = max(192, 2 * PIECE // per_episode)
        parts = [
            p
            for part in cut(rollouts, size)
            for p in compute.cut(part, task.environment.capacity or 192)
        ]
        pieces = compute.map(_record, task, theta, key, each=parts)
        states, noise, rewards, lengths, final, ended = map(
            np.concatenate, zip(*pieces, strict=True)
        )
        states, final = (x[:, : task.environment.observed] for x in (states, final))
        return cls.packed(
            task, theta, states, noise, rewards.ravel(), lengths, final, ended, compute.threads
        )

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
        policy, by_step = task.policy.as_network(task.environment, task.horizon)
        inputs = states if by_step is None else by_step
        assert inputs is not None
        return cls(
            policy, theta, inputs, by_step is not None, noise, rewards, lengths.cumsum() - lengths,
            lengths, task.discount, states, final_states, terminated, workers,
        )  # fmt: skip

    @cached_property
    def spans(self) -> Indices:
        return np.array([self.starts * (not self.by_step), self.starts, self.lengths])

    @cached_property
    def discounts(self) -> Array:
        """γ^t for each step."""
        return self.discount ** np.arange(self.lengths[0])

    @cached_property
    def index(self) -> tuple[Indices, Indices, Indices]:
        """The row, the episode and the step of every transition, episode by episode."""
        episodes = np.arange(self.n).repeat(self.lengths)
        steps = np.arange(len(episodes)) - (self.lengths.cumsum() - self.lengths)[episodes]
        return self.starts[episodes] + steps, episodes, steps

    def weights(self, credit: Credit, baseline: bool, extra: Array | None = None) -> Array:
        """w_t for each row. `extra` takes the place of the discounted rewards."""
        out = np.empty(len(self.rewards))
        log = self.log if extra is None else logs.Log(extra, self.starts, self.lengths, 1.0)
        log.weights(credit, baseline, out)
        return out

    def to_go(self, x: Array, discount: float) -> Array:
        """Σ_{k≥t} discount^(k−t) x_k for each row."""
        out = np.zeros(len(x))
        logs.sums_to_go(x, self.starts, self.lengths, discount, out)
        return out

    def columns(self, weights: Array, part: slice = slice(None)) -> Array:
        """For some episodes, Σ_t w_t ψ_t and then the return, (d + 1, episodes)."""
        spans = self.spans[:, part]
        check.fits("The scores of these episodes", 8 * self.d * spans.shape[1])
        out = np.empty((self.d + 1, spans.shape[1]))
        out[-1] = self.returns[part]
        self._fill_terms(weights, spans, out)
        return out

    def credited(self, credit: Credit, baseline: bool) -> Array:
        """`columns` with the weights of that credit."""
        precisions = self.policy.plain_precisions
        if precisions is None or not self.inputs.flags.c_contiguous:
            return self.columns(self.weights(credit, baseline))
        check.fits("The scores of these episodes", 8 * self.d * self.n)
        out = np.empty((self.d + 1, self.n))
        out[-1] = self.returns
        arguments = credit, baseline, self.inputs, self.by_step, self.noise, precisions
        # Each job makes a pass over all the returns, so there are few.
        self._in_threads(
            self.n, int(self.lengths[0]), self.n // 16,
            lambda: lambda part: self.log.linear_terms(*arguments, part.start, out[:-1, part]),
        )  # fmt: skip
        return out

    def each_columns(self, weights: Array) -> Iterator[Array]:
        """`columns` for all the episodes, in pieces of bounded size."""
        size = max(4, PIECE // (BLOCK * self.d)) * BLOCK
        return (self.columns(weights, slice(i, i + size)) for i in range(0, self.n, size))

    def mean_term(self, weights: Array) -> Array:
        """The mean of Σ_t w_t ψ_t, (d,)."""
        return np.asarray(sum(c[:-1].sum(axis=1) for c in self.each_columns(weights)) / self.n)

    def slopes(self, direction: Array) -> Array:
        """direction · ψ_t for each row."""
        out, direction = np.zeros(len(self.rewards)), np.ascontiguousarray(direction)
        self._replay(
            self.spans,
            lambda replay, part: replay.slopes(
                self.inputs, self.noise, direction, self.spans[:, part], out
            ),
        )
        return out

    def each_scores(self) -> Iterator[tuple[Array, Indices]]:
        """ψ_t, (d, steps, live), and its rows, (steps, live), going back in time a stretch at once.

        `live` counts the episodes that are on throughout the stretch; no others are on in it.
        """
        end = int(self.lengths[0])
        while end > 0:
            live = int(np.count_nonzero(self.lengths >= end))
            shorter = int(self.lengths[live]) if live < self.n else 0
            steps = np.arange(end - 1, max(shorter, end - 1 - PIECE // (self.d * live)) - 1, -1)
            spans = (self.spans[:, None, :live] + steps[:, None]).reshape(3, -1)
            spans[2] = 1  # each step as an episode of its own
            check.fits("The scores of one step", 8 * self.d * live)
            scores = np.empty((self.d, spans.shape[1]))
            self._fill_terms(np.broadcast_to(1.0, len(self.rewards)), spans, scores)
            yield scores.reshape(self.d, len(steps), live), spans[1].reshape(len(steps), live)
            end = int(steps[-1])

    def observed(self, user: str) -> Array:
        if self.states is None:
            raise ValueError(f"{user} needs the episodes' states.")
        return self.states

    def _fill_terms(self, weights: Array, spans: Indices, out: Array) -> None:
        self._replay(
            spans,
            lambda replay, part: replay.terms(
                self.inputs, self.noise, weights[:, None], spans[:, part], out[:, part]
            ),
        )

    def _replay(self, spans: Indices, job: Callable[[kernel.Replay, slice], None]) -> None:
        def worker() -> Callable[[slice], None]:
            return partial(job, kernel.Replay(self.policy._table.capsule, self.theta))

        self._in_threads(spans.shape[1], int(spans[2, 0]), 0, worker)

    def _in_threads(
        self, n: int, steps: int, fewest: int, worker: Callable[[], Callable[[slice], None]]
    ) -> None:
        """Give each thread's worker slices of n episodes, short enough to notice Ctrl-C between."""
        size = BLOCK * (1 + max(fewest, 2 * MIN_THREADED_WORK // (self.d * steps)) // BLOCK)
        if n <= size:
            return worker()(slice(0, n))
        parts = [slice(i, i + size) for i in range(0, n, size)]
        queue = iter(parts)

        def work(is_caller: bool) -> None:
            job = worker()
            for part in queue:
                job(part)

        share(work, parts.clear, min(self.workers, len(parts)))


def _record(task: Task, theta: Array, key: Keys, rollouts: range, compute: Compute) -> list[Any]:
    """Some episodes, without their padding."""
    batch = task._record(theta, key, rollouts, True, compute.threads)
    taken = np.flatnonzero(np.arange(task.horizon) < batch.lengths[:, None])
    steps = [
        x.reshape(batch.rewards.size, -1).take(taken, axis=0)
        for x in (batch.states, batch.noise, batch.rewards)
    ]
    return [*steps, batch.lengths, batch.final_states, batch.terminated]
