"""A method that learns from whole episodes, whoever runs them."""

from collections.abc import Sequence

import numpy as np

from .._checks import Array
from .._compute import Compute
from .._seeds import draw_keys, one_key
from .._simulation import Sampling, Tracks, simulate
from ..asking import Report
from ..methods import Method, Outcome, Position, Witness
from ..task import Task


class FromReports(Method):
    def simulate(self, positions: Sequence[Position], compute: Compute) -> list[Outcome]:
        return [self._run(at, compute) for at in positions]

    def _run(self, at: Position, compute: Compute) -> Outcome:
        task, (thetas, explore) = at.task, self.propose(at)
        reports = play(task, thetas, explore, at.key, compute)
        outcome = self.from_reports(at, dict(enumerate(reports)), compute.threads)
        if not task.environment._opaque or (outcome.witness and not task.environment.stochastic):
            return outcome
        # The same key gives the same episodes for as long as the environment is unchanged.
        mean = float(np.mean([report.discounted(task.discount).sum() for report in reports]))
        return outcome._replace(witness=Witness(thetas, explore, at.key, mean, 0.0))


def play(task: Task, thetas: Array, explore: bool, key: int, compute: Compute) -> list[Report]:
    """An episode for each of `thetas`."""
    pieces = compute.cut(range(len(thetas)), 1)
    parts = compute.map(_reports, task, thetas, explore, key, each=pieces)
    return [report for part in parts for report in part]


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
            thetas[part[i]],
            batch.rewards[i, :n],
            batch.noise[i, :n],
            np.vstack([batch.states[i, :n], batch.final_states[i]]),
            bool(batch.terminated[i]),
        )
        for i, n in enumerate(batch.lengths)
    ]
