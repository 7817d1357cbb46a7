"""One method's progress on one task. Its whole state is arrays and counters."""

import os
import threading
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from . import _files, _format_1, _snapshots
from ._checks import Array, Indices
from ._compute import Compute
from ._curve import Curve, Evaluate, Point
from ._seeds import Seed, draw_keys
from ._settings import first_difference
from ._simulation import DivergenceError
from ._snapshots import UNKNOWN, Snapshot, State, digest, settings_of
from .asking import Report, Request, make_requests
from .environments.base import Carried
from .estimators import Estimate, Estimator
from .methods import Classic, Method, Outcome, Position, Recipe
from .recommended import recommend
from .recommended.base import play
from .steps import Step
from .task import Task

ROUNDING = 1e-9  # by which another machine's return may differ, relative to its size
EVALUATE = {"noise-free": True, "noisy": "noisy", "training": False}


class Learner:
    """Improves θ, from episodes that `learn` simulates or that you run with `ask` and `tell`.

    `evaluate` says what the learning curve shows: True for `task.evaluate` of θ, "noisy" for J(θ)
    with the policy's noise, False for the mean return of each update's own episodes, or a function
    of θ. The default is True, or False where episodes run in Python or outside pgcore.
    """

    def __init__(
        self,
        task: Task,
        estimator: Estimator | Recipe | None = None,
        step: Step | None = None,
        *,
        theta: ArrayLike | None = None,
        rng: Seed = None,
        evaluate: Evaluate = None,
    ) -> None:
        method, key = choose_method(task, estimator, step), int(draw_keys(rng, 1)[0])
        self._begin(method, theta, key, Curve(task, evaluate), task.environment._carried())

    def _begin(
        self, method: Method, theta: ArrayLike | None, key: int, curve: Curve, carried: Carried
    ) -> Self:
        task = self._task = curve.task
        self._method, self._key, self._curve = method, key, curve
        self.estimate: Estimate | None = None
        """The one behind the latest update."""
        self.interrupted = False
        """Whether Ctrl-C ended the latest `learn` early."""
        given = task.initial_theta(key) if theta is None else theta
        start = check.parameters(given, task.n_parameters).copy()
        task._require_within_bounds(start)
        self._state = State(start, {}, carried, {})
        self._history = array("L", [digest(key, start)])
        curve.add(Point(0, start, None))
        self._loaded: State | None = None  # until its remembered returns have been measured again
        self.__setstate__({})
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {k: x for k, x in vars(self).items() if k not in ("_turn", "_lock", "_file")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._turn = threading.RLock()  # held by whoever is changing the state
        self._lock = threading.RLock()  # held briefly, for the curve and the file
        self._file: _files.RunFile | None = None

    @property
    def task(self) -> Task:
        """What is being learned."""
        return self._task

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
        return self._catch_up(None)[0]

    @property
    def returns(self) -> Array:
        """The learning curve. It is NaN where θ could not be evaluated."""
        return self._catch_up(None)[1]

    @property
    def label(self) -> str:
        """What `returns` are, in words for an axis."""
        return self._curve.label

    def ask(self) -> list[Request]:
        """The episodes that the next update still waits for. Asking again gives the same ones.

        After `load`, one more may repeat a remembered episode, to see if its return still holds.
        """
        with self._turn:
            at, witness = self._position(), self._state.witness
            thetas, explore = self._method.propose(at)
            if self._loaded and witness and len(witness.thetas) == 1 and not explore:
                thetas = np.vstack([thetas, witness.thetas])
            requests = make_requests(at.task, at.task._clip(thetas), explore, at.key, at.theta)
            return [request for request in requests if request.index not in self._state.told]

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
        with self._turn:
            at, told = self._position(), self._state.told
            if (request._key, request._origin) != (at.key, at.theta.tobytes()):
                raise ValueError("request belongs to an earlier update, or to another learner.")
            repeats_witness = request.index == self._method.rollouts(at.task)
            if request.index in told or (repeats_witness and not self._loaded):
                raise ValueError(f"request {request.index} was told already.")
            report = Report.of(at.task, request, rewards, states, actions, final_state, terminated)
            if repeats_witness:
                self._hear_witness([report])
            else:
                told[request.index] = report

    def update(self, *, workers: int | None = None) -> Estimate:
        """Step from the episodes told so far. The others count as lost."""
        with self._turn:
            told, threads = dict(sorted(self._state.told.items())), Compute.of(workers).threads
            if not told:
                raise ValueError("update needs episodes: ask for some, and tell their rewards.")
            with np.errstate(over="ignore", invalid="ignore"):  # a method reports these as errors
                outcome = self._method.from_reports(self._position(), told, threads)
            self._commit(outcome, self._task.environment._carried())
            self._catch_up_if_due(threads)
            return outcome.estimate

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write everything to one .npz file. An earlier file stays whole until the new one is.

        Only an earlier state of this same run is replaced, unless `overwrite` is True.
        """
        overwrite, held = check.flag("overwrite", overwrite), self._file
        own = held is not None and held.target == Path(path).resolve()
        with self._lock, nullcontext(held) if own else closing(_files.RunFile(path)) as file:
            assert file is not None
            state = self._state
            try:
                self._curve.catch_up(state.episodes, None)
            finally:  # θ matters more than a point of the curve
                snapshot = self._snapshot(state._replace(told=dict(state.told)))
                arrays = _snapshots.to_arrays(snapshot)
                file.replace(arrays, lambda: None if overwrite else _require_own(path, snapshot))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        task: Task,
        estimator: Estimator | Recipe | None = None,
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
        self = cls(task, estimator, step, rng=0)
        saved = _read(path, task, self._method, check.flag("check_settings", check_settings))
        self._curve = Curve(task, EVALUATE.get(saved.curve_kind) if evaluate is None else evaluate)  # type: ignore[arg-type]
        if self._curve.kind != saved.curve_kind:
            needed = EVALUATE.get(saved.curve_kind, "that function")
            raise ValueError(f"evaluate must be {needed}, as for the curve in {os.fspath(path)}.")
        self._curve.begin_with(*saved.curve)
        self._key, self._history = saved.key, array("L", saved.history)
        self._state = saved.state._replace(theta=task._clip(saved.state.theta))
        if task.environment._opaque:
            self._loaded = saved.state._replace(told=dict(saved.state.told))
        task.environment._restore(saved.state.carried)
        return self

    def __repr__(self) -> str:
        latest = f"return {self.returns[-1]:.4g} after " if len(self.returns) else ""
        return f"<Learner: {latest}{self._state.episodes:,} episodes>"

    def _position(self) -> Position:
        state = self._state
        key = (self._key + state.updates) % 2**64
        return Position(self._task, state.theta, state.memory, state.updates, key)

    def _commit(self, outcome: Outcome, carried: Carried) -> None:
        """The curve and the history ignore what lies beyond the state, so Ctrl-C does no harm."""
        theta, estimate = self._task._clip(outcome.theta), outcome.estimate
        updates, episodes = self._state.updates + 1, self._state.episodes + estimate.episodes
        with self._lock:
            del self._history[updates:]
            self._history.append(digest(self._history[-1], theta, estimate.mean_return))
            self._curve.add(Point(episodes, theta, estimate.mean_return))
            self._state = State(
                theta, outcome.memory, carried, {}, outcome.witness, updates, episodes
            )
            self.estimate = estimate

    def _catch_up(self, workers: int | None) -> tuple[Indices, Array]:
        with self._lock:
            self._curve.catch_up(self._state.episodes, workers)
            return self._curve.arrays()

    def _catch_up_if_due(self, workers: int) -> None:
        if self._curve.due:
            with self._task.environment._starting_from(self._state.carried):
                self._catch_up(workers)

    def _finish_curve(self, workers: int) -> None:
        """Raises DivergenceError if the latest θ diverges."""
        self._catch_up(workers)
        if (error := self._curve.divergence) is not None:
            self._curve.divergence = None
            raise DivergenceError(f"after update {self.updates}, the evaluation failed: {error}")

    def _measure_again(self, compute: Compute) -> None:
        """A loaded run cannot see all of a user's environment, so it tries what it remembers."""
        state = self._state
        if self._loaded is None or state.told:
            return
        if self._curve.evaluated:
            with self._lock:
                self._curve.replace_last(Point(state.episodes, state.theta, None))
        if state.witness and not state.carried:  # which would have moved on since
            self._hear_witness(play(self._task, *state.witness[:3], compute))
        self._loaded = None

    def _hear_witness(self, reports: list[Report]) -> None:
        state, loaded, witness = self._state, self._loaded, self._state.witness
        assert loaded is not None and witness is not None  # noqa: PT018
        measured = float(np.mean([x.discounted(self._task.discount).sum() for x in reports]))
        if abs(measured - witness.mean_return) > witness.tolerance + ROUNDING * abs(measured):
            memory = self._method.restart(self._position(), reports[0])
            fresh = {i: x for i, x in state.told.items() if x is not loaded.told.get(i)}
            with self._lock:
                self._curve.replace_last(Point(state.episodes, state.theta, measured))
                witness = witness._replace(mean_return=measured)
                self._state = state._replace(memory=memory, told=fresh, witness=witness)
        self._loaded = None

    def _require_start(self, path: object, theta: ArrayLike | None, rng: Seed) -> None:
        """On resuming, those that are given must be the run's own."""
        if rng is not None and int(draw_keys(rng, 1)[0]) != self._key:
            raise ValueError(
                f"{path} holds a run with another rng. Give each seed its own file, or leave out "
                "rng to go on with that run."
            )
        start = None if theta is None else check.parameters(theta, self._task.n_parameters)
        if start is not None and self._history[0] not in (UNKNOWN, digest(self._key, start)):
            raise ValueError(
                f"{path} holds a run that started from another theta. Give the new run its own "
                "file, or give that run's theta to go on with it."
            )

    def _snapshot(self, state: State) -> Snapshot:
        settings, history = (
            settings_of(self._task, self._method),
            self._history[: state.updates + 1],
        )
        return Snapshot(settings, self._key, state, history, self._curve.kind, self._curve.arrays())

    @contextmanager
    def _driven(self, path: str | os.PathLike[str] | None) -> Iterator[None]:
        """No other thread changes the run meanwhile, and once it is saved no other run the file."""
        with self._turn, nullcontext() if path is None else closing(_files.RunFile(path)) as file:
            outer, self._file = self._file, file or self._file
            try:
                yield
            finally:
                self._file = outer


def advance(learners: Sequence[Learner], compute: Compute) -> None:
    """Simulate one update for each of several learners with one method on one task, or for none."""
    first = learners[0]
    if first._state.told:
        raise ValueError("the learner has told episodes that wait for update().")
    environment = first._task.environment
    try:
        with environment._starting_from(first._state.carried):
            outcomes = first._method.simulate([x._position() for x in learners], compute)
            carried = environment._carried()
    except DivergenceError as error:
        error.args = (f"in update {first.updates + 1}, {error}",)
        raise
    for learner, outcome in zip(learners, outcomes, strict=True):
        learner._commit(outcome, carried)


def choose_method(task: Task, estimator: Estimator | Recipe | None, step: Step | None) -> Method:
    """Refuses a method that cannot run on the task."""
    check.instance("task", task, Task, "a Task")
    check.not_overridden(task, ("rollout", "clip"), "learning runs in compiled code")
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


def _read(path: str | os.PathLike[str], task: Task, method: Method, strict: bool) -> Snapshot:
    found = _files.load(path)
    saved = _format_1.upgraded(found) if found.version == 1 else found
    then, waiting = _snapshots.read_settings(saved), saved.integers("told", ("told",)).size
    if not waiting:
        then.pop("estimator.rollouts", None)
    difference = first_difference(then, settings_of(task, method))
    if found.version == 1:
        difference = difference or _format_1.first_difference(found, task)
    if difference and strict:
        raise ValueError(
            f"{saved.path} holds a run in which {difference}. To keep its parameters, start a new "
            "run with theta=numpy.load(path)['theta']. If the problem is the same nonetheless, use "
            "Learner.load with check_settings=False."
        )
    if found.version == 1 and waiting:
        _format_1.add_told_parameters(saved, task, method)
    return _snapshots.read(saved, task, method)


def _require_own(path: str | os.PathLike[str], snapshot: Snapshot) -> None:
    try:
        saved = _files.load(path)
        saved = _format_1.upgraded(saved) if saved.version == 1 else saved
        if _snapshots.holds_earlier_state(saved, snapshot):
            return
        reason = f"{saved.path} holds another run, or more of this one."
    except ValueError as error:
        reason = str(error)
    raise FileExistsError(
        f"{reason} Save elsewhere, or replace it with save(path, overwrite=True)."
    )
