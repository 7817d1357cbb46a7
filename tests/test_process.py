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


@pytest.mark.parametrize(
    "call",
    [
        "pg.Reinforce(10**9).estimate(task, [1] * 12)",
        "pg.tasks.swimmer(32, horizon=10**6).evaluate([[0] * 186] * 2000)",
        "pg.compare(task, dict.fromkeys('abc', (pg.Reinforce(), pg.Adam(1))), episodes=10**7)",
    ],
)
def test_ctrl_c_stops_a_long_call(python, call):
    """Each call would outlast the fixture's time limit."""
    script = f"""
import os, signal, threading, pgcore as pg
signal.signal(signal.SIGINT, signal.default_int_handler)
task = pg.tasks.swimmer()
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {call}
except KeyboardInterrupt:
    print(task.evaluate([0] * 12))
"""
    assert python(script) == "0.0"


def test_one_task_serves_several_threads(task, theta):
    def gradient(seed):
        return pg.EpisodicNAC(300).estimate(task, theta, rng=seed).gradient

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(gradient, range(16))), list(map(gradient, range(16))))
