import numpy as np
import pytest
from formulas import assert_close
from numpy.testing import assert_allclose
from scipy import special, stats

import pgcore as pg

PLAIN = [
    kind(baseline=baseline)
    for kind in (pg.Reinforce, pg.PolicyGradientTheorem)
    for baseline in ("mean", None, "optimal", pg.ValueBaseline())
]
NATURAL = [
    pg.EpisodicNAC(),
    pg.EpisodicNAC(baseline="time"),
    pg.EpisodicNAC(baseline=pg.features.Polynomial(2)),
    pg.NaturalGradient(),
    pg.NaturalGradient(baseline=pg.ValueBaseline()),
    pg.NaturalGradient(solver="cg", iterations=20),
]


def sized(estimator, rollouts):
    return type(estimator)(
        rollouts, **{k: v for k, v in vars(estimator).items() if k != "rollouts"}
    )


def regulator(seed, discount, sigma=(0.7, 1.0)):
    rng = np.random.default_rng(seed)
    a, b, q = rng.normal(size=(3, 2, 2)) * 0.4
    plant = pg.LQR(
        a, b, q @ q.T + np.eye(2), 0.5, [1, -1], start_covariance=0.3, noise_covariance=0.1
    )
    policy = pg.LinearGaussian(2, 2, sigma, learn_sigma=seed % 2 == 1)
    return pg.Task(plant, policy, 4, discount=discount), rng.normal(0, 0.4, policy.n_parameters)


def gaussian_bandit():
    theta = np.array([0.0, -1.0])
    return pg.tasks.gaussian_bandit(), theta, -2 * (theta - [1, -2]), np.eye(2) / 0.25


def multi_armed_bandit():
    means, theta = np.array([1.0, -1, 0.5]), np.array([0.3, 0, -0.5])
    task = pg.Task(pg.MultiArmedBandit(means, 0.5), pg.LinearSoftmax(1, 3), 1)
    p = special.softmax(theta)
    return task, theta, p * (means - p @ means), np.diag(p) - np.outer(p, p)


def with_truth(task, theta):
    truth = pg.exact(task, theta)
    return task, theta, truth.gradient, truth.fisher


PROBLEMS = {
    "gaussian bandit": gaussian_bandit(),
    "multi-armed bandit": multi_armed_bandit(),
    "regulator": with_truth(*regulator(0, 1.0)),
    "discounted regulator": with_truth(*regulator(1, 0.8)),
}


def target(estimator, gradient, fisher):
    return np.linalg.pinv(fisher, 1e-12) @ gradient if estimator.natural else gradient


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("estimator", PLAIN + NATURAL, ids=repr)
def test_the_mean_is_the_exact_gradient(estimator, problem):
    task, theta, *truth = PROBLEMS[problem]
    expected = target(estimator, *truth)
    pilot = sized(estimator, 5000).estimate(task, theta, rng=0)
    # Enough rollouts that a bias of 2% would put some entry 6 standard errors away.
    rollouts = int(5000 * (6 / np.max(0.02 * abs(expected) / pilot.standard_error)) ** 2)
    estimate = sized(estimator, max(rollouts, 20_000)).estimate(task, theta, rng=1)
    assert np.all(abs(estimate.gradient - expected) < 4 * estimate.standard_error)


@pytest.mark.parametrize("estimator", PLAIN, ids=repr)
def test_baselines_add_no_bias_to_tiny_batches(estimator):
    task, theta, *_ = PROBLEMS["discounted regulator"]
    repeats = 100_000 if estimator.baseline in ("mean", None) else 1500
    diagnosis = pg.diagnose(task, theta, {"": estimator}, rollouts=[3], repeats=repeats, rng=0)
    assert diagnosis.bias[""] < 2.5 * diagnosis.chance_bias[""]


@pytest.mark.parametrize("problem", ["gaussian bandit", "discounted regulator"])
@pytest.mark.parametrize("estimator", PLAIN + NATURAL, ids=repr)
def test_standard_errors_cover_the_truth_as_often_as_they_claim(estimator, problem):
    task, theta, *truth = PROBLEMS[problem]
    repeats = 40 if getattr(estimator, "solver", None) == "cg" else 300
    estimates = [sized(estimator, 1000).estimate(task, theta, rng=seed) for seed in range(repeats)]
    covered = [
        abs(e.gradient - target(estimator, *truth)) < 1.96 * e.standard_error for e in estimates
    ]
    assert np.mean(covered) == pytest.approx(0.95, abs=3 * np.sqrt(0.05 * 0.95 / repeats))


def test_finite_differences_converge_in_a_random_environment():
    task, theta = regulator(1, 0.8)
    quiet = pg.exact(*regulator(1, 0.8, sigma=1e-9)).gradient
    estimates = [pg.FiniteDifferences(2001, 1e-3).estimate(task, theta, rng=s) for s in range(300)]
    gradients = np.array([estimate.gradient for estimate in estimates])[:, :4]
    errors = np.array([estimate.standard_error for estimate in estimates])[:, :4]
    assert np.all(abs(gradients.mean(axis=0) - quiet[:4]) < 4 * stats.sem(gradients))
    assert np.mean(abs(gradients - quiet[:4]) < 1.96 * errors) == pytest.approx(0.95, abs=0.03)
    assert_close(
        pg.FiniteDifferences(200_000, 1e-3).estimate(task, theta, rng=0).gradient, quiet, 0.02
    )


