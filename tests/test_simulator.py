"""Users' simulators: against the built-in ones and Python, through every way of running."""

import copy
import dataclasses
import multiprocessing
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from types import SimpleNamespace
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
import scipy.integrate
import scipy.signal
import scipy.stats
import simulators
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

import pgcore as pg
import pgcore.gym

BOTH_WAYS = pytest.mark.parametrize("compile", [True, False])
THETA = np.array([-0.5, -0.8])


def reset(rng):
    return np.array([rng.uniform(-1, 1), 0.0])


def step(x, u, rng):
    speed = x[1] + 0.05 * np.clip(u[0], -2, 2) + 0.01 * rng.normal()
    position = x[0] + 0.05 * speed
    return np.array([position, speed]), 1 - position**2, abs(position) > 1.1


def task_of(step=step, reset=reset, horizon=40, **options):
    simulator = pg.Simulator(step, reset, **({"actions": 1} | options))
    kind = pg.LinearSoftmax if simulator.choices else pg.LinearGaussian
    return pg.Task(
        simulator, kind(simulator.observed, simulator.choices or simulator.actions), horizon
    )


def assert_same_episodes(task, other, theta, n=5, atol=1e-10):
    ours, theirs = task.rollout(theta, n, rng=3), other.rollout(theta, n, rng=3)
    width = min(task.environment.observed, other.environment.observed)
    np.testing.assert_array_equal(ours.lengths, theirs.lengths)
    np.testing.assert_allclose(ours.rewards, theirs.rewards, rtol=0, atol=atol)
    np.testing.assert_allclose(
        ours.states[..., :width], theirs.states[..., :width], rtol=0, atol=atol
    )


@pytest.mark.parametrize(
    ("simulator", "built_in", "policy"),
    [
        (simulators.cart_pole, pg.CartPole(), pg.LinearSoftmax(4, 2)),
        (simulators.pendulum, pg.Pendulum(), pg.MLPGaussian(3, 1, 4)),
        (simulators.swimmer, pg.Swimmer(), pg.RhythmicDMP(2)),
    ],
)
def test_plain_numpy_twins_equal_the_built_in_environments(simulator, built_in, policy):
    task, twin = pg.Task(built_in, policy, 100), pg.Task(simulator(), policy, 100)
    theta = np.random.default_rng(0).normal(0, 0.5, task.n_parameters)
    assert_same_episodes(twin, task, theta, 50)
    gradients = [
        pg.PolicyGradientTheorem(500).estimate(x, theta, rng=0).gradient for x in (twin, task)
    ]
    np.testing.assert_allclose(*gradients, rtol=0, atol=1e-10 * abs(gradients[0]).max())
    assert_same_episodes(pg.Task(simulator(compile=False), policy, 100), task, theta, 2)


def test_sizes_and_traits_come_from_the_trace():
    cart, still = (
        task_of().environment,
        pg.Simulator(lambda x, u: (x + u, 0), lambda: [0.0], actions=1),
    )
    assert (cart.states, cart.observed, cart.stochastic, cart.terminates) == (2, 2, True, True)
    assert (still.states, still.stochastic, still.terminates) == (1, False, False)


class Body(NamedTuple):
    position: np.ndarray
    mass: float
    touching: bool


@dataclasses.dataclass(frozen=True, slots=True)
class Clocked:
    body: Body
    steps: int


TARGETS = np.sin(np.arange(41))


def hidden_reset(rng):
    return Clocked(Body(rng.normal(size=(2, 1)), rng.uniform(1, 2), False), 0)


def hidden_step(state, u, rng):
    body = state.body
    position = body.position + 0.1 * u[:, None] / body.mass + rng.normal(0, [[0.01], [0.02]])
    moved = body._replace(position=position, touching=body.touching | (position[0, 0] > 0.5))
    return Clocked(moved, state.steps + 1), moved.touching - abs(position[1] - TARGETS[state.steps])


def hidden_observe(state, rng):
    return {
        "seen": state.body.position + 0.1 * rng.standard_normal((2, 1)),
        "phase": np.cos(state.steps),
    }


