"""Tests of a user's part, which the built-in ones pass too."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._base import checks
from .._base.checks import Array
from .._base.compute import Compute
from .._base.seeds import draw_keys
from ..environments import LQR
from ..environments.python import InPython
from ..environments.turns import Turn
from ..episodes import Episodes
from ..estimators import Estimate, Estimator, NaturalGradient
from ..features import Features
from ..methods import Adam, Method, Step
from ..methods.steps import Memory
from ..policies import LinearGaussian, LinearSoftmax, Policy
from ..simulation import Task
from ..training.learner import Learner
from ..training.learning import learn
from .closed_forms import exact
from .diagnosis import repeat
from .trials import unshared

HORIZON = 4  # short, so that a bias stands out from the noise
DISCOUNT = 0.7
PLANT = LQR([[0.9, 0.3], [-0.3, 0.9]], [[0.5], [1.0]], 1.0, 0.1, start=1.0, start_covariance=0.1)
SPREAD = 0.3  # of θ around its start, where zeros might hide a fault

DIFFERENCES = 1e-2, 1e-3, 1e-5  # the best counts, since float32 needs a long one and a kink a short
TOLERANCE, FLOAT32_TOLERANCE = 1e-5, 3e-3
KINKED = 0.1  # the share of steps whose differences may straddle a kink
MOST_DIFFERENCED = 100  # parameters; the others are tried together

GROUPS = 20  # of successive estimates, which are nearly independent even if they share episodes
FIRST_REPEATS, MOST_REPEATS, MOST_IN_A_RUN, MOST_EPISODES = 200, 20_000, 2000, 10**6
PRECISE, UNDECIDED = 0.01, 0.1  # standard errors of the mean, relative to its size
MOST_ERRORS = 5.0  # standard errors, which chance exceeds once in 10,000 times
DETOUR = 0.1  # of θ, where the episodes that an estimator remembers come from

UPDATES = 6


def check(part: Any, task: Task | None = None) -> list[str]:
    """Test an estimator, a method, a step, a policy or features. Returns what it found.

    Raises AssertionError at the first test that fails.

    - A policy's scores must match differences of its log-probability, and each row of its outputs
      must depend on its own state alone. Features are tested within a linear policy.
    - An estimator's mean must be the exact gradient or, unless it is `unbiased`, point uphill.
    - With any part, a run that is saved and resumed must equal one that is not.

    :param task: By default a regulator with two states, or for a policy one that shows it random
        states. Give your own if the part needs it. For an estimator it needs an `exact` gradient.
    """
    if task is not None:
        checks.instance("task", task, Task, "a Task")
    found = _tests(part, task)
    try:
        return list(found)
    except _Failure as failure:
        raise AssertionError(f"{type(part).__name__} {failure}") from None


class _Failure(Exception):
    """Its text follows the part's name."""


def _tests(part: Any, given: Task | None) -> Iterator[str]:
    task = given or Task(PLANT, LinearGaussian(2, 1), HORIZON, discount=DISCOUNT)
    if isinstance(part, Features):
        linear = LinearSoftmax if task.policy.discrete else LinearGaussian
        part = linear(task.environment.observed, task.policy.outputs, features=part)
    if isinstance(part, Policy):
        if not given:
            part.refuse_overrides()
        task = replace(given, policy=part) if given else Task(_RandomStates(part), part, HORIZON)
        yield from _policy_tests(task)
        yield _resumes(task, lambda: ())
    elif isinstance(part, Estimator):
        yield _points_uphill(task, unshared(part))
        yield _resumes(task, lambda: (unshared(part), Adam(0.01)))
    elif isinstance(part, Step):
        yield _resumes(task, lambda: (NaturalGradient(), unshared(part)))
    elif isinstance(part, Method):
        yield _resumes(task, lambda: (unshared(part),))
    else:
        raise TypeError(
            f"part must be an Estimator, Method, Step, Policy or Features, got {part!r}."
        )


