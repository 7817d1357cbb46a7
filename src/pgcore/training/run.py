"""One method's progress on one task, whoever runs the episodes.

An update is `propose`, `collect`, `update` and `commit`. It makes a new `Progress`, which replaces
the old in one assignment, so no error or Ctrl-C leaves half of one.
"""

import threading
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from .._base import checks as check
from .._base.checks import Array
from .._base.compute import Compute
from .._base.errors import DivergenceError
from .._base.files import RunFile
from .._base.lazy import cached_property
from .._base.settings import Settings, describe, everything_in
from ..environments.base import Carried
from ..episodes import Columns, Episodes
from ..methods.base import Figures, Method, Shortcut, State, Update, Witness, noise_figures
from ..methods.checked import checked
from ..simulation import Proposal, Task
from ..simulation.collecting import collect
from .curve import Curve
from .log import Log, digest

ROUNDING = 1e-9  # by which another machine's return may differ, relative to its size
TRANSIENT = "turn", "lock", "file", "shortcut", "_next"  # which a copy makes anew


class Repeat(NamedTuple):
    """How to run a witness's episodes just as they were."""

    witness: Witness
    key: int
    carried: Carried


class Progress(NamedTuple):
    """All that the next update depends on."""

    state: State
    carried: Carried
    told: dict[int, Columns]  # by each episode's place in the proposal
    repeat: Repeat | None = None
    updates: int = 0
    episodes: int = 0
    steps: int = 0


class Proposed(NamedTuple):
    proposal: Proposal
    state: State  # as `propose` left it, like the generator
    rng: np.random.Generator
    source: State


