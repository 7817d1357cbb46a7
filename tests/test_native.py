import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from formulas import assert_close
from numpy.testing import assert_allclose

import pgcore as pg

Native = pg.NativeEnvironment
POLICY, THETA = pg.LinearGaussian(2, 1), [0.5, 0.1]
OPTIONS = {
    "states": 2,
    "actions": 1,
    "constants": [0.1],
    "reset_random": (1, 0),
    "step_random": (0, 1),
}
SOURCE = (Path(__file__).parents[1] / "examples" / "c_environment.c").read_text()


@numba.cfunc(Native.RESET)
def reset(constants, state, random):
    state[0] = 2 * random[0] - 1
    return 0


@numba.cfunc(Native.STEP)
def step(constants, t, state, action, random, reward):
    state[1] += constants[0] * action[0] + 0.02 * random[0]
    state[0] += constants[0] * state[1]
    reward[0] = 1 - state[0] ** 2 - 0.01 * action[0] ** 2
    return -7 if state[0] < -5 else abs(state[0]) > 2


@numba.cfunc(Native.RESET_BLOCK)
def reset_block(constants, count, stride, state, random):
    for i in range(count):
        state[i] = 2 * random[i] - 1
    return 0


@numba.cfunc(Native.STEP_BLOCK)
def step_block(constants, t, count, stride, state, action, random, reward, ended):
    for i in range(count):
        state[stride + i] += constants[0] * action[i] + 0.02 * random[i]
        state[i] += constants[0] * state[stride + i]
        reward[i], ended[i] = 1 - state[i] ** 2 - 0.01 * action[i] ** 2, abs(state[i]) > 2
    return 0


def compiled(folder, source=SOURCE):
    (folder / "cart.c").write_text(source)
    flags = ["-shared", "-fPIC", "-std=c99", "-Wall", "-Werror", f"-I{pg.get_include()}"]
    subprocess.run(["cc", *flags, "cart.c", "-o", "cart.so"], cwd=folder, check=True)
    return ctypes.c_int.in_dll(ctypes.CDLL(folder / "cart.so"), "cart")


def estimate(environment, rollouts=500, theta=THETA):
    return pg.PolicyGradientTheorem(rollouts).estimate(
        pg.Task(environment, POLICY, 40), theta, rng=0
    )


def test_one_at_a_time_follows_its_equations():
    batch = pg.Task(Native(step, reset, **OPTIONS), POLICY, 40).rollout(THETA, 300, rng=0)
    taken = np.arange(1, 40) < batch.lengths[:, None]
    before, after, actions = (
        batch.states[:, :-1][taken],
        batch.states[:, 1:][taken],
        batch.actions[:, :-1][taken],
    )
    assert_allclose(after[:, 0], before[:, 0] + 0.1 * after[:, 1])
    assert np.std(after[:, 1] - before[:, 1] - 0.1 * actions[:, 0]) == pytest.approx(0.02, rel=0.05)
    assert np.all(batch.terminated == (abs(batch.final_states[:, 0]) > 2))
    assert 0 < batch.terminated.mean() < 1


def test_a_block_and_a_c_table_agree_with_it(tmp_path):
    expected = estimate(Native(step, reset, **OPTIONS)).gradient
    assert_close(
        estimate(Native(step_block, reset_block, block=True, **OPTIONS)).gradient, expected, 1e-12
    )
    assert_close(estimate(Native.from_table(compiled(tmp_path))).gradient, expected, 1e-12)


@pytest.mark.parametrize(
    "kind", [pg.Reinforce, pg.PolicyGradientTheorem, pg.EpisodicNAC, pg.FiniteDifferences]
)
def test_a_native_regulator_gives_the_built_in_estimate(kind):
    @numba.cfunc(Native.STEP)
    def regulate(constants, t, state, action, random, reward):
        state[0] += t == 0
        reward[0] = -(state[0] ** 2 + action[0] ** 2)
        state[0] = 0.9 * state[0] + 0.1 * action[0]
        return 0

    plants = Native(regulate, states=1, actions=1, terminates=False), pg.LQR(0.9, 0.1, 1, 1, 1)
    ours, theirs = (
        kind(48).estimate(pg.Task(x, pg.RhythmicDMP(1, dt=0.1), 20), np.ones(6), rng=0)
        for x in plants
    )
    assert_close(ours.gradient, theirs.gradient, 1e-12)


def test_cython_can_use_the_installed_declarations(tmp_path, python):
    (tmp_path / "mine.pyx").write_text("""
from pgcore_api cimport PG_TERMINATED, pg_step_one

cdef api int step(const double* constants, Py_ssize_t t, double* state, const double* action,
                  const double* random, double* reward) noexcept nogil:
    reward[0] = -(action[0] - 3) ** 2
    state[0] = 1
    return PG_TERMINATED if t == 1 else 0

cdef pg_step_one* checked = step
""")
    environment = os.environ | {
        "CFLAGS": f"-O0 -I{pg.get_include()}",
        "PYTHONPATH": pg.get_include(),
    }
    command = [sys.executable, "-m", "Cython.Build.Cythonize", "-i", "mine.pyx"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True)
    script = """
import mine, pgcore as pg
environment = pg.NativeEnvironment(mine.__pyx_capi__["step"], states=1, actions=1)
print(pg.Task(environment, pg.LinearGaussian(1, 1), 9).evaluate([1]))
"""
    assert python(script, PYTHONPATH=str(tmp_path)) == "-13.0"


def test_a_failure_names_its_status_step_and_rollout():
    with pytest.raises(RuntimeError, match=r"status -7 at step 0 of rollout \d"):
        estimate(Native(step, reset, **OPTIONS), theta=[1e4, 0])
    for functions, block in ((step, reset), False), ((step_block, reset_block), True):
        with pytest.raises(ValueError, match="terminates is False"):
            estimate(Native(*functions, terminates=False, block=block, **OPTIONS))


def test_wrong_tables_and_functions_are_refused(tmp_path):
    with pytest.raises(ValueError, match="table has version 99, but this pgcore needs 1"):
        Native.from_table(compiled(tmp_path, SOURCE.replace("= PG_VERSION", "= 99")))
    for message, call in [
        ("must take 9 arguments", lambda: Native(step, block=True, **OPTIONS)),
        ("reset must take 3 arguments", lambda: Native(step, step, **OPTIONS)),
        (
            "with the types",
            lambda: Native(ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_float] * 6)(print), **OPTIONS),
        ),
        ("step must be a cfunc", lambda: Native(print, **OPTIONS)),
        ("step must be a cfunc", lambda: Native(step.address, **OPTIONS)),
        ("table must be a capsule", lambda: Native.from_table(1234)),
        ("table must not be NULL", lambda: Native.from_table(ctypes.c_void_p())),
        ("either actions", lambda: Native(step, states=2)),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
