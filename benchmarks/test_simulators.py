"""Users' simulators: against experts' Numba and JAX, against the built-in ones, and compiling."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import simulators
import test_control
from peers import simulators_jax, simulators_numba

import pgcore as pg

PEERS = {"Numba": simulators_numba, "JAX": simulators_jax}
HORIZON, SIGMA = 100, 0.5


@pytest.mark.parametrize("library", ["pgcore", *PEERS])
@pytest.mark.parametrize("rollouts", [48, 4800])
@pytest.mark.parametrize("step", simulators.SIZES, ids=lambda step: step.__name__)
def test_gradient(measure, step, rollouts, library):
    states, actions = simulators.SIZES[step]
    task = pg.Task(simulators.near_zero(step), pg.LinearGaussian(states, actions, SIGMA), HORIZON)
    theta, rng = np.full(states * actions, -0.01), np.random.default_rng(1)
    job, estimator = f"{step.__name__}, {rollouts:,} rollouts", pg.PolicyGradientTheorem(rollouts)
    if library == "pgcore":
        measure(job, library, lambda: estimator.estimate(task, theta, rng=0))
        return
    peer, model = PEERS[library], (step.__name__, states, actions, HORIZON, SIGMA)
    batch = task.rollout(theta, 48, rng=1)
    expected = pg.PolicyGradientTheorem(48).estimate(task, theta, rng=1).gradient
    replayed = peer.gradient(model, theta, 48, rng, (batch.states[:, 0].copy(), batch.noise.copy()))
    np.testing.assert_allclose(replayed, expected, atol=1e-7 * abs(expected).max())
    measure(job, library, lambda: peer.gradient(model, theta, rollouts, rng))


@pytest.mark.parametrize("library", ["pgcore", *PEERS])
@pytest.mark.parametrize("rollouts", [48, 4800])
def test_gradient_with_early_ends(measure, rollouts, library):
    built_in, theta = test_control.problem("CartPole", ())
    task = pg.Task(simulators.cart_pole(), built_in.policy, 500)
    job = f"cart_pole, {rollouts:,} rollouts"
    seeds = range(20 if rollouts == 48 else 1)  # episodes differ in length
    test_control.measure_gradient(measure, job, library, task, theta, (), rollouts, seeds)


@pytest.mark.parametrize("library", ["pgcore", "built-in"])
@pytest.mark.parametrize("rollouts", [48, 4800])
@pytest.mark.parametrize("name", ["CartPole", "Pendulum", "Swimmer"])
def test_twin(measure, name, rollouts, library):
    task, theta = (
        (pg.tasks.swimmer(), np.ones(12)) if name == "Swimmer" else test_control.problem(name, ())
    )
    if library == "pgcore":
        twin = {"CartPole": simulators.cart_pole, "Pendulum": simulators.pendulum}
        task = pg.Task(twin.get(name, simulators.swimmer)(), task.policy, task.horizon)
    estimator = pg.PolicyGradientTheorem(rollouts)
    measure(
        f"{name} in NumPy, {rollouts:,} rollouts",
        library,
        lambda: estimator.estimate(task, theta, rng=0),
    )


def pid(gains, x, integral):
    wanted = -gains[0] * x[1] - gains[1] * x[2] + integral
    torque = np.clip(wanted, -2, 2)
    return torque, integral - gains[2] * x[1] + 0.1 * (torque - wanted)


def quadratic(x):
    return [1, *x, *(x[i] * x[j] for i in range(3) for j in range(i, 3))]


LINEAR = pg.LinearGaussian(3, 1)
PARTS = {  # on Pendulum: the user's environment and policy, and the nearest built-in policy
    "a linear law": (pg.Pendulum(), pg.ControlLaw(np.dot, np.zeros(3)), LINEAR),
    "a PID": (pg.Pendulum(), pg.ControlLaw(pid, np.zeros(3), memory=0.0), LINEAR),
    "features": (
        pg.Pendulum(),
        pg.LinearGaussian(3, 1, features=quadratic),
        pg.LinearGaussian(3, 1, features=pg.features.Polynomial(2)),
    ),
    "a reward": (pg.WithReward(pg.Pendulum(), lambda x, u: x[0] - 0.1 * u @ u), LINEAR, LINEAR),
}


@pytest.mark.parametrize("library", ["pgcore", "built-in"])
@pytest.mark.parametrize(
    "estimator", [pg.Reinforce(48), pg.Reinforce(4800), pg.NaturalGradient(1001)], ids=repr
)
@pytest.mark.parametrize("part", PARTS)
def test_part(measure, part, estimator, library):
    environment, own, twin = PARTS[part]
    task = (
        pg.Task(environment, own, 200) if library == "pgcore" else pg.Task(pg.Pendulum(), twin, 200)
    )
    theta = np.full(task.n_parameters, 0.1)
    job = f"{part}, {type(estimator).__name__}, {estimator.rollouts:,} rollouts"
    measure(job, library, lambda: estimator.estimate(task, theta, rng=0))


@pytest.mark.benchmark(min_rounds=2)
@pytest.mark.parametrize("library", ["pgcore", "Python"])
def test_without_compiling(measure, library):
    task = pg.Task(simulators.pendulum(compile=library == "pgcore"), LINEAR, 200)
    measure(
        "compile=False, 48 rollouts",
        library,
        lambda: pg.Reinforce(48).estimate(task, np.zeros(3), rng=0),
    )


FIRST_GRADIENT = """
import time, numpy as np, pgcore as pg, simulators

def step(x, u):
    for _ in range({calls}):
        x, reward = simulators.{name}(x, u)
    return x, reward

states, actions = simulators.SIZES[simulators.{name}]
start = time.perf_counter()
simulator = pg.Simulator(step, lambda rng: rng.normal(0, 0.1, states), actions=actions)
task = pg.Task(simulator, pg.LinearGaussian(states, actions), 20)
pg.PolicyGradientTheorem(48).estimate(task, np.zeros(task.n_parameters), rng=0)
print(simulator.operations, "operations:", round(time.perf_counter() - start, 2), "s")
"""


@pytest.mark.parametrize(
    ("name", "calls"),
    [("quadrotor", 2), ("two_links", 2), ("quadrotor", 75), ("two_links", 50), ("rope", 4)],
)
def test_time_to_the_first_gradient(tmp_path, capsys, name, calls):
    """In a new process, so that importing LLVM counts."""
    (script := tmp_path / "first.py").write_text(FIRST_GRADIENT.format(name=name, calls=calls))
    launch = f"import runpy; runpy.run_path({str(script)!r})"
    printed = subprocess.check_output(
        [sys.executable, "-c", launch], cwd=Path(__file__).parent, text=True
    )
    with capsys.disabled():
        print(f"\n{name} {calls} times, {printed}", end="")
    assert "operations" in printed
