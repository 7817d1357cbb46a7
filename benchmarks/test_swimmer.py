import subprocess
import sys

import numpy as np
import pytest
from peers import swimmer_jax, swimmer_numba, swimmer_numpy
from peers.study import study

import pgcore as pg
from pgcore.analysis import ready

PEERS = {"Numba": swimmer_numba, "JAX": swimmer_jax, "NumPy": swimmer_numpy}
SIZES = [(3, 24), (3, 4800), (3, 48000), (8, 2400)]


def problem(links):
    task = pg.tasks.swimmer(links)
    return task, np.random.default_rng(0).uniform(-2, 2, task.n_parameters)


@pytest.mark.parametrize("library", ["pgcore", *PEERS])
@pytest.mark.parametrize(("links", "rollouts"), SIZES)
def test_gradient(measure, links, rollouts, library):
    (task, theta), rng = problem(links), np.random.default_rng(1)
    job = f"{links} links, {rollouts:,} rollouts"
    if library == "pgcore":
        estimator = pg.PolicyGradientTheorem(rollouts)
        measure(job, library, lambda: estimator.estimate(task, theta, rng=1).standard_error)
        return
    peer, model, few = PEERS[library], swimmer_numpy.Model(links), min(rollouts, 96)
    noise = np.ascontiguousarray(task.rollout(theta, few, rng=1).noise.transpose(1, 2, 0))
    expected = pg.PolicyGradientTheorem(few).estimate(task, theta, rng=1).gradient
    np.testing.assert_allclose(peer.gradient(model, theta, few, rng, noise), expected, atol=1e-10)

    gradient = measure(job, library, lambda: peer.gradient(model, theta, rollouts, rng))
    ours = pg.PolicyGradientTheorem(rollouts).estimate(task, theta, rng=1)
    assert np.all(abs(gradient - ours.gradient) < 8 * ours.standard_error)


@pytest.mark.parametrize("name", ["pgcore", "Reinforce", "eNAC", "FD"])
@pytest.mark.parametrize(("links", "rollouts"), SIZES)
def test_other_estimators(measure, links, rollouts, name):
    kinds = {"Reinforce": pg.Reinforce, "eNAC": pg.EpisodicNAC, "FD": pg.FiniteDifferences}
    (task, theta), estimator = problem(links), kinds.get(name, pg.PolicyGradientTheorem)(rollouts)
    job = f"estimators, {links} links, {rollouts:,} rollouts"
    errors = measure(job, name, lambda: estimator.estimate(task, theta, rng=1).standard_error)
    assert np.isfinite(errors).all()


@pytest.mark.benchmark(min_rounds=2)
@pytest.mark.parametrize("library", ["pgcore", *PEERS])
def test_study(measure, library):
    task, rng = pg.tasks.swimmer(), np.random.default_rng(0)

    def run():
        if library == "pgcore":
            return pg.compare(task, ready.SWIMMER, episodes=1200, rng=rng).returns.values()
        return study(PEERS[library], swimmer_numpy.Model(), rng)

    assert all(curves[:, -1].mean() > 0.8 for curves in measure("the whole study", library, run))


@pytest.mark.parametrize("estimator", ["PolicyGradientTheorem", "EpisodicNAC"])
def test_memory_of_a_million_rollouts(estimator, capsys):
    script = f"""
import re, pathlib, pgcore as pg
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
before = peak()
pg.{estimator}(10**6).estimate(pg.tasks.swimmer(), [1] * 12)
print((peak() - before) / 1024)
"""
    megabytes = float(subprocess.check_output([sys.executable, "-c", script]))
    with capsys.disabled():
        print(f"\n{estimator}, a million rollouts: {megabytes:.1f} MB beyond the import")
    assert megabytes < 50
