import tracemalloc

import formulas
import numpy as np
import pytest
from formulas import assert_close
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import pgcore as pg
from pgcore import features

RNG = np.random.default_rng(0)
PLANT = pg.LQR(0.5 * np.eye(3), RNG.normal(size=(3, 2)) / 9, 1, 1, 0, start_covariance=1)
CENTRES = RNG.normal(size=(7, 3))
TASKS = {
    "linear": (PLANT, pg.LinearGaussian(3, 2)),
    "learned sigmas": (PLANT, pg.LinearGaussian(3, 2, [0.2, 0.7], learn_sigma=True)),
    "polynomial": (pg.Pendulum(), pg.LinearGaussian(3, 1, features=features.Polynomial(3))),
    "radial": (PLANT, pg.LinearGaussian(3, 2, features=features.RadialBasis(CENTRES, 2))),
    "fourier": (pg.CartPole(), pg.LinearSoftmax(4, 2, features=features.Fourier(1, -2, 2))),
    "one-hot": (pg.Catch(4, 3), pg.LinearSoftmax(3, 3, features=features.OneHot([4, 3, 3]))),
    "network": (PLANT, pg.MLPGaussian(3, 2, (9, 5), learn_sigma=True)),
    "softmax network": (pg.CartPole(), pg.MLPSoftmax(4, 2, (5, 1, 8))),
    "no hidden layer": (pg.Catch(3, 2), pg.MLPSoftmax(3, 3, ())),
    "swimmer": (pg.Swimmer(), pg.MLPGaussian(10, 2, 4)),
}


@pytest.fixture(params=TASKS)
def case(request):
    task = pg.Task(*TASKS[request.param], 20, discount=0.95)
    return task, np.random.default_rng(1).normal(0, 0.3, task.n_parameters)


@pytest.mark.parametrize("rollouts", [1, 13, 40])
def test_scores_match_differences_of_the_log_probability(case, rollouts):
    task, theta = case
    batch = task.rollout(theta, rollouts, rng=2)
    terms = formulas.theorem_terms(formulas.differenced_scores(batch, theta), batch.rewards, 0.95)
    estimate = pg.PolicyGradientTheorem(rollouts).estimate(task, theta, rng=2)
    assert_close(estimate.gradient, terms.mean(axis=0), 1e-7)


def test_the_natural_gradient_solves_the_sample_fisher_system(case):
    """The iterative solver is the one that calls a policy's `slope`."""
    task, theta = case
    batch = task.rollout(theta, 21, rng=2)
    scores = formulas.differenced_scores(batch, theta)
    fisher = np.einsum("nti,ntj->ij", scores, scores) / 21
    gradient = formulas.theorem_terms(scores, batch.rewards, 0.95).mean(axis=0)
    expected = np.linalg.solve(fisher + 3 * np.eye(len(theta)), gradient)
    for solver in "direct", "cg":
        estimator = pg.NaturalGradient(21, damping=3, solver=solver, iterations=1000)
        estimate = estimator.estimate(task, theta, rng=2)
        assert_close(estimate.gradient, expected, 1e-4)
        assert estimate.fisher_norm == pytest.approx(np.sqrt(expected @ fisher @ expected), 1e-4)


def test_scores_average_zero(case):
    """The pendulum and the swimmer clip their actions, which must not matter."""
    task, theta = case
    sums = summed_scores(task, theta, 20000)
    assert np.all(abs(sums.mean(axis=1)) <= 4.5 * stats.sem(sums, axis=1))


def summed_scores(task, theta, rollouts):
    sampling, key = pg.EpisodicNAC()._sampling(task), np.ones(1, np.uint64)
    simulation = task.loop.run(sampling, theta[None], key, range(rollouts), 2)[0]
    return simulation.results[0, :-1]


def test_act_and_noise_agree_with_a_rollout(case):
    task, theta = case
    quiet, noisy = task.rollout(theta, explore=False, rng=0), task.rollout(theta, rng=0)
    states, actions = (x[0, : quiet.lengths[0]] for x in (quiet.observations, quiet.actions))
    assert_array_equal(task.policy.act(theta, states), actions)
    assert_array_equal(task.policy.act(theta, states[0].tolist()), actions[0])
    states, actions = (x[0, : noisy.lengths[0]] for x in (noisy.observations, noisy.actions))
    assert_allclose(
        task.policy.noise(theta, states, actions), noisy.noise[0, : len(states)], atol=1e-13
    )


def test_parameters_may_differ_by_lane(case):
    task, theta = case
    task = pg.Task(task.environment, task.policy, 20, evaluations=3)
    thetas = theta + np.random.default_rng(2).normal(0, 0.1, (21, len(theta)))
    assert_array_equal(task.evaluate(thetas), [task.evaluate(row) for row in thetas])


