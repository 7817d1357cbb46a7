"""Each size that reaches C, BLAS or LAPACK works at its limit. `.ci/sanitize` runs these too.

Those that need minutes or over 4 GB run only if PGCORE_LARGEST is set.
"""

import os

import formulas
import numba
import numpy as np
import pytest
import scipy.sparse
from formulas import assert_close
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg
import pgcore.gym
from pgcore import features, tabular
from pgcore._base import checks as limit

largest = pytest.mark.skipif("PGCORE_LARGEST" not in os.environ, reason="needs minutes and 20 GB")
WIDTH = limit.MAX_WIDTH


def bandit(outputs, features=1):
    """It has outputs × features parameters, and every feature is 1."""
    ones = (
        pg.features.Polynomial(0)
        if features == 1
        else pg.features.RadialBasis(np.ones(features), 1)
    )
    return pg.Task(
        pg.GaussianBandit(np.ones(outputs)), pg.LinearGaussian(1, outputs, features=ones), 1
    )


@pytest.mark.parametrize("shape", [(26_754,), (30_000,), (46_341,), (WIDTH, 10)])
@pytest.mark.parametrize("kind", [pg.FiniteDifferences, pg.EpisodicNAC])
def test_a_regression_on_very_many_parameters(kind, shape):
    task = bandit(*shape)
    theta = np.zeros(task.n_parameters)
    learner = pg.Learner(task, kind(4), pg.UnitStep(1), rng=0)
    if kind is pg.EpisodicNAC:
        batch = task.rollout(theta, 4, rng=learner._run.key)
        x, y = formulas.gaussian_scores(batch, 0.5)[:, 0], batch.returns
    else:
        x = np.array([request.theta for request in learner.ask()])
        y = task.evaluate(x)
    estimate = kind(4).estimate(task, theta, rng=learner._run.key)
    assert_close(estimate.gradient, formulas.regression(x, y), 1e-8)
    assert np.isinf(estimate.standard_error).all()


@pytest.mark.parametrize(("n", "d"), [(900, 255), (900, 256), (900, 600), (300, 600), (256, 600)])
def test_a_regression_in_several_bands(n, d):
    x, y = np.random.default_rng(0).normal(size=(n, d)), np.random.default_rng(1).normal(size=n)
    assert_close(
        pg.FiniteDifferences().from_perturbations(x, y).gradient, formulas.regression(x, y)
    )


def plain(environment, policy, horizon=2):
    return lambda: pg.Task(environment(), policy(), horizon)


def regulator(n=limit.MAX_REGULATOR):
    return pg.LQR(0.5 * np.eye(n), np.eye(n), 1, 1, 1, start_covariance=1, noise_covariance=1)


@numba.cfunc(pg.NativeEnvironment.STEP)
def last_of_each(constants, t, state, action, random, reward):
    state[WIDTH - 1] += random[2 * WIDTH - 1]
    reward[0] = action[WIDTH - 1] * constants[WIDTH - 1] + state[WIDTH - 1]
    return 0


def native():
    sizes = {"states": WIDTH, "observed": 1, "actions": WIDTH, "step_random": (WIDTH, WIDTH)}
    return pg.NativeEnvironment(last_of_each, constants=np.ones(WIDTH), **sizes)


TASKS = {
    "horizon": plain(lambda: regulator(1), lambda: pg.LinearGaussian(1, 1), limit.MAX_HORIZON),
    "links": lambda: pg.tasks.swimmer(limit.MAX_LINKS, basis=limit.MAX_BASIS, horizon=20),
    "joints": plain(
        lambda: pg.Arm(start=np.zeros(limit.MAX_JOINTS)),
        lambda: pg.DiscreteDMP(limit.MAX_JOINTS, limit.MAX_BASIS),
    ),
    "regulator": plain(regulator, lambda: pg.LinearGaussian(128, 128)),
    "units": plain(pg.Pendulum, lambda: pg.MLPGaussian(3, 1, WIDTH)),
    "layers": plain(pg.Pendulum, lambda: pg.MLPGaussian(3, 1, [170] * limit.MAX_LAYERS)),
    "arms": plain(
        lambda: pg.MultiArmedBandit(np.arange(WIDTH)), lambda: pg.LinearSoftmax(1, WIDTH)
    ),
    "features": lambda: bandit(1, WIDTH),
    "degree": plain(
        lambda: regulator(2),
        lambda: pg.LinearGaussian(2, 2, 1e-3, features=features.Polynomial(limit.MAX_DEGREE)),
        1,
    ),
    "order": plain(
        lambda: regulator(1),
        lambda: pg.LinearGaussian(1, 1, features=features.Fourier(WIDTH - 1, -9, 9)),
    ),
    "states": lambda: tabular.MDP(scipy.sparse.eye_array(WIDTH), np.ones(WIDTH)).task(2),
    "Catch": plain(
        lambda: pg.Catch(limit.MAX_HORIZON, limit.MAX_HORIZON), lambda: pg.LinearSoftmax(3, 3)
    ),
    "native": plain(native, lambda: pg.LinearGaussian(1, WIDTH)),
}


