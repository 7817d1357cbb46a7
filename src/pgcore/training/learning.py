"""The update loop."""

import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array
from .._base.compute import Compute
from .._base.progress import progress_bar
from .._base.seeds import Seed
from ..estimators import Estimator
from ..methods import Method, Step
from ..simulation import Task
from . import saving
from .curve import Evaluate
from .learner import Learner
from .run import Run, advance
from .saving import Location


def learn(
    task: Task | Learner | Callable[[Array], float],
    estimator: Estimator | Method | None = None,
    step: Step | None = None,
    *,
    episodes: int,
    theta: ArrayLike | None = None,
    rng: Seed = None,
    evaluate: Evaluate = None,
    callback: Callable[[Learner], object] | None = None,
    progress: bool | None = None,
    save: Location | None = None,
    save_every: float = 10.0,
    resume: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Learner:
    """Improve θ for as many updates as fit in a budget of `episodes`.

    Give an estimator and a step, or a `Method`, or neither for the recommended method.

    `task` may be a function of θ to maximise, starting from `theta`. It may also be a learner to go
    on with; `episodes` then includes those that it has used.

    `evaluate` chooses the learning curve, as for a `Learner`. `callback(run)` is called after every
    update, and stops the run by returning True. Ctrl-C also stops it, and returns what was learned;
    any other exception carries that as `error.run`.

    With `save`, the run is written there every `save_every` seconds and when it stops. If the file
    exists, `resume=True` goes on from it. It is never replaced by another run.
    """
    period = check.non_negative("save_every", save_every)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the run, got {callback!r}.")
    if check.flag("resume", resume) and save is None:
        raise ValueError("resume needs save, the file to go on from.")
    if isinstance(task, Learner):
        if resume or any(x is not None for x in (estimator, step, theta, rng, evaluate)):
            raise ValueError(
                "a learner has its own method, theta, rng and curve; give none of them."
            )
        learner = task
    else:
        if callable(task):
            if theta is None:
                raise ValueError(
                    "theta must be given, as the point where a function's search starts."
                )
            theta = check.real_array("theta", theta)
            task = Task.from_function(task, theta.size)
        if save is None or not (os.path.exists(save) and os.path.getsize(save)):
            learner = Learner(task, estimator, step, theta=theta, rng=rng, evaluate=evaluate)
        elif resume:
            learner = Learner.load(save, task, estimator, step, evaluate=evaluate)
            saving.require_same_start(learner._run, save, theta, rng)
        else:
            raise FileExistsError(f"{save} exists; go on from it with resume=True, or remove it.")
    run = learner._run
    episodes, compute = budget(run, episodes), run.task.compute(workers, executor)

    def stop_asked() -> bool:
        return callback is not None and _is_true(callback(learner))

    try:
        with saving.holding(run, save):
            learner.interrupted = False
            if save is not None:
                saving.save(run, save)  # so that a file that cannot be had is found at once
            try:
                _update(run, episodes, compute, stop_asked, progress, save, period)
            except BaseException as error:
                learner.interrupted = isinstance(error, KeyboardInterrupt)
                _save_after(error, run, save)
        if learner.interrupted:
            warnings.warn(
                f"Interrupted after {learner.updates} updates; returning the run.", stacklevel=2
            )
    except BaseException as error:
        vars(error)["run"] = learner
        raise
    return learner


def _update(
    run: Run,
    episodes: int,
    compute: Compute,
    stop_asked: Callable[[], bool],
    progress: bool | None,
    save: Location | None,
    period: float,
) -> None:
    due = time.monotonic() + period
    run.measure_again(compute)
    run.catch_up_if_due(compute.threads)
    size, left = run.next_size(), max(0, episodes - run.now.episodes)
    with progress_bar(left // size * size, progress) as report:
        while (used := run.now.episodes) + run.next_size() <= episodes:
            advance([run], compute)
            run.catch_up_if_due(compute.threads)
            report(run.now.episodes - used, run.latest and run.latest[1].figures["return"])
            if stop_asked():
                break
            if save is not None and time.monotonic() >= due:
                saving.save(run, save)
                due = time.monotonic() + period
    run.finish(compute.threads)
    if save is not None:
        saving.save(run, save)


def _is_true(answer: object) -> bool:
    """Python's or an array library's. A callback that ends in `file.write(...)` returns a count."""
    is_flag = getattr(answer, "dtype", type(answer)) == bool  # noqa: E721
    return is_flag and np.size(answer) == 1 and bool(answer)  # type: ignore[arg-type]


def _save_after(error: BaseException, run: Run, save: Location | None) -> None:
    """Raises the error again, unless it was Ctrl-C and the run is safe."""
    interrupted = isinstance(error, KeyboardInterrupt)
    try:
        if save is not None:
            saving.save(run, save)
    except Exception as failure:
        if interrupted:
            raise
        error.add_note(f"The run could not be saved ({failure}); it is in this error's `run`.")
    if not interrupted:
        raise error


def budget(run: Run, episodes: int) -> int:
    episodes, size = check.integer("episodes", episodes, 1, check.MAX_ROLLOUTS), run.next_size()
    if episodes < size:
        raise ValueError(f"episodes must cover one update of {size} rollouts, got {episodes}.")
    return episodes
