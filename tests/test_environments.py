import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pgcore as pg


def following(batch, i):
    """The state after each step of an episode."""
    return np.vstack([batch.states[i, 1 : batch.lengths[i]], batch.final_states[i]])


@pytest.mark.parametrize(
    "theta", [np.zeros(8), [0, 0, 0, 0, 0, 0, 9, 0.5], [0, 0, 0, 0, -9, 0, 5, 9]]
)
def test_cart_pole_equals_gymnasium(theta):
    batch, theirs = pg.tasks.cart_pole().rollout(theta, 20, rng=0), gymnasium.make("CartPole-v1")
    for i in range(20):
        theirs.reset()
        for t, state in enumerate(following(batch, i)):
            theirs.unwrapped.state = batch.states[i, t]
            _, reward, terminated, truncated, _ = theirs.step(batch.actions[i, t])
            assert_allclose(state, theirs.unwrapped.state, rtol=0, atol=1e-13)
            assert reward == batch.rewards[i, t]
            assert (terminated or truncated) == (t + 1 == batch.lengths[i])
        assert terminated == batch.terminated[i]


def test_pendulum_equals_gymnasium():
    task = pg.Task(pg.Pendulum(), pg.LinearGaussian(3, 1, sigma=2), 200)
    batch, theirs = task.rollout([0, 0, 1], 5, rng=0), gymnasium.make("Pendulum-v1").unwrapped
    assert abs(batch.states[..., 2]).max() == 8
    assert not batch.terminated.any()
    for i in range(5):
        for t, state in enumerate(following(batch, i)):
            theirs.state = batch.states[i, t, [3, 2]]
            observation, reward, *_ = theirs.step(batch.actions[i, t])
            assert_allclose(state[[3, 2]], theirs.state, rtol=0, atol=1e-12)
            assert_allclose(state[:3], observation, atol=1e-6)
            assert batch.rewards[i, t] == pytest.approx(reward, abs=1e-12)


@pytest.mark.parametrize(
    ("task", "column", "limit"),
    [(pg.tasks.cart_pole(), i, 0.05) for i in range(4)]
    + [(pg.tasks.pendulum(), 2, 1), (pg.tasks.pendulum(), 3, np.pi)],
)
def test_starts_are_uniform(task, column, limit):
    task = pg.Task(task.environment, task.policy, 1)
    starts = task.rollout(task.initial_theta(0), 5000, rng=0).states[:, 0, column]
    assert stats.kstest(starts, stats.uniform(-limit, 2 * limit).cdf).pvalue > 1e-3


def test_the_regulator_follows_its_equations():
    rng = np.random.default_rng(0)
    (a, q), b, r = rng.normal(size=(2, 3, 3)) / 2, rng.normal(size=(3, 2)), rng.normal(size=(2, 2))
    start, noise = [[2, 1, 0], [1, 1, 0], [0, 0, 0]], [[1, 0, -0.5], [0, 0.1, 0], [-0.5, 0, 1]]
    plant = pg.LQR(a, b, q, r, [1, 2, 3], start_covariance=start, noise_covariance=noise)
    batch = pg.Task(plant, pg.LinearGaussian(3, 2), 3).rollout(np.zeros(6), 50_000, rng=0)
    x, u = batch.states, batch.actions
    assert_allclose(batch.rewards, -((x @ q * x).sum(axis=2) + (u @ r * u).sum(axis=2)), atol=1e-12)
    disturbance = (x[:, 1:] - x[:, :-1] @ a.T - u[:, :-1] @ b.T).reshape(-1, 3)
    assert_allclose(x[:, 0].mean(axis=0), [1, 2, 3], atol=0.03)
    assert_allclose(np.cov(x[:, 0].T), start, atol=0.04)
    assert_allclose(disturbance.T @ disturbance / len(disturbance), noise, atol=0.02)
    assert abs(np.corrcoef(batch.noise[:, 0, 0], x[:, 0, 0])[0, 1]) < 0.02


def test_the_arm_pays_for_effort_and_for_missing():
    arm = pg.Arm(start=[0.1, 0.2], via_time=0.3, duration=0.6)
    batch = pg.Task(arm, pg.DiscreteDMP(2, goal=1), 100).rollout(np.ones(12), rng=0)
    states = np.vstack([batch.states[0, 0], following(batch, 0)])
    angles, rates = states[:, :2], states[:, 2:]
    assert (batch.lengths[0], batch.terminated[0]) == (60, True)
    assert_allclose(arm.tip(states[0]), [np.cos([0.1, 0.3]).mean(), np.sin([0.1, 0.3]).mean()])
    assert_allclose(np.diff(angles, axis=0), 0.01 * rates[1:], atol=1e-15)
    actions = batch.actions[0, :60]
    assert_allclose(rates[1:] - actions, np.exp(-1 / 3) * (rates[:-1] - actions), atol=1e-14)
    cost = 1e-4 * (rates[1:] ** 2).sum(axis=1)
    cost[29] += 100 * np.sum((arm.tip(states[30]) - arm.via) ** 2)
    cost[59] += 100 * np.sum((arm.tip(states[60]) - arm.goal) ** 2) + np.sum(rates[60] ** 2)
    assert_allclose(batch.rewards[0, :60], -cost)


def test_catch():
    batch = pg.Task(pg.Catch(), pg.LinearSoftmax(3, 3), 30).rollout(np.zeros(9), 3000, rng=0)
    paddle = np.full(3000, 2)
    for t in range(9):
        assert_array_equal(batch.states[:, t].T, [0 * paddle + t, batch.states[:, 0, 1], paddle])
        paddle = np.clip(paddle + batch.actions[:, t] - 1, 0, 4)
    assert np.all(batch.lengths == 9)
    assert_array_equal(batch.rewards[:, 8], np.where(paddle == batch.states[:, 0, 1], 1, -1))
    assert_array_equal(batch.returns, batch.rewards[:, 8])
    assert stats.chisquare(np.bincount(batch.states[:, 0, 1].astype(int))).pvalue > 1e-3


def test_bandits():
    batch = pg.tasks.gaussian_bandit().rollout([0, 0], 50, rng=0)
    assert_allclose(batch.returns, -((batch.actions[:, 0] - [1, -2]) ** 2).sum(axis=1))
    task = pg.Task(pg.MultiArmedBandit([5, -1, 2], noise=0.1), pg.LinearSoftmax(1, 3), 9)
    batch = task.rollout([0, 0, 0], 2000, rng=0)
    luck = batch.returns - np.array([5, -1, 2])[batch.actions[:, 0]]
    assert np.all(batch.lengths == 1)
    assert stats.kstest(luck / 0.1, "norm").pvalue > 1e-3


def test_evaluate_averages_the_same_noise_free_episodes_every_time():
    task, theta = pg.Task(pg.Pendulum(), pg.LinearGaussian(3, 1), 50), [0, -0.5, -1]
    assert task.evaluate(theta) == task.evaluate([[0, 0, 0], theta])[1]
    quiet = task.rollout(theta, task.evaluations, explore=False, rng=3)
    assert task.evaluate(theta, rng=3) == pytest.approx(quiet.returns.mean())
    assert task.evaluate(theta, rng=3) != task.evaluate(theta)
