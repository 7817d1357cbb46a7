"""Limits on size, and what happens to memory. Most of this needs a process of its own."""

import re
import sys
from pathlib import Path

import pytest

from pgcore._base import checks

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
PRELUDE = """
import pathlib, resource, threading, numpy as np, scipy.sparse, pgcore as pg, pgcore.gym
from pgcore.tabular import MDP
task, theta, step = pg.tasks.swimmer(), np.ones(12), pg.Adam(1)
def memory(field):
    return 4096 * int(pathlib.Path("/proc/self/statm").read_text().split()[field])
def cap(megabytes):
    resource.setrlimit(resource.RLIMIT_AS, (memory(0) + megabytes * 2**20, -1))
def ones(*shape):
    return np.broadcast_to(np.float32(1), shape)
"""
TOO_LARGE = [
    "task.rollout(theta, 10**9)",
    "task.evaluate(ones(10**9, 12))",
    "pg.NaturalGradient(10**9).estimate(task, theta)",
    "pg.GeneralizedAdvantage(10**7).estimate(task, theta)",
    "pg.Reinforce(96).estimate(pg.tasks.swimmer(32, basis=1, horizon=10**6), np.ones(31))",
    "pg.tasks.swimmer(basis=1000, horizon=10**6)",
    "pg.Task(pg.Pendulum(), pg.MLPGaussian(3, 1, (10**5, 10**5)), 9)",
    "pg.features.Fourier(9, 0, 1)(np.ones(40))",
    "pg.features.Polynomial(3)(np.ones((10**5, 60)))",
    "pg.EpisodicNAC(10**5).estimate(big, np.zeros(big.n_parameters))",
    "pg.NaturalGradient(2, solver='direct').estimate(big, np.zeros(big.n_parameters))",
    "pg.EpisodicNAC(2, 'time').estimate(big, np.zeros(big.n_parameters))",
    "pg.GeneralizedAdvantage(2, features=pg.features.Polynomial(7)).estimate(task, theta)",
    "pg.Learner(task, pg.Reinforce(10**9), step).ask()",
    "pg.compare(task, {'a': (pg.Reinforce(1), step)}, episodes=10**9, trials=10**5)",
    "pg.Episodes(scores=ones(10**3, 10**3, 10**4), rewards=ones(10**3, 10**3))",
    "pg.RhythmicDMP(1000, 1).path(np.zeros(1000), 10**6, dt=0.01)",
    "pg.RhythmicDMP(1, 1000).imitate(np.zeros(10**6), dt=0.01)",
    "pgcore.gym.VectorEnv(pg.GaussianBandit(np.ones(10**5)), 10**6)",
    "MDP(ones(10**5, 10, 10**5), np.ones(10**5))",
    "MDP(scipy.sparse.coo_array((10**10, 10**9)), 1)",
    "MDP.from_grid('.' * 2 * 10**7)",
    "pg.exact(MDP(scipy.sparse.eye_array(10**5), np.ones(10**5)).task(), np.zeros(10**5))",
    "pg.tabular.direct_utility([([10**12], [0], [1])])",
]


def test_the_manual_states_each_limit():
    manual = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")
    stated = {int(n.replace(",", "")) for n in re.findall(r"\| ([\d,]+)(?: GiB)? \|", manual)}
    limits = {n for name, n in vars(checks).items() if name.startswith("MAX_")}
    assert stated == {n // 2**30 or n if n > 10**9 else n for n in limits}


@on_linux
def test_a_job_past_a_limit_is_refused_before_it_takes_memory(python):
    script = f"""{PRELUDE}
big = pg.Task(pg.Pendulum(), pg.MLPGaussian(3, 1, (200, 200)), 2)
cap(400)
for call in {TOO_LARGE}:
    try:
        eval(call)
    except (ValueError, MemoryError) as error:
        if isinstance(error, MemoryError) or not any(x in str(error) for x in ("limit", "be from")):
            print(call, repr(error))
    else:
        print(call, "ran")
"""
    assert python(script) == ""


@on_linux
def test_a_job_within_the_limits_but_past_the_machine_raises_and_does_no_harm(python):
    script = f"""{PRELUDE}
long = pg.tasks.swimmer(horizon=10**6)
before = pg.Reinforce(480).estimate(task, theta, rng=0).gradient
cap(200)
for call in lambda: pg.Reinforce(480).estimate(long, theta), lambda: task.rollout(theta, 10**5):
    try:
        call()
    except MemoryError:
        print((pg.Reinforce(480).estimate(task, theta, rng=0).gradient == before).all())
"""
    assert python(script).split() == ["True", "True"]


@on_linux
def test_a_hundred_thousand_small_calls_leak_neither_memory_nor_threads(python):
    script = f"""{PRELUDE}
short, world = pg.tasks.swimmer(horizon=2), pg.tabular.four_by_three()
policy = pg.MLPSoftmax(2, 2, 2)
scores, env = np.random.default_rng(0).normal(size=(3, 4, 2)), pgcore.gym.Env(pg.Catch())
def fail():
    try:
        pg.tasks.regulator().evaluate([1e200, 1e200])
    except pg.DivergenceError:
        pass
calls = [
    lambda: pg.Reinforce(2).estimate(short, theta).standard_error,
    lambda: pg.EpisodicNAC(20).estimate(short, theta).standard_error,
    lambda: pg.NaturalGradient(2).estimate(short, theta),
    lambda: short.rollout(theta, 2),
    lambda: short.evaluate(theta),
    lambda: short.controller(),
    lambda: policy.act(theta, [1, 1]),
    lambda: pg.Reinforce().from_episodes(pg.Episodes(scores=scores, rewards=scores[..., 0])),
    lambda: (env.reset(), env.step(0)),
    lambda: pg.tabular.passive_adp(world, [1] * 11, episodes=1, discount=0.5),
]
def run(rounds):
    for i in range(rounds):
        for call in calls:
            call()
        if i % 10 == 0:
            fail(), pg.Reinforce(144).estimate(task, theta, workers=3)
    return memory(1), threading.active_count()
(before, _), (after, threads) = run(1000), run(10_000)
print(after - before < 10**6 or after - before, threads <= 8 or threads)
"""
    assert python(script) == "True True"
