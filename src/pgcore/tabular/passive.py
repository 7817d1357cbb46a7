"""The values of a fixed policy, learned from its episodes."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array, Indices
from .._base.seeds import Seed, draw_keys
from .._base.threads import count_workers, in_threads
from .._kernels.layouts import pack
from .._kernels.tabular.sampling import Player, Tally
from .evaluation import Chain, chain_values
from .mdp import MDP
from .records import Records, played, recorded
from .tables import Table, probabilities_of

HORIZON = 1000  # steps that are counted, of a discounted episode that does not end
STREAMS = 8


def direct_utility(
    source: Any,
    policy: ArrayLike | None = None,
    *,
    episodes: int | None = None,
    first_visit: bool = True,
    discount: float | None = None,
    rng: Seed = None,
    workers: int | None = None,
) -> Table:
    """Each state's mean reward to go, over its first visits in each episode or over all visits.

    `source` is an MDP or a Gymnasium environment, on which `policy` plays `episodes` episodes, or a
    list of recorded episodes: each an `Episode`, or a list with (state, action, reward) for each
    step. `discount` defaults to an MDP's own, and otherwise to 1.
    """
    sums, visits = _Source(source, policy, episodes, discount, rng, workers).returns(
        first_visit, False
    )
    return Table(_mean(sums, visits)[:, 0], visits[:, 0])


def monte_carlo_q(
    source: Any,
    policy: ArrayLike | None = None,
    *,
    episodes: int | None = None,
    first_visit: bool = True,
    discount: float | None = None,
    rng: Seed = None,
    workers: int | None = None,
) -> Table:
    """As `direct_utility`, for each state and action: the policy's Q-table."""
    source = _Source(source, policy, episodes, discount, rng, workers)
    sums, visits = source.returns(first_visit, True)
    return Table(source.state_values(sums, visits), visits, _mean(sums, visits))


def passive_adp(
    source: Any,
    policy: ArrayLike | None = None,
    *,
    episodes: int | None = None,
    discount: float | None = None,
    rng: Seed = None,
    workers: int | None = None,
) -> Table:
    """As `direct_utility`, but count the transitions and rewards, and solve that model."""
    source = _Source(source, policy, episodes, discount, rng, workers)
    (states, successors, counts, rewards), size = source.transitions(), source.shape[0]
    visits = np.bincount(states, counts, size)
    shares = counts / np.maximum(visits, 1)[states]
    earned = np.bincount(states, shares * rewards, size).astype(float)
    values = chain_values(
        Chain(states, successors.astype(np.int64), shares, earned), source.discount
    )
    return Table(np.where(visits > 0, values, np.nan), visits.astype(np.int64))


