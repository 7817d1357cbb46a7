import time
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg
from pgcore import tabular

CART, REGULATOR = pg.tasks.cart_pole(), pg.tasks.regulator()


@pytest.mark.parametrize("kind", [pg.Reinforce, pg.EpisodicNAC, pg.GeneralizedAdvantage])
def test_the_figures_are_those_of_each_update(kind):
    seen, started = [], time.perf_counter()
    run = pg.learn(
        CART,
        kind(10),
        pg.Adam(0.01),
        episodes=2000,
        rng=0,
        callback=lambda x: seen.append(x.estimate),
    )
    log = pd.DataFrame(run.log)
    assert log["update"].tolist() == list(range(1, 201))
    assert_array_equal(log.episodes, run.episodes[1:])
    assert_array_equal(log.evaluation, run.returns[1:])
    assert_allclose(log["return"], [x.mean_return for x in seen])
    assert_allclose(log.steps, 10 * log["return"].cumsum())  # each step earns 1
    assert_allclose(log.gradient_norm, [np.linalg.norm(x.gradient) for x in seen])
    assert log.seconds.is_monotonic_increasing
    assert 0 < log.seconds.iloc[-1] < time.perf_counter() - started


def test_kl_sigma_and_radius():
    task = pg.Task(REGULATOR.environment, pg.LinearGaussian(2, 1, learn_sigma=True), 10)
    thetas = [np.zeros(3)]
    method = pg.NaturalGradient(4000), pg.KLStep(0.01)
    log = pg.learn(
        task, *method, episodes=12000, rng=0, callback=lambda x: thetas.append(x.theta)
    ).log
    assert_allclose(log["sigma"], [task.policy.sigmas(x)[0] for x in thetas[:-1]])
    exact = [(b - a) @ pg.exact(task, a).fisher @ (b - a) / 2 for a, b in pairwise(thetas)]
    assert_allclose(log["kl"], exact, rtol=0.1)
    assert np.isnan(
        pg.learn(task, pg.EpisodicNAC(), pg.Adam(0.1), episodes=48, rng=0).log["kl"]
    ).all()
    assert pg.learn(task, pg.PGPE(4, 0.2), pg.Adam(0.1), episodes=4).log["sigma"] == [0.2]
    assert 0 < np.nanmedian(pg.learn(task, episodes=40, rng=0).log["kl"]) < 1.5
    assert (pg.learn(pg.tasks.swimmer(), episodes=20, rng=0).log["radius"] > 0).all()


def test_a_tabular_method_counts_its_steps():
    task = tabular.MDP.from_grid("S..G", step_reward=-1).task(horizon=10**4)
    for method in tabular.MonteCarloControl(), tabular.ActiveADP():
        log = pg.learn(task, method, episodes=300, rng=0).log
        assert_allclose(log["steps"], -100 * log["return"].cumsum(), rtol=1e-5)


def test_a_resumed_run_keeps_its_log(tmp_path):
    for episodes in 8, 40:
        run = pg.learn(REGULATOR, episodes=episodes, rng=0, save=tmp_path / "run", resume=True)
    resumed, whole = (pd.DataFrame(x.log) for x in (run, pg.learn(REGULATOR, episodes=40, rng=0)))
    pd.testing.assert_frame_equal(resumed.drop(columns="seconds"), whole.drop(columns="seconds"))
    assert resumed.seconds.is_monotonic_increasing


def test_a_study_has_one_table_for_methods_with_different_figures():
    task, method = pg.tasks.swimmer(horizon=20), (pg.Reinforce(8), pg.Adam(0.1))
    study = pg.compare(task, {"=a": method, "b": None}, episodes=16, trials=3, rng=0)
    log = pd.DataFrame(study.log)
    assert log.groupby("method").size().to_dict() == {"=a": 6, "b": 12}
    assert (log.radius.isna() == (log.method == "=a")).all()
    assert_array_equal(log[log.method == "b"].evaluation, study.returns["b"][:, 1:].ravel())


def test_a_run_plots_any_column():
    run = pg.learn(REGULATOR, pg.Reinforce(), pg.Adam(0.1), episodes=60, rng=0)
    assert_array_equal(run.plot().lines[0].get_xydata().T, [run.episodes, run.returns])
    drawn = run.plot(x="steps", y="gradient_norm").lines[0].get_xydata().T
    assert_array_equal(drawn, [run.log["steps"], run.log["gradient_norm"]])
    with pytest.raises(ValueError, match=r"y must be one of .*gradient_norm"):
        run.plot(y="radius")
    plt.close("all")
