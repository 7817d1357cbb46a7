from pathlib import Path

import numpy as np
import pytest
from episodes import TASKS
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg
import pgcore.gym
from pgcore.methods.quadratic import Quadratic, fit_quadratic

BUDGETS = {
    "swimmer 3": 66,
    "arm": 100,
    "regulator": 14,
    "Pendulum": 50,
    "Catch": 200,
    "CartPole": 20,
}


@pytest.mark.parametrize("name", BUDGETS)
def test_most_runs_reach_the_threshold_in_few_episodes(name):
    task, threshold, _ = TASKS[name]
    runs = [
        pg.learn(
            task, episodes=BUDGETS[name], rng=seed, callback=lambda r: r.returns[-1] >= threshold
        )
        for seed in range(9)
    ]
    assert sum(run.returns[-1] >= threshold for run in runs) >= 5


def test_a_long_run_keeps_what_it_learned_in_bounded_memory(task, tmp_path):
    returns = pg.compare(task, {"": None}, episodes=1200, trials=3, rng=0).returns[""]
    assert returns[:, -1].mean() >= 0.95
    assert np.diff(returns).min() >= -1e-12

    run, sizes = pg.Learner(pg.tasks.regulator(), rng=0), []
    for episodes in 100, 200:
        pg.learn(run, episodes=episodes, save=tmp_path / "run")
        sizes.append((tmp_path / "run").stat().st_size)
    assert run.returns[25:].min() > TASKS["regulator"][1]
    assert sizes[1] - sizes[0] < 50 * 100  # the log of 50 updates


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_scale_of_the_rewards_does_not_matter(task, scale):
    plant = pg.tasks.regulator().environment
    scaled = pg.LQR(plant.A, plant.B, scale * plant.Q, scale * plant.R, 0, start_covariance=1)
    body = pg.Swimmer(speed_reward=1e-2 * scale, torque_cost=1e-6 * scale)
    for plain, environment in (task, body), (pg.tasks.regulator(), scaled):
        other = pg.Task(environment, plain.policy, plain.horizon, bounds=plain.bounds)
        assert_allclose(*(pg.learn(x, episodes=40, rng=0).theta for x in (plain, other)), atol=1e-5)


@pytest.mark.parametrize("name", ["swimmer 3", "Catch"])
def test_a_resumed_run_equals_the_uninterrupted_one(name, tmp_path):
    task = TASKS[name][0]
    for episodes in 30, 140:
        run = pg.learn(task, episodes=episodes, rng=0, save=tmp_path / "run", resume=True)
    assert_array_equal(run.returns, pg.learn(task, episodes=140, rng=0).returns)


@pytest.mark.parametrize(
    ("name", "goal", "updates"), [("Swimmer", 0.8, 40), ("Catch", 0.5, 40), ("LQR", -13.9, 20)]
)
def test_ask_and_tell_with_lost_episodes(name, goal, updates):
    task = {"Swimmer": pg.tasks.swimmer, "Catch": pg.tasks.catch, "LQR": pg.tasks.regulator}[name]()
    env, luck = pgcore.gym.Env(task.environment), np.random.default_rng(0)
    learner = pg.Learner(task, rng=0)
    for _ in range(updates):
        requests = learner.ask()
        lost = luck.integers(3 * len(requests))
        for request in (request for request in requests if request.index != lost):
            state, rewards = env.reset(seed=int(luck.integers(10**9)))[0], []
            for _ in range(task.horizon):
                state, reward, ended, *_ = env.step(request.act(state))
                rewards.append(reward)
            learner.tell(request, rewards, terminated=ended)
        learner.update()
    assert learner.returns[-1] > goal


def test_on_gymnasium():
    run = pg.learn(pg.Task("CartPole-v1", pg.tasks.cart_pole().policy, 200), episodes=60, rng=0)
    assert run.task.evaluate(run.theta) > 150