def _somewhere(task: Task) -> Array:
    offset = SPREAD * np.random.default_rng(0).normal(size=task.n_parameters)
    return task.clip(task.initial_theta(0) + offset)


def _policy_tests(task: Task) -> Iterator[str]:
    policy, theta = task.policy, _somewhere(task)
    episodes = task.rollout(theta, 12, rng=0).episodes
    of_states_alone = policy.inputs and not task.loop.kernel.memories
    if of_states_alone:
        states = episodes.observations[:16]
        together = policy.outputs_at(theta, states)
        alone = np.array([policy.outputs_at(theta, state) for state in states])
        if not np.allclose(alone, together, rtol=0, atol=1e-4 * abs(together).max()):
            raise _Failure(
                "gives a state other outputs alone than among others, or on another call."
            )
        yield "Each state's outputs depend on that state alone."
    if policy.has_score:
        single = of_states_alone and np.array_equal(together, together.astype(np.float32))
        yield _scores_match(episodes, FLOAT32_TOLERANCE if single else TOLERANCE)


def _scores_match(episodes: Episodes, tolerance: float) -> str:
    theta, d, rng = episodes.theta, len(episodes.theta), np.random.default_rng(0)
    chosen = np.sort(rng.permutation(d)[:MOST_DIFFERENCED])
    directions = {f"theta[{i}]": 1.0 * (np.arange(d) == i) for i in chosen}
    directions["a random direction"] = rng.normal(size=d) / np.sqrt(d)
    usual, worst = abs(episodes.slopes(directions["a random direction"])).sum(), 0.0
    for name, direction in directions.items():
        slopes, errors = episodes.slopes(direction), []
        for h in DIFFERENCES:
            above, below = (episodes.log_probabilities_at(theta + x * direction) for x in (h, -h))
            differences = (above - below) / (2 * h)
            misses = np.sort(abs(slopes - differences))[: round((1 - KINKED) * len(slopes))]
            errors.append(misses.sum() / (abs(differences).sum() + usual / 10 or 1.0))
        if (worst := max(worst, min(errors))) > tolerance:
            raise _Failure(
                f"has scores that are {worst:.2%} off the differences of its log-probability, "
                f"along {name}. Its backward must be the derivative of its forward."
            )
    return f"The scores match differences of the log-probability to {worst:.0e}."


def _points_uphill(task: Task, estimator: Estimator) -> str:
    theta = _somewhere(task)
    truth = exact(task, theta)
    target = truth.natural_gradient if estimator.natural else truth.gradient
    mean, error = _mean_estimate(task, estimator, theta)
    bias, chance = np.linalg.norm([mean - target, error], axis=1) / np.linalg.norm(target)
    if mean @ truth.gradient < -MOST_ERRORS * error @ abs(truth.gradient):
        raise _Failure(f"points downhill: its mean is {mean}, and the gradient {truth.gradient}.")
    if estimator.unbiased and np.any(abs(mean - target) > MOST_ERRORS * error + 1e-9 * abs(target)):
        raise _Failure(
            f"is biased by {bias:.0%}: its mean is {mean} ± {error}, and the gradient {target}. "
            "If that is by design, give its class `unbiased = False`."
        )
    if np.linalg.norm(error) >= UNDECIDED * np.linalg.norm(mean):
        return f"Its mean, {mean} ± {error}, is too noisy to judge; try more rollouts."
    if estimator.unbiased:
        return f"The mean is {bias:.1%} ± {chance:.1%} off the exact gradient."
    cosine = np.clip(mean @ target / (np.linalg.norm(mean) * np.linalg.norm(target)), -1, 1)
    return f"The mean is {np.degrees(np.arccos(cosine)):.1f}° off the exact gradient."