@pytest.mark.parametrize("discount", [1, 0.8])
def test_the_closed_forms_agree_with_simulation_and_with_each_other(discount):
    task, theta = regulator(3, discount)
    truth, batch = pg.exact(task, theta), task.rollout(theta, 200_000, rng=0)
    assert abs(truth.value - batch.returns.mean()) < 4 * stats.sem(batch.returns)
    values = [[pg.exact(task, theta + s * h).value for s in (1, -1)] for h in 1e-6 * np.eye(6)]
    assert_close(truth.gradient, np.subtract(*np.transpose(values)) / 2e-6, 1e-8)
    whitened = batch.noise / task.policy.sigmas(theta)
    by_w = np.einsum("ntj,ntk->ntjk", whitened / task.policy.sigmas(theta), batch.states)
    scores = np.dstack([by_w.reshape(200_000, 4, 4), whitened**2 - 1]).sum(axis=1)
    assert_close(scores.T @ scores / 200_000, truth.fisher, 0.02)


@pytest.mark.parametrize("discount", [1, 0.9])
def test_the_riccati_gain_is_stationary(discount):
    plant = pg.tasks.regulator().environment
    task = pg.Task(plant, pg.LinearGaussian(2, 1, 1e-6), 400, discount=discount)
    assert_allclose(pg.exact(task, plant.optimal_gain(discount).ravel()).gradient, 0, atol=1e-8)


@pytest.mark.parametrize("estimator", NATURAL, ids=repr)
def test_a_kl_step_has_its_size(estimator):
    task, theta, _, fisher = PROBLEMS["regulator"]
    run = pg.learn(
        task, sized(estimator, 20_000), pg.KLStep(0.02), episodes=20_000, theta=theta, rng=0
    )
    assert (run.theta - theta) @ fisher @ (run.theta - theta) / 2 == pytest.approx(0.02, rel=0.08)


@pytest.mark.parametrize("estimator", NATURAL, ids=repr)
def test_equal_returns_give_no_kl_step(estimator):
    task = pg.Task(pg.MultiArmedBandit([0.1] * 3, 0), pg.LinearSoftmax(1, 3), 1)
    assert not pg.learn(task, estimator, pg.KLStep(0.1), episodes=96, rng=0).theta.any()


def test_a_kl_step_refuses_a_plain_gradient():
    with pytest.raises(ValueError, match="KLStep needs the Fisher matrix"):
        pg.learn(pg.tasks.regulator(), pg.Reinforce(), pg.KLStep(0.1), episodes=96)


def test_the_diagnosis_measures_bias_variance_and_angle():
    """For the textbook estimate on the Gaussian bandit, the variance is known: (μ − c) = 1 gives
    ((μ − c)⁴ / σ² + 14 (μ − c)² + 15 σ²) / n."""
    task = pg.Task(pg.GaussianBandit(0), pg.LinearGaussian(1, 1, 0.5), 1)
    options = {"rollouts": [10, 100], "repeats": 4000, "rng": 0}
    result = pg.diagnose(task, [1], {"a": pg.Reinforce(baseline=None)}, reference=[-4], **options)
    assert_allclose(result.bias["a"], 0.5, atol=0.02)
    assert_allclose(result.variance["a"], 21.75 / 16 / np.array([10, 100]), rtol=0.1)
    assert result.angle["a"][0] > result.angle["a"][1] == 0
    assert len(result.plot().axes) == 3
    assert "By chance" in repr(result)


def test_better_baselines_have_less_variance():
    baselines = {"none": None, "mean": "mean", "value": pg.ValueBaseline()}
    estimators = {name: pg.PolicyGradientTheorem(baseline=b) for name, b in baselines.items()}
    result = pg.diagnose(pg.tasks.regulator(), [0, 0], estimators, rollouts=[100], rng=0)
    assert result.variance["none"] > 1.3 * result.variance["mean"] > 4 * result.variance["value"]


def test_one_reference_cannot_serve_plain_and_natural_gradients(tmp_path):
    task, estimators = pg.tasks.regulator(), {"=a": pg.Reinforce(), "b": pg.EpisodicNAC()}
    truth, options = pg.exact(task, [0, 0]), {"rollouts": [20], "repeats": 9, "rng": 0}
    with pytest.raises(ValueError, match="reference must be a dict"):
        pg.diagnose(task, [0, 0], estimators, reference=truth.gradient, **options)
    reference = {"=a": truth.gradient, "b": truth.natural_gradient}
    given = pg.diagnose(task, [0, 0], estimators, reference=reference, **options)
    assert repr(given) == repr(pg.diagnose(task, [0, 0], estimators, **options))

    keys = np.random.default_rng(0).integers(2**64, size=9, dtype=np.uint64)
    errors = [
        pg.Reinforce(20).estimate(task, [0, 0], rng=k).gradient - truth.gradient for k in keys
    ]
    given.to_csv(tmp_path / "table.csv")
    name, _, *numbers = (tmp_path / "table.csv").read_text().splitlines()[1].split(",")
    assert name == "'=a"
    assert_allclose(float(numbers[3]), np.linalg.norm(errors) / 3 / np.linalg.norm(truth.gradient))