@pytest.mark.parametrize(("noise", "reach"), [(0, 1e-3), (0.1, 0.3)])
def test_on_a_function_with_or_without_noise(noise, reach):
    rng, best = np.random.default_rng(0), np.array([10.0, -3, 0.5])

    def hill(x):
        return noise * rng.normal() - np.sum([1, 3, 10] * np.log1p((x - best) ** 2))

    assert_allclose(pg.learn(hill, theta=[0, 0, 0], episodes=600, rng=0).theta, best, atol=reach)


@pytest.mark.parametrize(
    "task",
    [
        pg.Task(pg.Swimmer(max_torque=0), pg.RhythmicDMP(2), 30),
        pg.Task(pg.MultiArmedBandit([0.1] * 3, 0), pg.LinearSoftmax(1, 3), 1),
        pg.Task(pg.Swimmer(), pg.RhythmicDMP(2), 30, bounds=(0, 0)),
        pg.Task.from_function(lambda x: 7.0, 2),
    ],
)
def test_with_nothing_to_learn_the_parameters_stay(task):
    assert not pg.learn(task, episodes=400, rng=0).theta.any()


def test_a_quadratic_is_recovered_and_its_peak_found_within_bounds():
    truth = Quadratic(np.array([1.0, -2]), np.array([[-2.0, 0.5], [0.5, -1]]))
    x = np.random.default_rng(0).normal(size=(12, 2))
    fit, _ = fit_quadratic(x, 5 + truth(x), np.ones(12))
    assert_allclose(fit.hessian, truth.hessian, atol=1e-5)
    wide = np.full(2, 9.0)
    assert_allclose(
        fit.peak(10, -wide, wide), np.linalg.solve(-truth.hessian, truth.gradient), atol=1e-4
    )
    assert_allclose(fit.peak(10, np.array([-9, -1.0]), wide), [0.25, -1], atol=1e-4)
    assert np.linalg.norm(fit.peak(0.1, -wide, wide)) == pytest.approx(0.093, abs=0.007)


@pytest.mark.parametrize(("growth", "horizon"), [(1.1, 50), (1.2, 20)])
def test_an_unstable_plant_is_stabilised(growth, horizon):
    task = pg.Task(pg.LQR(growth, 1, 1, 1, 1), pg.LinearGaussian(1, 1), horizon)
    best = task.evaluate(task.environment.optimal_gain().ravel())
    returns = pg.compare(task, {"": None}, episodes=100, trials=5, rng=0).returns[""]
    assert np.median(returns[:, -1]) > 1.1 * best


def test_a_reward_on_the_last_step_counts_without_a_final_state():
    learner = pg.Learner(pg.Task(pg.External(actions=1), pg.LinearGaussian(1, 1), 5), rng=0)
    for _ in range(50):
        for request in learner.ask():
            learner.tell(
                request, [0, 0, 0, 0, -((sum(request.act([1])[0] for _ in range(5)) - 5) ** 2)]
            )
        learner.update()
    assert learner.theta[0] == pytest.approx(1, abs=0.15)


def test_a_functions_curve_is_its_value_at_theta():
    def hill(x):
        return -np.sum((x - 3) ** 2)

    run = pg.learn(pg.Task.from_function(hill, 2, bounds=(-1e300, 1e300)), episodes=200, rng=0)
    assert run.returns[-1] == hill(run.theta) > -1e-9
    with pytest.raises(pg.DivergenceError, match="without limit"):
        pg.learn(lambda x: x[0], theta=[0], episodes=6000, rng=0)


@pytest.mark.parametrize("name", ["swimmer", "regulator"])
def test_a_run_saved_in_the_first_format_goes_on(name):
    task = getattr(pg.tasks, name)()
    saved = pg.Learner.load(Path(__file__).with_name("saved") / f"format-1-{name}.npz", task)
    runs = pg.learn(saved, episodes=16), pg.learn(task, episodes=16, rng=0)
    assert_allclose(runs[0].theta, runs[1].theta, atol=1e-5)