@given(
    st.integers(1, 9), st.integers(1, 9), st.lists(st.integers(1, 20), max_size=3), st.floats(0, 30)
)
def test_networks_equal_their_numpy_twin(inputs, outputs, hidden, scale):
    gaussian, softmax = (
        pg.MLPGaussian(inputs, outputs, hidden),
        pg.MLPSoftmax(inputs, outputs, hidden),
    )
    rng = np.random.default_rng(0)
    theta, states = rng.normal(size=gaussian.n_parameters), scale * rng.normal(size=(2, 19, inputs))
    x = states
    for layer in gaussian.layers(theta):
        out = x @ layer[:, :-1].T + layer[:, -1]
        x = np.tanh(out)
    assert_allclose(gaussian.act(theta, states), out, atol=1e-12)
    assert_array_equal(softmax.act(theta, states), out.argmax(axis=-1))
    assert_allclose(softmax.probabilities(theta, states), special.softmax(out, -1), 1e-11, 1e-300)
    expected = stats.norm.logpdf(0, out, 0.5).sum(axis=-1)
    assert_allclose(gaussian.log_probability(theta, states, 0 * out), expected)


def test_samples_follow_the_policy():
    states, preferences = np.ones((100_000, 1)), np.array([0.0, 2, -1, 1, -900])
    actions = pg.LinearSoftmax(1, 5).act(preferences, states, explore=True, rng=0)
    expected = 100_000 * special.softmax(preferences[:4])
    assert stats.chisquare(np.bincount(actions), expected).pvalue > 1e-3

    policy, theta = pg.LinearGaussian(1, 2, [0.1, 3], learn_sigma=True), [5, -5, np.log(2), 0]
    actions = policy.act(theta, states, explore=True, rng=0)
    assert_allclose(policy.sigmas(theta), [0.2, 3])
    assert stats.kstest(((actions - [5, -5]) / [0.2, 3]).ravel(), "norm").pvalue > 1e-3


def test_a_network_starts_neutral_with_hidden_units_in_range():
    policy = pg.MLPSoftmax(30, 4, (64, 64))
    theta, states = policy.initial_theta(rng=0), np.random.default_rng(0).normal(size=(500, 30))
    assert_allclose(policy.probabilities(theta, states), 0.25)
    assert np.std(states @ policy.layers(theta)[0][:, :-1].T) == pytest.approx(1, abs=0.1)
    assert not np.array_equal(theta, policy.initial_theta(rng=1))


def test_features_equal_their_definitions():
    x = np.random.default_rng(0).normal(size=(5, 2))
    a, b = x.T
    assert_array_equal(features.Raw()(x), x)
    assert_allclose(features.Scaled([0, -4], [2, 4])(x).T, [a - 1, b / 4])
    assert_allclose(features.Polynomial(2)(x).T, [a**0, a, b, a * a, a * b, b * b])
    radial = features.RadialBasis([[1, 2]], [0.5, 4])(x)[:, 0]
    assert_allclose(radial, np.exp(-2 * (a - 1) ** 2 - (b - 2) ** 2 / 32))
    u, v = np.pi * (a + 1) / 2, np.pi * b
    assert_allclose(features.Fourier(1, [-1, 0], 1)(x).T, np.cos([0 * u, v, u, u + v]), atol=1e-14)
    assert_array_equal(features.OneHot([2, 3])([[1, 1], [0, 2]]), np.eye(6)[[4, 2]])


@pytest.mark.parametrize("state", [[2, 0], [0, 3], [-1, 0], [0.5, 0]])
def test_one_hot_refuses_other_states(state):
    with pytest.raises(ValueError, match="states must lie in the domain of OneHot"):
        features.OneHot([2, 3])(state)


@pytest.mark.parametrize("kind", [pg.LinearSoftmax, pg.MLPSoftmax])
def test_a_state_outside_one_hot_stops_a_rollout(kind):
    policy = kind(3, 3, features=features.OneHot([4, 5, 5]))
    with pytest.raises(pg.DivergenceError, match="at step 4"):
        pg.Task(pg.Catch(), policy, 9).evaluate(policy.initial_theta())


@pytest.mark.parametrize(
    ("environment", "policy", "reason"),
    [
        (pg.CartPole(), pg.LinearGaussian(4, 1), "continuous actions, but CartPole takes discrete"),
        (pg.CartPole(), pg.RhythmicDMP(1), "continuous actions, but CartPole takes discrete"),
        (pg.Pendulum(), pg.MLPSoftmax(3, 1), "discrete actions, but Pendulum takes continuous"),
        (pg.CartPole(), pg.LinearSoftmax(4, 3), "outputs must be 2"),
        (pg.Pendulum(), pg.LinearGaussian(4, 1), "inputs must be 3"),
        (PLANT, pg.DiscreteDMP(2), "dt must be given"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(environment, policy, reason):
    with pytest.raises(ValueError, match=reason):
        pg.Task(environment, policy, 10)


def test_ten_thousand_parameters_learn_in_little_memory():
    task = pg.Task(pg.CartPole(), pg.MLPSoftmax(4, 2, (100, 100)), 200)
    assert task.n_parameters > 10_000
    tracemalloc.start()
    methods = [
        (pg.PolicyGradientTheorem(32), pg.Adam(0.003)),
        (pg.NaturalGradient(32, damping=0.1, iterations=4), pg.KLStep(0.3)),
    ]
    runs = [pg.learn(task, *method, episodes=320, rng=0) for method in methods]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert all(run.estimate.mean_return > 40 for run in runs)  # 22 at the start
    assert peak < 20e6  # the scores of one batch would take 100 MB or more