class _Source:
    def __init__(
        self,
        source: Any,
        policy: Any,
        episodes: Any,
        discount: float | None,
        rng: Seed,
        workers: int | None,
    ) -> None:
        own = source.discount if isinstance(source, MDP) else 1.0
        self.discount = own if discount is None else check.fraction("discount", discount)
        self.rng, self.threads, self.source = rng, count_workers(workers), source
        self.records: Records | None = None
        if isinstance(source, MDP) or hasattr(source, "action_space"):
            if policy is None:
                raise ValueError("policy must be given, to play the episodes with.")
            self.episodes = check.integer("episodes", episodes, 1, check.MAX_ROLLOUTS)
            if not isinstance(source, MDP):
                self.records = played(source, policy, self.episodes, 100 * HORIZON, rng)
        elif episodes is not None or policy is not None:
            raise ValueError("recorded episodes need neither a policy nor a number of episodes.")
        else:
            self.records = recorded(source, None)
        self.shape = self.records.shape if self.records else (source.n_states, source.n_actions)
        self.policy = None if policy is None else probabilities_of(policy, *self.shape)

    def returns(self, first_visit: bool, by_action: bool) -> tuple[Array, Indices]:
        """The sums of the returns and their counts, (S, A) or (S, 1)."""
        first_visit = check.flag("first_visit", first_visit)
        shape = self.shape[0], self.shape[1] if by_action else 1
        if self.records is None:
            sums, visits, _ = self._play(first_visit, by_action, False)
            return sums.reshape(shape), visits.reshape(shape)
        states, actions, rewards, lengths, cut_in, _ = self.records
        entries, after = states * shape[1] + actions * by_action, np.zeros(len(lengths))
        for _ in range(10_000):  # an episode that was cut short goes on at the value of its state
            sums, visits = np.zeros(shape), np.zeros(shape, np.int64)
            tally = Tally(sums.ravel(), visits.ravel(), self.discount, first_visit)
            tally.add_recorded(entries, rewards, lengths, after)
            values = np.nan_to_num(np.append(self.state_values(sums, visits), 0))
            before, after = after, values[cut_in]
            if abs(after - before).max() <= 1e-12 * abs(after).max():
                return sums, visits
        raise ValueError(
            "the values do not settle, since almost no episode ends; lower the discount."
        )

    def state_values(self, sums: Array, visits: Indices) -> Array:
        """Actions count by their probabilities if those are known, and else by their visits."""
        known = self.policy is not None and self.policy.shape == visits.shape
        weights = self.policy * (visits > 0) if known else visits  # type: ignore[operator]
        return _mean((weights * sums / np.maximum(visits, 1)).sum(axis=1), weights.sum(axis=1))

    def transitions(self) -> tuple[Any, Any, Any, Array]:
        """States, successors (S is the end), how often each was seen, and its reward."""
        if self.records is None:
            mdp, (*_, counts) = self.source, self._play(False, False, True)
            return mdp.model.pairs // mdp.n_actions, mdp.model.successors, counts, mdp.model.paid
        states, _, rewards, lengths, cut_in, (size, _) = self.records
        successors = np.roll(states, -1)
        successors[lengths.cumsum() - 1] = np.where(cut_in < 0, size, cut_in)
        return states, successors, np.ones(len(states)), rewards

    def _play(self, first_visit: bool, by_action: bool, counting: bool) -> list[Any]:
        """Sums, visits and counts of transitions, from streams that ignore the threads."""
        assert self.policy is not None
        mdp, cumulative = self.source, self.policy.cumsum(axis=1)
        size = mdp.n_states * (mdp.n_actions if by_action else 1)
        slots = len(mdp.model.paid) * counting
        streams = STREAMS if self.episodes >= max(20_000, 10 * (size + slots)) else 1
        counted = longest = 10 * check.MAX_HORIZON
        if self.discount < 1:
            counted, longest = HORIZON, HORIZON + (0 if counting else tail_steps(self.discount))
        constants, keys = pack(mdp.kernel_constants()), draw_keys(self.rng, streams).tolist()
        stopped = threading.Event()

        def stream(i: int) -> tuple[Array, Indices, Indices]:
            sums, (visits, counts) = np.zeros(size), (np.zeros(n, np.int64) for n in (size, slots))
            player = Player(constants, keys[i], counted, longest)
            tally = Tally(sums, visits, self.discount, first_visit)
            left, batch = (self.episodes + i) // streams, 1
            while left and not stopped.is_set():
                player.follow(cumulative, batch, tally, by_action, counts if counting else None)
                if player.cut_in >= 0 and self.discount == 1:
                    raise ValueError(
                        f"at discount 1 episodes must end, but one was in state {player.cut_in} "
                        f"after {longest:,} steps."
                    )
                left -= batch
                batch = min(left, 4 * batch, 65_536)
            return sums, visits, counts

        tallies = in_threads(stream, range(streams), self.threads, stopped.set)
        return [sum(parts) for parts in zip(*tallies, strict=True)]


def tail_steps(discount: float) -> int:
    """The steps that a discounted episode needs after its counted ones, to give their returns."""
    if discount == 1:
        return 0
    return min(10 * check.MAX_HORIZON, math.ceil(math.log(1e-7) / math.log(max(discount, 1e-7))))


def _mean(sums: Array, counts: Any) -> Array:
    return np.asarray(sums / np.where(counts > 0, counts, np.nan))
