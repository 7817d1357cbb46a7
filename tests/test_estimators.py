from concurrent.futures import ThreadPoolExecutor

import formulas
import numpy as np
import pytest
from formulas import assert_close
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from peers import swimmer_numpy as twin

import pgcore as pg
from pgcore._base.compute import Compute
from pgcore._base.seeds import one_key
from pgcore.estimators.summaries import Average, Regression

ALL = [pg.FiniteDifferences, pg.Reinforce, pg.PolicyGradientTheorem, pg.EpisodicNAC, pg.PGPE]
TERMS = {pg.Reinforce: formulas.reinforce_terms, pg.PolicyGradientTheorem: formulas.theorem_terms}


@pytest.mark.parametrize("kind", TERMS)
@given(
    rollouts=st.sampled_from([1, 2, 7, 12, 13, 47, 48, 49, 95, 96, 150]),
    links=st.integers(2, 5),
    basis=st.integers(1, 14),
    horizon=st.integers(1, 70),
    discount=st.sampled_from([1, 0.9, 0]),
    baseline=st.sampled_from(["mean", None]),
)
def test_likelihood_ratio_formula(kind, rollouts, links, basis, horizon, discount, baseline):
    policy = pg.RhythmicDMP(links - 1, basis, sigma=0.3)
    task = pg.Task(pg.Swimmer(links), policy, horizon, discount=discount)
    theta = np.random.default_rng(0).uniform(-3, 3, task.n_parameters)
    batch = task.rollout(theta, rollouts, rng=4)
    terms = TERMS[kind](formulas.gaussian_scores(batch, 0.3), batch.rewards, discount, baseline)

    estimate = kind(rollouts, baseline=baseline).estimate(task, theta, rng=4)
    assert_close(estimate.gradient, terms.mean(axis=0))
    assert estimate.mean_return == pytest.approx(batch.returns.mean())
    assert (estimate.episodes, estimate.rank) == (rollouts, None)
    if rollouts > 1:
        assert_close(estimate.standard_error, terms.std(axis=0, ddof=1) / np.sqrt(rollouts))


@pytest.mark.parametrize("rollouts", [2, 5, 7, 13, 14, 24, 200])
@pytest.mark.parametrize("kind", [pg.EpisodicNAC, pg.FiniteDifferences])
def test_regression_formula(task, theta, kind, rollouts):
    estimator = kind(rollouts)
    if kind is pg.EpisodicNAC:
        batch = task.rollout(theta, rollouts, rng=4)
        x, y = formulas.gaussian_scores(batch, 0.5).sum(axis=1), batch.returns
    else:
        x = perturbations(estimator, task, theta)
        y = twin.rewards(twin.Model(), theta + x, np.zeros((200, 2, rollouts))).sum(axis=0)

    estimate = estimator.estimate(task, theta, rng=4)
    assert_close(estimate.gradient, formulas.regression(x, y))
    assert estimate.rank == min(rollouts - 1, 12)
    if rollouts <= 13:
        assert np.all(estimate.standard_error == np.inf)
    else:
        assert_close(estimate.standard_error, formulas.jackknife(x, y), 1e-7)


def perturbations(estimator, task, theta):
    sampling, rollouts = estimator._sampling(task), range(estimator.rollouts)
    return task.loop.run(sampling, theta[None], one_key(4), rollouts, 1)[0].results[0, :-1].T


def test_perturbations_are_white_and_apart_from_the_action_noise(theta):
    task = pg.Task(pg.Swimmer(), pg.RhythmicDMP(2), 1)
    x = perturbations(pg.FiniteDifferences(20000, sigma=3), task, theta) / 3
    both = np.column_stack([x, task.rollout(theta, 20000, rng=4).noise[:, 0] / 0.5])
    assert_allclose(both.T @ both / 20000, np.eye(14), atol=0.04)


def test_batches_of_many_slabs_equal_their_formulas(theta):
    task, n = pg.tasks.swimmer(horizon=3, basis=2), 30011
    batch = task.rollout(theta[:4], n, rng=1)
    scores = formulas.gaussian_scores(batch, 0.5)
    terms = formulas.theorem_terms(scores, batch.rewards)
    estimate = pg.PolicyGradientTheorem(n).estimate(task, theta[:4], rng=1)
    assert_close(estimate.gradient, terms.mean(axis=0))
    assert_close(estimate.standard_error, terms.std(axis=0, ddof=1) / np.sqrt(n))

    whole = Regression.of(np.vstack([scores.sum(axis=1).T, batch.returns]).copy()).estimate()
    estimate = pg.EpisodicNAC(n).estimate(task, theta[:4], rng=1)
    assert_close(estimate.gradient, formulas.regression(scores.sum(axis=1), batch.returns), 1e-8)
    assert_allclose(estimate.standard_error, whole.standard_error, rtol=0.02)


@pytest.mark.parametrize(("kind", "rollouts"), [(pg.Reinforce, 400_000), (ALL[2], 300_000)])
def test_agrees_with_differences_of_the_noisy_objective(task, theta, kind, rollouts):
    def noisy(point):
        return task.rollout(point, 2000, rng=9).returns

    slopes = np.array([(noisy(theta + h) - noisy(theta - h)) / 2e-4 for h in 1e-4 * np.eye(12)])
    exact, exact_error = slopes.mean(axis=1), slopes.std(axis=1) / np.sqrt(2000)
    estimate = kind(rollouts).estimate(task, theta, rng=0)
    error = np.hypot(estimate.standard_error, exact_error)
    assert np.all(abs(estimate.gradient - exact) < 4 * error)
    assert np.linalg.norm(0.02 * exact / error) > 6  # so a bias of 2% would show


