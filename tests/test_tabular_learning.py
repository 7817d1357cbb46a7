import pickle

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pgcore as pg
from pgcore import tabular
from pgcore.tabular import MDP, Episode

WORLD, GAME = tabular.four_by_three(), tabular.blackjack()
BEST = tabular.value_iteration(WORLD)
LEARNERS = [tabular.direct_utility, tabular.monte_carlo_q, tabular.passive_adp]
CONTROLS = [tabular.MonteCarloControl(), tabular.ActiveADP()]


def endless():
    rng = np.random.default_rng(0)
    return MDP(rng.dirichlet(np.ones(5), (5, 2)), rng.normal(1, 1, (5, 2, 5)), discount=0.8)


@pytest.mark.parametrize("learner", LEARNERS)
def test_passive_learners_converge(learner):
    soft = tabular.epsilon_greedy(WORLD.q_values(BEST.values), 0.5)
    for mdp, policy, episodes in (WORLD, soft, 10**6), (endless(), np.full((5, 2), 0.5), 30_000):
        table, exact = (
            learner(mdp, policy, episodes=episodes, rng=0),
            tabular.evaluate_policy(mdp, policy),
        )
        assert_allclose(table.values, exact, atol=0.03)
        assert table.q is None or np.allclose(table.q, mdp.q_values(exact), atol=0.04)
        assert_array_equal(
            table.values, learner(mdp, policy, episodes=episodes, rng=0, workers=1).values
        )


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_time_limit_in_gymnasium_is_no_end(learner):
    env, policy = (
        gymnasium.make("FrozenLake-v1", max_episode_steps=25),
        [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0],
    )
    exact = tabular.evaluate_policy(MDP.from_gymnasium(env), policy)
    assert learner(env, policy, episodes=1500, rng=0).values[0] == pytest.approx(exact[0], abs=0.06)


def test_blackjack_is_gymnasiums():
    policy = tabular.policy_iteration(GAME).policy
    table = tabular.direct_utility(
        gymnasium.make("Blackjack-v1", sab=False), policy, episodes=30_000, rng=0
    )
    seen, exact = table.visits > 30, tabular.evaluate_policy(GAME, policy)
    assert (
        np.mean((table.values - exact)[seen] ** 2 * table.visits[seen]) < 1
    )  # returns vary by under 1
    ours = tabular.direct_utility(GAME, policy, episodes=3 * 10**6, rng=0).visits[seen]
    assert (
        stats.chisquare(table.visits[seen], ours * table.visits[seen].sum() / ours.sum()).pvalue
        > 1e-3
    )


def test_recorded_episodes_by_hand():
    episodes = [([0, 0, 3], [1, 0, 0], [1, 2, 4]), Episode([3], [1], [8])]
    first, every = (
        tabular.direct_utility(episodes, first_visit=x, discount=0.5) for x in (True, False)
    )
    assert_allclose(first.values, [3, np.nan, np.nan, 6])
    assert_allclose(every.values, [3.5, np.nan, np.nan, 6])
    assert (first.visits.tolist(), every.visits.tolist()) == ([1, 0, 0, 2], [2, 0, 0, 2])
    table = tabular.monte_carlo_q(episodes, discount=0.5)
    assert_allclose(table.q[[0, 3]], [[4, 3], [4, 8]])
    assert table.policy.tolist() == [0, 0, 0, 1]
    assert_allclose(tabular.passive_adp(episodes, discount=0.5).values, [4, np.nan, np.nan, 6])
    for learner in LEARNERS:
        assert_allclose(learner([([1], [0], [5]), Episode([0], [0], [1], cut_in=1)]).values, [6, 5])


@pytest.mark.parametrize(
    ("message", "episodes"),
    [
        ("at least one", []),
        ("episode 0 must have", [([0, 1], [0], [1])]),
        ("states must be integers", [([-1], [0], [1])]),
        (r"rewards of episode 1 must be finite", [([0], [0], [1]), ([0], [0], [np.nan])]),
    ],
)
def test_bad_records_are_refused(message, episodes):
    with pytest.raises(ValueError, match=message):
        tabular.direct_utility(episodes)


def test_an_undiscounted_policy_that_never_ends_is_refused():
    with pytest.raises(ValueError, match="episodes must end, but one was in state 0"):
        tabular.direct_utility(tabular.cliff_walking(), np.zeros(48), episodes=10**6)


def test_adp_needs_fewer_episodes_than_direct_estimation():
    uniform = np.full((11, 4), 0.25)
    learners = {"direct": tabular.direct_utility, "ADP": tabular.passive_adp}
    ax = tabular.plot_errors(WORLD, uniform, learners, episodes=[100, 120], trials=300, rng=0)
    direct, adp = (line.get_ydata() for line in ax.lines)
    assert adp[0] < direct[1]


