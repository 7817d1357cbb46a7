import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from peers import swimmer_numpy as twin

import pgcore as pg

REFERENCE = json.loads(Path(__file__).with_name("swimmer-reference.json").read_text())


@pytest.mark.parametrize("case", REFERENCE["noise_free"], ids=lambda case: case["links"])
def test_reference_rewards(case):
    task = pg.tasks.swimmer(case["links"])
    assert task.evaluate(case["theta"]) == pytest.approx(case["return"], abs=1e-12)
    rewards = task.rollout(case["theta"], explore=False).rewards[0]
    for step, reward in case["reward_at_step"].items():
        assert rewards[int(step)] == pytest.approx(reward, abs=1e-12)


def test_reference_features(task, theta):
    features = task.rollout(theta, 2).features
    for step, expected in REFERENCE["features_at_step"].items():
        assert_allclose(features[1, int(step)], expected, rtol=0, atol=1e-12)


def check_against_twin(model, rollouts):
    body = asdict(model)
    horizon = body.pop("horizon")
    policy = {name: body.pop(name) for name in ("basis", "sigma", "period", "alpha", "beta")}
    task = pg.Task(pg.Swimmer(**body), pg.RhythmicDMP(model.links - 1, **policy), horizon)
    theta = np.random.default_rng(1).uniform(-4, 4, task.n_parameters)
    batch = task.rollout(theta, rollouts, rng=2)
    expected = twin.rewards(model, theta[None], batch.noise.transpose(1, 2, 0)).T
    assert_allclose(batch.rewards, expected, rtol=0, atol=1e-12)
    assert_allclose(batch.returns, expected.sum(axis=1), rtol=0, atol=1e-12)
    assert_allclose(batch.features[0], model.features(), rtol=0, atol=1e-12)


@pytest.mark.parametrize("links", [2, 3, 4, 7, 13, 32])
@pytest.mark.parametrize("rollouts", [1, 7, 13])
def test_twin_at_other_sizes(links, rollouts):
    check_against_twin(twin.Model(links), rollouts)


@given(
    st.builds(
        twin.Model,
        links=st.integers(2, 9),
        mass=st.floats(1, 3),
        length=st.floats(0.8, 1.5),
        inertia=st.floats(0.08, 0.3),
        normal_drag=st.floats(0, 10),
        tangential_drag=st.floats(0, 2),
        dt=st.floats(0.002, 0.01),
        stiffness=st.floats(0, 120),
        damping=st.floats(0, 2),
        max_torque=st.floats(0, 40),
        speed_reward=st.floats(-0.1, 0.1),
        torque_cost=st.floats(0, 1e-5),
        basis=st.integers(1, 15),
        sigma=st.floats(0, 1),
        period=st.floats(0.3, 3),
        alpha=st.floats(0, 10),
        beta=st.floats(0, 4),
        horizon=st.integers(1, 60),
    ),
    st.integers(1, 100),
)
def test_twin_at_other_constants(model, rollouts):
    check_against_twin(model, rollouts)


def test_twin_after_many_turns():
    """Free joints and a strong drive wind the links through every branch of the sine."""
    model = twin.Model(2, stiffness=0, normal_drag=0.1, alpha=0, horizon=600)
    body = pg.Swimmer(2, stiffness=0, normal_drag=0.1)
    batch = pg.Task(body, pg.RhythmicDMP(1, alpha=0), 600).rollout([15] * 6, rng=0)
    assert batch.states[0, -1, 0] < -30
    expected = twin.rewards(model, np.full((1, 6), 15.0), batch.noise.transpose(1, 2, 0)).T
    assert_allclose(batch.rewards, expected, rtol=0, atol=1e-12)


def swim(seconds=1.0, **constants):
    body = pg.Swimmer(4, **constants)
    task = pg.Task(body, pg.RhythmicDMP(3), round(seconds / body.dt))
    return task.rollout(np.random.default_rng(3).uniform(-4, 4, 18), explore=False).states[0]


def test_without_drag_the_drift_of_angular_momentum_is_proportional_to_dt():
    p = twin.Model(4).levers()

    def drift(dt):
        states = swim(dt=dt, normal_drag=0, tangential_drag=0)
        angle, rate = states[:, :4], states[:, 4:8]
        mass = p.T @ p * np.cos(angle[:, :, None] - angle[:, None]) + np.eye(4) / 12
        return abs(np.einsum("tij,tj->t", mass, rate)).max()

    drifts = np.array([drift(dt) for dt in (1e-3, 5e-4, 2.5e-4)])
    assert_allclose(drifts[:-1] / drifts[1:], 2, rtol=0.03)


def test_with_equal_drags_the_centre_of_mass_stays_put():
    states = swim(normal_drag=3, tangential_drag=3)
    assert abs(states[:, :4]).max() > 0.1
    assert abs(states[:, -2:]).max() < 1e-14


def test_states_follow_their_documented_layout(task, theta):
    batch = task.rollout(theta, 3, rng=0)
    states = np.concatenate([batch.states, batch.final_states[:, None]], axis=1)
    change = np.diff(states, axis=1) / 0.01
    assert not states[:, 0].any()
    assert_allclose(change[..., 0:3], states[:, 1:, 3:6], atol=1e-12)
    assert_allclose(change[..., 8:10], batch.actions, atol=1e-12)
    assert_allclose(change[..., 10:12], states[:, 1:, 6:8], atol=1e-12)


def test_outline_has_links_of_the_right_length_around_the_centre_of_mass():
    states = swim(length=1.5)
    ends = pg.Swimmer(4, length=1.5).outline(states)
    assert_allclose(np.linalg.norm(np.diff(ends, axis=1), axis=2), 1.5)
    assert_allclose((ends[:, 1:] + ends[:, :-1]).mean(axis=1) / 2, states[:, -2:], atol=1e-12)
