"""Several methods on one task, each over many trials."""

import threading
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from contextlib import suppress
from copy import copy
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Indices
from .._base.compute import Compute
from .._base.errors import DivergenceError
from .._base.progress import progress_bar
from .._base.seeds import Seed, draw_keys
from .._base.threads import available_cores, in_threads
from ..estimators import Estimator
from ..methods import Method, Step
from ..methods.default import choose_method
from ..simulation import Task
from ..training.budget import Budget
from ..training.curve import Curve, Evaluate
from ..training.run import Run
from .study import Study
from .trials import Job, Start, Trial, text_of

Entry: TypeAlias = tuple[Estimator, Step] | Method | None

POINT_BYTES = 200  # for an update's row in a log and its point on a curve


def compare(
    task: Task,
    methods: Mapping[str, Entry],
    *,
    episodes: int,
    trials: int = 10,
    theta: ArrayLike | None = None,
    rng: Seed = None,
    evaluate: Evaluate = None,
    progress: bool | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Study:
    """Learn `trials` times with each of `methods`, a dict from a name to (estimator, step).

    An entry may also be a `Method`, or None for the recommended one. Trials are independent. Trial
    i has the same seed under every method, and does not depend on how many trials or which other
    methods there are. An `executor` gets one trial at a time. `evaluate` chooses the curves, as
    for a `Learner`; a function may be called from several threads at once.

    A trial that diverges or raises is listed in the study's `failures`, and the others go on.
    Ctrl-C returns the study so far.
    """
    check.instance("task", task, Task, "a Task")
    compute, curve, jobs = task.compute(workers, executor), Curve(task, evaluate), []
    keys = draw_keys(rng, check.integer("trials", trials, 1, check.MAX_TRIALS)).tolist()
    theta = None if theta is None else check.parameters(theta, task.n_parameters)
    start = Start(theta, evaluate, task.environment.carried())
    episodes = check.integer("episodes", episodes, 1, check.MAX_ROLLOUTS)
    check.named("methods", methods, "(estimator, step)")
    for name, entry in methods.items():
        method = _method(task, name, entry, curve.evaluated)
        sample = Run(method, curve, theta, keys[0], start.carried)
        Budget(episodes).require_one_update(sample)
        size = sample.next_size()
        together = sample.shortcut.together if sample.shortcut and executor is None else 1
        for first in range(0, len(keys), together):
            jobs.append(Job(name, method, keys[first : first + together], episodes, size, start))
    points = sum(job.planned_updates * len(job.keys) for job in jobs)
    check.fits("The curves of these trials and episodes", POINT_BYTES * points)

    with suppress(KeyboardInterrupt):
        if executor is None:
            _on_threads(task, jobs, compute.threads or available_cores(), progress)
        else:
            _on_executor(task, jobs, executor, compute.threads or 1)
    task.environment.restore(start.carried, only_wrappers=True)
    study = _study(task, jobs, curve)
    _report_failures(study, jobs)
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


def _method(task: Task, name: str, entry: Entry, evaluated: bool) -> Method:
    if entry is None or isinstance(entry, Method):
        return choose_method(task, entry, None, evaluated)
    if isinstance(entry, tuple | list) and len(entry) == 2:
        return choose_method(task, entry[0], entry[1], evaluated)
    raise TypeError(f"methods[{name!r}] must be (estimator, step) or a Method, got {entry!r}.")


def _on_threads(task: Task, jobs: list[Job], threads: int, progress: bool | None) -> None:
    """With a thread for each job, one job's Python runs while another's kernel does."""
    outer = 1 if task.loop.capacity else min(threads, len(jobs))
    stopped, inner = threading.Event(), Compute(threads // outer)

    def going_on(episodes: int) -> bool:
        report(episodes, None)
        return not stopped.is_set()

    total = sum(job.planned_updates * len(job.keys) * job.size for job in jobs)
    with progress_bar(total, progress) as report:
        in_threads(lambda job: job.run(task, inner, going_on), jobs, outer, stopped.set)


def _on_executor(task: Task, jobs: list[Job], executor: Executor, threads: int) -> None:
    futures: list[Future[list[Trial]]] = []
    try:
        for job in jobs:
            futures.append(_submit(executor, task, job, threads))
        for future in futures:
            future.exception()  # which waits
    finally:
        for job, future in zip(jobs, futures, strict=False):
            if future.cancel() or not future.done():
                continue
            if (error := future.exception()) is None:
                job.finished, job.learned = future.result(), True
            elif isinstance(error, Exception):
                job.finished = [job.trials(task)[0]._replace(failure=text_of(error))]
                job.errors = {0: error}


def _submit(executor: Executor, task: Task, job: Job, threads: int) -> Future[list[Trial]]:
    try:
        return executor.submit(_run_alone, task, copy(job), threads)
    except Exception as error:  # a pool that a dead worker broke takes no more
        failed: Future[list[Trial]] = Future()
        failed.set_exception(error)
        return failed


def _run_alone(task: Task, job: Job, threads: int) -> list[Trial]:
    """An error at the very start is raised, for its traceback. A later one comes back as text."""
    job.errors = {}
    job.run(task, Compute(threads))
    if job.errors and not (job.learned or isinstance(job.errors[0], DivergenceError)):
        raise job.errors[0]
    return job.trials(task)


def _study(task: Task, jobs: list[Job], curve: Curve) -> Study:
    trials: dict[str, list[Trial]] = {}
    planned: dict[str, Indices] = {}
    for job in jobs:
        trials.setdefault(job.name, []).extend(job.trials(task))
        planned[job.name] = job.size * np.arange(
            0 if curve.evaluated else 1, job.planned_updates + 1
        )
    study = Study({}, {}, {}, {}, curve.label)
    for name, own in trials.items():
        # A method may vary its batches, and then each trial has points of its own.
        as_planned = all(planned[name].tobytes().startswith(x.episodes.tobytes()) for x in own)
        marks = (
            planned[name] if as_planned else np.unique(np.concatenate([x.episodes for x in own]))
        )
        study.episodes[name] = marks
        study.returns[name] = np.array([trial.returns_at(marks) for trial in own])
        study.theta[name] = np.array([trial.theta for trial in own])
        study.failures[name] = {i: x.failure for i, x in enumerate(own) if x.failure is not None}
        study.logs[name] = [trial.log for trial in own]
        study.carried[name] = [trial.carried for trial in own]
    return study


def _report_failures(study: Study, jobs: list[Job]) -> None:
    """Divergence is a result, which the study shows. Any other error may be a fault to mend."""
    errors = [x for job in jobs for x in job.errors.values() if not isinstance(x, DivergenceError)]
    if errors and not any(job.learned for job in jobs):
        raise errors[0]
    texts = (
        f"{name}, trial {trial}: {text}"
        for name, failures in study.failures.items()
        for trial, text in failures.items()
        if not text.startswith(DivergenceError.__name__)
    )
    if study.interrupted:
        warnings.warn("Interrupted; returning the study so far.", stacklevel=3)
    elif first := next(texts, None):
        warnings.warn(f"Some trials failed; see the study's failures. {first}", stacklevel=3)
