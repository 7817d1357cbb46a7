"""A one-pass estimator's sums for some rollouts, however and wherever they are simulated."""

import numpy as np

from .._checks import Array
from .._compute import Compute, cut
from .._kernels.summaries import moments
from .._seeds import Keys
from .._simulation import GROUP, WIDEST_GROUP, Sampling, simulate
from .._store import Store
from ..task import Task


def run_batches(
    task: Task, sampling: Sampling, thetas: Array, keys: Keys, rollouts: range, compute: Compute
) -> tuple[Array, int]:
    """The results that `Simulation` describes, and the size of their groups."""
    limited = task.environment._capacity
    if compute.executor is not None:
        unit = (GROUP if sampling.credit else max(2, limited)) if limited else WIDEST_GROUP
        pieces = compute.cut(rollouts, unit)
        if len(pieces) > 1 or not (limited and sampling.credit):
            parts = compute.map(run_batches, task, sampling, thetas, keys, each=pieces)
            results, groups = zip(*parts, strict=True)
            return np.concatenate(results, axis=1 if sampling.pooled else 2), groups[0]
    if limited and sampling.credit:
        batches = [
            _by_groups(task, sampling, theta, keys[i : i + 1], rollouts, compute)
            for i, theta in enumerate(thetas)
        ]
        return np.array(batches), GROUP
    simulation = simulate(task, sampling, thetas, keys, rollouts, compute.threads)
    return simulation.results, simulation.group


def _by_groups(
    task: Task, sampling: Sampling, theta: Array, key: Keys, rollouts: range, compute: Compute
) -> Array:
    """For an environment that cannot run a whole group at once: store each group, then score it."""
    parts = []
    for group in cut(rollouts, GROUP):
        store = Store.simulated(task, theta.copy(), key, group, compute, False)
        columns = store.credited(sampling.credit, sampling.baseline)
        parts.append(moments(columns) if sampling.pooled else columns)
    return np.concatenate(parts, axis=0 if sampling.pooled else 1)
