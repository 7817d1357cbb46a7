"""For a policy that reads states: natural steps on a critic, both from all the recent episodes."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .. import _checks as check
from .._checks import Array, Indices, Shape
from .._linalg import product
from .._simulation import DivergenceError
from .._store import Store
from ..asking import Report
from ..estimators import Estimate, NaturalGradient
from ..features import Polynomial, RadialBasis
from ..methods import Memory, Outcome, Position
from ..policies.network import Network
from ..task import Task
from .base import FromReports

WINDOW = 3000  # steps
CENTRES = 100
DISCOUNTS = (0.99, 0.9, 0.7, 0.5, 0.3, 0.1)  # the first under which the policy has a value
KL = 0.1  # for each step of an episode
MOST_REWEIGHTING = 3.0
TERM = 10  # updates between two reviews
CHUNK = 2**22  # features that are held at once
COPIES = 12  # of a window's steps, at the peak of an update


class Window(NamedTuple):
    """The latest episodes, one after another."""

    lengths: Indices
    final_states: Array
    continuing: Array  # 1 where a time limit cut the episode, and 0 after a true end
    states: Array
    actions: Array
    rewards: Array
    log_probabilities: Array  # under the parameters that acted

    @classmethod
    def of(cls, policy: Network, theta: Array, reports: list[Report]) -> "Window":
        if not all(len(report.states) for report in reports):
            raise ValueError(f"{type(policy).__name__} needs the episodes' states.")
        lengths = [_usable_steps(report) for report in reports]
        ends = [r.terminated and n == len(r.rewards) for r, n in zip(reports, lengths, strict=True)]
        cut = [
            (r.rewards[:n], r.noise[:n], r.states[:n])
            for r, n in zip(reports, lengths, strict=True)
        ]
        rewards, noise, states = map(np.concatenate, zip(*cut, strict=True))
        if policy.discrete:
            actions = getattr(policy, "first_action", 0) + noise.argmax(axis=1)
        else:
            actions = policy.act(theta, states) + noise
        # Where the final state was not told, the last one stands in for it.
        finals = np.array([r.states[: n + 1][-1] for r, n in zip(reports, lengths, strict=True)])
        chances = policy.log_probability(theta, states, actions)
        return cls(
            np.array(lengths), finals, 1.0 - np.array(ends), states, actions, rewards, chances
        )

    def followed_by(self, later: "Window") -> "Window":
        both = [np.concatenate(pair) for pair in zip(self, later, strict=True)]
        kept = max(len(later.lengths), int(np.count_nonzero(both[0][::-1].cumsum() <= WINDOW)))
        steps = both[0][-kept:].sum()
        return Window(*(x[-kept:] for x in both[:3]), *(x[-steps:] for x in both[3:]))


class Review(NamedTuple):
    """A check on the critic, by the returns that the episodes really earn."""

    best_theta: Array
    returns: Array  # of this term's episodes
    updates: float = 0
    largest_advantage: float = 0
    setbacks: float = 0
    best: float = -np.inf  # the mean return of the best term
    best_error: float = 0  # and its standard error

    def after(self, theta: Array, returns: list[float]) -> tuple["Review", Array]:
        """Steps shrink after each term without a clear gain, and a clear loss is undone."""
        now = self._replace(returns=np.append(self.returns, returns), updates=self.updates + 1)
        if now.updates % TERM:
            return now, theta
        mean, error = now.returns.mean(), now.returns.std() / np.sqrt(len(now.returns))
        margin, now = np.hypot(error, now.best_error), now._replace(returns=np.empty(0))
        if mean > now.best + margin:
            return now._replace(
                best_theta=theta, best=mean, best_error=error, setbacks=now.setbacks // 2
            ), theta
        now = now._replace(setbacks=now.setbacks + 1)
        if mean < now.best - 1.5 * margin:  # the best term may have been lucky, so its mark fades
            return now._replace(best=0.8 * now.best + 0.2 * mean), now.best_theta
        return now, theta


class ActorCritic(FromReports):
    """Its memory is a `Review` and a `Window`."""

    def rollouts(self, task: Task) -> int:
        episodes = min(16, max(2, -(-40 // task.horizon)))
        check.fits("A critic for this many numbers in a state", 64 * task.environment.observed**2)
        if not task.environment.terminates:
            _require_room(task, episodes * task.horizon)
        return episodes

    def memory_shapes(self, task: Task) -> dict[str, Shape]:
        seen = task.environment.observed
        action = () if task.policy.discrete else (task.policy.outputs,)
        review: list[Shape] = [(task.n_parameters,), ("term",), (), (), (), (), ()]
        episodes: list[Shape] = [("kept",), ("kept", seen), ("kept",)]
        steps: list[Shape] = [("steps", seen), ("steps", *action), ("steps",), ("steps",)]
        return dict(zip(Review._fields + Window._fields, review + episodes + steps, strict=True))

    def propose(self, at: Position) -> tuple[Array, bool]:
        return np.tile(at.theta, (self.rollouts(at.task), 1)), True

    @check.in_range("the episodes' states or rewards", DivergenceError)
    def from_reports(self, at: Position, told: Mapping[int, Report], workers: int) -> Outcome:
        task, theta, memory, _, key = at
        policy, reports = task.policy, list(told.values())
        assert isinstance(policy, Network)
        _require_room(task, sum(len(report.rewards) for report in reports))
        window, review = Window.of(policy, theta, reports), Review(theta, np.empty(0))
        # While an unstable system is being tamed, its older and wilder episodes would rule the fit
        # and pin the steps down, so they are forgotten, and so are its returns.
        earlier = _checked(memory) if memory else None
        wild = any(_usable_steps(report) < len(report.rewards) for report in reports)
        if earlier and abs(earlier.states).max() <= 10 * abs(window.states).max():
            window = earlier.followed_by(window)
            if not wild:
                own = (memory[name] for name in Review._fields)
                review = Review(*(x if x.ndim else float(x) for x in own))  # type: ignore[arg-type]
        returns = [float(report.discounted(task.discount).sum()) for report in reports]
        review, start = review.after(theta, returns)
        found = start
        if start is theta:
            found, review = self._improve(task, theta, window, review, key, workers)
        memory = {name: np.asarray(x) for name, x in (review._asdict() | window._asdict()).items()}
        return Outcome.of_move(at, found, memory, len(told), float(np.mean(returns)))

    @staticmethod
    def _improve(
        task: Task, theta: Array, window: Window, review: Review, key: int, workers: int
    ) -> tuple[Array, Review]:
        policy = task.policy
        assert isinstance(policy, Network)
        chances = policy.log_probability(theta, window.states, window.actions)
        noise, ratios = policy.noise(theta, window.states, window.actions), _ratios(chances, window)
        episodes = window.states, noise, window.rewards, window.lengths
        store = Store.packed(task, theta, *episodes, None, window.continuing == 0, workers)
        errors, gamma = _surprises(window, store, ratios, np.random.default_rng(key))
        later = np.minimum(ratios, 1) * errors
        # Early on the critic's bias matters less than the rewards' noise, and later more.
        decay = min(0.97, 1 - 0.5 / (1 + review.updates / 15))
        advantages = errors + store.to_go(later, gamma * decay) - later
        advantages -= ratios @ advantages / ratios.sum()

        size = float(np.sqrt(ratios @ advantages**2 / ratios.sum()))
        if size <= 1e-8 * abs(window.rewards).max():
            return theta, review
        # Once there is little left to gain, a full step would follow only the critic's errors.
        largest = max(review.largest_advantage, size)
        limit = KL * min(1, 10 * size / largest) ** 2
        limit /= (1 + max(0, review.setbacks)) ** 2 * (1 + review.updates / 30)
        found = _step(task, store, window, chances, advantages / size, limit)
        return found, review._replace(largest_advantage=largest)


def _require_room(task: Task, steps: int) -> None:
    width = task.environment.observed + task.policy.outputs
    check.fits("The default method's work on episodes this long", 8 * COPIES * steps * width)


def _usable_steps(report: Report) -> int:
    """Only the start of an episode whose state explodes, or its end would drown all the rest."""
    sizes, steps = np.maximum.accumulate(abs(report.states).max(axis=1)), len(report.rewards)
    early, later, last = sizes[[steps // 3, 2 * steps // 3, -1]]
    if report.terminated or steps < 9 or not (later > 2.5 * early and last > 2.5 * later):
        return steps
    return min(steps, max(4, int(np.count_nonzero(sizes <= 5 * sizes[2]))))


def _checked(memory: Memory) -> Window:
    """The kernels trust these lengths, and a memory may come from a file."""
    window = Window(memory["lengths"].astype(np.int64), *(memory[x] for x in Window._fields[1:]))
    lengths = window.lengths.tolist()
    if min(lengths, default=0) < 1 or sum(lengths) != len(window.states):
        raise ValueError("the learner's memory is damaged.")
    return window


def _ratios(log_probabilities: Array, window: Window) -> Array:
    """How much likelier each action is now than when it was taken."""
    return np.asarray(
        np.exp((log_probabilities - window.log_probabilities).clip(-50, np.log(MOST_REWEIGHTING)))
    )


def _surprises(
    window: Window, store: Store, weights: Array, rng: np.random.Generator
) -> tuple[Array, float]:
    """δ = r + γV(s') − V(s), for the V that least-squares temporal differences give; and γ."""
    steps, last = len(weights), window.lengths.cumsum() - 1
    states = np.vstack([window.states, window.final_states])
    spread = states.std(axis=0)
    states = (states - states.mean(axis=0)) / np.where(
        spread > 1e-12 * abs(states).max(axis=0), spread, np.inf
    )
    centres = states[rng.choice(steps, max(1, min(CENTRES, steps // 10)), replace=False)]
    smooth = Polynomial(2 if states.shape[1] <= 16 else 1)
    radial = RadialBasis(centres, 0.4 * states.shape[1] ** 0.5)
    size = smooth.size(states.shape[1]) + len(centres)
    successors, continuing = np.arange(1, steps + 1), np.ones(steps)
    successors[last], continuing[last] = np.arange(steps, len(states)), window.continuing
    chunk = max(WINDOW + len(last), CHUNK // size)
    chunks = [np.arange(first, min(first + chunk, steps)) for first in range(0, steps, chunk)]

    @lru_cache(maxsize=1)
    def features(chunk: int) -> tuple[Array, Array]:
        """Of some steps' states, and of the states that follow them."""
        rows = chunks[chunk]
        needed, places = np.unique(np.append(rows, successors[rows]), return_inverse=True)
        both = np.hstack([smooth(states[needed]), radial(states[needed])])
        return both[: len(rows)], both[places[len(rows) :]] * continuing[rows, None]

    system = np.zeros((size, 2 * size + 1))
    for i, rows in enumerate(chunks):
        own, following = features(i)
        targets = np.column_stack([own, following, window.rewards[rows]])
        system += product((own * weights[rows, None]).T, targets)
    if not check.all_finite(system):
        raise DivergenceError("the episodes' rewards are too large to sum.")
    ridge = np.concatenate([[1e-9], np.ones(size - len(centres) - 1), np.full(len(centres), 0.1)])
    for gamma in np.minimum(store.discount, DISCOUNTS):
        matrix = system[:, :size] - gamma * system[:, size:-1] + np.diag(ridge)
        solution = lapack.dgesv(matrix, system[:, -1])[2]
        values, next_values = np.hstack(
            [[np.einsum("ik,k->i", x, solution) for x in features(i)] for i in range(len(chunks))]
        )
        # An unstable policy has no finite value, and the fit then comes out with the wrong sign.
        lowest, highest = min(window.rewards.min(), 0), max(window.rewards.max(), 0)
        if (highest > 0 or values.mean() <= 0) and (lowest < 0 or values.mean() >= 0):
            break
    return window.rewards + gamma * next_values - values, float(gamma)


def _step(
    task: Task, store: Store, window: Window, chances: Array, advantages: Array, limit: float
) -> Array:
    """Along the natural gradient, as far as the reweighted advantages rise and the KL allows."""
    ratios, steps = _ratios(chances, window), len(advantages) / store.n
    plain = Estimate(store.scores.mean_term(ratios * advantages), store.theta, store.n, 0.0)
    natural = NaturalGradient(damping=0.01 * steps)._solve(store, ratios * advantages, plain)
    step = natural.gradient * np.sqrt(2 * limit * steps) / (natural.fisher_norm or np.inf)
    best, gain = store.theta, 0.0
    for halvings in range(5):
        point = task._clip(store.theta + step / 2**halvings)
        moved = store.policy.log_probability(point, window.states, window.actions)
        change, weights = (moved - chances).clip(-20, 20), _ratios(moved, window)
        if ratios @ (np.expm1(change) - change) <= 1.5 * limit * ratios.sum():
            if (promise := weights @ advantages / weights.sum()) > gain:
                best, gain = point, promise
            elif gain:
                break
    return best
