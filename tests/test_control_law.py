"""Control laws, and users' features and rewards."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import simulators

import pgcore as pg

GAINS = {"kp": 2.0, "ki": 0.5, "kd": 0.4, "leak": [0.1, 0.3]}
ESTIMATORS = [
    pg.Reinforce(50),
    pg.PolicyGradientTheorem(50),
    pg.NaturalGradient(50),
    pg.EpisodicNAC(50),
    pg.PolicyGradientTheorem(50, baseline=pg.ValueBaseline()),
    pg.GeneralizedAdvantage(50),
    pg.FiniteDifferences(50),
    pg.PGPE(50),
]


def pid(gains, x, memory, step):
    """Its integral and its filter both depend on θ, and it divides by what is zero after an end."""
    error = -x[1] / np.hypot(x[0], x[1])
    smooth = memory["smooth"] + gains["leak"][1] * (x[2] - memory["smooth"])
    wanted = gains["kp"] * error + memory["integral"] - gains["kd"] * smooth + 0.1 * np.sin(step)
    torque = max(-1.5, min(1.5, wanted))
    integral = (
        memory["integral"] + 0.05 * gains["ki"] * error + gains["leak"][0] * (torque - wanted)
    )
    return [torque], {"integral": integral, "smooth": smooth}


def pid_law(**options):
    return pg.ControlLaw(
        pid, GAINS, **({"sigma": 0.3} | options), memory={"integral": 0.2, "smooth": 0}
    )


def ending_pendulum():
    def step(state, action):
        return *simulators.pendulum_step(state, action), abs(state["rate"]) > 3

    return pg.Simulator(
        step, simulators.pendulum_reset, observe=simulators.pendulum_observe, actions=1
    )


@pytest.fixture(scope="module")
def task():
    return pg.Task(ending_pendulum(), pid_law(learn_sigma=True, scales={"kp": 4.0}), 40)


def means_in_python(law, theta, observations):
    memory, means = {"integral": 0.2, "smooth": 0}, []
    for step, x in enumerate(observations):
        mean, memory = pid(law.values(theta), x, memory, step)
        means.append(mean)
    return np.array(means)


def test_its_actions_are_those_of_the_python_function(task):
    batch = task.rollout(theta := task.initial_theta(), 20, rng=0)
    assert len(set(batch.lengths)) > 3
    for i, steps in enumerate(batch.lengths):
        expected = means_in_python(task.policy, theta, batch.observations[i, :steps])
        np.testing.assert_allclose((batch.actions - batch.noise)[i, :steps], expected, atol=1e-12)


def test_its_score_matches_differences_through_the_memory(task):
    episodes = task.rollout(theta := task.initial_theta() + 0.01, 37, rng=0).episodes
    changes = [
        episodes.log_probabilities_at(theta + h) - episodes.log_probabilities_at(theta - h)
        for h in 1e-6 * np.eye(6)
    ]
    scores = episodes.scores()
    np.testing.assert_allclose(scores, np.transpose(changes) / 2e-6, atol=1e-6)
    np.testing.assert_allclose(episodes.slopes(theta), scores @ theta, atol=1e-10)
    assert abs(scores).mean(axis=0).min() > 1e-3


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda x: type(x).__name__)
def test_every_estimator_works(task, estimator):
    gradient = estimator.estimate(task, task.initial_theta(), rng=0).gradient
    assert np.isfinite(gradient).all()
    assert gradient[:5].all()


def test_the_fused_kernel_equals_stored_episodes(task):
    theta, estimator = task.initial_theta(), pg.PolicyGradientTheorem(50)
    stored = estimator.from_episodes(task.rollout(theta, 50, rng=1).episodes).gradient
    np.testing.assert_allclose(estimator.estimate(task, theta, rng=1).gradient, stored, rtol=1e-9)


def test_the_gradient_is_that_of_the_expected_return():
    task = pg.Task(pg.Pendulum(), pid_law(), 15, evaluations=100_000)
    theta = task.initial_theta()
    changes = task.evaluate(theta + 1e-4 * np.eye(5), explore=True) - task.evaluate(
        theta - 1e-4 * np.eye(5), explore=True
    )
    estimate = pg.PolicyGradientTheorem(1_000_000).estimate(task, theta, rng=0)
    assert np.all(abs(estimate.gradient - changes / 2e-4) < 4 * estimate.standard_error + 0.01)
    assert (abs(estimate.gradient) > 10 * estimate.standard_error).sum() >= 2


@pytest.mark.parametrize(
    ("environment", "policy"),
    [
        (pg.Pendulum(), pg.LinearGaussian(3, 1)),
        (pg.CartPole(), pg.LinearSoftmax(4, 2)),
        ("CartPole-v1", pg.LinearSoftmax(4, 2)),
        ("Pendulum-v1", pg.LinearGaussian(3, 1)),
    ],
)
@pytest.mark.parametrize("estimator", [pg.Reinforce(9), pg.NaturalGradient(9), pg.PGPE(10)])
def test_a_linear_law_equals_the_linear_policy(environment, policy, estimator):
    weights = np.random.default_rng(0).normal(size=(policy.outputs, policy.inputs))
    law = pg.ControlLaw(lambda w, x: w @ x, weights)
    found, expected = (
        estimator.estimate(pg.Task(environment, x, 20), weights.ravel(), rng=0).gradient
        for x in (law, policy)
    )
    np.testing.assert_allclose(found, expected, atol=1e-8 * abs(expected).max())


def test_a_branch_that_is_not_taken_leaks_no_nan_into_the_score():
    def guarded(theta, x):
        pull = np.sqrt(theta[0] * x[2]) if x[2] > 0 else np.log(-theta[1] * x[2] + 1e-3)
        return pull + np.linalg.norm(theta[2:] * x[:2])

    task = pg.Task(pg.Pendulum(), pg.ControlLaw(guarded, [1, 1, 0, 0]), 20)
    assert pg.Reinforce(20).estimate(task, task.initial_theta(), rng=0).gradient[:2].all()


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda z: np.sign(z) * min(abs(z), 2), 1),
        (lambda z: max(z, 0) + min(z, 0), 1),
        (lambda z: np.logaddexp(0, z), 0.5),
        (lambda z: np.logaddexp(z + 1, 1), 0.5),
        (lambda z: 1 / (1 + np.exp(z + 800)), 0),
    ],
)
def test_a_smooth_law_has_its_slope_at_zero_gains_whatever_it_is_made_of(function, slope):
    def scores(law):
        return pg.Task(pg.Pendulum(), law, 1).rollout(np.zeros(3), 9, rng=0).episodes.scores()

    found = scores(pg.ControlLaw(lambda theta, x: function(theta @ x), np.zeros(3)))
    np.testing.assert_allclose(found, slope * scores(pg.LinearGaussian(3, 1)), atol=1e-12)


def test_ask_and_tell_equal_learn():
    task = pg.Task(pg.Pendulum(), pid_law(), 12)
    method = pg.PolicyGradientTheorem(3), pg.Adam(0.01)
    learner = pg.Learner(pg.Task(pg.External(states=3, actions=1), pid_law(), 12), *method, rng=0)
    rng, states, actions, rewards = np.random.default_rng(0), [], [], []
    for request in learner.ask():
        states.append(rng.normal(size=(12, 3)))
        actions.append([request.act(x) for x in states[-1]])
        expected = means_in_python(task.policy, request.theta, states[-1]) + request.noise
        np.testing.assert_allclose(actions[-1], expected, atol=1e-12)
        rewards.append(rng.normal(size=12))
        learner.tell(request, rewards[-1])
    learner.update()
    logged = pg.Episodes.from_policy(
        pid_law(inputs=3), task.initial_theta(), states=states, actions=actions, rewards=rewards
    )
    np.testing.assert_allclose(learner.estimate.gradient, method[0].from_episodes(logged).gradient)


def test_names_scales_and_bounds():
    law = pid_law(
        scales={"kp": 3.0, "leak": [0.1, 0.7]}, bounds={"kp": (1.9, 2.1), "leak": (0.1, [0.3, 0.3])}
    )
    np.testing.assert_allclose(law.initial_theta(), [2 / 3, 0.5, 0.4, 1, 3 / 7])
    np.testing.assert_array_equal(law.theta_of(GAINS), law.initial_theta())
    task, seen = pg.Task(pg.Pendulum(), law, 20, bounds=(-9, 9)), []
    pg.learn(
        task,
        pg.FiniteDifferences(8, 5.0),
        pg.UnitStep(30),
        episodes=80,
        rng=0,
        callback=lambda run: seen.append(run.theta),
    )
    values = law.values(seen)
    assert 1.9 <= values["kp"].min() < values["kp"].max() <= 2.1
    assert 0.1 <= values["leak"].min() < values["leak"].max() <= 0.3
    assert abs(values["ki"]).max() == 9


def test_a_law_without_memory_acts_before_it_is_in_a_task():
    law = pg.ControlLaw(
        lambda theta, x: [-theta[0] * x[0] - theta[1] * x[1]], [1.0, 0.1], sigma=0.2
    )
    assert law.act([2, 1], [3, 4]).tolist() == [-10]
    assert law.n_parameters == 2
    with pytest.raises(ValueError, match="has memory"):
        pid_law().act(np.ones(5), np.ones(3))


def test_a_pattern_generator_learns_to_swim():
    def wave(p, x, step):
        return p["size"] * np.cos(0.01 * p["rate"] * step - np.array([0, p["lag"]]))

    law = pg.ControlLaw(wave, {"size": 1.0, "rate": 6.0, "lag": 0.2}, bounds={"size": (0, 4)})
    returns = pg.learn(pg.Task(pg.Swimmer(), law, 200), episodes=120, rng=0).returns
    assert returns[0] < 0.1 < 0.5 < returns[-1]


def test_it_passes_the_check_for_users_parts():
    assert len(pg.check(pid_law(inputs=3))) >= 2
    assert pg.check(pid_law(), pg.Task(pg.Pendulum(), pid_law(), 9))


def test_a_saved_run_knows_its_law(tmp_path):
    def learn(scale, episodes, **options):
        task = pg.Task(pg.Pendulum(), pid_law(scales=scale), 10)
        return pg.learn(
            task, pg.NaturalGradient(4), pg.KLStep(0.1), episodes=episodes, rng=0, **options
        )

    learn(2, 8, save=tmp_path / "run.npz", resume=True)
    np.testing.assert_array_equal(
        learn(2, 16, save=tmp_path / "run.npz", resume=True).theta, learn(2, 16).theta
    )
    with pytest.raises(ValueError, match="formula-1 was"):
        learn(3, 24, save=tmp_path / "run.npz", resume=True)


def test_lambdas_reach_other_processes():
    environment = pg.WithReward(pg.Pendulum(), lambda x, u: x[0])
    law = pg.ControlLaw(lambda p, x, m: (m, p[0] * m + p[1] * x[2]), [0.5, -0.1], memory=0.0)
    policies, estimator = (
        [law, pg.LinearGaussian(3, 1, features=lambda x: x[:2] * x[2])],
        pg.Reinforce(500),
    )
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for task in (pg.Task(environment, policy, 20) for policy in policies):
            there, here = (
                estimator.estimate(task, [0.5, 0.1], rng=0, executor=x) for x in (pool, None)
            )
            np.testing.assert_array_equal(there.gradient, here.gradient)
    assert pickle.loads(pickle.dumps(pid_law())).n_parameters == 5


def test_a_constant_that_changes_afterwards_is_an_error():
    gain = 1.0
    tasks = [
        pg.Task(pg.Pendulum(), pg.ControlLaw(lambda p, x: gain * p @ x, np.ones(3)), 5),
        pg.Task(pg.Pendulum(), pg.LinearGaussian(3, 1, features=lambda x: gain * x), 5),
        pg.Task(pg.WithReward(pg.Pendulum(), lambda x, u: gain * x[0]), pg.LinearGaussian(3, 1), 5),
    ]
    gain = 2.0
    for task in tasks:
        with pytest.raises(ValueError, match="`gain` changed"):
            task.evaluate(np.ones(3))
    for task in tasks[:2]:
        with pytest.raises(ValueError, match="`gain` changed"):
            task.policy.act(np.ones(3), np.ones(3))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pid_law(bounds={"kq": (0, 1)}), "kq.*which theta does not"),
        (lambda: pid_law(bounds={"kp": (0, 1)}), "within the bounds"),
        (lambda: pid_law(bounds=[(0, 9)] * 5), "not a pair for each"),
        (lambda: pid_law(scales=0), "positive"),
        (lambda: pg.ControlLaw(pid, GAINS), r"must take \(theta, observation, \[step\]\)"),
        (lambda: pg.ControlLaw(lambda p, x, m: p, [1], memory=0, inputs=1), r"\(action, memory\)"),
        (lambda: pg.Task(pg.Pendulum(), pg.ControlLaw(lambda p, x: p, [1, 2]), 5), "must be 1"),
        (lambda: pg.Task(pg.CartPole(), pg.ControlLaw(lambda p, x: p, [1, 2], 0.1), 5), "logits"),
        (lambda: pid_law().inputs, "task.policy"),
        (lambda: pg.WithReward(pg.Pendulum(), lambda x, u: x), "one number"),
        (lambda: pg.WithReward("Pendulum-v1", lambda x, u: 0), "built-in"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_a_constant_may_change_until_the_function_is_compiled():
    gain = 1.0
    law, baseline = (
        pg.ControlLaw(lambda p, x: gain * p @ x, [1]),
        pg.ValueBaseline(lambda x: gain * x),
    )
    gain = 2.0
    assert (law.act([1], [3]), baseline.features([3]), gain) == (6, 6, 2)


def quadratic(x):
    return [1, *x, *(x[i] * x[j] for i in range(len(x)) for j in range(i, len(x)))]


@pytest.mark.parametrize("kind", [pg.LinearSoftmax, pg.MLPSoftmax])
def test_a_function_as_features_equals_the_built_in_ones(kind):
    def estimate(features):
        task = pg.Task(pg.CartPole(), kind(4, 2, features=features), 50)
        estimators = (
            pg.Reinforce(40),
            pg.GeneralizedAdvantage(40, features=features),
            pg.PolicyGradientTheorem(40, baseline=pg.ValueBaseline(features)),
            pg.EpisodicNAC(4000, baseline=features),
        )
        return [x.estimate(task, task.initial_theta(0), rng=0).gradient for x in estimators]

    np.testing.assert_allclose(
        estimate(quadratic), estimate(pg.features.Polynomial(2)), rtol=1e-7, atol=1e-9
    )


@pytest.mark.parametrize("estimator", [pg.Reinforce(40), pg.NaturalGradient(40)])
def test_features_need_not_be_finite_at_the_zeros_that_ended_episodes_show(estimator):
    task = pg.Task(
        pg.CartPole(), pg.LinearSoftmax(4, 2, features=lambda x: x / np.linalg.norm(x)), 50
    )
    assert estimator.estimate(task, np.zeros(8), rng=0).gradient.all()


def test_a_reward_replaces_that_of_a_built_in_environment():
    def shaped(state, action, following, reward):
        return reward + [0, 0.5][action] - abs(following[0] - state[0])

    own, other = (
        pg.Task(x, pg.LinearSoftmax(4, 2), 30).rollout(np.zeros(8), 20, rng=0)
        for x in (pg.CartPole(), pg.WithReward(pg.CartPole(), shaped))
    )
    np.testing.assert_array_equal(other.states, own.states)
    expected = own.rewards * (1 + 0.5 * own.actions - 0.02 * abs(own.states[..., 1]))
    np.testing.assert_allclose(other.rewards, expected, atol=1e-15)


def test_a_swimmer_can_be_paid_to_go_backwards():
    backwards = pg.WithReward(pg.Swimmer(), lambda x, u, following: x[-2] - following[-2])
    task = pg.Task(backwards, pg.RhythmicDMP(2), 200, bounds=(-4, 4))
    theta = pg.learn(task, episodes=100, rng=0).theta
    assert task.rollout(theta, explore=False).final_states[0, -2] < -0.5
