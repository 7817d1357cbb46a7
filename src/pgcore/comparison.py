"""Several methods on one task, each over many trials."""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._progress import progress_bar
from ._seeds import Seed, draw_keys
from ._simulation import DivergenceError
from ._threads import count_workers, share
from .estimators import Estimator
from .learning import Run, advance, count_updates, start_run
from .steps import Step
from .study import Study
from .task import Task

Method: TypeAlias = tuple[Estimator, Step]


def compare(
    task: Task,
    methods: Mapping[str, Method],
    *,
    episodes: int,
    trials: int = 10,
    theta: ArrayLike | None = None,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Study:
    """Learn `trials` times with each of `methods`, a dict from a name to (estimator, step).

    Trials are independent. Trial i has the same seed under every method, and does not depend on
    how many trials or which other methods there are.
    """
    threads = count_workers(workers)
    keys = draw_keys(rng, check.integer("trials", trials, 1, check.MAX_TRIALS))
    updates = {name: count_updates(task, *method, episodes) for name, method in _checked(methods)}
    check.fits("The curves of these trials and episodes", 48 * len(keys) * sum(updates.values()))
    total = len(keys) * sum(updates[name] * methods[name][0].rollouts for name in methods)

    runs = {
        name: [start_run(task, *methods[name], theta, int(key)) for key in keys] for name in methods
    }
    jobs: list[tuple[str, list[Run]]] = []
    for name, (estimator, _) in methods.items():
        size = estimator._together(task)
        jobs.extend((name, runs[name][i : i + size]) for i in range(0, len(keys), size))
    # With a thread for each job, one job's Python runs while another's kernel does.
    outer, queue, stopped = min(threads, len(jobs)), iter(jobs), threading.Event()

    def work(is_caller: bool) -> None:
        for name, together in queue:
            try:
                for _ in range(updates[name]):
                    if stopped.is_set():
                        return
                    advance(together, threads // outer)
                    report(len(together) * methods[name][0].rollouts, None)
                for run in together:
                    run._evaluate(threads // outer)
            except BaseException as error:
                stopped.set()
                if isinstance(error, DivergenceError) and error.run:
                    error.args = (f"{name}, trial {runs[name].index(error.run)}: {error}",)
                raise

    with progress_bar(total, progress) as report:
        share(work, stopped.set, outer)
    return Study(
        episodes={name: runs[name][0].episodes for name in runs},
        returns={name: np.array([run.returns for run in runs[name]]) for name in runs},
        theta={name: np.array([run.theta for run in runs[name]]) for name in runs},
    )


def sweep(
    name: str, estimator: Estimator, step: Callable[[float], Step], rates: Iterable[float]
) -> dict[str, Method]:
    """One method at several learning rates, for `compare`. `step` is a class such as `Adam`."""
    if not callable(step):
        raise TypeError(f"step must make a step from a rate, as the class Adam does, got {step!r}.")
    return {
        f"{name}, rate {check.positive('rates', rate):.12g}": (estimator, step(rate))
        for rate in rates
    }


def _checked(methods: Mapping[str, Method]) -> Iterable[tuple[str, Method]]:
    check.named("methods", methods, "(estimator, step)")
    for name, method in methods.items():
        if not isinstance(method, tuple | list) or len(method) != 2:
            raise TypeError(f"methods[{name!r}] must be (estimator, step), got {method!r}.")
    return methods.items()
