import formulas
import numpy as np
import pytest
from formulas import assert_close
from numpy.testing import assert_allclose

import pgcore as pg

THETA = np.random.default_rng(0).normal(0, 3, 12)


def test_six_seconds_are_600_steps():
    assert pg.DiscreteDMP(2, duration=6, dt=0.01).path(THETA).shape == (600, 2)
    assert pg.DiscreteDMP(2, duration=0.29, dt=0.01).path(THETA).shape == (29, 2)  # 28.999…
    assert pg.RhythmicDMP(2, period=0.07, dt=0.01).path(THETA).shape == (7, 2)  # 7.000…1


@pytest.mark.parametrize(
    ("kind", "time"), [(pg.DiscreteDMP, "duration"), (pg.RhythmicDMP, "slowdown")]
)
def test_twice_the_duration_is_the_same_path_twice_as_slow(kind, time):
    fast, slow = (kind(2, start=1, goal=[2, -1], **{time: tau}) for tau in (1, 2))
    assert_allclose(slow.path(THETA, dt=2e-4), fast.path(THETA, dt=1e-4), atol=1e-12)
    assert_allclose(slow.path(THETA, dt=1e-4)[::2], fast.path(THETA, dt=1e-4), atol=1e-3)


def test_a_discrete_movement_follows_its_equations_to_its_goal():
    policy = pg.DiscreteDMP(2, start=[1, 0], goal=[2, -1], duration=0.5, dt=0.01)
    x = np.arange(400)[:, None] * 0.01 / 0.5
    bumps = 0.5 ** ((2 * (5 * np.minimum(x, 1) - np.arange(6))) ** 2)
    features = np.exp(-3 * x) * bumps / bumps.sum(axis=1, keepdims=True)
    y, z, path = np.array([1.0, 0]), 0, []
    for forcing in features @ THETA.reshape(2, 6).T:
        path.append(y)
        y, z = y + 0.01 * (z + forcing) / 0.5, z + 0.01 * 16 * (4 * ([2, -1] - y) - z) / 0.5
    assert_allclose(policy.path(THETA, 400), path, atol=1e-12)
    assert_allclose(path[-1], [2, -1], atol=1e-8)


@pytest.mark.parametrize("end", [0, 1.5])
def test_imitation_reproduces_a_shape_even_if_it_ends_where_it_starts(end):
    s = np.linspace(0, 1, 300)
    smooth = 10 * s**3 - 15 * s**4 + 6 * s**5
    demonstration = np.column_stack([2 + np.sin(np.pi * smooth), np.sin(2 * np.pi * smooth)])
    demonstration += end * smooth[:, None]
    policy, theta = pg.DiscreteDMP(2, basis=30).imitate(demonstration, dt=0.02)
    assert policy.duration == pytest.approx(6)
    assert_allclose(policy.path(theta), demonstration, atol=0.02)
    assert_allclose(policy.path(theta, 900)[-1], demonstration[-1], atol=1e-3)


def test_imitation_of_a_rhythm_goes_on_past_the_demonstration():
    phase = 2 * np.pi * np.arange(1000) / 200
    rhythm = 3 + np.sin(phase) + 0.3 * np.cos(2 * phase)
    policy, theta = pg.RhythmicDMP(1, 20, period=2, dt=0.01).imitate(rhythm[:600])
    assert_allclose(policy.path(theta, 1000)[100:, 0], rhythm[100:], atol=0.03)


def test_the_swimmer_tracks_the_path():
    task = pg.Task(pg.Swimmer(), pg.DiscreteDMP(2, goal=0.3), 100)
    targets = task.rollout(THETA, explore=False).states[0, :, 8:10]
    assert_allclose(targets, task.policy.path(THETA, dt=0.01), atol=1e-13)


@pytest.mark.parametrize("kind", [pg.DiscreteDMP, pg.RhythmicDMP])
def test_scores_with_a_learned_sigma(kind):
    task = pg.Task(pg.Swimmer(), kind(2, sigma=[0.2, 0.5], learn_sigma=True), 100)
    theta = np.append(THETA, [0.5, -0.5])
    batch, sigmas = task.rollout(theta, 30, rng=0), task.policy.sigmas(theta)
    assert_allclose(batch.noise.std(axis=(0, 1)), sigmas, rtol=0.1)
    scores = np.dstack([formulas.gaussian_scores(batch, sigmas), (batch.noise / sigmas) ** 2 - 1])
    gradient = formulas.theorem_terms(scores, batch.rewards).mean(axis=0)
    assert_close(pg.PolicyGradientTheorem(30).estimate(task, theta, rng=0).gradient, gradient)
    natural = np.linalg.solve(np.einsum("nti,ntj->ij", scores, scores) / 30, gradient)
    assert_close(pg.NaturalGradient(30).estimate(task, theta, rng=0).gradient, natural)
    assert not pg.FiniteDifferences().estimate(task, theta, rng=0).gradient[-2:].any()


def test_on_an_arm_the_path_starts_at_its_joints_and_ends_at_the_goal():
    arm = pg.Arm(start=[1.0, -0.5], duration=3)
    task = pg.Task(arm, pg.DiscreteDMP(2, goal=[0.2, 0.3]), 300)
    assert_allclose(task.rollout(THETA, explore=False).final_states[0, :2], [0.2, 0.3], atol=1e-2)


def test_a_request_gives_the_noisy_path_that_the_joints_are_sent():
    task = pg.Task(pg.Swimmer(), pg.RhythmicDMP(2), 50)
    learner = pg.Learner(task, pg.Reinforce(3), pg.Adam(1), theta=THETA, rng=0)
    request = learner.ask()[2]
    targets = task.rollout(THETA, 3, rng=learner._run.key).states[2, :, 8:10]
    assert_allclose(request.path(), targets, atol=1e-12)
    assert task.policy.dt == 0.01


@pytest.mark.parametrize("dt", [0.1, 0.24, 0.26, 1.0])
def test_a_robot_is_never_sent_the_path_of_an_unstable_spring(dt):
    robot, dmp = pg.External(actions=1, dt=dt), pg.DiscreteDMP(1, goal=1)
    if abs(np.linalg.eigvals([[1, dt], [-dt * 16 * 4, 1 - dt * 16]])).max() < 1:
        assert_allclose(pg.Task(robot, dmp, 9).policy.path(np.ones(6), 500)[-1], 1)
    else:
        with pytest.raises(ValueError, match="spring to be stable"):
            pg.Task(robot, dmp, 9)
