"""For a policy that reads states: natural steps on a critic, both from all the recent episodes."""

from typing import NamedTuple, Self

import numpy as np

from .._base import checks as check
from .._base.checks import Array, Indices, Shape
from .._base.errors import DivergenceError
from ..episodes import Episodes
from ..estimators import NaturalGradient
from ..simulation import Proposal, Task
from .base import State, Update
from .keep_best import Improver
from .temporal_differences import td_errors

# The constants were tuned on the tasks that docs/recommended.md marks as used for tuning.
STEPS_PER_UPDATE, FEWEST_EPISODES, MOST_EPISODES = 40, 2, 16
WINDOW = 3000  # steps
COPIES = 12  # of a window's steps, at the peak of an update
MOST_REWEIGHTING = 3.0  # importance ratios are cut off here, as in Retrace and V-trace

# Early on the critic's bias matters less than the rewards' noise, and later more.
FIRST_TRACE_DECAY, LAST_TRACE_DECAY, TRACE_HALF_LIFE = 0.5, 0.97, 15

KL, KL_HALF_LIFE = 0.1, 30  # for each step of an episode, and in updates
FULL_STEP = 0.1  # of the largest advantages so far; smaller ones are mostly the critic's errors
DAMPING = 0.01  # for each step of an episode
OVERSHOOT = 1.5  # by which the measured KL may exceed its limit
HALVINGS = 5

TERM = 10  # updates between two reviews
CLEAR_LOSS = 1.5  # standard errors
FADING = 0.2  # of the best term's lead, since it may have been lucky

EXPLOSION = 2.5  # the growth of the state in each third of an episode
TAME = 5  # such an episode counts until its state has grown by this factor
WILDER = 10  # earlier episodes whose states were this much larger are forgotten


