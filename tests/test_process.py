"""Builds, threads, signals and imports, most of which need a process of their own."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import pgcore as pg
from pgcore._kernels import BUILD, SUPPORTED_BUILDS

KERNEL_TESTS = ["test_swimmer.py", "test_noise.py", "test_estimators.py", "test_divergence.py"]
KERNEL_TESTS += ["test_policies.py", "test_environments.py", "test_episodes_that_end.py"]
KERNEL_TESTS += ["test_traced_numbers.py"]


@pytest.mark.parametrize("build", [build for build in SUPPORTED_BUILDS if build != BUILD])
def test_the_kernel_tests_pass_on_the_other_builds(build, python):
    files = [str(Path(__file__).with_name(name)) for name in KERNEL_TESTS]
    script = f"""
import pytest, pgcore._kernels.rollout as kernel
assert "{build}" in kernel.__file__
raise SystemExit(pytest.main(["-q", "-p", "no:cacheprovider", "-k", "not agrees", *{files}]))
"""
    assert "passed" in python(script, PGCORE_CPU=build)


def test_an_unknown_build_is_refused():
    command, environment = (
        [sys.executable, "-c", "import pgcore"],
        os.environ | {"PGCORE_CPU": "z80"},
    )
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "PGCORE_CPU must be one of baseline" in done.stderr


def test_import_changes_nothing_global(python):
    script = """
import sys, threading, numpy as np
state = lambda: (np.geterr(), np.random.get_state()[1].tolist(), sys.float_info.min / 4 * 2)
before = state()
import pgcore as pg
assert threading.active_count() == 1
pg.learn(pg.tasks.swimmer(), episodes=48)
print(state() == before, before[2] > 0, "matplotlib" in sys.modules)
"""
    assert python(script) == "True True False"


def test_a_thread_that_outlives_the_main_one_can_estimate(python):
    script = """
import threading, pgcore as pg
def late():
    threading.main_thread().join()
    print(pg.Reinforce(2000).estimate(pg.tasks.swimmer(), [1] * 12, workers=2).episodes)
threading.Thread(target=late).start()
"""
    assert python(script) == "2000"


def test_a_forked_child_can_use_threads(python):
    script = """
import os, threading, pgcore as pg
call = lambda: pg.Reinforce(2000).estimate(pg.tasks.swimmer(), [1] * 12, rng=0, workers=3).gradient
before = call()
if os.fork() == 0:
    os._exit(0 if (call() == before).all() and threading.active_count() > 1 else 1)
print(os.wait()[1])
"""
    assert python(script) == "0"


LONG_CALLS = [
    "pg.Reinforce(10**9).estimate(task, [1] * 12)",
    "pg.tasks.swimmer(32, horizon=10**6).evaluate([[0] * 186] * 2000)",
    "pg.compare(task, dict.fromkeys('abc', (pg.Reinforce(), pg.Adam(1))), episodes=10**7)",
    "pg.diagnose(task, [1] * 12, {'a': pg.Reinforce()}, rollouts=10**7, reference=[1] * 12)",
    "wide.act(np.ones(wide.n_parameters), np.ones((2 * 10**7, 1)))",
    "pg.FiniteDifferences().from_perturbations(np.eye(9000, 8000), np.arange(9000))",
    "pg.NaturalGradient(solver='direct').from_episodes(logged)",
    "pg.tabular.direct_utility(endless, [0], episodes=10**9)",
    "pg.tabular.learn(endless, pg.tabular.MonteCarloControl(), episodes=10**9)",
]


def test_ctrl_c_stops_each_long_call(python):
    """Each call would outlast the fixture's time limit."""
    script = f"""
import os, signal, threading, warnings, numpy as np, pgcore as pg
warnings.filterwarnings("error", "Interrupted")
signal.signal(signal.SIGINT, signal.default_int_handler)
task, wide = pg.tasks.swimmer(), pg.MLPGaussian(1, 1, (900, 900))
endless, ones = pg.tabular.MDP([[[1]]], [1], discount=0.99), np.ones((30, 10**5, 1))
logged = pg.Episodes.gaussian(noise=ones.repeat(9, 2), features=np.ones((10**5, 250)), sigma=1,
                              rewards=ones[..., 0])
for call in {LONG_CALLS}:
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        eval("lambda: " + call)()
    except (KeyboardInterrupt, UserWarning):  # the warning comes with what was learned
        print(task.evaluate([0] * 12))
"""
    # Freed memory is overwritten, so a thread that still reads a dropped task would crash.
    assert python(script, PYTHONMALLOC="debug").split() == ["0.0"] * len(LONG_CALLS)


@pytest.mark.parametrize(
    ("task", "estimator"),
    [
        (pg.tasks.swimmer(), pg.EpisodicNAC(300)),
        (pg.tasks.cart_pole(), pg.NaturalGradient(300, pg.ValueBaseline())),
        (pg.tabular.four_by_three().task(50), pg.Reinforce(300)),
        (pg.Task("CartPole-v1", pg.LinearSoftmax(4, 2), 20), pg.GeneralizedAdvantage(5)),
    ],
)
def test_one_task_serves_several_threads(task, estimator):
    def gradient(seed):
        return estimator.estimate(task, [0.1] * task.n_parameters, rng=seed).gradient

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(gradient, range(16))), list(map(gradient, range(16))))


def test_an_environment_that_runs_its_own_task_is_refused_rather_than_left_waiting():
    task = pg.Task.from_function(lambda x: task.evaluate(x) if x[0] else 3.0, 1)
    with pytest.raises(RuntimeError, match="must not run a task on itself"):
        task.evaluate([1])
    assert task.evaluate([0]) == 3
