"""No method hands out parameters outside the bounds, and the estimators stay right there."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg

LOW, HIGH, SLOPE = (
    np.array([0.1, -1e-3, 2, -5]),
    np.array([0.7, 1e-3, 2, np.inf]),
    np.array([1, -2, 3, -4]),
)
METHODS = {
    "differences": (pg.FiniteDifferences(8), pg.UnitStep(1)),
    "PGPE": (pg.PGPE(8), pg.Adam(1)),
    "REINFORCE": (pg.Reinforce(8), pg.Adam(1)),
    "natural": (pg.NaturalGradient(8), pg.KLStep(1)),
    "default": (),
}


def guarded(theta):
    assert np.all((theta >= LOW) & (theta <= HIGH))
    return theta @ SLOPE


TASK = pg.Task.from_function(guarded, 4, bounds=(LOW, HIGH))


@pytest.mark.parametrize("name", METHODS)
def test_learning_and_asking_stay_within_the_bounds(name):
    run = pg.learn(TASK, *METHODS[name], episodes=160, rng=0)
    learner = pg.Learner(TASK, *METHODS[name], rng=0)
    while learner.updates < 3:
        for request in learner.ask():
            guarded(request.theta + request.noise[0])
            learner.tell(request, [guarded(request.act([1]))])
        learner.update()
    same = pg.learn(TASK, *METHODS[name], episodes=learner.episodes[-1], rng=0)
    assert_allclose(learner.theta, same.theta, atol=1e-9)
    assert guarded(run.theta) > guarded(TASK.initial_theta()) + 10


def test_the_default_stays_within_them_beyond_a_thousand_parameters():
    largest = []
    task = pg.Task.from_function(lambda x: largest.append(abs(x).max()) or x[0], 1001)
    pg.learn(replace(task, bounds=(-0.05, 0.05)), episodes=48, rng=0)
    assert max(largest) == 0.05


@pytest.mark.parametrize("theta", [[0.1, 0, 2, -5], [0.7, 1e-3, 2, 0], [0.4, 0, 2, -4.9]])
def test_the_slope_is_right_at_a_bound(theta):
    free = SLOPE * (LOW < HIGH)
    assert_allclose(pg.FiniteDifferences(30).estimate(TASK, theta, rng=0).gradient, free, atol=1e-9)
    estimate = pg.PGPE(20_000).estimate(TASK, theta, rng=0)
    assert np.all(abs(estimate.gradient - free) <= 4 * estimate.standard_error)
    assert estimate.standard_error[[0, 3]].max() < 0.1


def test_differences_regress_on_the_parameters_that_a_device_really_took():
    learner = pg.Learner(pg.Task.from_function(sum, 4), *METHODS["differences"], rng=0)
    for request in learner.ask():
        request.theta = request.theta.round(1)
        learner.tell(request, request.theta @ SLOPE)
    assert_allclose(learner.update().gradient, SLOPE)


@pytest.mark.parametrize(
    "call",
    [
        lambda task: pg.learn(task, episodes=8, theta=[50]),
        lambda task: pg.Learner(task, *METHODS["REINFORCE"], theta=[50]),
        lambda task: pg.compare(task, {"a": None}, episodes=8, theta=[50]),
        lambda task: pg.Reinforce().estimate(task, [50]),
        lambda task: pg.diagnose(task, [50], {"a": pg.PGPE()}, reference=[1]),
    ],
)
def test_a_start_outside_is_refused(call):
    with pytest.raises(ValueError, match=r"theta\[0\] is 50.0, outside \[-1.0, 1.0\]"):
        call(pg.Task.from_function(lambda x: pytest.fail("it ran"), 1, bounds=(-1, 1)))


@pytest.mark.parametrize(
    "pairs", [[[0, 1], [5, 10]], [(0, 1), (5, 10)], np.array([[0, 1], [5, 10]])]
)
def test_only_a_tuple_means_low_and_high(pairs):
    with pytest.raises(ValueError, match="not a pair for each parameter"):
        pg.Task.from_function(sum, 2, bounds=pairs)
    for bounds in tuple(zip(*pairs, strict=True)), scipy.optimize.Bounds([0, 5], [1, 10]):
        task = pg.Task.from_function(sum, 2, bounds=bounds)
        assert_array_equal(task.clip([[-99, -99], [99, 99]]), [[0, 5], [1, 10]])
