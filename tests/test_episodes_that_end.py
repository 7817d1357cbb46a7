"""CartPole, whose episodes end at very different times."""

import formulas
import numpy as np
import pytest
from formulas import assert_close
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg

THETA = np.array([0, 0, 0, 0, 0, 0, 12, 1.5])


def cart_pole(horizon=120, discount=1.0):
    return pg.Task(pg.CartPole(), pg.LinearSoftmax(4, 2), horizon, discount=discount)


@given(
    st.sampled_from([1, 2, 17, 48, 191, 192, 383, 600]),
    st.sampled_from([1, 0.97]),
    st.sampled_from(["mean", None]),
    st.integers(0, 99),
)
def test_one_pass_estimators_equal_their_formulas(rollouts, discount, baseline, seed):
    task = cart_pole(discount=discount)
    batch = task.rollout(THETA, rollouts, rng=seed)
    scores = formulas.gaussian_scores(batch)
    assert_allclose(batch.returns, formulas.to_go(batch.rewards, discount)[:, 0])
    for kind, formula in [
        (pg.Reinforce, formulas.reinforce_terms),
        (pg.PolicyGradientTheorem, formulas.theorem_terms),
    ]:
        terms = formula(scores, batch.rewards, discount, baseline, group=192)
        estimate = kind(rollouts, baseline).estimate(task, THETA, rng=seed)
        assert_close(estimate.gradient, terms.mean(axis=0))
        if rollouts > 1:
            assert_close(estimate.standard_error, terms.std(axis=0, ddof=1) / rollouts**0.5)
    if rollouts > 1:
        estimate = pg.EpisodicNAC(rollouts).estimate(task, THETA, rng=seed)
        assert_close(
            estimate.gradient, formulas.regression(scores.sum(axis=1), batch.returns), 1e-7
        )


def test_an_episode_does_not_depend_on_its_neighbours():
    many, few = cart_pole().rollout(THETA, 500, rng=0), cart_pole().rollout(THETA, 7, rng=0)
    assert many.lengths.min() < 20
    assert 0 < many.terminated.mean() < 1
    assert_array_equal(many.states[:7], few.states)
    assert_array_equal(many.returns, many.lengths)
    past_the_end = np.arange(120) >= many.lengths[:, None]
    assert not any(x[past_the_end].any() for x in (many.states, many.noise, many.features))


def test_a_time_limit_only_cuts_episodes_short():
    long, short = (
        cart_pole(120).rollout(THETA, 300, rng=0),
        cart_pole(30).rollout(THETA, 300, rng=0),
    )
    assert_array_equal(short.states, long.states[:, :30])
    assert_array_equal(short.terminated, long.lengths <= 30)


@pytest.mark.parametrize("kind", [pg.Reinforce, pg.PolicyGradientTheorem, pg.GeneralizedAdvantage])
def test_a_reward_of_one_per_step_still_gives_a_gradient(kind):
    task, zero = cart_pole(), np.zeros(8)
    gradient = kind(2000).estimate(task, zero, rng=0).gradient
    better = task.rollout(gradient / np.linalg.norm(gradient), 2000, rng=1)
    assert better.lengths.mean() > 1.2 * task.rollout(zero, 2000, rng=1).lengths.mean()


@pytest.fixture
def batch():
    return cart_pole(discount=0.98).rollout(THETA, 37, rng=5)


def estimate(estimator):
    return estimator.estimate(cart_pole(discount=0.98), THETA, rng=5).gradient


def test_optimal_baselines_equal_their_formulas(batch):
    def optimal(scores, returns):
        terms = []
        for i in range(len(scores)):
            squares = np.delete(scores, i, axis=0) ** 2
            total = (squares * np.delete(returns, i, axis=0)).sum(axis=0)
            terms.append(scores[i] * (returns[i] - total / (squares.sum(axis=0) + 1e-300)))
        return np.mean(terms, axis=0)

    scores, to_go = formulas.gaussian_scores(batch), formulas.to_go(batch.rewards, 0.98)
    assert_close(estimate(pg.Reinforce(37, "optimal")), optimal(scores.sum(axis=1), to_go[:, :1]))
    expected = optimal(scores, to_go[..., None]).sum(axis=0)
    assert_close(estimate(pg.PolicyGradientTheorem(37, "optimal")), expected, 1e-7)


