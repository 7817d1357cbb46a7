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
from ..environments import Environment
from ..estimators import Estimator
from ..methods import Method, Step
from ..simulation import Task
from . import saving
from .budget import Budget, Spending
from .curve import Evaluate
from .learner import Learner
from .run import Run, advance
from .saving import Location


def learn(
    task: Task | Learner | Environment | str | Callable[[Array], float],
    estimator: Estimator | Method | None = None,
    step: Step | None = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seconds: float | None = None,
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
    """Improve θ until a budget of `episodes`, `steps` or `seconds` runs out, whichever is first.

    It makes as many updates as fit in the episodes. Steps and seconds cannot be foreseen, so it
    stops after the update that reaches them.

    Give an estimator and a step, or a `Method`, or neither for the recommended method.

    `task` may be an environment or the name of one in Gymnasium, which gets the policy and the
    horizon of `Task(environment)`. It may be a function of θ to maximise, starting from `theta`. It
    may also be a learner to go on with; the budget then includes what that has used.

    `evaluate` chooses the learning curve, as for a `Learner`. `callback(run)` is called after every
    update, and stops the run by returning True. Ctrl-C also stops it, and returns what was learned;
    any other exception carries that as `error.run`.

    With `save`, the run is written there every `save_every` seconds and when it stops. If the file
    exists, `resume=True` goes on from it. It is never replaced by another run.
    """
    budget = Budget.of(episodes, steps, seconds)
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
    budget.require_one_update(run)
    compute = run.task.compute(workers, executor)

    def stop_asked() -> bool:
        return callback is not None and _is_true(callback(learner))

    try:
        with saving.holding(run, save):
            learner.interrupted = False
            if save is not None:
                saving.save(run, save)  # so that a file that cannot be had is found at once
            try:
                _update(run, budget, compute, stop_asked, progress, save, period)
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
    budget: Budget,
    compute: Compute,
    stop_asked: Callable[[], bool],
    progress: bool | None,
    save: Location | None,
    period: float,
) -> None:
    due = time.monotonic() + period
    run.measure_again(compute)
    run.catch_up_if_due(compute.threads)
    spending = Spending(budget, run)
    with progress_bar(spending.planned(), progress, spending.unit) as report:
        while spending.allows_update():
            used = spending.used()
            advance([run], compute)
            run.catch_up_if_due(compute.threads)
            report(spending.used() - used, run.latest and run.latest[1].figures["return"])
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
