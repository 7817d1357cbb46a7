"""A method whose θ is the best that it has found, so that going on never loses the result.

The champion is "theta", and the method within goes on from "latest".
"""

from abc import abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np

from .._base import checks as check
from .._base.checks import Array, Shape
from .._base.errors import DivergenceError
from .._base.settings import Settings
from ..episodes import Episodes
from ..simulation import Proposal, Task
from .actor import episodes_for, is_untrained
from .base import Figures, Method, State, Update

NONE = np.empty(0)
JUDGES_SEED = 0x5EED_0F_1D6E  # not the curve's, which would then flatter the champion

GRACE = 16  # episodes before the first trial, from an untrained start
# A trial goes in rounds, which grow with the run, since a later champion is more to lose.
ROUND_STEPS, ROUND_SHARE = 250, 0.02  # at least, and of the steps so far
MOST_IN_ROUND, MOST_ROUNDS = 10, 3  # episodes; and rounds in a trial
DEFENCES = 4  # at most, before a champion is measured again, since it may have been lucky
MOST_REMEMBERED = 60  # of its returns


class Improver(Method):
    """What `KeepBest` needs to know of the method within."""

    off_policy: ClassVar[bool] = False
    """Whether it can learn from the trials' episodes too."""

    @property
    @abstractmethod
    def trial_share(self) -> float:
        """Of all the steps."""


def lower_bound(returns: Array) -> float:
    """Their mean less a standard error."""
    return float(returns.mean() - _spread(returns) / np.sqrt(len(returns)))


def _spread(returns: Array) -> float:
    return float(returns.std(ddof=1)) if len(returns) > 1 else 0.0


class KeepBest(Method):
    def __init__(self, improver: Improver) -> None:
        self.improver = improver

    def description(self) -> Settings:
        return self.improver.description()

    def _inner(self, state: State) -> State:
        return state | {"theta": check.parameters(state["latest"], len(state["theta"]))}

    def _outer(self, task: Task, inner: State, champion: Array) -> State:
        return inner | {"theta": champion, "latest": task.loop.clip(inner["theta"])}

    def state_shapes(self, task: Task) -> dict[str, Shape]:
        return self.improver.state_shapes(task) | {"latest": (task.n_parameters,)}


def keeping_best(task: Task, improver: Improver, evaluated: bool) -> KeepBest:
    """A run that is not `evaluated` for its curve must not be for its champion either."""
    return (BySimulation if evaluated and not task.environment.costly else ByTrials)(improver)


class BySimulation(KeepBest):
    """Where episodes cost next to nothing, each new θ is evaluated, on the champion's own luck."""

    remembers_returns = True

    def init(self, task: Task, theta: Array) -> State:
        return self._outer(task, self.improver.init(task, theta), theta)

    def propose(self, task: Task, state: State, rng: np.random.Generator) -> Proposal:
        return self.improver.propose(task, self._inner(state), rng)

    def update(
        self, task: Task, state: State, episodes: Episodes, rng: np.random.Generator
    ) -> Update:
        inner, figures = self.improver.update(
            task, self._inner(state), episodes.at_own(state["latest"]), rng
        )[:2]
        after, workers = self._outer(task, inner, state["theta"]), episodes.workers
        best = state["bar"] if "bar" in state else _value(task, state["theta"], workers)
        if (value := _value(task, after["latest"], workers)) >= best:
            after["theta"], best = after["latest"], value
        return Update(after | {"bar": best}, figures)

    def forget(self, task: Task, state: State, repeated: Episodes) -> State:
        inner = self.improver.forget(task, self._inner(state), repeated)
        return {k: x for k, x in self._outer(task, inner, state["theta"]).items() if k != "bar"}


def _value(task: Task, theta: Array, workers: int | None) -> float:
    try:
        return float(task.evaluate(theta, rng=JUDGES_SEED, workers=workers))
    except DivergenceError:
        return -np.inf


