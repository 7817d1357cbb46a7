"""Several methods on one task, each over many trials."""

import threading
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from contextlib import suppress
from copy import copy
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Array
from ._compute import Compute
from ._curve import Curve, Evaluate
from ._progress import progress_bar
from ._seeds import Seed, draw_keys
from ._simulation import DivergenceError
from ._threads import in_threads
from .environments.base import Carried
from .estimators import Estimator
from .learner import Learner, advance, choose_method
from .learning import budget
from .methods import Method, Recipe
from .steps import Step
from .study import INTERRUPTED, Study
from .task import EVALUATION_SEED, Task

Entry: TypeAlias = tuple[Estimator, Step] | Recipe | None


class Trial(NamedTuple):
    """As far as it got."""

    returns: Array
    theta: Array
    failure: str | None


class Job:
    """Some trials of one method, which are simulated together. One that fails stops no other."""

    def __init__(
        self,
        name: str,
        method: Method,
        keys: list[int],
        updates: int,
        start: tuple[Array | None, Evaluate, Carried],
    ) -> None:
        self.name, self.method, self.keys, self.updates, self.start = (
            name,
            method,
            keys,
            updates,
            start,
        )
        self.finished: list[Trial] | None = None
        self.errors: dict[int, Exception] = {}
        self.learned = False
        self._learners: list[Learner] = []

    def run(self, task: Task, compute: Compute, going_on: Callable[[int], bool] = bool) -> None:
        theta, evaluate, carried = self.start
        # Each trial is evaluated on episodes of its own, so their luck is part of the band.
        self._learners = [
            Learner.__new__(Learner)._begin(
                self.method, theta, key, Curve(task, evaluate, key ^ EVALUATION_SEED), carried
            )
            for key in self.keys
        ]
        size = len(self.keys) * self.method.rollouts(task)
        for _ in range(self.updates):
            self._each(
                Learner._catch_up_if_due, compute, self._learners[0]._curve.due or bool(self.errors)
            )
            self._advance(self._live(), compute)
            if not going_on(size):
                return
            if len(self.errors) == len(self.keys):
                break
        self._each(Learner._catch_up_if_due, compute)
        self._each(Learner._finish_curve, compute)
        self.finished, self._learners = self._trials(None), []

    def trials(self, task: Task) -> list[Trial]:
        """If the job has not finished, those that have not failed count as interrupted."""
        unstarted = Trial(np.empty(0), np.full(task.n_parameters, np.nan), INTERRUPTED)
        return self._trials(INTERRUPTED) or self.finished or [unstarted] * len(self.keys)

    def _live(self) -> list[int]:
        return [i for i in range(len(self.keys)) if i not in self.errors]

    def _advance(self, trials: list[int], compute: Compute) -> None:
        """After an error, each half is tried alone, which gives the others the same bits."""
        try:
            if trials:
                advance([self._learners[i] for i in trials], compute)
                self.learned = True
            return
        except Exception as error:
            if len(trials) == 1:
                self.errors[trials[0]] = error
                return
        self._advance(trials[: len(trials) // 2], compute)
        self._advance(trials[len(trials) // 2 :], compute)

    def _each(
        self, act: Callable[[Learner, int], None], compute: Compute, needed: bool = True
    ) -> None:
        for i in self._live() if needed else ():
            try:
                act(self._learners[i], compute.threads)
            except Exception as error:
                self.errors[i] = error

    def _trials(self, otherwise: str | None) -> list[Trial]:
        trials = []
        for i, learner in enumerate(self._learners):
            with suppress(Exception, *[KeyboardInterrupt] * bool(otherwise)):
                if not learner._curve.prompt:  # which would start a user's episodes after Ctrl-C
                    learner._catch_up(1)
            failure = _text(self.errors[i]) if i in self.errors else otherwise
            trials.append(Trial(learner._curve.arrays()[1], learner.theta, failure))
        return trials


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

    None stands for the recommended method. Trials are independent. Trial i has the same seed under
    every method, and does not depend on how many trials or which other methods there are. An
    `executor` gets one trial at a time. `evaluate` chooses the curves, as for a `Learner`.

    A trial that diverges or raises is listed in the study's `failures`, and the others go on.
    Ctrl-C returns the study so far.
    """
    check.instance("task", task, Task, "a Task")
    compute, curve, jobs = Compute.of(workers, executor, task), Curve(task, evaluate), []
    keys = draw_keys(rng, check.integer("trials", trials, 1, check.MAX_TRIALS)).tolist()
    if theta is not None:
        task._require_within_bounds(theta := check.parameters(theta, task.n_parameters))
    start = theta, evaluate, task.environment._carried()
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
            jobs.append(Job(name, method, keys[first : first + size], updates, start))
    points = sum(job.updates * len(job.keys) for job in jobs)
    check.fits("The curves of these trials and episodes", 48 * points)

    with suppress(KeyboardInterrupt):
        if executor is None:
            _on_threads(task, jobs, compute.threads, progress)
        else:
            _on_executor(task, jobs, executor, compute.threads)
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


def _on_threads(task: Task, jobs: list[Job], threads: int, progress: bool | None) -> None:
    """With a thread for each job, one job's Python runs while another's kernel does."""
    outer = 1 if task.environment._capacity else min(threads, len(jobs))
    stopped, inner = threading.Event(), Compute(threads // outer)

    def going_on(episodes: int) -> bool:
        report(episodes, None)
        return not stopped.is_set()

    total = sum(job.updates * len(job.keys) * job.method.rollouts(task) for job in jobs)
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
                job.finished, job.errors = (
                    [job.trials(task)[0]._replace(failure=_text(error))],
                    {0: error},
                )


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
    study = Study({}, {}, {}, {}, curve.label)
    for job in jobs:
        trials.setdefault(job.name, []).extend(job.trials(task))
        if job.name not in study.episodes:
            updates = np.arange(0 if curve.evaluated else 1, job.updates + 1)
            study.episodes[job.name] = job.method.rollouts(task) * updates
    for name, own in trials.items():
        study.returns[name] = np.full((len(own), len(study.episodes[name])), np.nan)
        for row, trial in zip(study.returns[name], own, strict=True):
            row[: len(trial.returns)] = trial.returns
        study.theta[name] = np.array([trial.theta for trial in own])
        study.failures[name] = {i: x.failure for i, x in enumerate(own) if x.failure is not None}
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


def _text(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
