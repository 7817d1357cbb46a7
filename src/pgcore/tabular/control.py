"""Learning to act on an MDP, from its episodes alone."""

import math
import warnings
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from .._base import checks as check
from .._base.checks import Array, Indices, Shape
from .._base.compute import Compute
from .._base.seeds import Seed, draw_keys
from .._kernels.layouts import pack
from .._kernels.tabular.planning import Backups
from .._kernels.tabular.sampling import Player, Tally
from ..methods.base import Method, Shortcut, State, Update
from ..simulation import Task
from .mdp import MDP
from .passive import tail_steps
from .returns import is_table
from .tables import Table

# At a discount of exactly 1, waiting would tie with making progress.
NEARLY_ONE = 1 - 1e-8

UNLIKELY = -50.0  # the preference of an action that is never taken
FADING_VISITS = 100  # as in sampling.pyx


@dataclass(frozen=True, kw_only=True)
class Control(Method):
    """In `pgcore.learn` and `compare` it works on `mdp.task()`.

    There θ holds the log-probabilities with which it acts, so its likeliest actions are the greedy
    ones.
    """

    batch: int = 100
    """There, the episodes between two points of the learning curve."""

    def __post_init__(self) -> None:
        vars(self)["batch"] = check.integer("batch", self.batch, 1, check.MAX_ROLLOUTS)

    @abstractmethod
    def blank(self, mdp: MDP) -> State:
        """Its arrays before any episode."""

    @abstractmethod
    def play(
        self, mdp: MDP, arrays: State, episodes: int, horizon: int, key: int
    ) -> tuple[float, int]:
        """Add some episodes to the arrays, in place. Returns the sum of their returns and steps."""

    @abstractmethod
    def table(self, mdp: MDP, arrays: State) -> Table: ...

    def exploration(self, table: Table) -> Array | float:
        """Each state's chance of a random action."""
        return 0.0

    def init(self, task: Task, theta: Array) -> State:
        check.not_overridden(self, ("propose", "update"), "it plays its episodes in compiled code")
        return {"theta": theta} | self.blank(self._mdp(task))

    def propose(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError(f"{type(self).__name__} plays its own episodes, so it cannot be asked.")

    update = propose

    def state_shapes(self, task: Task) -> dict[str, Shape]:
        return {name: x.shape for name, x in self.blank(self._mdp(task)).items()}

    def shortcut(self, task: Task) -> Shortcut:
        return _Playing(self, self._mdp(task))

    def _mdp(self, task: Task) -> MDP:
        mdp = task.environment
        if not (
            isinstance(mdp, MDP) and is_table(mdp, task.policy) and task.discount == mdp.discount
        ):
            raise ValueError(f"{type(self).__name__} needs a task made by MDP.task().")
        return mdp


class _Playing(Shortcut):
    def __init__(self, control: Control, mdp: MDP) -> None:
        self.control, self.mdp, self.episodes, self.together = control, mdp, control.batch, 1

    def advance(
        self, task: Task, states: list[State], keys: list[int], compute: Compute
    ) -> list[Update]:
        (state,), (key,), control, mdp = states, keys, self.control, self.mdp
        arrays = {name: state[name].astype(x.dtype) for name, x in control.blank(mdp).items()}
        total, steps = control.play(mdp, arrays, self.episodes, task.horizon, key)
        table = control.table(mdp, arrays)
        # Short of 1, so that the greedy action stays the likeliest.
        epsilon = np.minimum(control.exploration(table), NEARLY_ONE)
        greedy = np.arange(mdp.n_actions)[:, None] == table.policy
        chances = np.maximum((1 - epsilon) * greedy + epsilon / mdp.n_actions, np.exp(UNLIKELY))
        figures = {"episodes": self.episodes, "steps": steps, "return": total / self.episodes}
        return [Update({"theta": task.loop.clip(np.log(chances).ravel())} | arrays, figures)]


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

    def blank(self, mdp: MDP) -> State:
        return {"q": np.zeros(mdp.rewards.size), "visits": np.zeros(mdp.rewards.size, np.int64)}

    def play(
        self, mdp: MDP, arrays: State, episodes: int, horizon: int, key: int
    ) -> tuple[float, int]:
        q, visits = arrays["q"], arrays["visits"]
        tally = Tally(q, visits, min(mdp.discount, NEARLY_ONE), self.first_visit, self.rate)
        player = Player(
            pack(mdp.kernel_constants()), key, horizon, horizon + tail_steps(mdp.discount)
        )
        total = player.improve(episodes, tally, -1 if self.epsilon is None else self.epsilon)
        return total, player.taken

    def exploration(self, table: Table) -> Array | float:
        fading = np.sqrt(FADING_VISITS / (FADING_VISITS + table.visits.sum(axis=1).clip(0)))
        return fading if self.epsilon is None else self.epsilon

    def table(self, mdp: MDP, arrays: State) -> Table:
        return _q_table(mdp, arrays["q"], arrays["visits"])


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

    def blank(self, mdp: MDP) -> State:
        return {"counts": np.zeros(len(mdp.model.paid), np.int64), "played": np.zeros(1, np.int64)}

    def play(
        self, mdp: MDP, arrays: State, episodes: int, horizon: int, key: int
    ) -> tuple[float, int]:
        counts, played = arrays["counts"], arrays["played"]
        player = Player(pack(mdp.kernel_constants()), key, 0, horizon)
        end, total = played[0] + episodes, 0.0
        unused = Tally(
            np.zeros(mdp.n_states), np.zeros(mdp.n_states, np.int64), mdp.discount, False
        )
        while played[0] < end:
            tries = self.tries or max(5, math.isqrt(max(0, played[0])))
            best = abs(mdp.model.paid[counts > 0]).max(initial=1e-300)
            hope = best * (horizon if mdp.discount == 1 else min(horizon, 1 / (1 - mdp.discount)))
            q, visits = _plan(mdp, counts, tries, hope)
            # Among actions that are equally hopeful, take the least tried.
            policy = np.where(q == q.max(axis=1, keepdims=True), -visits, -np.inf).argmax(axis=1)
            cumulative = 1.0 * (np.arange(mdp.n_actions) >= policy[:, None])
            # Planning after every 1% more episodes costs little, and loses almost nothing.
            batch = min(end - played[0], 1 + max(0, played[0]) // 100)
            total += player.follow(cumulative, batch, unused, False, counts)
            played += batch
        return total, player.taken

    def table(self, mdp: MDP, arrays: State) -> Table:
        counts = arrays["counts"]
        worst = -abs(mdp.model.paid[counts > 0]).max(initial=0) * mdp.n_states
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
    arrays, key = method.blank(mdp), int(draw_keys(rng, 1)[0])
    try:
        method.play(mdp, arrays, episodes, horizon, key)
    except KeyboardInterrupt:
        warnings.warn("Interrupted; returning the table so far.", stacklevel=2)
    return method.table(mdp, arrays)


def _plan(mdp: MDP, counts: Indices, tries: int, otherwise: float) -> tuple[Array, Indices]:
    """Q and visits in the counted model. Pairs with too few `tries` are worth `otherwise`."""
    known = mdp.model  # which transitions there are, but not their chances
    visits = np.add.reduceat(counts, known.rows[:-1])
    shares = counts * ((visits >= tries) / np.maximum(visits, 1)).repeat(np.diff(mdp.model.rows))
    earned = np.add.reduceat(shares * known.paid, known.rows[:-1])
    rewards, discount = np.where(visits >= tries, earned, otherwise), min(mdp.discount, NEARLY_ONE)
    model = Backups(known.rows, known.successors, shares, rewards, discount, mdp.n_actions)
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