def test_structured_and_hidden_state_with_a_noisy_sensor():
    task, slow = (
        task_of(hidden_step, hidden_reset, observe=hidden_observe, actions=2, compile=x)
        for x in (True, False)
    )
    assert_same_episodes(task, slow, np.full(6, 0.1))
    batch = task.rollout(np.zeros(6), 2000, rng=0)
    states = task.environment.unpack(batch.states)
    assert batch.observations.shape == (2000, 40, 3)
    assert states.body.position.shape == (2000, 40, 2, 1)
    assert not np.ptp(states.body.mass, axis=1).any()
    assert scipy.stats.kstest(states.body.mass[:, 0], scipy.stats.uniform(1, 1).cdf).pvalue > 0.01
    errors = batch.observations[..., :2] - states.body.position[..., 0]
    assert errors.std() == pytest.approx(0.1, rel=0.01)
    assert abs(np.corrcoef(errors[:, 1, 0], errors[:, 2, 0])[0, 1]) < 0.06


@BOTH_WAYS
def test_an_observation_is_read_by_its_names_in_any_order(compile):
    def observe(x):
        return {"x": x[0], "zero": 0} if x[0] == 0 else {"zero": 0, "x": x[0]}

    task = task_of(
        lambda x, u: (x + 1, 0), lambda: np.zeros(1), 3, observe=observe, compile=compile
    )
    assert task.rollout(THETA).observations.tolist() == [[[0, 0], [1, 0], [2, 0]]]


@BOTH_WAYS
def test_an_array_of_integers_in_the_state_stays_one_until_it_is_replaced(compile):
    def spoil(x, u):
        if x["day"] > 30:
            x["stock"][0] = 0.9 * x["stock"][0]
        position = x["position"] + 0.25
        position[0] *= 0.5
        return x | {"day": x["day"] + 1, "position": position}, 0

    first = {"stock": np.array([50]), "position": np.array([0]), "day": 0}
    final = task_of(spoil, lambda: first, 34, compile=compile).rollout(np.zeros(3)).final_states
    np.testing.assert_allclose(final, [[36, 0.25, 34]])


def test_a_flag_that_turns_into_a_count_is_carried_whole():
    task = task_of(lambda x, u: ({"n": x["n"] + 1}, x["n"]), lambda: {"n": False}, horizon=4)
    assert task.rollout([0.0]).rewards.tolist() == [[0, 1, 2, 3]]


FORCES = {0: -1.0, 1: 0.0, 2: 4.0}
DISCRETE = """
def step(x, a):
    position = x[0] + [-1.0, 0.0, 4.0][a]
    return [position], FORCES[a] + (a == 2) + np.array([1, 2, 3])[a] + np.eye(3)[a, 1]
"""


@pytest.mark.parametrize("has_source", [True, False])
def test_a_discrete_action_indexes_lists_dicts_and_arrays(tmp_path, has_source):
    (path := tmp_path / "model.py").write_text(DISCRETE * has_source)
    exec(compile(DISCRETE, path, "exec"), names := {"np": np, "FORCES": FORCES})
    batch = task_of(names["step"], lambda: [0.0], actions=None, choices=3).rollout(
        np.zeros(3), rng=0
    )
    np.testing.assert_array_equal(batch.rewards, np.array([0, 3, 8])[batch.actions])
    assert batch.final_states[0, 0] == np.array([-1, 0, 4])[batch.actions].sum()


@BOTH_WAYS
def test_actions_are_clipped_to_their_bounds(compile):
    task = task_of(
        lambda x, u: (u, 0), lambda: np.ones(2), actions=2, bounds=([-0.1, 0], 0.3), compile=compile
    )
    batch = task.rollout(np.zeros(4), 3, rng=0)
    np.testing.assert_array_equal(batch.states[:, 1:], batch.actions[:, :-1].clip([-0.1, 0], 0.3))