class Review(NamedTuple):
    """A check on the critic, by the returns that the episodes really earn."""

    best_theta: Array
    returns: Array  # of this term's episodes
    updates: float = 0
    largest_advantage: float = 0
    setbacks: float = 0
    best: float = -np.inf  # the mean return of the best term
    best_error: float = 0  # and its standard error

    def after(self, theta: Array, returns: Array) -> tuple[Self, bool]:
        """Count a term without a clear gain as a setback. Also says whether it was a clear loss."""
        now = self._replace(returns=np.append(self.returns, returns), updates=self.updates + 1)
        if now.updates % TERM:
            return now, False
        mean, error = now.returns.mean(), now.returns.std() / np.sqrt(len(now.returns))
        margin, now = np.hypot(error, now.best_error), now._replace(returns=np.empty(0))
        if mean > now.best + margin:
            now = now._replace(best_theta=theta, best=mean, best_error=error)
            return now._replace(setbacks=now.setbacks // 2), False
        now = now._replace(setbacks=now.setbacks + 1)
        if mean < now.best - CLEAR_LOSS * margin:
            return now._replace(best=(1 - FADING) * now.best + FADING * mean), True
        return now, False

    def trace_decay(self) -> float:
        rising = 1 - (1 - FIRST_TRACE_DECAY) / (1 + self.updates / TRACE_HALF_LIFE)
        return min(LAST_TRACE_DECAY, rising)

    def kl_limit(self, advantage: float) -> float:
        """It shrinks once little is left to gain, after setbacks, and with time."""
        to_gain = min(1, advantage / (FULL_STEP * self.largest_advantage))
        share = to_gain / (1 + max(0, self.setbacks))
        return KL * share**2 / (1 + self.updates / KL_HALF_LIFE)


class ActorCritic(Improver):
    """Its state has θ, the fields of a `Review`, and the latest episodes as a "window"."""

    remembers_returns, trial_share = True, 0.2

    def init(self, task: Task, theta: Array) -> State:
        check.fits("A critic for this many numbers in a state", 64 * task.environment.observed**2)
        if not task.environment.terminates:
            _require_room(task, _batch_size(task) * task.horizon)
        return {"theta": theta} | Review(theta, np.empty(0))._asdict()

    def propose(self, task: Task, state: State, rng: np.random.Generator) -> Proposal:
        return Proposal(state["theta"], _batch_size(task), detailed=True)

    @check.in_range("the episodes' states or rewards", DivergenceError)
    def update(
        self, task: Task, state: State, episodes: Episodes, rng: np.random.Generator
    ) -> Update:
        _require_room(task, episodes.spans.rows)
        theta, usable = state["theta"], _usable_steps(episodes)
        wild = usable.sum() < episodes.spans.rows
        window = (episodes.first_steps(usable) if wild else episodes).without("thetas")
        # While an unstable system is being tamed, its older and wilder episodes would rule the fit
        # and pin the steps down, so they are forgotten, and so are its returns.
        earlier, review = state.get("window"), Review(theta, np.empty(0))
        largest = abs(window.observations).max()
        tamed = earlier and abs(earlier.observations).max() > WILDER * largest
        if earlier and not tamed:
            window = _latest(earlier, window)
        if earlier and not (tamed or wild):
            review = Review._make(state[name] for name in Review._fields)

        review, lost_ground = review.after(theta, episodes.returns)
        if lost_ground:
            theta, kl = review.best_theta, np.nan
        else:
            theta, kl, review = _improve(task, window, review, rng)
        return Update({"theta": theta, "window": window} | review._asdict(), {"kl": kl})

    def state_shapes(self, task: Task) -> dict[str, Shape]:
        arrays: dict[str, Shape] = {"best_theta": (task.n_parameters,), "returns": ("term",)}
        return {name: arrays.get(name, ()) for name in Review._fields}


def _batch_size(task: Task) -> int:
    return min(MOST_EPISODES, max(FEWEST_EPISODES, -(-STEPS_PER_UPDATE // task.horizon)))


def _require_room(task: Task, steps: int) -> None:
    width = task.environment.observed + task.policy.outputs
    check.fits("The default method's work on episodes this long", 8 * COPIES * steps * width)


def _usable_steps(episodes: Episodes) -> Indices:
    """Only the start of an episode whose state explodes, or its end would drown all the rest."""
    usable, final = episodes.lengths.copy(), episodes.last_known_observations()
    for i in np.flatnonzero(~episodes.terminated & (usable >= 9)):
        first, steps = episodes.spans.starts[i], usable[i]
        states = np.vstack([episodes.observations[first : first + steps], final[i]])
        sizes = np.maximum.accumulate(abs(states).max(axis=1))
        early, later, last = sizes[[steps // 3, 2 * steps // 3, -1]]
        if later > EXPLOSION * early and last > EXPLOSION * later:
            usable[i] = min(steps, max(4, int(np.count_nonzero(sizes <= TAME * sizes[2]))))
    return usable


def _latest(earlier: Episodes, new: Episodes) -> Episodes:
    """All the new ones, after as many earlier ones as the window has room for."""
    room = WINDOW - new.spans.rows
    kept = np.count_nonzero(earlier.lengths[::-1].cumsum() <= room)
    return earlier[-kept:] + new if kept else new


def _improve(
    task: Task, window: Episodes, review: Review, rng: np.random.Generator
) -> tuple[Array, float, Review]:
    """The next θ, its KL divergence from this one, and the review."""
    log_probabilities = window.log_probabilities_at(window.theta)
    ratios = _importance_ratios(log_probabilities, window)
    if not (np.ptp(window.rewards) or window.terminated.any()):
        return window.theta, 0.0, review  # no action made any difference
    errors, discount = td_errors(window, ratios, rng)
    traced = np.minimum(ratios, 1) * errors
    advantages = errors + window.sums_to_go(traced, discount * review.trace_decay()) - traced
    advantages -= ratios @ advantages / ratios.sum()

    size = float(np.sqrt(ratios @ advantages**2 / ratios.sum()))
    if size <= 1e-8 * abs(window.rewards).max():
        return window.theta, 0.0, review
    review = review._replace(largest_advantage=max(review.largest_advantage, size))
    return *_step(task, window, log_probabilities, advantages / size, review.kl_limit(size)), review


def _importance_ratios(log_probabilities: Array, window: Episodes) -> Array:
    """How much likelier each action is now than when it was taken."""
    logarithms = log_probabilities - window.log_probabilities
    return np.asarray(np.exp(logarithms.clip(-50, np.log(MOST_REWEIGHTING))))


def _step(
    task: Task, window: Episodes, log_probabilities: Array, advantages: Array, kl_limit: float
) -> tuple[Array, float]:
    """Along the natural gradient, as far as the reweighted advantages rise and the KL allows."""
    ratios, steps = _importance_ratios(log_probabilities, window), len(advantages) / len(window)
    natural = NaturalGradient(damping=DAMPING * steps).from_weights(window, ratios * advantages)
    step = natural.gradient * np.sqrt(2 * kl_limit * steps) / (natural.fisher_norm or np.inf)
    best, best_kl, best_gain = window.theta, 0.0, 0.0
    for halvings in range(HALVINGS):
        theta = task.loop.clip(window.theta + step / 2**halvings)
        moved = window.log_probabilities_at(theta)
        change = (moved - log_probabilities).clip(-20, 20)
        kl = float(ratios @ (np.expm1(change) - change) / ratios.sum())  # Schulman's estimator
        if kl > OVERSHOOT * kl_limit:
            continue
        weights = _importance_ratios(moved, window)
        gain = weights @ advantages / weights.sum()
        if gain > best_gain:
            best, best_kl, best_gain = theta, kl, gain
        elif best_gain:
            break
    return best, best_kl * steps
