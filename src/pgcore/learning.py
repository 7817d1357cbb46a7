"""The update loop."""

import contextlib
import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Executor

from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Array
from ._compute import Compute
from ._progress import progress_bar
from ._seeds import Seed
from .estimators import Estimator
from .learner import Learner, advance
from .methods import Method, Recipe
from .steps import Step
from .task import Task


def learn(
    task: Task | Learner | Callable[[Array], float],
    estimator: Estimator | Recipe | None = None,
    step: Step | None = None,
    *,
    episodes: int,
    theta: ArrayLike | None = None,
    rng: Seed = None,
    evaluate: bool | None = None,
    callback: Callable[[Learner], object] | None = None,
    progress: bool | None = None,
    save: str | os.PathLike[str] | None = None,
    save_every: float = 10.0,
    resume: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Learner:
    """Improve θ for as many updates as fit in a budget of `episodes`.

    `task` may be a function of θ to maximise, starting from `theta`. It may also be a learner to go
    on with; `episodes` then includes those that it has used.

    `callback(run)` is called after every update, and stops the run by returning True. Ctrl-C also
    stops it, and returns what was learned; any other exception carries that as `error.run`.

    With `save`, the run is written there every `save_every` seconds and when it stops. If the file
    exists, `resume=True` goes on from it, and without that it is an error.
    """
    compute, period = Compute.of(workers, executor), check.non_negative("save_every", save_every)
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
            task = Task.from_function(task, check.real_array("theta", theta).size)
        if save is None or not os.path.exists(save):
            run = Learner(task, estimator, step, theta=theta, rng=rng, evaluate=evaluate)
        elif resume:
            run = Learner.load(save, task, estimator, step)
        else:
            raise FileExistsError(f"{save} exists; go on from it with resume=True, or remove it.")
    size, used = run._method.rollouts(run.task), run._state.episodes
    updates = max(0, budget(run.task, run._method, episodes) - used) // size
    due, run.interrupted = 0.0, False

    try:
        with progress_bar(updates * size, progress) as report:
            for _ in range(updates):
                if save is not None and time.monotonic() >= due:
                    run.save(save)
                    due = time.monotonic() + period
                advance([run], compute)
                report(size, run.estimate)
                if callback is not None and callback(run):
                    break
        run._curve.catch_up(run._state.episodes, compute.threads)
    except KeyboardInterrupt:
        run.interrupted = True
        warnings.warn(f"Interrupted after {run.updates} updates; returning the run.", stacklevel=2)
    except Exception as error:
        vars(error)["run"] = run
        if save is not None:
            with contextlib.suppress(Exception):  # the first error is the one to report
                run.save(save)
        raise
    if save is not None:
        run.save(save)
    return run


def budget(task: Task, method: Method, episodes: int) -> int:
    episodes = check.integer("episodes", episodes, 1, check.MAX_ROLLOUTS)
    size = method.rollouts(task)
    if episodes < size:
        raise ValueError(f"episodes must cover one update of {size} rollouts, got {episodes}.")
    return episodes