DISTRIBUTIONS = {
    "random": (lambda rng, one: rng.random(), scipy.stats.uniform()),
    "normal": (lambda rng, one: rng.normal(one, 3, size=2)[1], scipy.stats.norm(1, 3)),
    "lognormal": (lambda rng, one: rng.lognormal(0, 0.5), scipy.stats.lognorm(0.5)),
    "exponential": (lambda rng, one: rng.exponential(2), scipy.stats.expon(0, 2)),
    "laplace": (lambda rng, one: rng.laplace(1, 2), scipy.stats.laplace(1, 2)),
    "joint": (
        lambda rng, one: rng.multivariate_normal([one, 0], [[2, 1], [1, 5]]).sum(),
        scipy.stats.norm(1, 3),
    ),
    "integers": (lambda rng, one: rng.integers(-2, 3), scipy.stats.randint(-2, 3)),
    "endpoint": (
        lambda rng, one: rng.integers(4, endpoint=True, size=2)[0],
        scipy.stats.randint(0, 5),
    ),
    "choice": (lambda rng, one: rng.choice([3, 4, 5]), scipy.stats.randint(3, 6)),
    "weighted": (
        lambda rng, one: rng.choice(3, p=[0.25 * one, 0.5, 0.25]),
        scipy.stats.binom(2, 0.5),
    ),
    "poisson": (lambda rng, one: rng.poisson(3.5), scipy.stats.poisson(3.5)),
    "crowd": (lambda rng, one: rng.poisson([2000, 1])[0], scipy.stats.poisson(2000)),
    "seasonal": (lambda rng, one: rng.poisson(40 * one), scipy.stats.poisson(40)),
    "binomial": (lambda rng, one: rng.binomial(12 * one, 0.9), scipy.stats.binom(12, 0.9)),
    "multitude": (lambda rng, one: rng.binomial([10**6], 0.3)[0], scipy.stats.binom(10**6, 0.3)),
    "gamma": (lambda rng, one: rng.gamma(2.5 * one, [1, 3])[1], scipy.stats.gamma(2.5, 0, 3)),
    "beta": (lambda rng, one: rng.beta(0.5, 3), scipy.stats.beta(0.5, 3)),
    "t": (lambda rng, one: rng.standard_t(3), scipy.stats.t(3)),
    "weibull": (lambda rng, one: rng.weibull(1.7), scipy.stats.weibull_min(1.7)),
    "rayleigh": (lambda rng, one: rng.rayleigh(2), scipy.stats.rayleigh(0, 2)),
    "triangular": (lambda rng, one: rng.triangular(1, 2, 5), scipy.stats.triang(0.25, 1, 4)),
    "geometric": (lambda rng, one: rng.geometric(0.2), scipy.stats.geom(0.2)),
    "negative": (lambda rng, one: rng.negative_binomial(4, 0.3), scipy.stats.nbinom(4, 0.3)),
    "shuffled": (lambda rng, one: rng.permutation([3, 4, 5])[1], scipy.stats.randint(3, 6)),
    "in place": (lambda rng, one: rng.shuffle(x := [3, 4, 5]) or x[2], scipy.stats.randint(3, 6)),
    "distinct": (
        lambda rng, one: 6 - rng.choice(4, 3, replace=False).sum(),
        scipy.stats.randint(0, 4),
    ),
    "substeps": (
        lambda rng, one: pg.repeat(
            4,
            lambda x: pg.repeat(25, lambda y: y + rng.normal(), x) + 0 * rng.random(),
            rng.normal(0, 21**0.5),
        ),
        scipy.stats.norm(0, 11),
    ),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_each_distribution_is_right_and_the_same_in_python(name):
    draw, truth = DISTRIBUTIONS[name]
    task, slow = (
        task_of(lambda x, u, rng: (x, draw(rng, x[0])), lambda: [1.0], 10, compile=x)
        for x in (True, False)
    )
    assert_same_episodes(task, slow, [0.0], 2)
    drawn = task.rollout([0.0], 4000, rng=0).rewards.ravel()
    points = truth.ppf(np.linspace(0.01, 0.99, 30))
    assert abs((drawn[:, None] <= points).mean(axis=0) - truth.cdf(points)).max() < 0.01


@BOTH_WAYS
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, x: rng.normal(0, -1),
        lambda rng, x: rng.normal(0, -x),
        lambda rng, x: rng.choice(2, p=[0.5, 0.2 * x]),
        lambda rng, x: rng.poisson(np.nan * x),
        lambda rng, x: rng.binomial(5, 2 * x),
        lambda rng, x: rng.gamma(-x),
    ],
)
def test_a_distribution_with_bad_parameters_is_an_error(draw, compile):
    with pytest.raises((ValueError, pg.DivergenceError)):
        task_of(
            lambda x, u, rng: (x, min(draw(rng, x[0]), 0)), lambda: [1.0], compile=compile
        ).rollout([0])


def test_draws_within_and_after_branches_are_independent():
    def gusty(x, u, rng):
        gust = 0.0
        if rng.random() < 0.5:
            gust = rng.normal() + rng.normal()
        elif (mode := "calm" if rng.random() < 0.5 else "windy") == "windy":
            gust = len(mode) * rng.normal()
        return x, gust + rng.normal()

    rewards = task_of(gusty).rollout(THETA, 5000, rng=0).rewards
    assert rewards.var() == pytest.approx(0.5 * 2 + 0.25 * 25 + 1, rel=0.02)


