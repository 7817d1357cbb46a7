"""Time and peak memory at ten times a usual size, and the time to import. Linux only."""

import subprocess
import sys

import pytest

PRELUDE = """
import pathlib, re, timeit, numpy as np, scipy.sparse, pgcore as pg
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
rng = np.random.default_rng(0)
def estimate(estimator, task):
    theta = task.initial_theta(0) + 0.01
    return lambda: estimator.estimate(task, theta, rng=0).gradient
def network(hidden):
    return pg.Task(pg.Pendulum(), pg.MLPGaussian(3, 1, hidden), 200)
def plan(mdp):
    return lambda: pg.tabular.policy_iteration(mdp)
def random(states):
    places = np.arange(4 * states).repeat(5), rng.integers(states, size=20 * states)
    transitions = scipy.sparse.coo_array((np.full(20 * states, 0.2), places))
    return pg.tabular.MDP(transitions, rng.random((states, 4)), discount=0.99)
def logged(n):
    rewards = [rng.random(5)] * n + [rng.random(5 * n)]
    episodes = pg.Episodes(scores=[r[:, None] for r in rewards], rewards=rewards)
    return lambda: pg.PolicyGradientTheorem(baseline="optimal").from_episodes(episodes)
swimmer, theorem = pg.tasks.swimmer, pg.PolicyGradientTheorem
"""
# The call at k times the usual size.
JOBS = {
    "rollouts": "estimate(theorem(4800 * k), swimmer())",
    "rollouts, eNAC": "estimate(pg.EpisodicNAC(4800 * k), swimmer())",
    "rollouts, kept": "estimate(pg.GeneralizedAdvantage(480 * k), swimmer())",
    "horizon": "estimate(theorem(480), swimmer(horizon=1000 * k))",
    "horizon, kept": "estimate(pg.NaturalGradient(96), swimmer(horizon=1000 * k))",
    "parameters": "estimate(theorem(480), network(64 * k))",
    "parameters, cg": "estimate(pg.NaturalGradient(48), network(64 * k))",
    "updates": "lambda: pg.learn(swimmer(), theorem(), pg.Adam(0.1), episodes=2400 * k, rng=0)",
    "updates, untuned": "lambda: pg.learn(swimmer(), episodes=200 * k, rng=0)",
    "uneven logs": "logged(2000 * k)",
    "states": "plan(random(10_000 * k))",
    "states, corridor": "plan(pg.tabular.MDP.from_grid('.' * 3000 * k + '+'))",
}


def run(script):
    return [float(x) for x in subprocess.check_output([sys.executable, "-c", script]).split()]


@pytest.mark.parametrize("job", JOBS)
def test_ten_times_the_size(job, capsys):
    script = f"""
call, before = {JOBS[job]}, peak()
print(min(timeit.repeat(call, number=1, repeat=4)), (peak() - before) / 1024)
"""
    (short, small), (long, large) = (run(f"{PRELUDE}k = {k}{script}") for k in (1, 10))
    with capsys.disabled():
        print(f"\n{job:18}{long / short:5.1f}× the time; {small:.1f} MB, then {large:.1f} MB")
    assert long < 25 * short
    assert large < 12 * small + 20


def test_import(capsys):
    script = """
import time, numpy, scipy.linalg
start = time.perf_counter()
import pgcore
print(time.perf_counter() - start)
"""
    seconds = min(run(script)[0] for _ in range(5))
    with capsys.disabled():
        print(f"\nimport pgcore adds {1e3 * seconds:.0f} ms to NumPy and scipy.linalg")
    assert seconds < 0.1