def test_small_finite_differences_give_the_noise_free_gradient(task, theta):
    steps = 1e-5 * np.eye(12)
    exact = (task.evaluate(theta + steps) - task.evaluate(theta - steps)) / 2e-5
    assert_close(pg.FiniteDifferences(24, 1e-6).estimate(task, theta, rng=0).gradient, exact, 1e-4)


@pytest.mark.parametrize("kind", ALL)
def test_standard_errors_match_the_spread_of_repeats(kind, theta):
    task = pg.tasks.swimmer(horizon=100)
    repeats = [kind(480).estimate(task, theta, rng=seed) for seed in range(600)]
    spread = np.std([repeat.gradient for repeat in repeats], axis=0)
    assert_allclose(np.mean([r.standard_error for r in repeats], axis=0), spread, rtol=0.15)


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("rollouts", [13, 1001, 20000])
def test_any_number_of_workers_gives_the_same_bits(task, theta, kind, rollouts):
    first, *others = (kind(rollouts).estimate(task, theta, rng=3, workers=w) for w in (1, 2, 7, -1))
    for other in others:
        assert_array_equal(other.gradient, first.gradient)
        assert_array_equal(other.standard_error, first.standard_error)


@pytest.mark.parametrize("kind", TERMS)
def test_one_episode_gives_the_plain_estimate(task, theta, kind):
    estimate = kind(1).estimate(task, theta, rng=0)
    assert np.all(estimate.gradient != 0)
    assert_array_equal(estimate.gradient, kind(1, None).estimate(task, theta, rng=0).gradient)
    assert np.all(estimate.standard_error == np.inf)


@pytest.mark.parametrize("kind", [pg.EpisodicNAC, pg.FiniteDifferences])
def test_regressions_refuse_one_episode(kind):
    with pytest.raises(ValueError, match="rollouts must be from 2"):
        kind(1)


@pytest.mark.parametrize("kind", ALL[1:4])
def test_zero_sigma_suggests_finite_differences(kind, theta):
    task = pg.tasks.swimmer(sigma=0)
    with pytest.raises(ValueError, match=r"sigma.*finite differences"):
        kind().estimate(task, theta)
    assert pg.FiniteDifferences().estimate(task, theta).rank == 12


def test_identical_columns_share_their_weight():
    x = np.random.default_rng(0).normal(size=(2, 30))
    estimate = Regression.of(np.array([x[0], x[0], x[1], 4 * x[0] - x[1] + 9])).estimate()
    assert_allclose(estimate.gradient, [2, 2, -1])
    assert estimate.rank == 2


@pytest.mark.parametrize("summary", [Average, Regression])
@given(st.integers(1, 60), st.integers(2, 400), st.integers(2, 400))
def test_merging_equals_summarising_at_once(summary, d, first, second):
    columns = np.random.default_rng(0).normal(5, 1, size=(d + 1, first + second))
    merged = summary.of(columns[:, :first].copy()).merge(summary.of(columns[:, first:].copy()))
    assert_close(merged.estimate().gradient, summary.of(columns).estimate().gradient, 1e-8)


@pytest.mark.parametrize("rollouts", [1, 5, 100])
def test_pgpe_formula(theta, rollouts):
    task, estimator = pg.Task(pg.Swimmer(), pg.RhythmicDMP(2), 200), pg.PGPE(rollouts, sigma=0.3)
    x = perturbations(estimator, task, theta)
    terms = x * formulas.leave_one_out(task.evaluate(theta + x), rollouts)[:, None] / 0.09
    assert_close(estimator.estimate(task, theta, rng=4).gradient, terms.mean(axis=0))


def test_pgpe_is_unbiased_with_fewer_episodes_than_parameters():
    task = pg.Task(pg.GaussianBandit(np.arange(6), noise=1), pg.LinearGaussian(1, 6), 1)
    options = {"rollouts": [3], "repeats": 100_000, "reference": 2.0 * np.arange(6), "rng": 0}
    diagnosis = pg.diagnose(task, np.zeros(6), {"": pg.PGPE()}, **options)
    assert diagnosis.bias[""] < 2 * diagnosis.chance_bias[""] < 0.02


@pytest.mark.parametrize("kind", [pg.Reinforce, pg.PolicyGradientTheorem, pg.FiniteDifferences])
@pytest.mark.parametrize("rollouts", [5, 48, 100, 3072, 3121, 3200])
def test_a_large_job_gives_the_bits_of_its_small_pieces(kind, rollouts):
    """Large jobs run in wider blocks than an executor's pieces, or a lone small estimate."""
    task, estimator = pg.tasks.swimmer(horizon=9), kind(rollouts)
    count = 1 + 3100 // rollouts * (rollouts < 3000)
    thetas, keys = np.random.default_rng(0).normal(size=(count, 12)), np.arange(count, dtype="u8")
    together = estimator.estimating(task)(thetas, keys, Compute(2))
    with ThreadPoolExecutor(1) as pool:
        for i in 0, count // 2, count - 1:
            alone = estimator.estimate(task, thetas[i], rng=i, executor=pool)
            assert_array_equal(together[i].gradient, alone.gradient)