def test_threads_executors_and_copies_give_the_same_bits():
    gain = 0.05
    task = task_of(lambda x, u, rng: step(x, gain * u / 0.05, rng))  # which pickle cannot take
    estimator = pg.PolicyGradientTheorem(4000)
    expected = estimator.estimate(task, THETA, rng=0, workers=1).gradient
    spawned = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with ThreadPoolExecutor(3) as threads, spawned:
        for options in {"workers": 4}, {"executor": threads}, {"executor": spawned}:
            found = estimator.estimate(task, THETA, rng=0, **options).gradient
            np.testing.assert_array_equal(found, expected)
    for copied in copy.deepcopy(task), pickle.loads(pickle.dumps(task)):
        np.testing.assert_array_equal(estimator.estimate(copied, THETA, rng=0).gradient, expected)


def test_a_slow_simulator_shares_one_group_among_threads_with_the_same_result():
    def slow(x, u, rng):
        return step(pg.repeat(2000, lambda y: y - 1e-5 * np.sin(y), x), u, rng)

    task, estimator = task_of(slow), pg.PolicyGradientTheorem(50)
    assert task.loop.slow
    alone, shared = (estimator.estimate(task, THETA, rng=0, workers=n).gradient for n in (1, 3))
    np.testing.assert_array_equal(alone, shared)
    returns = task.rollout(THETA, 50, rng=0).returns
    np.testing.assert_array_equal(returns, task.rollout(THETA, 500, rng=0).returns[:50])
    vars(whole := task_of(slow).loop)["slow"] = False
    vars(task)["loop"] = whole
    np.testing.assert_allclose(estimator.estimate(task, THETA, rng=0).gradient, shared, rtol=1e-10)


def test_many_threads_may_compile_at_once():
    def final_position(k):
        return (
            task_of(lambda x, u: (x + k if x[0] < 99 else x, 0), lambda: np.zeros(1), 2)
            .rollout([0])
            .final_states.item()
        )

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(final_position, range(12))) == list(range(0, 24, 2))


@BOTH_WAYS
def test_a_saved_run_resumes_to_the_same_bits(tmp_path, compile):
    whole = pg.learn(task_of(compile=compile), episodes=16, rng=0)
    pg.learn(task_of(compile=compile), episodes=8, rng=0, save=tmp_path / "run.npz", resume=True)
    resumed = pg.learn(
        task_of(compile=compile), episodes=16, rng=0, save=tmp_path / "run.npz", resume=True
    )
    np.testing.assert_array_equal(resumed.theta, whole.theta)


def test_a_saved_run_knows_its_simulator(tmp_path):
    def pushed(gain):
        return task_of(lambda x, u, rng: step(x, gain * u, rng))

    pg.learn(pushed(1.5), episodes=8, rng=0, save=tmp_path / "run.npz", resume=True)
    pg.learn(
        pushed(np.nextafter(1.5, 2)), episodes=12, rng=0, save=tmp_path / "run.npz", resume=True
    )
    with pytest.raises(ValueError, match="of step was"):
        pg.learn(pushed(1.6), episodes=16, rng=0, save=tmp_path / "run.npz", resume=True)


def test_a_formulas_digest_is_that_of_saved_runs():
    """If this fails, saved runs would be refused: restore the nodes, or rename tracer.DIGEST."""
    twins = simulators.cart_pole(), simulators.pendulum(), simulators.swimmer()
    digests = [x.settings()["formula-1 of step"][0] for x in twins]
    assert digests == ["e6acc3aa933cb28a", "ea2fb451ee783cfc", "530502d428fed850"]


@BOTH_WAYS
def test_gymnasium_gets_the_same_environment(compile):
    env = pgcore.gym.Env(simulators.cart_pole(compile=compile))
    with pytest.warns(UserWarning, match="infinity|spec|too"):
        check_env(env)
    vectors = [
        pgcore.gym.VectorEnv(x, 19, 500)
        for x in (simulators.cart_pole(compile=compile), pg.CartPole())
    ]
    np.testing.assert_allclose(*(x.reset(seed=0)[0] for x in vectors), atol=1e-12)
    for actions in np.random.default_rng(0).integers(2, size=(40, 19)):
        for ours, theirs in zip(*(x.step(actions)[:4] for x in vectors), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-10)


@BOTH_WAYS
def test_a_vector_environment_takes_no_step_past_an_end(compile):
    simulator = pg.Simulator(
        lambda x, u: (x + 1, TARGETS[:3][int(x[0])], x[0] == 2),
        lambda: np.zeros(1),
        actions=1,
        compile=compile,
    )
    (env := pgcore.gym.VectorEnv(simulator, 2)).reset()
    assert [env.step([[0], [0]])[0][1, 0] for _ in range(6)] == [1, 2, 3, 0, 1, 2]