class Contest(NamedTuple):
    """A contender takes the title if its mean return reaches the bar."""

    start: Array  # the first θ, until it has had its trial
    contender: Array = NONE  # the θ on trial, if any
    trial: Array = NONE  # its returns so far
    title: Array = NONE  # the champion's returns
    former: Array = NONE  # an earlier champion, who comes back if this one was only lucky
    former_title: Array = NONE
    bar: float = -np.inf  # the highest lower bound that a champion has had
    rounds: int = 0
    defences: int = 0
    played: int = 0  # episodes
    played_steps: int = 0
    credit: float = 0  # steps that trials may yet take
    trial_length: float = 0  # of a recent episode

    def trying(self, contender: Array) -> Self:
        return self._replace(contender=contender, trial=NONE, rounds=0)

    def next_contender(self, champion: Array, latest: Array) -> Self:
        if self.played < GRACE or (self.credit < 0 and not self.start.size):
            return self
        if self.start.size and self.title.size:
            return self.trying(self.start)._replace(start=NONE)
        doubted = self.defences >= min(DEFENCES, len(self.title)) > 0
        return self.trying(champion if doubted else latest)

    def after_round(self, champion: Array, returns: Array) -> tuple[Self, Array]:
        """And the champion."""
        if self.title.size and np.array_equal(self.contender, champion):
            return self._after_rematch(champion, returns)
        now = self._replace(trial=np.append(self.trial, returns), rounds=self.rounds + 1)
        last = now.rounds >= MOST_ROUNDS
        doubt = 0 if last else _spread(now.title) / np.sqrt(len(now.trial))
        if now.trial.mean() + doubt < now.bar:
            return now.trying(NONE)._replace(defences=now.defences + 1), champion
        if last or not now.title.size or now.trial.min() > now.title.mean():
            return now._crowning(champion), now.contender
        return now, champion

    def _crowning(self, champion: Array) -> Self:
        bar = max(self.bar, lower_bound(self.trial))
        now = self.trying(NONE)._replace(title=self.trial, bar=bar, defences=0)
        proven = len(self.title) > 1 or (self.title.size and not self.former_title.size)
        return now._replace(former=champion, former_title=self.title) if proven else now

    def _after_rematch(self, champion: Array, returns: Array) -> tuple[Self, Array]:
        now, title = self.trying(NONE), np.append(self.title, returns)[-MOST_REMEMBERED:]
        if now.former_title.size and now.former_title.mean() > title.mean():
            now, champion, title = (
                now._replace(former=champion, former_title=title),
                now.former,
                now.former_title,
            )
        return now._replace(title=title, bar=lower_bound(title), defences=0), champion


class ByTrials(KeepBest):
    """Where episodes are costly, some of them try a θ without its noise. They count as any do."""

    remembers_returns = True

    def init(self, task: Task, theta: Array) -> State:
        contest = Contest(theta) if is_untrained(task.policy, theta) else _defending(task, theta)
        return self._outer(task, self.improver.init(task, theta), theta) | contest._asdict()

    def propose(self, task: Task, state: State, rng: np.random.Generator) -> Proposal:
        contest = _contest(state)
        if not contest.contender.size:
            return self.improver.propose(task, self._inner(state), rng)
        length = contest.trial_length
        steps = max(ROUND_STEPS, ROUND_SHARE * contest.played_steps)
        episodes = episodes_for(task, min(steps, MOST_IN_ROUND * length), length)
        reused = self.improver.off_policy
        return Proposal(
            contest.contender, episodes, explore=False, detailed=reused, every_step=reused
        )

    def update(
        self, task: Task, state: State, episodes: Episodes, rng: np.random.Generator
    ) -> Update:
        contest, champion, inner = _contest(state), state["theta"], self._inner(state)
        on_trial, returns = bool(contest.contender.size), episodes.proposed_returns()
        figures: Figures = {}
        if not on_trial or (self.improver.off_policy and episodes.has("observations", "actions")):
            own = episodes.at_own(state["latest"])
            inner, figures = self.improver.update(task, inner, own, rng)[:2]
        latest, steps = task.loop.clip(inner["theta"]), episodes.spans.rows

        earned = steps * (self.improver.trial_share - on_trial)
        contest = contest._replace(
            played=contest.played + len(returns),
            played_steps=contest.played_steps + steps,
            credit=min(0, contest.credit) + earned,
            trial_length=steps / len(returns),
        )
        if on_trial:
            contest, champion = contest.after_round(champion, returns)
        elif not contest.title.size:
            champion = latest
        if not contest.contender.size:
            contest = contest.next_contender(champion, latest)
        if contest.title.size:
            figures["best"] = float(contest.title.mean())
        return Update(self._outer(task, inner, champion) | contest._asdict(), figures)

    def forget(self, task: Task, state: State, repeated: Episodes) -> State:
        inner = self.improver.forget(task, self._inner(state), repeated)
        return self._outer(task, inner, state["theta"]) | _defending(task, state["theta"])._asdict()


def _defending(task: Task, theta: Array) -> Contest:
    """For a start that is worth keeping, and so is measured before anything else."""
    return Contest(NONE, contender=theta, played=GRACE, trial_length=task.horizon)


def _contest(state: State) -> Contest:
    """A run that was saved before it had one starts one."""
    first = Contest(state["theta"], played=GRACE)._asdict()
    contest = Contest._make(state.get(name, value) for name, value in first.items())
    for theta in filter(np.size, [contest.start, contest.contender, contest.former]):
        check.parameters(theta, len(state["theta"]))  # they may come from a file
    return contest
