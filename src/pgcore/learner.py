"""One method's progress on one task. Its whole state is arrays and counters."""

import contextlib
import os
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from . import _snapshots
from ._checks import Array, Indices
from ._compute import Compute
from ._curve import Curve, Point
from ._seeds import Seed, draw_keys
from ._simulation import DivergenceError
from ._snapshots import Snapshot, State
from .asking import Report, Request, make_requests
from .estimators import Estimate, Estimator
from .methods import Classic, Method, Position, Recipe
from .recommended import recommend
from .steps import Step
from .task import Task


class Learner:
    """Improves θ, from episodes that `learn` simulates or that you run with `ask` and `tell`.

    `evaluate` says whether the learning curve is `task.evaluate` of θ. By default it is, unless
    the environment is outside pgcore; then it is the mean return of each update's own episodes.
    """

    def __init__(
        self,
        task: Task,
        estimator: Estimator | Recipe | None = None,
        step: Step | None = None,
        *,
        theta: ArrayLike | None = None,
        rng: Seed = None,
        evaluate: bool | None = None,
    ) -> None:
        method = choose_method(task, estimator, step)
        self._begin(task, method, theta, int(draw_keys(rng, 1)[0]), evaluate)

    def _begin(
        self, task: Task, method: Method, theta: ArrayLike | None, key: int, evaluate: bool | None
    ) -> Self:
        self.task, self._method, self._key = task, method, key
        self.estimate: Estimate | None = None
        """The one behind the latest update."""
        self.interrupted = False
        """Whether Ctrl-C ended the latest `learn` early."""
        start = task.initial_theta(key) if theta is None else theta
        self._state = State(check.parameters(start, task.n_parameters).copy())
        evaluate = not task.environment._costly if evaluate is None else evaluate
        self._curve = Curve(task, check.flag("evaluate", evaluate))
        self._curve.add(Point(0, self._state.theta, None))
        self._told: dict[int, Report] = {}
        return self

    @property
    def theta(self) -> Array:
        """The current parameters, (d,)."""
        return self._state.theta.copy()

    @property
    def updates(self) -> int:
        """How many have been made."""
        return self._state.updates

    @property
    def episodes(self) -> Indices:
        """The episodes used by each point of the learning curve. Evaluations do not count."""
        return self._curve.arrays(self._state.episodes)[0]

    @property
    def returns(self) -> Array:
        """The learning curve."""
        return self._curve.arrays(self._state.episodes)[1]

    def ask(self) -> list[Request]:
        """The episodes that the next update still waits for. Asking again gives the same ones."""
        at = self._position()
        requests = make_requests(self.task, *self._method.propose(at), at.key)
        origin = at.theta.tobytes()
        for request in requests:
            request._origin = origin
        return [request for request in requests if request.index not in self._told]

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
        if (request._key, request._origin) != (self._position().key, self._state.theta.tobytes()):
            raise ValueError("request belongs to an earlier update, or to another learner.")
        if request.index in self._told:
            raise ValueError(f"request {request.index} was told already.")
        self._told[request.index] = Report.of(
            self.task, request, rewards, states, actions, final_state, terminated
        )

    def update(self, *, workers: int | None = None) -> Estimate:
        """Step from the episodes told so far. The others count as lost."""
        if not self._told:
            raise ValueError("update needs episodes: ask for some, and tell their rewards.")
        told, threads = dict(sorted(self._told.items())), Compute.of(workers).threads
        estimate = self._method.from_reports(self._position(), told, threads)
        with np.errstate(over="ignore", invalid="ignore"):
            self._apply(estimate, threads)
        return estimate

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything to one .npz file. An earlier file stays whole until the new one is."""
        curve = self._curve.arrays(self._state.episodes)
        snapshot = Snapshot(self._key, self._state, self._curve.evaluated, curve, self._told)
        _snapshots.write(path, self.task, self._method, snapshot)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        task: Task,
        estimator: Estimator | Recipe | None = None,
        step: Step | None = None,
    ) -> Self:
        """Go on from a saved learner. A file holds no code, so give the task and method again."""
        self = cls(task, estimator, step)
        saved = _snapshots.read(path, task, self._method)
        self._key, self._state, self._told = saved.key, saved.state, saved.told
        self._curve = Curve(task, saved.evaluated, *saved.curve)
        return self

    def __repr__(self) -> str:
        latest = f"return {self.returns[-1]:.4g} after " if len(self.returns) else ""
        return f"<Learner: {latest}{self._state.episodes:,} episodes>"

    def _position(self) -> Position:
        theta, memory, updates, _ = self._state
        return Position(self.task, theta, memory, (self._key + updates) % 2**64)

    def _apply(self, estimate: Estimate, workers: int) -> None:
        theta, memory, updates, episodes = self._state
        theta, memory = self._method.move(self.task, theta, memory, estimate, updates)
        state = State(theta, memory, updates + 1, episodes + estimate.episodes)
        # The curve ignores a point beyond the state, so an interrupt cannot leave this half done.
        self._curve.add(Point(state.episodes, theta, estimate.mean_return))
        self._state, self._told, self.estimate = state, {}, estimate
        self._curve.catch_up_if_long(state.episodes, workers)


def advance(learners: Sequence[Learner], compute: Compute) -> None:
    """Simulate one update for each of several learners with one method on one task."""
    learner = learners[0]
    if learner._told:
        raise ValueError("the learner has told episodes that wait for update().")
    try:
        try:
            estimates = learner._method.simulate([x._position() for x in learners], compute)
        except DivergenceError as error:
            learner = learners[error._row] if learners[1:] else learner
            raise
        with np.errstate(over="ignore", invalid="ignore"):  # a method reports these as errors
            for learner, estimate in zip(learners, estimates, strict=True):
                learner._apply(estimate, compute.threads)
    except DivergenceError as error:
        with contextlib.suppress(DivergenceError):
            learner._curve.catch_up(learner._state.episodes, compute.threads)
        error.args, error.run = (f"in update {learner.updates + 1}, {error}",), learner
        raise


def choose_method(task: Task, estimator: Estimator | Recipe | None, step: Step | None) -> Method:
    """Refuses a method that cannot run on the task."""
    check.instance("task", task, Task, "a Task")
    if step is None and (estimator is None or isinstance(estimator, Recipe)):
        method = estimator._method() if estimator else recommend(task)
        method.rollouts(task)
        return method
    if not isinstance(estimator, Estimator):
        raise TypeError(f"estimator must be an estimator such as Reinforce(), got {estimator!r}.")
    if not isinstance(step, Step):
        raise TypeError(f"step must be a step such as GradientAscent(0.1), got {step!r}.")
    estimator._sampling(task)
    step._check_fit(estimator)
    return Classic(estimator, step)