class Run:
    def __init__(
        self, method: Method, curve: Curve, theta: Array | None, key: int, carried: Carried
    ) -> None:
        task: Task = curve.task
        check.not_overridden(task, ("rollout", "clip"), "learning runs in compiled code")
        self.task, self.method, self.key = task, checked(method), key
        start = task.initial_theta(key) if theta is None else theta.copy()
        task.loop.require_within_bounds(start)
        self.now = Progress(self._within_bounds(self.method.init(task, start)), carried, {})
        self.log = Log.starting(curve, digest(key, start), self.now.state["theta"])
        self.first_attributes = self.attributes()
        self.latest: tuple[Progress, Update] | None = None  # an update, after where it began
        self.heard: set[int] = set()  # a checksum of each episode that was ever told
        self.loaded: Progress | None = None  # until its remembered returns have been measured again
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return {k: x for k, x in vars(self).items() if k not in TRANSIENT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.turn = threading.RLock()  # held by whoever is making an update
        self.lock = threading.RLock()  # held briefly, for the log and the file
        self.file: RunFile | None = None
        self._next: Proposed | None = None

    @cached_property
    def shortcut(self) -> Shortcut | None:
        return self.method.shortcut(self.task)

    @property
    def next_key(self) -> int:
        """Of all that is random in the next update."""
        return (self.key + self.now.updates) % 2**64

    def proposal(self) -> Proposal:
        return self._proposed().proposal

    def next_size(self) -> int:
        """The episodes in the next update."""
        return (self.shortcut or self.proposal()).episodes

    def simulate(self, compute: Compute) -> tuple[Update, Repeat | None]:
        proposal, now, key = self.proposal(), self.now, self.next_key
        episodes = collect(self.task.loop, proposal, now.state["theta"], key, compute)
        update = self.learn_from(episodes)
        witness = update.witness
        if not witness and self.method.remembers_returns and self.task.environment.opaque:
            witness = Witness(proposal, float(episodes.proposed_returns().mean()))
        return update, witness and Repeat(witness, key, now.carried)

    def learn_from(self, episodes: Episodes) -> Update:
        (proposal, lent, rng, _), self._next = self._proposed(), None  # both are about to change
        with np.errstate(over="ignore", invalid="ignore"):  # a method reports these as errors
            update = Update(*self.method.update(self.task, lent, episodes, rng))
        figures: Figures = {"episodes": len(episodes), "steps": episodes.spans.rows}
        if "return" not in update.figures:
            figures["return"] = float(episodes.proposed_returns().mean())
        if proposal.explore:
            figures |= noise_figures(self.task.policy, np.atleast_2d(proposal.theta)[0])
        elif proposal.spread:
            figures["sigma"] = proposal.spread
        return Update(self._within_bounds(update.state), figures | update.figures, *update[2:])

    def commit(
        self, update: Update, repeat: Repeat | None, carried: Carried, seconds: float
    ) -> None:
        before, state, figures = self.now, update.state, update.figures
        updates, episodes = before.updates + 1, before.episodes + int(figures["episodes"])
        figures["episodes"], figures["seconds"] = episodes, seconds
        steps = before.steps + int(figures["steps"])
        with self.lock:
            self.log.add((updates, state["theta"], figures))
            self.now = Progress(state, carried, {}, repeat, updates, episodes, steps)
            self.latest = before, update

    def catch_up(self, workers: int | None = None) -> Log:
        with self.lock:
            self.log.catch_up(self.now.updates, workers)
            return self.log

    def catch_up_if_due(self, workers: int | None) -> None:
        if self.log.due:
            with self.task.environment.starting_from(self.now.carried):
                self.catch_up(workers)

    def finish(self, workers: int | None) -> None:
        """Raises DivergenceError if the latest θ diverges."""
        self.catch_up_if_due(workers)
        error, self.log.divergence = self.catch_up(workers).divergence, None
        if error is not None:
            raise DivergenceError(
                f"after update {self.now.updates}, the evaluation failed: {error}"
            )

    def measure_again(self, compute: Compute) -> None:
        """A loaded run cannot see all of a user's environment, so it tries what it remembers."""
        now, theta, environment = self.now, self.now.state["theta"], self.task.environment
        if self.loaded is None or now.told:
            return
        if self.log.curve.evaluated:
            with self.lock:
                self.log.measure_again(theta)
        if now.repeat:
            witness, key, carried = now.repeat
            environment.restore(carried)
            try:
                repeated = collect(self.task.loop, witness.proposal, theta, key, compute)
            finally:
                environment.restore(now.carried)
            self.hear_witness(repeated)
        self.loaded = None

    def hear_witness(self, repeated: Episodes) -> None:
        now, loaded, measured = self.now, self.loaded, float(repeated.proposed_returns().mean())
        assert loaded is not None
        assert now.repeat is not None
        witness = now.repeat.witness
        if abs(measured - witness.mean_return) > witness.tolerance + ROUNDING * abs(measured):
            state = self._within_bounds(self.method.forget(self.task, now.state, repeated))
            fresh = {i: x for i, x in now.told.items() if x is not loaded.told.get(i)}
            repeat = now.repeat._replace(witness=witness._replace(mean_return=measured))
            with self.lock:
                self.log.measure_again(state["theta"], measured)
                self.now = now._replace(state=state, told=fresh, repeat=repeat)
        self.loaded = None

    def attributes(self) -> Settings:
        """Of the user's parts, which must stay as they are, since no file holds them."""
        users = filter(check.is_users, self.method.parts())
        found = {type(part).__name__: everything_in(part) for part in users}
        return describe("", found) if found else {}

    def _proposed(self) -> Proposed:
        """Its size decides whether an update fits the budget, so it is made early and kept."""
        state = self.now.state
        if self._next is None or self._next.source is not state:
            lent, rng = self.method.lend(state), np.random.default_rng(self.next_key)
            self._next = Proposed(self.method.propose(self.task, lent, rng), lent, rng, state)
        return self._next

    def _within_bounds(self, state: State) -> State:
        loop = self.task.loop
        if check.within(state["theta"], loop.low, loop.high):
            return state
        return state | {"theta": loop.clip(state["theta"])}


def advance(runs: Sequence[Run], compute: Compute) -> None:
    """Simulate an update for each run, or for none. Several must share a task and a shortcut."""
    first, started = runs[0], perf_counter()
    if first.now.told:
        raise ValueError("the learner has told episodes that wait for update().")
    task, repeat = first.task, None
    try:
        with task.environment.starting_from(first.now.carried):
            if first.shortcut:
                states, keys = [run.now.state for run in runs], [run.next_key for run in runs]
                updates = first.shortcut.advance(task, states, keys, compute)
            else:
                update, repeat = first.simulate(compute)
                updates = [update]
            carried = task.environment.carried()
    except DivergenceError as error:
        error.args = (f"in update {first.now.updates + 1}, {error}",)
        raise
    seconds = (perf_counter() - started) / len(runs)
    for i, run in enumerate(runs):
        run.commit(updates[i], repeat, carried, seconds)
