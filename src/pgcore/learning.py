"""The update loop."""

import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Array
from ._compute import Compute
from ._curve import Evaluate
from ._progress import progress_bar
from ._seeds import Seed
from .estimators import Estimator
from .learner import Learner, advance
from .methods import Method, Recipe
from .steps import Step
from .task import Task

Path: TypeAlias = str | os.PathLike[str]


def learn(
    task: Task | Learner | Callable[[Array], float],
    estimator: Estimator | Recipe | None = None,
    step: Step | None = None,
    *,
    episodes: int,
    theta: ArrayLike | None = None,
    rng: Seed = None,
    evaluate: Evaluate = None,
    callback: Callable[[Learner], object] | None = None,
    progress: bool | None = None,
    save: Path | None = None,
    save_every: float = 10.0,
    resume: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Learner:
    """Improve θ for as many updates as fit in a budget of `episodes`.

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
        run = task
    else:
        if callable(task):
            if theta is None:
                raise ValueError(
                    "theta must be given, as the point where a function's search starts."
                )
            theta = check.real_array("theta", theta)
            task = Task.from_function(task, theta.size)
        if save is None or not (os.path.exists(save) and os.path.getsize(save)):
            run = Learner(task, estimator, step, theta=theta, rng=rng, evaluate=evaluate)
        elif resume:
            run = Learner.load(save, task, estimator, step, evaluate=evaluate)
            run._require_start(save, theta, rng)
        else:
            raise FileExistsError(f"{save} exists; go on from it with resume=True, or remove it.")
    episodes, compute = (
        budget(run.task, run._method, episodes),
        Compute.of(workers, executor, run.task),
    )

    try:
        with run._driven(save):
            run.interrupted = False
            if save is not None:
                run.save(save)  # so that a file that cannot be had is found before any episode
            try:
                _update(run, episodes, compute, callback, progress, save, period)
            except BaseException as error:
                _save_after(error, run, save)
        if run.interrupted:
            warnings.warn(
                f"Interrupted after {run.updates} updates; returning the run.", stacklevel=2
            )
    except BaseException as error:
        vars(error)["run"] = run
        raise
    return run


def _update(
    run: Learner,
    episodes: int,
    compute: Compute,
    callback: Callable[[Learner], object] | None,
    progress: bool | None,
    save: Path | None,
    period: float,
) -> None:
    size, due = run._method.rollouts(run.task), time.monotonic() + period
    run._measure_again(compute)
    run._catch_up_if_due(compute.threads)
    with progress_bar(max(0, episodes - run._state.episodes) // size * size, progress) as report:
        while run._state.episodes + size <= episodes:
            advance([run], compute)
            run._catch_up_if_due(compute.threads)
            report(size, run.estimate)
            if callback is not None and _is_true(callback(run)):
                break
            if save is not None and time.monotonic() >= due:
                run.save(save)
                due = time.monotonic() + period
    run._finish_curve(compute.threads)
    if save is not None:
        run.save(save)


def _is_true(answer: object) -> bool:
    """Python's or an array library's. A callback that ends in `file.write(...)` returns a count."""
    is_flag = getattr(answer, "dtype", type(answer)) == bool  # noqa: E721
    return is_flag and np.size(answer) == 1 and bool(answer)  # type: ignore[arg-type]


def _save_after(error: BaseException, run: Learner, save: Path | None) -> None:
    """Raises the error again, unless it was Ctrl-C and the run is safe."""
    run.interrupted = isinstance(error, KeyboardInterrupt)
    try:
        if save is not None:
            run.save(save)
    except Exception as failure:
        if run.interrupted:
            raise
        error.add_note(f"The run could not be saved ({failure}); it is in this error's `run`.")
    if not run.interrupted:
        raise error


def budget(task: Task, method: Method, episodes: int) -> int:
    episodes = check.integer("episodes", episodes, 1, check.MAX_ROLLOUTS)
    size = method.rollouts(task)
    if episodes < size:
        raise ValueError(f"episodes must cover one update of {size} rollouts, got {episodes}.")
    return episodes
