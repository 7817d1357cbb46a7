"""A run as its user sees it."""

from __future__ import annotations

import os
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array, Indices
from .._base.plotting import axes
from .._base.seeds import Seed, draw_keys
from .._base.threads import count_workers
from ..environments import Environment
from ..episodes import Columns
from ..estimators import Estimate, Estimator
from ..methods import Method, Step
from ..methods.base import State
from ..methods.default import choose_method
from ..simulation import Task
from . import saving
from .agent import Agent
from .curve import Curve, Evaluate
from .log import as_table
from .requests import Request, batch_of, checksum, make_requests, origin_of
from .run import Repeat, Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Learner:
    """Improves θ, from episodes that `learn` simulates or that you run with `ask` and `tell`.

    Give it an estimator and a step, or a `Method`, or neither for the recommended method. `task`
    may be an environment or the name of one in Gymnasium, for `Task(environment)`.

    `evaluate` says what the learning curve shows: True for `task.evaluate` of θ, "noisy" for J(θ)
    with the policy's noise, False for the mean return of each update's own episodes, or a function
    of θ. The default is True, or False where episodes run in Python or outside pgcore.
    """

    interrupted = False
    """Whether Ctrl-C ended the latest `learn` early."""

    def __init__(
        self,
        task: Task | Environment | str,
        estimator: Estimator | Method | None = None,
        step: Step | None = None,
        *,
        theta: ArrayLike | None = None,
        rng: Seed = None,
        evaluate: Evaluate = None,
    ) -> None:
        task = _as_task(task)
        curve, key = Curve(task, evaluate), int(draw_keys(rng, 1)[0])
        method = choose_method(task, estimator, step, curve.evaluated)
        start = None if theta is None else check.parameters(theta, task.n_parameters)
        self._run = Run(method, curve, start, key, task.environment.carried())
        self._run.next_size()  # so that a method that does not suit is refused here

    @property
    def task(self) -> Task:
        """What is being learned."""
        return self._run.task

    @property
    def theta(self) -> Array:
        """The current parameters, (d,). Under the recommended method they are the best so far."""
        return np.array(self._run.now.state["theta"])

    @property
    def agent(self) -> Agent:
        """The policy to take away: at `theta`, or under `PPO` at the best parameters so far."""
        run = self._run
        return Agent(run.task, run.method.best_theta(run.now.state))

    @property
    def state(self) -> State:
        """All that the method remembers, by name. Its arrays are read-only."""
        entries = self._run.now.state.items()
        return {k: check.read_only(x) if isinstance(x, np.ndarray) else x for k, x in entries}

    @property
    def updates(self) -> int:
        """How many have been made."""
        return self._run.now.updates

    @property
    def episodes(self) -> Indices:
        """The episodes used by each point of the learning curve. Evaluations do not count."""
        return self._run.catch_up().points()[0]

    @property
    def steps(self) -> Array:
        """The same in steps. They are NaN for a file of release 0.1.0, which did not count them."""
        log = self._run.catch_up()
        return check.read_only(log.rows(int(not log.curve.evaluated))["steps"])

    @property
    def returns(self) -> Array:
        """The learning curve. It is NaN where θ could not be evaluated."""
        return self._run.catch_up().points()[1]

    @property
    def label(self) -> str:
        """What `returns` are, in words for an axis."""
        return self._run.log.curve.label

    @property
    def log(self) -> Columns:
        """The figures of each update, as columns that `pandas.DataFrame` takes."""
        rows = self._run.catch_up().rows(1)
        return as_table({name: check.read_only(column) for name, column in rows.items()})

    @property
    def estimate(self) -> Estimate | None:
        """The one behind the latest update. Without an estimator, its gradient is θ's change."""
        if self._run.latest is None:
            return None
        before, (state, figures, estimate, _) = self._run.latest
        episodes = int(figures["episodes"]) - before.episodes
        change = state["theta"] - before.state["theta"]
        mean_return, steps = figures["return"], figures["steps"]
        return estimate or Estimate(change, None, episodes, mean_return, steps=steps)

    def plot(self, ax: Axes | None = None, *, x: str = "episodes", y: str | None = None) -> Axes:
        """Draw the learning curve, or the log's column `y`, against its column `x`."""
        log = self._run.catch_up()
        columns = {"update": np.arange(self.updates + 1)} | log.rows()
        shown = ("evaluation" if log.curve.evaluated else "return") if y is None else y
        for argument, name in ("x", x), ("y", shown):
            if not isinstance(name, str) or name not in columns:
                raise ValueError(f"{argument} must be one of {list(columns)}, got {name!r}.")
        known, ax = ~np.isnan(columns[shown]), axes(ax)
        ax.plot(columns[x][known], columns[shown][known], marker="o" if known.sum() == 1 else "")
        ax.set_xlabel(x, parse_math=False)
        ax.set_ylabel(self.label if y is None else y, parse_math=False)
        ax.margins(x=0)
        ax.grid(alpha=0.3)
        return ax

    def ask(self) -> list[Request]:
        """The episodes that the next update still waits for. Asking again gives the same ones.

        After `load`, one more may repeat a remembered episode, to see if its return still holds.
        """
        run = self._run
        with run.turn:
            loop, proposal, key = run.task.loop, run.proposal(), run.next_key
            thetas = proposal.parameters(loop.policy.n_weights, key, each=True)
            repeated = run.now.repeat.witness.proposal if run.loaded and run.now.repeat else None
            if repeated and repeated.episodes == 1 and not (repeated.explore or proposal.explore):
                thetas = np.vstack([thetas, repeated.theta])
            requests = make_requests(loop, loop.clip(thetas), proposal.explore, key, self.theta)
            return [request for request in requests if request.index not in run.now.told]

    def tell(
        self,
        request: Request,
        rewards: ArrayLike,
        *,
        states: ArrayLike | None = None,
        actions: ArrayLike | None = None,
        final_state: ArrayLike | None = None,
        terminated: bool | None = None,
    ) -> None:
        """Report each step's reward, in any order of requests. A method that turns the policy's
        noise off needs only the return.

        Unless `request.act` chose the actions, a policy that reads states needs `states`, and a
        softmax needs `actions` too. By default an episode `terminated` if it beat the horizon.
        """
        check.instance("request", request, Request, "one that ask() gave")
        run = self._run
        with run.turn:
            theta, index = run.now.state["theta"], request.index
            if request.origin != origin_of(run.next_key, theta):
                raise ValueError("request belongs to an earlier update, or to another learner.")
            repeats_witness = index >= run.proposal().episodes
            if index in run.now.told or (repeats_witness and not run.loaded):
                raise ValueError(f"request {index} was told already.")
            episode = request.episode(rewards, states, actions, final_state, terminated)
            if repeats_witness:
                run.hear_witness(batch_of(run.task.loop, {index: episode}, theta, False))
            else:
                run.heard.add(checksum(run.now.updates, index, episode["rewards"]))
                run.now.told[index] = episode

    def discard(self) -> None:
        """Forget the episodes told since the last update, so that `ask` gives them again."""
        with self._run.turn:
            self._run.now.told.clear()

    def update(self, *, workers: int | None = None) -> Estimate:
        """Step from the episodes told so far. The others count as lost."""
        run, threads = self._run, count_workers(workers)
        with run.turn:
            now, started = run.now, perf_counter()
            if not now.told:
                raise ValueError("update needs episodes: ask for some, and tell their rewards.")
            episodes = batch_of(run.task.loop, now.told, now.state["theta"], run.proposal().explore)
            episodes.workers = threads
            try:
                update, carried = run.learn_from(episodes), run.task.environment.carried()
            except Exception as error:
                error.add_note("The told episodes are kept. If they are at fault, call discard().")
                raise
            repeat = update.witness and Repeat(update.witness, run.next_key, carried)
            run.commit(update, repeat, carried, perf_counter() - started)
            run.catch_up_if_due(threads)
            estimate = self.estimate
            assert estimate is not None
            return estimate

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write everything to one .npz file. An earlier file stays whole until the new one is.

        Only an earlier state of this same run is replaced, unless `overwrite` is True.
        """
        saving.save(self._run, path, check.flag("overwrite", overwrite))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        task: Task | Environment | str,
        estimator: Estimator | Method | None = None,
        step: Step | None = None,
        *,
        evaluate: Evaluate = None,
        check_settings: bool = True,
    ) -> Self:
        """Go on from a saved learner. A file holds no code, so give the task and method again.

        They must have the settings that the run had, except for a step's rate and, while no told
        episodes wait, the number of rollouts. `check_settings=False` takes your word for that.
        `evaluate` is needed only if the curve shows a function.
        """
        task, found = _as_task(task), saving.open_run(path)
        if estimator is None and step is None:
            estimator = saving.recommended_for(task, found)
        self = cls(task, estimator, step, rng=0)
        saving.load(self._run, found, evaluate, check.flag("check_settings", check_settings))
        return self

    def __repr__(self) -> str:
        latest = f"return {self.returns[-1]:.4g} after " if len(self.returns) else ""
        return f"<Learner: {latest}{self._run.now.episodes:,} episodes>"


def _as_task(given: Any) -> Task:
    if isinstance(given, str | Environment) or hasattr(given, "action_space"):
        return Task(given)
    check.instance("task", given, Task, "a Task, an environment or the name of one in Gymnasium")
    return given  # type: ignore[no-any-return]
