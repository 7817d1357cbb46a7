"""The same 48 rollouts give the same estimate by every way in."""

import ctypes
from ctypes import CFUNCTYPE, c_double, c_int, c_ssize_t, c_uint64, c_void_p

import formulas
import gymnasium
import numpy as np
import pytest
import simulators
from formulas import assert_close
from numpy.testing import assert_allclose

import pgcore as pg
import pgcore.gym


def filtered(theta, x, memory):
    return [theta[0] * x[2] + memory, 0], np.tanh(theta[1]) * memory + theta[2] * x[3]


TASKS = {
    "law": pg.Task(pg.CartPole(), pg.ControlLaw(filtered, np.zeros(3), memory=0.1), 30),
    "traced": pg.Task(simulators.cart_pole(), pg.LinearSoftmax(4, 2, features=np.tanh), 30),
    "swimmer": pg.tasks.swimmer(horizon=100),
    "learned sigma": pg.Task(
        pg.Swimmer(), pg.DiscreteDMP(2, 3, goal=1, learn_sigma=True), 100, discount=0.99
    ),
    "network": pg.Task(pg.Swimmer(), pg.MLPGaussian(10, 2, 1), 30),
    "softmax": pg.Task(
        pg.CartPole(), pg.LinearSoftmax(4, 2, features=pg.features.Polynomial(1)), 30
    ),
}
KINDS = [pg.Reinforce, pg.PolicyGradientTheorem, pg.EpisodicNAC]
SEED = int(np.random.default_rng(0).integers(2**64, dtype=np.uint64))  # a learner's, from rng=0


@pytest.fixture(params=TASKS)
def case(request):
    task = TASKS[request.param]
    theta = np.random.default_rng(1).normal(0, 0.5, task.n_parameters)
    return task, theta, task.rollout(theta, 48, rng=SEED)


def check(case, estimate, kinds=KINDS):
    task, theta, _ = case
    for kind in kinds:
        expected, actual = kind(48).estimate(task, theta, rng=SEED), estimate(kind(48))
        tolerance = (
            1e-12 if kind is not pg.EpisodicNAC or not getattr(task.policy, "hidden", ()) else 1e-9
        )
        assert_close(actual.gradient, expected.gradient, tolerance)
        assert_close(actual.standard_error, expected.standard_error, 1e-8)


def test_from_scores_and_from_noise(task, theta):
    batch = task.rollout(theta, 48, rng=SEED)
    ways = [pg.Episodes(scores=formulas.gaussian_scores(batch, 0.5), rewards=batch.rewards)]
    for features in (
        batch.features,
        batch.features[0],
        batch.features.copy(),
        batch.features[0].tolist(),
    ):
        ways.append(
            pg.Episodes.gaussian(
                noise=batch.noise, features=features, sigma=0.5, rewards=batch.rewards
            )
        )
    for episodes in ways:
        check(
            (task, theta, batch),
            lambda estimator, episodes=episodes: estimator.from_episodes(episodes),
        )


def test_from_states_and_actions(case):
    task, theta, batch = case
    episodes = pg.Episodes.from_policy(
        task.policy, theta, states=batch.observations, actions=batch.actions, rewards=batch.rewards,
        lengths=batch.lengths, discount=task.discount, terminated=batch.terminated,
        final_states=batch.final_states[:, : task.environment.observed],
    )  # fmt: skip
    check(
        case, lambda estimator: estimator.from_episodes(episodes), [*KINDS, pg.GeneralizedAdvantage]
    )


@pytest.mark.parametrize("acting", [True, False])
def test_ask_and_tell(case, acting):
    task, theta, batch = case

    def estimate(estimator):
        learner = pg.Learner(task, estimator, pg.GradientAscent(1), theta=theta, rng=0)
        for request in reversed(learner.ask()):
            i, n = request.index, batch.lengths[request.index]
            states, actions = batch.observations[i, :n], batch.actions[i, :n]
            if acting:
                assert_allclose([request.act(state) for state in states], actions, atol=1e-13)
                learner.tell(request, batch.rewards[i, :n])
            else:
                learner.tell(request, batch.rewards[i, :n], states=states, actions=actions)
        return learner.update()

    check(case, estimate)


def test_finite_differences_by_ask_and_tell_and_by_a_function(task, theta):
    estimator = pg.FiniteDifferences(48)
    learner = pg.Learner(task, estimator, pg.UnitStep(1), theta=theta, rng=0)
    for request in learner.ask():
        assert not request.noise.any()
        learner.tell(request, task.evaluate(request.theta))
    expected = estimator.estimate(task, theta, rng=SEED).gradient
    assert_close(learner.update().gradient, expected, 1e-12)
    function = pg.Task.from_function(task.evaluate, 12)
    assert_close(estimator.estimate(function, theta, rng=SEED).gradient, expected, 1e-12)


@pytest.mark.parametrize("copies", [None, 5, 48, 70])
def test_through_gymnasium(task, theta, copies):
    name = "pgcore/Swimmer-v0"
    env = gymnasium.make(name) if copies is None else gymnasium.make_vec(name, copies)
    wrapped = pg.Task(env, task.policy, 200)
    check((task, theta, None), lambda estimator: estimator.estimate(wrapped, theta, rng=SEED))


class Controller(ctypes.Structure):
    _fields_ = (
        ("version", c_int),
        *(
            (name, c_ssize_t)
            for name in ["parameters", "inputs", "actions", "noises", "n_features", "horizon"]
        ),
        ("begin", CFUNCTYPE(None, c_void_p, c_void_p, c_uint64, c_uint64, c_int)),
        ("act", CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p)),
        ("features", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("score", CFUNCTYPE(c_int, c_void_p, c_double, c_void_p)),
    )


def test_through_a_controller(case):
    """ctypes releases the GIL around each call."""
    task, theta, batch = case
    capsule = task.controller()
    address = pg._kernels.tables.address_in(capsule)
    c = Controller.from_address(address)
    action, noise, features = np.zeros(c.actions), np.zeros(c.noises), np.zeros(c.n_features)
    assert c.act(address, None, None, None) == c.score(address, 1, None) == -1
    scores = np.zeros((48, c.horizon, c.parameters))
    for i in range(48):
        c.begin(address, theta.ctypes.data, SEED, i, 1)
        for t in range(batch.lengths[i]):
            assert not c.act(
                address, batch.states[i, t].ctypes.data, action.ctypes.data, noise.ctypes.data
            )
            assert not c.features(address, features.ctypes.data)
            assert not c.score(address, 1.0, scores[i, t].ctypes.data)
            expected = np.hstack([batch.actions[i, t], batch.noise[i, t], batch.features[i, t]])
            assert abs(np.hstack([action, noise, features]) - expected).max() < 1e-13
        assert batch.lengths[i] < c.horizon or c.act(address, None, None, None) == -1
    episodes = pg.Episodes(
        scores=scores, rewards=batch.rewards, lengths=batch.lengths, discount=task.discount
    )
    check(case, lambda estimator: estimator.from_episodes(episodes))