def test_gymnasium_sees_the_bounds():
    env = pgcore.gym.Env(pg.Simulator(step, reset, actions=1, bounds=(-2, 3)))
    assert env.action_space == gymnasium.spaces.Box(-2, 3, (1,), np.float64)
    assert not pgcore.gym.Env(task_of().environment).action_space.is_bounded("above")


MASS, GAINS, SETTINGS = 1.0, np.ones(2), {"drag": [0.1]}


class Plant:
    SCALE = 1.0

    def __init__(self):
        self.config, self.label = SimpleNamespace(spring=2.0), "first"

    def pull(self, x, bias=np.zeros(1)):  # noqa: B008
        return -self.config.spring * self.SCALE * x[0] - SETTINGS["drag"][0] * x[1] + bias[0]

    def step(self, x, u):
        return x + 0.1 * GAINS * [x[1], (u[0] + self.pull(x)) / MASS], len(self.label) * 0 - x[
            0
        ] ** 2


CHANGES = {
    "MASS": lambda patch, plant: patch.setitem(globals(), "MASS", 2.0),
    "GAINS": lambda patch, plant: GAINS.fill(2),
    "SETTINGS": lambda patch, plant: patch.setitem(SETTINGS, "drag", [0.2]),
    "spring": lambda patch, plant: patch.setattr(plant.config, "spring", 3),
    "SCALE": lambda patch, plant: patch.setattr(Plant, "SCALE", 3),
    "pull": lambda patch, plant: patch.setattr(Plant, "pull", lambda self, x: 0),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_constant_that_changes_afterwards_is_an_error(monkeypatch, name):
    plant = Plant()
    task = task_of(plant.step)
    before, env = task.evaluate(THETA), pgcore.gym.Env(task.environment)
    env.reset()
    with monkeypatch.context() as patch:
        CHANGES[name](patch, plant)
        for use in (
            lambda: task.evaluate(THETA),
            lambda: pickle.dumps(task),
            lambda: env.step([0.0]),
        ):
            with pytest.raises(ValueError, match=f"`{name}` changed .* new Simulator"):
                use()
        assert task_of(plant.step).evaluate(THETA) != before
        GAINS.fill(1)
    assert task.evaluate(THETA) == before


def test_a_closure_or_a_new_attribute_counts_as_a_change():
    gain, plant = 1.0, Plant()
    tasks = task_of(lambda x, u, rng: step(x, gain * u, rng)), task_of(plant.step)
    gain, plant.SCALE = 2.0, 2.0
    for task, name in zip(tasks, ["gain", "SCALE"], strict=True):
        with pytest.raises(ValueError, match=f"`{name}` changed"):
            task.evaluate(THETA)


def test_an_array_within_a_librarys_object_counts_as_a_constant():
    plant = scipy.signal.StateSpace(np.eye(2), np.ones((2, 1)), np.eye(2), np.zeros((2, 1)))
    task = task_of(lambda x, u: (plant.A @ x + plant.B @ u, 0))
    plant.A[0, 0] = 0.5
    with pytest.raises(ValueError, match="A` changed"):
        task.evaluate(THETA)


def test_a_change_that_makes_no_difference_is_no_error():
    task = task_of((plant := Plant()).step)
    before = task.evaluate(THETA)
    plant.label, plant.config = "other", SimpleNamespace(spring=2)
    assert task.evaluate(THETA) == before


def checked_step(x, u):
    assert x[0] < 5, "off the rail"
    if x[0] < -99:
        raise RuntimeError
    return x + 1, 0.0


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (checked_step, AssertionError),
        (lambda x, u: (x + 1, TARGETS[:5][int(x[0])]), IndexError),
        (lambda x, u: (pg.repeat(2, lambda y: checked_step(y, u)[0] - 0.5, x), 0), AssertionError),
    ],
)
def test_an_error_on_some_states_stops_the_rollouts_that_reach_them(function, error):
    assert task_of(function, lambda: np.zeros(1), horizon=5).rollout([0.0]).lengths == 5
    with pytest.raises(pg.DivergenceError, match=r"step 5.*compile=False"):
        task_of(function, lambda: np.zeros(1)).rollout([0.0])
    with pytest.raises(error) as caught:
        task_of(function, lambda: np.zeros(1), compile=False).rollout([0.0])
    assert "step 5 of rollout 0" in caught.value.__notes__[0]