def test_the_time_variant_baseline_equals_the_published_algorithm(batch):
    """Peters and Schaal (2008), for one action's preferences, since the other's mirror them."""
    scores, n = formulas.gaussian_scores(batch)[..., 4:], len(batch)
    so_far, rewards = scores.cumsum(axis=1), batch.rewards * 0.98 ** np.arange(120)
    fisher = np.einsum("nti,ntj->ij", so_far, scores) / n
    gradient = np.einsum("nti,nt->i", so_far, rewards) / n
    system = np.block([[fisher, so_far.mean(axis=0).T], [scores.mean(axis=0), np.eye(120)]])
    expected = np.linalg.solve(system, np.append(gradient, rewards.mean(axis=0)))[:4]
    assert_close(estimate(pg.EpisodicNAC(37, "time"))[4:], expected / 2, 1e-8)


def test_start_features_join_the_regression(batch):
    x = np.hstack([formulas.gaussian_scores(batch).sum(axis=1), batch.states[:, 0]])
    estimator = pg.EpisodicNAC(37, pg.features.Polynomial(1))
    assert_close(estimate(estimator), formulas.regression(x, batch.returns)[:8], 1e-8)
    assert estimator.estimate(batch.task, THETA).rank == 4


@pytest.mark.parametrize("decay", [0, 0.9, 1])
def test_generalized_advantages_bootstrap_at_a_time_limit_and_not_at_an_end(batch, decay):
    """With a constant critic, V = Σ G / Σ (1 − γ^steps left, if cut short) over the other folds."""
    left = np.maximum(batch.lengths[:, None] - np.arange(120), 0)
    to_go, cut = (1 - 0.98**left) / 0.02, ~batch.terminated
    coverage = (left > 0) * (1 - cut[:, None] * 0.98**left)
    folds = np.argsort(np.argsort(-batch.lengths, kind="stable")) % 8
    assert 0 < cut.mean() < 1
    expected = 0
    for i, scores in enumerate(formulas.gaussian_scores(batch)):
        value = to_go[folds != folds[i]].sum() / coverage[folds != folds[i]].sum()
        advantage, following = 0, value * cut[i]
        for t in reversed(range(batch.lengths[i])):
            advantage, following = 1 + 0.98 * following - value + 0.98 * decay * advantage, value
            expected += scores[t] * advantage / 37
    estimator = pg.GeneralizedAdvantage(37, trace_decay=decay, features=pg.features.Polynomial(0))
    assert_close(estimate(estimator), expected, 1e-4)


@pytest.mark.parametrize(
    "estimator",
    [
        pg.FiniteDifferences(1001),
        pg.PolicyGradientTheorem(1001),
        pg.PolicyGradientTheorem(1001, "optimal"),
        pg.PolicyGradientTheorem(1001, pg.ValueBaseline()),
        pg.GeneralizedAdvantage(1001),
        pg.NaturalGradient(1001, solver="cg", damping=0.1),
        pg.EpisodicNAC(1001, "time"),
    ],
    ids=repr,
)
def test_any_number_of_workers_gives_the_same_bits(estimator):
    task = pg.Task(pg.CartPole(), pg.MLPSoftmax(4, 2, 5), 100)
    theta = np.random.default_rng(0).normal(size=task.n_parameters)
    one, three = (estimator.estimate(task, theta, rng=0, workers=w) for w in (1, 3))
    assert_array_equal(one.gradient, three.gradient)


def test_a_far_horizon_is_no_reason_to_refuse_short_episodes():
    near, far = (pg.Task(pg.Catch(), pg.LinearSoftmax(3, 3), steps) for steps in (9, 50_000))
    estimates = [pg.NaturalGradient(4000).estimate(x, np.zeros(9), rng=0) for x in (near, far)]
    assert_allclose(*(estimate.gradient for estimate in estimates))
