import csv

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pgcore as pg
from pgcore.analysis import ready

# Mean and standard deviation over 40 trials of a separate NumPy implementation, to two decimals.
EPISODES = [120, 240, 480, 1200]
PUBLISHED = {
    "Finite differences": [(0.47, 0.08), (0.87, 0.05), (0.93, 0.04), (0.96, 0.03)],
    "Likelihood ratio": [(0.00, 0.00), (0.05, 0.06), (0.81, 0.14), (0.93, 0.03)],
    "Policy gradient theorem": [(0.00, 0.00), (0.03, 0.05), (0.83, 0.08), (0.94, 0.03)],
    "Episodic natural actor-critic": [(0.00, 0.00), (0.03, 0.04), (0.74, 0.16), (0.91, 0.06)],
}
METHOD = pg.Reinforce(), pg.GradientAscent(10)


def test_the_study_agrees_with_the_published_curves(task):
    study = pg.compare(task, ready.SWIMMER, trials=160, episodes=1200, rng=0)
    for name, table in PUBLISHED.items():
        ours = study.returns[name][:, np.searchsorted(study.episodes[name], EPISODES)]
        mean, deviation = np.transpose(table)
        error = np.maximum(deviation, ours.std(axis=0)) * np.sqrt(1 / 40 + 1 / 160)
        assert np.all(abs(ours.mean(axis=0) - mean) < 3 * error + 0.005), name


def test_a_trial_depends_on_nothing_but_the_seed_and_its_index(task):
    many = pg.compare(task, ready.SWIMMER, trials=7, episodes=120, rng=5, workers=3)
    for name, method in ready.SWIMMER.items():
        few = pg.compare(task, {"only": method}, trials=2, episodes=120, rng=5, workers=1)
        assert_array_equal(few.returns["only"], many.returns[name][:2])
        assert_array_equal(pg.learn(task, *method, episodes=120, rng=5).theta, many.theta[name][0])
        assert len(np.unique(many.returns[name][:, -1])) == 7


def test_sweep(task):
    methods = pg.sweep("PGT", pg.PolicyGradientTheorem(), pg.GradientAscent, [0.1, 10])
    study = pg.compare(task, methods, episodes=600, rng=0)
    assert list(study.returns) == ["PGT, rate 0.1", "PGT, rate 10"]
    slow, fast = (returns[:, -1].mean() for returns in study.returns.values())
    assert slow < 0.01 < 0.8 < fast


def test_the_plot_shows_the_mean_in_its_confidence_band(task):
    study = pg.compare(task, {"a": METHOD}, episodes=480, rng=0)
    ax, last = study.plot(), study.returns["a"][:, -1]
    assert_allclose(ax.lines[0].get_ydata(), study.returns["a"].mean(axis=0))
    x, y = ax.collections[0].get_paths()[0].vertices.T
    low, high = (edge[-1] for edge in study.band("a"))
    assert_allclose([y[x == 480].min(), y[x == 480].max()], [low, high])
    student = stats.t.interval(0.95, 9, last.mean(), stats.sem(last))
    assert student[0] - 0.1 < low <= student[0] + 1e-12 < student[1] - 1e-12 <= high


def test_names_stay_text(task, tmp_path):
    names = ["=1+1", "_hidden", r"$\frac$", 'a, "b"\nc', "σ = ½"]
    study = pg.compare(task, dict.fromkeys(names, METHOD), trials=1, episodes=12, rng=0)
    ax = study.plot()
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names

    study.to_csv(tmp_path / "curves.csv")
    with open(tmp_path / "curves.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["method"] for row in rows[::2]] == ["'=1+1", *names[1:]]
    assert [float(row["return"]) for row in rows[:2]] == study.returns["=1+1"][0].tolist()