def test_an_episode_sees_the_reward_of_the_transition_that_happened():
    mdp = MDP([[[0, 0.3, 0.7]], [[0, 1, 0]], [[0, 0, 1]]], [[[0, 5, -1]], [[0] * 3], [[0] * 3]])
    batch = mdp.task().rollout(np.zeros(3), 10_000, rng=0)
    assert set(batch.returns) == {5, -1}
    assert stats.binomtest(int(np.sum(batch.returns == 5)), 10_000, 0.3).pvalue > 1e-3


@pytest.mark.parametrize("method", CONTROLS, ids=repr)
@pytest.mark.parametrize(
    ("mdp", "episodes", "slack"), [(WORLD, 200_000, 0.01), (GAME, 2 * 10**6, 0.005)]
)
def test_control_reaches_the_optimum_on_nine_of_ten_seeds(method, mdp, episodes, slack):
    best = mdp.start @ tabular.policy_iteration(mdp).values
    policies = [
        tabular.learn(mdp, method, episodes=episodes, rng=seed).policy for seed in range(10)
    ]
    assert (
        sum(mdp.start @ tabular.evaluate_policy(mdp, policy) > best - slack for policy in policies)
        >= 9
    )


def test_active_adp_walks_the_cliff():
    cliff = tabular.cliff_walking()
    assert tabular.learn(cliff, tabular.ActiveADP(), episodes=100, rng=0).values[
        36
    ] == pytest.approx(-13)


@pytest.mark.parametrize(
    "estimator",
    [
        pg.Reinforce(600_000),
        pg.PolicyGradientTheorem(600_000),
        pg.EpisodicNAC(200_000),
        pg.NaturalGradient(100_000),
    ],
    ids=repr,
)
def test_gradient_estimators_agree_with_dynamic_programming(estimator):
    task, theta = endless().task(horizon=4), np.random.default_rng(0).normal(0, 0.5, 10)
    truth, estimate = pg.exact(task, theta), estimator.estimate(task, theta, rng=0)
    expected = truth.natural_gradient if estimator.natural else truth.gradient
    assert np.all(abs(estimate.gradient - expected) < 4 * estimate.standard_error)


def test_the_exact_gradient_is_that_of_the_exact_value():
    task, theta = WORLD.task(horizon=2000), np.random.default_rng(0).normal(size=44)
    truth, direction = pg.exact(task, theta), np.random.default_rng(1).normal(size=44)
    policy = task.policy.probabilities(theta, np.arange(11)[:, None])
    assert truth.value == pytest.approx(WORLD.start @ tabular.evaluate_policy(WORLD, policy))
    up, down = (pg.exact(task, theta + h * direction).value for h in (1e-5, -1e-5))
    assert truth.gradient @ direction == pytest.approx((up - down) / 2e-5, 1e-6)


def test_tabular_and_gradient_methods_share_a_study(tmp_path):
    task = pickle.loads(pickle.dumps(WORLD.task(evaluations=500)))
    methods = {
        "MC": CONTROLS[0],
        "ADP": CONTROLS[1],
        "PG": (pg.PolicyGradientTheorem(50), pg.Adam(0.3)),
    }
    study = pg.compare(task, methods, episodes=3000, trials=3, rng=0)
    assert all(returns[:, -1].mean() > 0.6 for returns in study.returns.values())
    assert len(study.plot().lines) == 3
    for episodes in 1000, 3000:
        run = pg.learn(
            task, CONTROLS[0], episodes=episodes, rng=0, save=tmp_path / "run", resume=True
        )
    assert_array_equal(run.returns, study.returns["MC"][0])


def test_pictures_show_the_policy():
    ax = tabular.plot_grid(WORLD, BEST.values, BEST.policy)
    assert "0.812" in [text.get_text() for text in ax.texts]
    assert ax.collections[0].U.tolist() == [1, 1, 1, 0, 0, 0, -1, -1, -1]
    hard, _ = tabular.plot_blackjack(tabular.policy_iteration(GAME).policy).axes
    assert [text.get_text() for text in hard.texts[10:20]] == ["hit"] * 3 + ["stick"] * 3 + [
        "hit"
    ] * 4


@pytest.mark.parametrize("method", CONTROLS, ids=repr)
def test_control_prefers_progress_to_waiting_and_sees_far(method):
    corridor = MDP.from_grid("S..+", step_reward=0, slip=0)
    assert tabular.learn(corridor, method, episodes=5000, rng=0).policy[:3].tolist() == [1, 1, 1]
    patient = MDP([[[1]]], [[2]], discount=0.999)
    assert tabular.learn(patient, method, episodes=5, rng=0).values[0] == pytest.approx(2000, 1e-4)


@pytest.mark.parametrize("learner", LEARNERS)
def test_rewards_count_even_if_an_episode_is_cut_in_an_unknown_state(learner):
    assert_allclose(learner([Episode([0, 1], [0, 0], [1, 2], cut_in=2)]).values, [3, 2, np.nan])