def test_python_runs_what_cannot_be_compiled():
    calls = []

    def solved(x, u, rng):
        calls.append(rng)
        kick = rng.chisquare(2.0) + scipy.stats.beta.rvs(2, 3, random_state=rng)
        return scipy.integrate.solve_ivp(lambda t, y: u - y, (0, 0.1), x).y[:, -1], kick

    with pytest.raises(pg.TraceError, match="pass compile=False"):
        task_of(solved)
    task = task_of(solved, horizon=10, compile=False)
    first, again = (task.rollout(THETA, 30, rng=0).rewards for _ in range(2))
    np.testing.assert_array_equal(first, again)
    assert first.mean() == pytest.approx(2.4, abs=0.3)
    with pytest.raises(RuntimeError, match="only during the call"):
        calls[-1].normal()


@BOTH_WAYS
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, u: x, r"must return \(state, reward\)"),
        (lambda x, u: (x, 0, False, False, {}), "got 5 values"),
        (lambda x, u: (x[:1], 0), r"must have shape \(2,\), got \(1,\)"),
        (lambda x, u: (x, x[0] > 9, -1.0), "reward before the flag"),
        (lambda x, u: (x, x), "reward from step must be one number"),
        (lambda x, u: (x, None), "must hold numbers"),
        (lambda x, u: (x, 1j), "must hold numbers"),
        (lambda x, u: ({"x": x}, 0), "must hold numbers"),
        (lambda x: (x, 0), r"must take \(state, action, \[rng\]\)"),
        (lambda x, u, rng, dt: (x, 0), "must take"),
    ],
)
def test_a_step_of_the_wrong_form_is_named(function, message, compile):
    with pytest.raises((TypeError, ValueError), match=message):
        task_of(function, compile=compile).rollout(THETA)


def test_rng_goes_only_to_an_argument_that_asks_for_it():
    assert task_of(lambda x, u, dt=0.5: (x, dt), horizon=2).evaluate(THETA) == 1
    assert (
        task_of(lambda x, u, dt=0.5, rng=None: (x, rng.random() < 2), horizon=2).evaluate(THETA)
        == 2
    )


def test_without_llvmlite_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite.binding", None)
    with pytest.raises(ImportError, match=r"pgcore\[compile\]"):
        task_of(lambda x, u: (x * 0.987, 0))
    assert task_of(compile=False).rollout(THETA).lengths > 0


def test_a_large_graph_with_many_elementary_functions_is_right():
    def chain(x, u):
        for k in range(70):
            x = np.array(
                [np.sin(x[0] + u[0]) + np.tanh(x[1]), np.arctan2(x[0], 2 + k) + np.cos(x[1]) % 3]
            )
        return x / 10, x[0]

    assert_same_episodes(task_of(chain, horizon=3), task_of(chain, horizon=3, compile=False), THETA)


def stirred(operations, values):
    """Each operation is a ufunc or a count of rounds, with the places of its arguments."""
    values = list(values)
    for i, (kind, *places) in enumerate(operations):
        a, b = (values[place % len(values)] for place in places)
        if isinstance(kind, np.ufunc):
            values.append(np.tanh(kind(a, b)))
        else:
            inner = [x for x in operations[i + 1 : i + 6] if kind == 2 or x[0] not in (2, 3)][:4]
            values += pg.repeat(
                kind, lambda y, ops=inner, x=tuple(values): stirred(ops, [*x, *y])[:-3:-1], [a, b]
            )
    return values


KINDS = st.sampled_from([np.add, np.subtract, np.multiply, np.hypot, np.maximum] * 2 + [2, 3])
PLACES = st.integers(-20, 20)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(KINDS, PLACES, PLACES), max_size=25),
    st.lists(PLACES, min_size=6, max_size=6),
)
def test_a_random_step_with_loops_equals_python_though_it_overwrites_its_inputs(operations, kept):
    def random_step(x, u):
        values = stirred(operations, [*x, u[0]])
        *state, reward = (values[place % len(values)] for place in kept)
        return state, reward

    task = task_of(random_step, lambda rng: rng.normal(size=5), horizon=1)
    batch = task.rollout(np.zeros(5), 53, rng=0)
    for i in 0, 9, 52:
        state, reward = random_step(batch.states[i, 0], batch.actions[i, 0])
        np.testing.assert_allclose(
            [*batch.final_states[i], batch.returns[i]], [*state, reward], atol=1e-12
        )
