"""A method that learns from whole episodes, whoever runs them."""

from abc import abstractmethod
from collections.abc import Mapping

import numpy as np

from .._checks import Array
from .._compute import Compute
from .._seeds import draw_keys, one_key
from .._simulation import Sampling, Tracks, simulate
from ..asking import Report
from ..methods import Position, SelfContained, Update
from ..task import Task


class FromReports(SelfContained):
    @abstractmethod
    def from_reports(self, at: Position, told: Mapping[int, Report], workers: int) -> Update: ...

    def run(self, at: Position, compute: Compute) -> Update:
        thetas, explore = self.propose(at)
        pieces = compute.cut(range(len(thetas)), 1)
        parts = compute.map(_reports, at.task, thetas, explore, at.key, each=pieces)
        told = dict(enumerate(report for part in parts for report in part))
        return self.from_reports(at, told, compute.threads)


def _reports(
    task: Task, thetas: Array, explore: bool, key: int, part: range, compute: Compute
) -> list[Report]:
    """Exploring episodes share θ, and have the noise that `ask` would hand out."""
    batch = Tracks.allocate(np.empty, task, len(part), task.environment.observed, 0)
    if explore:
        rows, keys, rollouts = thetas[:1], one_key(key), part
    else:
        keys = draw_keys(key, len(thetas))
        rows, keys, rollouts = thetas[part], keys[part], range(1)
    simulate(task, Sampling(explore), rows, keys, rollouts, compute.threads, batch)
    return [
        Report(
            batch.rewards[i, :n],
            batch.noise[i, :n],
            np.vstack([batch.states[i, :n], batch.final_states[i]]),
            bool(batch.terminated[i]),
        )
        for i, n in enumerate(batch.lengths)
    ]
