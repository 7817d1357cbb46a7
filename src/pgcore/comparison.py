"""Several methods on one task, each over many trials."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Array, Indices
from ._compute import Compute
from ._progress import progress_bar
from ._seeds import Seed, draw_keys
from ._simulation import DivergenceError
from ._threads import in_threads
from .estimators import Estimator
from .learner import Learner, advance, choose_method
from .learning import budget
from .methods import Method, Recipe
from .steps import Step
from .study import Study
from .task import Task

Entry: TypeAlias = tuple[Estimator, Step] | Recipe | None
Result: TypeAlias = tuple[Indices, Array, Array]  # a trial's episodes, returns and θ


class Job(NamedTuple):
    """Some trials of one method, which are simulated together."""

    name: str
    method: Method
    trials: range
    keys: list[int]
    theta: ArrayLike | None
    updates: int
    evaluate: bool | None


def compare(
    task: Task,
    methods: Mapping[str, Entry],
    *,
    episodes: int,
    trials: int = 10,
    theta: ArrayLike | None = None,
    rng: Seed = None,
    evaluate: bool | None = None,
    progress: bool | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Study:
    """Learn `trials` times with each of `methods`, a dict from a name to (estimator, step).

    None stands for the recommended method. Trials are independent. Trial i has the same seed under
    every method, and does not depend on how many trials or which other methods there are. An
    `executor` gets one trial at a time.
    """
    compute, jobs = Compute.of(workers, executor), []
    keys = draw_keys(rng, check.integer("trials", trials, 1, check.MAX_TRIALS)).tolist()
    check.named("methods", methods, "(estimator, step)")
    for name, entry in methods.items():
        if entry is None or isinstance(entry, Recipe):
            method = choose_method(task, entry, None)
        elif isinstance(entry, tuple | list) and len(entry) == 2:
            method = choose_method(task, *entry)
        else:
            raise TypeError(f"methods[{name!r}] must be (estimator, step), got {entry!r}.")
        updates = budget(task, method, episodes) // method.rollouts(task)
        size = method.together(task) if executor is None else 1
        for first in range(0, len(keys), size):
            part = slice(first, first + size)
            jobs.append(
                Job(name, method, range(len(keys))[part], keys[part], theta, updates, evaluate)
            )
    points = sum(job.updates * len(job.keys) for job in jobs)
    check.fits("The curves of these trials and episodes", 48 * points)

    if executor is None:
        results = _on_threads(task, jobs, compute.threads, progress)
    else:
        results = compute.map(_run, task, each=jobs)
    study = Study({}, {}, {})
    for name in methods:
        own = [
            trial
            for job, done in zip(jobs, results, strict=True)
            if job.name == name
            for trial in done
        ]
        study.episodes[name] = own[0][0]
        study.returns[name] = np.array([trial[1] for trial in own])
        study.theta[name] = np.array([trial[2] for trial in own])
    return study


def sweep(
    name: str, estimator: Estimator, step: Callable[[float], Step], rates: ArrayLike
) -> dict[str, Entry]:
    """One method at several learning rates, for `compare`. `step` is a class such as `Adam`."""
    if not callable(step):
        raise TypeError(f"step must make a step from a rate, as the class Adam does, got {step!r}.")
    return {
        f"{name}, rate {rate:.12g}": (estimator, step(rate))
        for rate in check.vector("rates", rates, check.MAX_TRIALS).tolist()
    }


def _on_threads(
    task: Task, jobs: list[Job], threads: int, progress: bool | None
) -> list[list[Result]]:
    """With a thread for each job, one job's Python runs while another's kernel does."""
    outer = 1 if task.environment._capacity else min(threads, len(jobs))
    stopped, inner = threading.Event(), Compute(threads // outer)

    def going_on(episodes: int) -> bool:
        report(episodes, None)
        return not stopped.is_set()

    total = sum(job.updates * len(job.keys) * job.method.rollouts(task) for job in jobs)
    with progress_bar(total, progress) as report:
        return in_threads(lambda job: _run(task, job, inner, going_on), jobs, outer, stopped.set)


def _run(
    task: Task, job: Job, compute: Compute, going_on: Callable[[int], bool] = bool
) -> list[Result]:
    learners = [
        Learner.__new__(Learner)._begin(task, job.method, job.theta, key, job.evaluate)
        for key in job.keys
    ]
    size = len(learners) * job.method.rollouts(task)
    try:
        for _ in range(job.updates):
            advance(learners, compute)
            if not going_on(size):
                return []
        for learner in learners:
            learner._curve.catch_up(learner._state.episodes, compute.threads)
    except DivergenceError as error:
        error.run = error.run or learner
        error.args = (f"{job.name}, trial {job.trials[learners.index(error.run)]}: {error}",)
        raise
    return [(learner.episodes, learner.returns, learner.theta) for learner in learners]
