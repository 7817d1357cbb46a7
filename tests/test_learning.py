import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg

METHOD = pg.PolicyGradientTheorem(12), pg.GradientAscent(10.0)


def test_the_curve_is_the_noise_free_return_of_each_update(task):
    seen = []
    run = pg.learn(
        task,
        *METHOD,
        episodes=3000 + 11,
        rng=0,
        callback=lambda r: seen.append((r.theta, r.estimate)),
    )
    thetas = np.array([np.zeros(12), *(theta for theta, _ in seen)])
    gradients = np.array([estimate.gradient for _, estimate in seen])
    assert_array_equal(run.episodes, np.arange(0, 3001, 12))
    assert_allclose(run.returns, task.evaluate(thetas), atol=1e-14)
    assert_allclose(thetas[1:], np.clip(thetas[:-1] + 10 * gradients, -4, 4))
    assert_array_equal(run.theta, thetas[-1])
    assert abs(run.theta).max() == 4


def test_bounds_may_differ_by_parameter():
    high = np.linspace(0, 0.1, 12)
    task = pg.Task(pg.Swimmer(), pg.RhythmicDMP(2), 50, bounds=(-0.01, high))
    theta = pg.learn(task, pg.Reinforce(), pg.UnitStep(5), episodes=120, rng=0).theta
    assert np.all((theta >= -0.01) & (theta <= high))
    assert np.any(theta == high)


def test_every_update_and_seed_has_its_own_noise(task, theta):
    seen = []
    for seed in range(3):
        still = pg.GradientAscent(lambda _: 0)
        pg.learn(
            task, pg.Reinforce(1), still, episodes=20, theta=theta, rng=seed,
            callback=lambda run: seen.append(run.estimate.mean_return),
        )  # fmt: skip
    assert len(set(seen)) == 60


def test_a_callback_can_stop_the_run(task):
    run = pg.learn(task, *METHOD, episodes=10**9, rng=0, callback=lambda r: r.returns[-1] > 0.5)
    assert run.returns[-2] <= 0.5 < run.returns[-1]


def test_ctrl_c_keeps_what_was_learned(task):
    def rate(update):
        if update == 30:
            raise KeyboardInterrupt
        return 10.0

    with pytest.warns(UserWarning, match="Interrupted after 30 updates"):
        run = pg.learn(task, METHOD[0], pg.GradientAscent(rate), episodes=1200, rng=0)
    whole = pg.learn(task, *METHOD, episodes=360, rng=0)
    assert run.interrupted
    assert_array_equal(run.theta, whole.theta)
    assert_array_equal(run.returns, whole.returns)


def test_a_divergence_carries_the_run_so_far():
    task = pg.Task(pg.Swimmer(max_torque=1e300), pg.RhythmicDMP(2), 200)
    step = pg.UnitStep(lambda update: 1.0 if update < 3 else 1e9)
    with pytest.raises(pg.DivergenceError, match=r"update 5, rollout 0 diverged at step \d+") as e:
        pg.learn(task, pg.Reinforce(), step, episodes=120, rng=0)
    assert np.isfinite(e.value.run.theta).all()
    assert np.isfinite(e.value.run.returns).tolist() == [True] * 4 + [False]


def test_an_infinite_step_is_not_taken(task, theta):
    class Broken(pg.Step):
        def direction(self, estimate, memory, update):
            return estimate.gradient * np.inf, memory

    with pytest.raises(pg.DivergenceError, match=r"Broken\.direction .* NaN or infinity") as error:
        pg.learn(task, pg.Reinforce(), Broken(1), episodes=12, theta=theta)
    assert_array_equal(error.value.run.theta, theta)


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), (None, False)])
def test_progress_bar(task, capsys, progress, shown):
    pg.learn(task, *METHOD, episodes=120, progress=progress)
    assert ("120/120" in capsys.readouterr().err) == shown


def test_by_default_the_natural_gradient_damps_a_network_and_nothing_else():
    for task, damping in (pg.tasks.pendulum(sigma=2), 0.01 * 200 / 4), (pg.tasks.regulator(), 0):
        theta = task.initial_theta(0)
        default, explicit = (
            pg.NaturalGradient(damping=x).estimate(task, theta, rng=0) for x in (None, damping)
        )
        np.testing.assert_allclose(default.gradient, explicit.gradient)