@pytest.mark.parametrize("name", TASKS)
def test_each_way_to_a_gradient_agrees_at_a_limit(name):
    task = TASKS[name]()
    theta, estimator = task.initial_theta(0), pg.PolicyGradientTheorem(2)
    batch = task.rollout(theta, 2, rng=0)
    fused = estimator.estimate(task, theta, rng=0).gradient
    assert_close(estimator.from_episodes(batch).gradient, fused, 1e-7)
    if name not in ("horizon", "degree"):
        assert (
            pg.NaturalGradient(damping=1, iterations=1).from_episodes(batch).gradient @ fused >= 0
        )
    assert task.controller() is not None


def test_the_last_rollouts_of_a_billion(task, theta):
    def returns(first, count):
        rollouts, key = range(limit.MAX_ROLLOUTS)[first:][:count], np.ones(1, np.uint64)
        sampling = pg.simulation.loop.Sampling(True)
        return task.loop.run(sampling, theta[None], key, rollouts, 2)[0].results[0, 0]

    assert_array_equal(returns(-100, 100)[-3:], returns(-3, 3))
    assert len(set(returns(-100, 100))) == 100


def test_the_most_workers_trials_and_copies():
    task, estimator = pg.tasks.swimmer(horizon=20), pg.Reinforce(48 * limit.MAX_WORKERS)
    one, all_of_them = (
        estimator.estimate(task, np.ones(12), rng=0, workers=n) for n in (1, limit.MAX_WORKERS)
    )
    assert_array_equal(one.gradient, all_of_them.gradient)
    options = {"rollouts": [1], "repeats": limit.MAX_TRIALS, "reference": [2, -4], "rng": 0}
    assert (
        pg.diagnose(pg.tasks.gaussian_bandit(), [0, 0], {"": pg.Reinforce()}, **options).bias[""]
        < 0.02
    )
    copies = pgcore.gym.VectorEnv(pg.CartPole(), limit.MAX_COPIES)
    copies.reset(seed=0)
    assert copies.step(np.ones(limit.MAX_COPIES))[1].sum() == limit.MAX_COPIES


@largest
def test_the_largest_fisher_matrix():
    d = int((limit.MAX_BYTES / 40) ** 0.5)
    scores, rewards = np.random.default_rng(0).normal(size=(2, 40, 1, d))
    episodes = pg.Episodes(scores=scores, rewards=rewards[..., 0])
    direct, cg = (
        pg.NaturalGradient(damping=1, solver=x, iterations=99).from_episodes(episodes)
        for x in ("direct", "cg")
    )
    assert_close(direct.gradient, cg.gradient, 1e-6)


@largest
def test_the_largest_critic():
    size = int((limit.MAX_BYTES / 192) ** 0.5)
    critic = features.RadialBasis(np.linspace(-3, 3, size), 1)
    task = pg.Task(regulator(1), pg.LinearGaussian(1, 1), 5)
    assert pg.GeneralizedAdvantage(400, features=critic).estimate(task, [0], rng=0).gradient < 0


@largest
@pytest.mark.parametrize("shape", [(limit.MAX_BYTES // 16 // 9, 8), (536, limit.MAX_PARAMETERS)])
def test_the_largest_regression(shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    estimate = pg.FiniteDifferences().from_perturbations(x, x[:, 0])
    assert_allclose(np.ptp(x[:99] @ estimate.gradient - x[:99, 0]), 0, atol=1e-8)


@largest
def test_the_most_transitions():
    states = int(limit.MAX_TRANSITIONS**0.5)
    mdp = tabular.MDP(np.broadcast_to(1 / states, (states, states)), np.ones(states), discount=0.5)
    assert_allclose(tabular.value_iteration(mdp).values, 2)
    assert_allclose(np.nanmean(tabular.direct_utility(mdp, [0] * states, episodes=9).values), 2)
