from functools import cache

import numpy as np
import pytest
from peers import control_jax, control_numba

import pgcore as pg

PEERS = {"Numba": control_numba, "JAX": control_jax}
POLICIES = {"linear": (), "16": (16,), "64": (64,), "64x64": (64, 64)}


@cache
def problem(name, hidden):
    """CartPole is half learned, so that its episodes are very uneven."""
    if name == "Pendulum":
        policy = pg.MLPGaussian(3, 1, hidden) if hidden else pg.LinearGaussian(3, 1)
        task = pg.Task(pg.Pendulum(), policy, 200)
        return task, np.random.default_rng(0).normal(0, 0.2, task.n_parameters)
    task = pg.Task(
        pg.CartPole(), pg.MLPSoftmax(4, 2, hidden) if hidden else pg.LinearSoftmax(4, 2), 500
    )
    run = pg.learn(
        task, pg.PolicyGradientTheorem(48), pg.Adam(0.01 if hidden else 0.1), episodes=10**6, rng=0,
        callback=lambda run: run.estimate.mean_return > 120,
    )  # fmt: skip
    return task, run.theta


def check_against_pgcore(peer, hidden, task, theta):
    """On short episodes, since replaying actions on an unstable system amplifies rounding."""
    task, discrete = pg.Task(task.environment, task.policy, 100), task.policy.discrete
    batch = task.rollout(theta, 16, rng=1)
    given = (
        batch.states[:, 0].copy(),
        1.0 * batch.actions if discrete else batch.noise[..., 0].copy(),
    )
    expected = pg.PolicyGradientTheorem(16).estimate(task, theta, rng=1).gradient
    replayed = peer.gradient(
        (discrete, hidden, 100, 0.5), theta, 16, np.random.default_rng(), given
    )
    np.testing.assert_allclose(replayed, expected, atol=1e-7 * abs(expected).max())


def measure_gradient(measure, job, library, task, theta, hidden, rollouts, seeds):
    """One estimate for each seed, by pgcore or by a peer that is first checked against it."""
    estimator, rng = pg.PolicyGradientTheorem(rollouts), np.random.default_rng(1)
    if library == "pgcore":
        measure(
            job,
            library,
            lambda: [estimator.estimate(task, theta, rng=s) for s in seeds],
            len(seeds),
        )
        return
    peer, model = PEERS[library], (task.policy.discrete, hidden, task.horizon, 0.5)
    check_against_pgcore(peer, hidden, task, theta)
    measure(
        job,
        library,
        lambda: [peer.gradient(model, theta, rollouts, rng) for _ in seeds],
        len(seeds),
    )


@pytest.mark.benchmark(min_rounds=2)
@pytest.mark.parametrize("library", ["pgcore", *PEERS])
@pytest.mark.parametrize("rollouts", [5, 16, 1001, 4096])
@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("name", ["Pendulum", "CartPole"])
def test_gradient(measure, name, policy, rollouts, library):
    if rollouts in (5, 1001) and (library == "JAX" or policy.startswith("64")):
        pytest.skip("the odd sizes are for small policies, where Numba is the peer to beat")
    task, theta = problem(name, POLICIES[policy])
    job = f"{name}, {policy}, {rollouts:,} rollouts"
    # Episodes differ in length, so small batches are timed twenty at a time.
    seeds = range(20 if rollouts <= 16 else 1)
    measure_gradient(measure, job, library, task, theta, POLICIES[policy], rollouts, seeds)
