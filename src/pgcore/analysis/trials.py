"""The trials of a comparison. One that fails stops no other."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import NamedTuple, TypeVar

import numpy as np

from .._base import checks as check
from .._base.checks import Array, Indices
from .._base.compute import Compute
from ..environments.base import Carried
from ..episodes import Columns
from ..methods import Method
from ..simulation.task import EVALUATION_SEED, Task
from ..training.curve import Curve, Evaluate
from ..training.log import as_table
from ..training.run import Run, advance
from .study import INTERRUPTED

T = TypeVar("T")


class Start(NamedTuple):
    """What all the trials share."""

    theta: Array | None
    evaluate: Evaluate
    carried: Carried


class Trial(NamedTuple):
    """As far as it got."""

    episodes: Indices
    returns: Array
    theta: Array
    log: Columns
    carried: Carried
    failure: str | None

    def returns_at(self, marks: Indices) -> Array:
        """Its latest value after so many episodes. It has none beyond where it failed."""
        if self.failure is None and len(marks) == len(self.returns):
            return self.returns
        values = np.append(np.nan, self.returns)[self.episodes.searchsorted(marks, side="right")]
        return np.where((marks > self.episodes.max(initial=0)) & bool(self.failure), np.nan, values)


class Job:
    """Some trials of one method, which are simulated together. Its first update has `size`."""

    def __init__(
        self, name: str, method: Method, keys: list[int], episodes: int, size: int, start: Start
    ) -> None:
        self.name, self.method, self.keys, self.start = name, method, keys, start
        self.episodes, self.size, self.planned_updates = episodes, size, episodes // size
        self.finished: list[Trial] | None = None
        self.errors: dict[int, Exception] = {}
        self.learned = False
        self._runs: list[Run] = []

    def run(self, task: Task, compute: Compute, going_on: Callable[[int], bool] = bool) -> None:
        theta, evaluate, carried = self.start
        task.environment.restore(carried, only_wrappers=True)
        # Each trial is evaluated on episodes of its own, so their luck is part of the band.
        curves = (Curve(task, evaluate, key ^ EVALUATION_SEED) for key in self.keys)
        users = any(check.is_users(part) for part in self.method.parts())
        self._runs = [
            Run(unshared(self.method) if users else self.method, curve, theta, key, carried)
            for curve, key in zip(curves, self.keys, strict=True)
        ]
        while size := self._next_size(compute):
            self._advance(self._live(), compute)
            if not going_on(size * len(self.keys)):
                return
        self._each(Run.finish, compute)
        self.finished, self._runs = self._trials(None), []

    def trials(self, task: Task) -> list[Trial]:
        """If the job has not finished, those that have not failed count as interrupted."""
        theta = np.full(task.n_parameters, np.nan)
        unstarted = Trial(np.empty(0, np.int64), np.empty(0), theta, {}, {}, INTERRUPTED)
        return self._trials(INTERRUPTED) or self.finished or [unstarted] * len(self.keys)

    def _live(self) -> list[int]:
        return [i for i in range(len(self.keys)) if i not in self.errors]

    def _next_size(self, compute: Compute) -> int:
        """Or 0 at the end. The live trials are always equally far."""
        for i in self._live():
            run = self._runs[i]
            if run.log.due:
                self._each(Run.catch_up_if_due, compute)
            try:
                if i not in self.errors:
                    size = run.next_size()
                    return size if run.now.episodes + size <= self.episodes else 0
            except Exception as error:
                self.errors[i] = error
        return 0

    def _advance(self, trials: list[int], compute: Compute) -> None:
        """After an error, each half is tried alone, which gives the others the same bits."""
        try:
            advance([self._runs[i] for i in trials], compute)
            self.learned = True
            return
        except Exception as error:
            if len(trials) == 1:
                self.errors[trials[0]] = error
                return
        self._advance(trials[: len(trials) // 2], compute)
        self._advance(trials[len(trials) // 2 :], compute)

    def _each(self, act: Callable[[Run, int | None], None], compute: Compute) -> None:
        for i in self._live():
            try:
                act(self._runs[i], compute.threads)
            except Exception as error:
                self.errors[i] = error

    def _trials(self, otherwise: str | None) -> list[Trial]:
        trials, ignored = [], (Exception, KeyboardInterrupt) if otherwise else (Exception,)
        for i, run in enumerate(self._runs):
            failure = text_of(self.errors[i]) if i in self.errors else otherwise
            with run.lock:  # after Ctrl-C, its thread may still be at work
                with suppress(*ignored):
                    # By then, no episode of the user's may start.
                    run.log.catch_up(run.now.updates, 1, evaluate=not run.log.curve.prompt)
                theta, log = run.now.state["theta"], as_table(run.log.rows(1))
                trials.append(Trial(*run.log.points(), theta, log, run.now.carried, failure))
        return trials


def text_of(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def unshared(part: T) -> T:
    """A user's part may keep state against the rules, which must not pass from run to run."""
    try:
        return deepcopy(part)
    except Exception:  # it holds a lock, a file or a module, and so must be shared
        return part
