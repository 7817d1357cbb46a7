import numpy as np
import pytest
from numpy.testing import assert_allclose

import pgcore as pg


def test_adam_reports_a_gradient_that_it_cannot_square():
    assert np.isnan(pg.Adam(1).direction(pg.Estimate(np.array([1e160])), (), 0)[0]).all()


def changes(step, gradients):
    memory, out = (), []
    for update, gradient in enumerate(np.asarray(gradients, dtype=float)):
        direction, memory = step.direction(pg.Estimate(gradient), memory, update)
        change = step.scale_at(update) * direction
        out.append(change)
    return np.array(out)


def test_gradient_ascent():
    assert_allclose(changes(pg.GradientAscent(10), [[1, -2]]), [[10, -20]])


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_unit_step_has_its_length_at_any_scale(scale):
    assert_allclose(changes(pg.UnitStep(2), [[3 * scale, -4 * scale]]), [[1.2, -1.6]])


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_adam_equals_the_published_recursion(scale):
    gradients, m, v, expected = np.random.default_rng(0).normal(size=(30, 3)), 0, 0, []
    for t, g in enumerate(gradients, 1):
        m, v = 0.8 * m + 0.2 * g, 0.99 * v + 0.01 * g**2
        expected.append(0.1 * m / (1 - 0.8**t) / np.sqrt(v / (1 - 0.99**t)))
    assert_allclose(changes(pg.Adam(0.1, beta1=0.8, beta2=0.99), scale * gradients), expected)


def test_decay_halves_at_its_half_life():
    rates = changes(pg.GradientAscent(pg.Decay(6, half_life=2)), np.ones((5, 1)))
    assert_allclose(rates.ravel(), [6, 4, 3, 2.4, 2])


def test_any_function_can_be_a_rate():
    assert_allclose(changes(pg.UnitStep(lambda k: 0.5**k), [[7], [7]]), [[1], [0.5]])
    with pytest.raises(ValueError, match="rate must not be negative"):
        changes(pg.UnitStep(lambda k: -1), [[7]])


@pytest.mark.parametrize("step", [pg.GradientAscent(1), pg.UnitStep(1), pg.Adam(1)])
@pytest.mark.parametrize(
    "kind", [pg.FiniteDifferences, pg.Reinforce, pg.PolicyGradientTheorem, pg.EpisodicNAC]
)
def test_equal_returns_give_a_zero_step(kind, step, theta):
    task = pg.Task(pg.Swimmer(max_torque=0), pg.RhythmicDMP(2), 20)
    assert np.all(pg.learn(task, kind(), step, episodes=48, theta=theta).theta == theta)
