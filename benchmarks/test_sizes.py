"""The swimmer at odd sizes and through each call, against Numba, which is its fastest peer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from peers import estimators_numpy, swimmer_numba
from peers.swimmer_numpy import Model

import pgcore as pg

both = pytest.mark.parametrize("library", ["pgcore", "Numba"])
SHAPES = [{}, *({"links": n} for n in (4, 7, 13, 32)), {"horizon": 1}, {"horizon": 10_000}]
SHAPES += [{"basis": 3}, {"basis": 50}]
ESTIMATORS = {
    "episodic_nac": pg.EpisodicNAC,
    "natural_gradient": pg.NaturalGradient,
    "optimal_baseline": lambda n: pg.PolicyGradientTheorem(n, "optimal"),
    "time_variant_nac": lambda n: pg.EpisodicNAC(n, "time"),
    "generalized_advantage": pg.GeneralizedAdvantage,
    "value_baseline": lambda n: pg.PolicyGradientTheorem(n, pg.ValueBaseline()),
}


def problem(**shape):
    task, rng = pg.tasks.swimmer(**shape), np.random.default_rng(0)
    return task, Model(**shape), rng.uniform(-2, 2, task.n_parameters), rng


@both
@pytest.mark.parametrize("rollouts", [1, 5, 1001])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_estimate(measure, shape, rollouts, library):
    (task, model, theta, rng), estimator = problem(**shape), pg.PolicyGradientTheorem(rollouts)
    calls = {
        "pgcore": lambda: estimator.estimate(task, theta, rng=1),
        "Numba": lambda: swimmer_numba.gradient(model, theta, rollouts, rng),
    }
    sizes = "".join(f", {name} {size:,}" for name, size in shape.items())
    measure(f"estimate, {rollouts:,} rollouts{sizes}", library, calls[library])
    few = min(rollouts, 101)
    noise = np.ascontiguousarray(task.rollout(theta, few, rng=1).noise.transpose(1, 2, 0))
    expected = pg.PolicyGradientTheorem(few).estimate(task, theta, rng=1).gradient
    assert_allclose(swimmer_numba.gradient(model, theta, few, rng, noise), expected, atol=1e-7)


@both
@pytest.mark.parametrize("n", [1, 5, 1001])
def test_evaluate(measure, n, library):
    task, model, _, rng = problem()
    thetas = rng.uniform(-2, 2, (n, 12))
    calls = {
        "pgcore": lambda: task.evaluate(thetas),
        "Numba": lambda: swimmer_numba.evaluate(model, thetas),
    }
    assert_allclose(measure(f"evaluate, {n:,} θ", library, calls[library]), task.evaluate(thetas))


@both
@pytest.mark.parametrize("n", [1, 5, 1001])
def test_rollout(measure, n, library):
    task, model, theta, rng = problem()
    calls = {
        "pgcore": lambda: task.rollout(theta, n, rng=1),
        "Numba": lambda: swimmer_numba.record(model, theta, n, rng),
    }
    measure(f"rollout, {n:,}", library, calls[library])
    quiet = task.rollout(theta, explore=False)
    tracks = swimmer_numba.record(Model(sigma=0.0), theta, 1, rng)[2]
    assert_allclose(tracks, np.dstack([quiet.observations, quiet.actions]), atol=1e-10)


@both
@pytest.mark.parametrize("n", [37, 1001])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_other_estimators(measure, name, n, library):
    """Numba simulates, one step further for the final state, and NumPy does the algebra."""
    (task, model, theta, rng), estimator = problem(), ESTIMATORS[name](n)
    formula, phi, critic = getattr(estimators_numpy, name), model.features(), "val" in name
    critic, longer = critic or "advantage" in name, Model(horizon=201)

    def theirs():
        rewards, noise, tracks = swimmer_numba.record(longer, theta, n, rng, critic)
        return formula(phi, 4 * noise[:, :-1], rewards[:, :-1], tracks[..., :10])

    calls = {"pgcore": lambda: estimator.estimate(task, theta, rng=1), "Numba": theirs}
    measure(f"{name.replace('_', ' ')}, {n:,} rollouts", library, calls[library])
    batch, expected = task.rollout(theta, n, rng=1), calls["pgcore"]().gradient
    states = np.hstack([batch.states, batch.final_states[:, None]])[..., :10]
    replayed = formula(phi, 4 * batch.noise, batch.rewards, states)
    assert_allclose(replayed, expected, atol=1e-6 * abs(expected).max())


@both
@pytest.mark.parametrize("rollouts", [5, 1001])
def test_learn(measure, rollouts, library):
    (task, model, start, rng), step = problem(), pg.GradientAscent(10.0)
    estimator = pg.PolicyGradientTheorem(rollouts)

    def ours():
        return pg.learn(task, estimator, step, episodes=100 * rollouts, theta=start, rng=0).returns

    def theirs():
        path = [start]
        for _ in range(100):
            gradient = swimmer_numba.gradient(model, path[-1], rollouts, rng)
            path.append(np.minimum(np.maximum(path[-1] + 10 * gradient, -4), 4))
        return swimmer_numba.evaluate(model, np.array(path))

    job = f"learn, 100 updates of {rollouts:,}"
    assert measure(job, library, ours if library == "pgcore" else theirs)[-1] > 0.6
