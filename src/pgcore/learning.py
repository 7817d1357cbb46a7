"""The update loop."""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _checks as check
from ._checks import Array
from ._progress import progress_bar
from ._seeds import Seed, draw_keys
from ._simulation import DivergenceError
from ._threads import count_workers
from .estimators import Estimate, Estimator, PolicyGradientTheorem
from .steps import Adam, Decay, Memory, Step
from .task import Task

UNEVALUATED = 192  # parameter vectors that may wait, so that they are evaluated in full lanes


class State(NamedTuple):
    """All that the next update depends on."""

    theta: Array
    memory: Memory = ()
    updates: int = 0
    episodes: int = 0


class Run:
    """One method's progress on a task: the current parameters, and the learning curve so far."""

    def __init__(
        self, task: Task, estimator: Estimator, step: Step, theta: Array, key: int
    ) -> None:
        self.task, self.estimator, self.step = task, estimator, step
        self.estimate: Estimate | None = None
        """The one behind the latest update."""
        self.interrupted = False
        """Whether Ctrl-C ended it early."""
        self._key = key
        # An update takes effect by one append, so an interrupt cannot leave it half done.
        self._states = [State(theta)]
        self._evaluated = 0
        self._episodes, self._returns = np.zeros(1, dtype=np.int64), np.zeros(1)

    @property
    def theta(self) -> Array:
        """The current parameters, (d,)."""
        return self._states[-1].theta.copy()

    @property
    def updates(self) -> int:
        return self._states[-1].updates

    @property
    def episodes(self) -> NDArray[np.int64]:
        """The episodes used at the start (0) and after each update, (updates + 1,)."""
        self._evaluate()
        return self._episodes[: self._evaluated]

    @property
    def returns(self) -> Array:
        """`task.evaluate` of the parameters at those times. Evaluations are not counted."""
        self._evaluate()
        return self._returns[: self._evaluated]

    def __repr__(self) -> str:
        return f"<Run: return {self.returns[-1]:.4g} after {self.episodes[-1]:,} episodes>"

    def _apply(self, estimate: Estimate, workers: int) -> None:
        theta, memory, updates, episodes = self._states[-1]
        change, memory = self.step.change(estimate, memory, updates)
        if np.shape(change) != theta.shape:
            raise ValueError(f"the step must have shape {theta.shape}, got {np.shape(change)}.")
        theta = theta + change
        if not check.all_finite(theta):
            raise DivergenceError("the step made the parameters infinite or NaN; lower its rate.")
        self.estimate = estimate
        self._states.append(
            State(self.task.clip(theta), memory, updates + 1, episodes + estimate.episodes)
        )
        if len(self._states) > UNEVALUATED:
            self._evaluate(workers)

    def _evaluate(self, workers: int | None = None) -> None:
        """Bring the curve up to date. It is NaN from any parameters that diverge."""
        states = [state for state in self._states if state.updates >= self._evaluated]
        if not states:
            return
        start, end = self._evaluated, self.updates + 1
        if end > len(self._returns):
            self._episodes = np.resize(self._episodes, 2 * end)
            self._returns = np.resize(self._returns, 2 * end)
        thetas, curve = np.array([state.theta for state in states]), self._returns[start:end]
        self._episodes[start:end], curve[:] = [state.episodes for state in states], np.nan
        failure = None
        try:
            curve[:] = self.task.evaluate(thetas, workers=workers)
        except DivergenceError as error:
            failure, error.run = error, self
            with contextlib.suppress(DivergenceError):
                curve[: error._row] = self.task.evaluate(thetas[: error._row], workers=workers)
        self._evaluated = end
        del self._states[:-1]
        if failure is not None:
            raise failure


def advance(runs: Sequence[Run], workers: int) -> None:
    """Make one update in each of several runs of one method on one task."""
    run = runs[0]
    thetas = np.array([run._states[-1].theta for run in runs])
    keys = np.array([(run._key + run.updates) % 2**64 for run in runs], dtype=np.uint64)
    try:
        try:
            estimates = run.estimator._estimate_each(run.task, thetas, keys, workers)
        except DivergenceError as error:
            run = runs[error._row]
            raise
        with np.errstate(over="ignore", invalid="ignore"):  # `_apply` reports these as errors
            for run, estimate in zip(runs, estimates, strict=True):
                run._apply(estimate, workers)
    except DivergenceError as error:
        with contextlib.suppress(DivergenceError):
            run._evaluate()
        error.args, error.run = (f"in update {run.updates + 1}, {error}",), run
        raise


def count_updates(task: Task, estimator: Estimator, step: Step, episodes: int) -> int:
    """How many updates fit in a budget of episodes. Refuses a method that cannot run."""
    check.instance("task", task, Task, "a Task")
    check.instance("estimator", estimator, Estimator, "an estimator such as Reinforce()")
    check.instance("step", step, Step, "a step such as GradientAscent(0.1)")
    estimator.sampling(task)
    step.check_fit(estimator)
    episodes = check.integer("episodes", episodes, 1, check.MAX_ROLLOUTS)
    if episodes < estimator.rollouts:
        raise ValueError(
            f"episodes must cover one update of {estimator.rollouts} rollouts, got {episodes}."
        )
    return episodes // estimator.rollouts


def start_run(
    task: Task, estimator: Estimator, step: Step, theta: ArrayLike | None, key: int
) -> Run:
    start = task.initial_theta(key) if theta is None else check.parameters(theta, task.n_parameters)
    return Run(task, estimator, step, start.copy(), key)


def learn(
    task: Task,
    estimator: Estimator | None = None,
    step: Step | None = None,
    *,
    episodes: int,
    theta: ArrayLike | None = None,
    rng: Seed = None,
    workers: int | None = None,
    callback: Callable[[Run], object] | None = None,
    progress: bool | None = None,
) -> Run:
    """Improve θ for as many updates as fit in a budget of `episodes`.

    `callback(run)` is called after every update, and stops the run by returning True. Ctrl-C also
    stops it, and returns what was learned. By default a progress bar shows on a terminal once the
    run has taken half a second.
    """
    estimator = PolicyGradientTheorem(6) if estimator is None else estimator
    step = Adam(Decay(1.0, 50)) if step is None else step
    updates, threads = count_updates(task, estimator, step, episodes), count_workers(workers)
    run = start_run(task, estimator, step, theta, int(draw_keys(rng, 1)[0]))
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the run, got {callback!r}.")

    try:
        with progress_bar(updates * estimator.rollouts, progress) as report:
            for _ in range(updates):
                advance([run], threads)
                report(estimator.rollouts, run.estimate)
                if callback is not None and callback(run):
                    break
        run._evaluate(threads)
    except KeyboardInterrupt:
        run.interrupted = True
        warnings.warn(f"Interrupted after {run.updates} updates; returning the run.", stacklevel=2)
    return run
