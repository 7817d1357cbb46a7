"""Learning to act on an MDP, from its episodes alone."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import _checks as check
from .._checks import Array, Indices, Shape
from .._compute import Compute
from .._constants import pack
from .._kernels.tabular.planning import Backups
from .._kernels.tabular.sampling import Player, Tally
from .._seeds import Seed, draw_keys
from .._settings import Settings, describe
from ..features import OneHot
from ..methods import Memory, Method, Outcome, Position, Recipe
from ..policies import LinearSoftmax
from ..task import Task
from .mdp import MDP
from .passive import tail_steps
from .tables import Table

# At a discount of exactly 1, waiting would tie with making progress.
NEARLY_ONE = 1 - 1e-8


@dataclass(frozen=True, kw_only=True)
class Control(Recipe):
    """In `pgcore.learn` and `compare` it works on `mdp.task()`, and θ marks its greedy actions."""

    batch: int = 100
    """There, the episodes between two points of the learning curve."""

    @abstractmethod
    def _play(self, mdp: MDP, memory: Memory, episodes: int, horizon: int, key: int) -> float:
        """Add some episodes to the memory, in place, and return the sum of their returns."""

    @abstractmethod
    def _table(self, mdp: MDP, memory: Memory) -> Table: ...

    @abstractmethod
    def _blank(self, mdp: MDP) -> Memory:
        """The memory before any episode."""

    def __post_init__(self) -> None:
        vars(self)["batch"] = check.integer("batch", self.batch, 1, check.MAX_ROLLOUTS)

    def _method(self) -> Method:
        return _OnTask(self)


@dataclass(frozen=True)
class _OnTask(Method):
    control: Control

    def settings(self) -> Settings:
        return describe("method", self.control)

    def rollouts(self, task: Task) -> int:
        mdp, policy = task.environment, task.policy
        if not (
            isinstance(mdp, MDP)
            and isinstance(policy, LinearSoftmax)
            and policy.features == OneHot(mdp.n_states)
            and task.discount == mdp.discount
        ):
            raise ValueError(f"{type(self.control).__name__} needs a task made by MDP.task().")
        return self.control.batch

    def memory_shapes(self, task: Task) -> dict[str, Shape]:
        assert isinstance(task.environment, MDP)
        return {name: x.shape for name, x in self.control._blank(task.environment).items()}

    def simulate(self, positions: Sequence[Position], compute: Compute) -> list[Outcome]:
        return list(map(self._run, positions))

    def _run(self, at: Position) -> Outcome:
        mdp, control = at.task.environment, self.control
        assert isinstance(mdp, MDP)
        memory = {k: at.memory.get(k, x).astype(x.dtype) for k, x in control._blank(mdp).items()}
        total = control._play(mdp, memory, control.batch, at.task.horizon, at.key)
        chosen = np.arange(mdp.n_actions)[:, None] == control._table(mdp, memory).policy
        return Outcome.of_move(
            at, 1.0 * chosen.ravel(), memory, control.batch, total / control.batch
        )


@dataclass(frozen=True)
class MonteCarloControl(Control):
    """Act ε-greedily on a Q-table that follows the returns, from a start of zero.

    By default ε is √(100 / (100 + n)) in a state that has n visits, so exploration fades but never
    stops. The k-th return of a pair has the weight k, which forgets those of earlier and worse
    policies. A constant `rate` takes the place of that average.
    """

    epsilon: float | None = None
    rate: float | None = None
    first_visit: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check.flag("first_visit", self.first_visit)
        if self.epsilon is not None:
            check.fraction("epsilon", self.epsilon)
        if self.rate is not None:
            check.fraction("rate", check.positive("rate", self.rate))

    def _blank(self, mdp: MDP) -> Memory:
        return {"q": np.zeros(len(mdp._rewards)), "visits": np.zeros(len(mdp._rewards), np.int64)}

    def _play(self, mdp: MDP, memory: Memory, episodes: int, horizon: int, key: int) -> float:
        q, visits = memory["q"], memory["visits"]
        tally = Tally(q, visits, min(mdp.discount, NEARLY_ONE), self.first_visit, self.rate)
        player = Player(pack(mdp._constants()), key, horizon, horizon + tail_steps(mdp.discount))
        return player.improve(episodes, tally, -1 if self.epsilon is None else self.epsilon)

    def _table(self, mdp: MDP, memory: Memory) -> Table:
        return _q_table(mdp, memory["q"], memory["visits"])


@dataclass(frozen=True)
class ActiveADP(Control):
    """Count the transitions, and act as is best in that model.

    A pair that was tried fewer than `tries` times counts as better than anything known. By default
    `tries` is √episodes and at least 5, so that the model becomes exact.
    """

    tries: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tries is not None:
            check.integer("tries", self.tries, 1, check.MAX_ROLLOUTS)

    def _blank(self, mdp: MDP) -> Memory:
        return {"counts": np.zeros(len(mdp._paid), np.int64), "played": np.zeros(1, np.int64)}

    def _play(self, mdp: MDP, memory: Memory, episodes: int, horizon: int, key: int) -> float:
        counts, played = memory["counts"], memory["played"]
        player = Player(pack(mdp._constants()), key, 0, horizon)
        end, total = played[0] + episodes, 0.0
        unused = Tally(
            np.zeros(mdp.n_states), np.zeros(mdp.n_states, np.int64), mdp.discount, False
        )
        while played[0] < end:
            tries = self.tries or max(5, math.isqrt(max(0, played[0])))
            best = abs(mdp._paid[counts > 0]).max(initial=1e-300)
            hope = best * (horizon if mdp.discount == 1 else min(horizon, 1 / (1 - mdp.discount)))
            q, visits = _plan(mdp, counts, tries, hope)
            # Among actions that are equally hopeful, take the least tried.
            policy = np.where(q == q.max(axis=1, keepdims=True), -visits, -np.inf).argmax(axis=1)
            cumulative = 1.0 * (np.arange(mdp.n_actions) >= policy[:, None])
            # Planning after every 1% more episodes costs little, and loses almost nothing.
            batch = min(end - played[0], 1 + max(0, played[0]) // 100)
            total += player.follow(cumulative, batch, unused, False, counts)
            played += batch
        return total

    def _table(self, mdp: MDP, memory: Memory) -> Table:
        counts = memory["counts"]
        worst = -abs(mdp._paid[counts > 0]).max(initial=0) * mdp.n_states
        return _q_table(mdp, *_plan(mdp, counts, 1, worst))


def learn(
    mdp: MDP, method: Control, *, episodes: int, horizon: int = 1000, rng: Seed = None
) -> Table:
    """The Q-table after some `episodes`, of which the first `horizon` steps count.

    Ctrl-C returns the table so far, with a warning.
    """
    check.instance("mdp", mdp, MDP, "an MDP")
    check.instance("method", method, Control, "MonteCarloControl() or ActiveADP()")
    episodes = check.integer("episodes", episodes, 1, check.MAX_ROLLOUTS)
    horizon = check.integer("horizon", horizon, 1, check.MAX_HORIZON)
    memory, key = method._blank(mdp), int(draw_keys(rng, 1)[0])
    try:
        method._play(mdp, memory, episodes, horizon, key)
    except KeyboardInterrupt:
        warnings.warn("Interrupted; returning the table so far.", stacklevel=2)
    return method._table(mdp, memory)


def _plan(mdp: MDP, counts: Indices, tries: int, otherwise: float) -> tuple[Array, Indices]:
    """Q and visits in the counted model. Pairs with too few `tries` are worth `otherwise`."""
    visits = np.add.reduceat(counts, mdp._rows[:-1])
    shares = counts * ((visits >= tries) / np.maximum(visits, 1)).repeat(np.diff(mdp._rows))
    rewards = np.where(
        visits >= tries, np.add.reduceat(shares * mdp._paid, mdp._rows[:-1]), otherwise
    )
    model = Backups(
        mdp._rows, mdp._successors, shares, rewards, min(mdp.discount, NEARLY_ONE), mdp.n_actions
    )
    values, in_place = np.zeros(mdp.n_states + 1), model.without_loops()
    for sweep in range(1000):  # a young model may have no way out, and then never settles
        least, most = in_place.sweep(values, values, None, sweep % 2 == 1)
        if max(most, -least) <= 1e-9 * abs(otherwise) / mdp.n_states:
            break
    return model.q_values(values), visits.reshape(mdp.n_states, -1)


def _q_table(mdp: MDP, q: Array, visits: Indices) -> Table:
    visits = visits.reshape(mdp.n_states, -1)
    q = np.where(visits > 0, q.reshape(visits.shape), np.nan)
    return Table(np.fmax.reduce(q, axis=1), visits, q)