def _mean_estimate(task: Task, estimator: Estimator, theta: Array) -> tuple[Array, Array]:
    """And its standard error. A first sample tells how many repeats would be precise."""

    def of(repeats: int) -> tuple[Array, Array]:
        estimates = _estimates(task, estimator, theta, repeats // GROUPS * GROUPS)
        groups = estimates.reshape(GROUPS, -1, len(theta)).mean(axis=1)
        return groups.mean(axis=0), groups.std(axis=0, ddof=1) / np.sqrt(GROUPS)

    mean, error = of(FIRST_REPEATS)
    wanted = (PRECISE if estimator.unbiased else UNDECIDED / 2) * np.linalg.norm(mean)
    needed = int(FIRST_REPEATS * (np.linalg.norm(error) / (wanted or 1.0)) ** 2)
    most = MOST_IN_A_RUN if estimator.remembers else MOST_REPEATS
    repeats = min(needed, most, MOST_EPISODES // estimator.rollouts)
    return of(repeats) if repeats > FIRST_REPEATS else (mean, error)


def _estimates(task: Task, estimator: Estimator, theta: Array, repeats: int) -> Array:
    """One that remembers episodes gets some from another θ, too."""
    estimator.require_fit(task, theta)
    if not estimator.remembers:
        return repeat(estimator, task, theta, draw_keys(0, repeats), Compute.of(None))
    found = []

    def record(run: Learner) -> bool:
        if run.updates % 2 and run.estimate:
            found.append(run.estimate.gradient)
        return len(found) == repeats

    step = _ThereAndBack(DETOUR / np.sqrt(len(theta)))
    run = Learner(replace(task, bounds=None), estimator, step, theta=theta, rng=0, evaluate=False)
    learn(run, episodes=checks.MAX_ROLLOUTS, callback=record, progress=False)
    return np.array(found)


def _resumes(task: Task, method: Callable[[], tuple[Any, ...]]) -> str:
    def go_on(run: Learner, updates: int) -> Learner:
        def far_enough(run: Learner) -> bool:
            return run.updates == updates

        return learn(run, episodes=checks.MAX_ROLLOUTS, callback=far_enough, progress=False)

    def after(updates: int) -> Learner:
        return go_on(Learner(task, *method(), rng=0, evaluate=False), updates)

    whole = after(UPDATES).theta
    if not np.array_equal(after(UPDATES).theta, whole):
        raise _Failure("learns differently with the same seed; take all randomness from rng.")
    with tempfile.TemporaryDirectory() as folder:
        halfway, path = after(UPDATES // 2), Path(folder, "run.npz")
        try:
            halfway.save(path)
        except TypeError as error:
            raise _Failure(f"keeps something in itself. {error}") from None
        resumed = go_on(Learner.load(path, task, *method()), UPDATES).theta
    if not np.array_equal(resumed, whole):
        raise _Failure(
            "learns differently once saved and resumed, so it keeps something in itself."
        )
    return "A run that is saved and resumed equals one that is not."


@dataclass(frozen=True)
class _ThereAndBack(Step):
    def direction(self, estimate: Estimate, memory: Memory, update: int) -> tuple[Array, Memory]:
        return np.full(len(estimate.gradient), (-1.0) ** update), memory


class _RandomStates(InPython):
    """Fits any policy. Its states are standard normal, and it rewards small actions."""

    def __init__(self, policy: Policy) -> None:
        actions, choices = (None, policy.outputs) if policy.discrete else (policy.outputs, None)
        self._declare(
            policy.inputs or 1, None, actions, choices, getattr(policy, "dt", None) or 0.01
        )
        vars(self)["stochastic"], self._space = True, policy.distribution.space
        self._open(1, Turn())

    @property
    def action_space(self) -> Any:
        return self._space

    def start_episodes(self, count: int) -> None:
        self._rng = np.random.default_rng(int(self._seeds[0] * 2**52))
        self._rng.standard_normal(out=self._states)

    def take_step(self, count: int) -> None:
        self._rewards[:] = -np.square(self._actions).mean()
        self._rng.standard_normal(out=self._states)
