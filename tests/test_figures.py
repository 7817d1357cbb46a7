"""A figure means what its label says, and nothing that a user gives is silently ignored."""

import ctypes
import pickle
from dataclasses import replace

import formulas
import gymnasium
import numba
import numpy as np
import pytest
from formulas import assert_close
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pgcore as pg
from pgcore import features, tabular

Native = pg.NativeEnvironment
METHOD = pg.Reinforce(10), pg.Adam(0.05)


def test_optimal_blackjack_is_a_losing_game():
    game = tabular.blackjack()
    best = tabular.policy_iteration(game)
    value = game.task().evaluate((np.arange(2)[:, None] == best.policy).ravel())
    assert value == pytest.approx(game.start @ best.values, abs=1e-14)
    assert round(value, 3) == -0.047


PLANT = pg.LQR(
    [[0.9, 0.3], [0, 0.7]],
    np.eye(2),
    [[1, 0.5], [0, 2]],
    0.5,
    [1, -1],
    start_covariance=0.5,
    noise_covariance=0.1,
)
CLOSED = {
    "regulator": pg.Task(
        PLANT, pg.LinearGaussian(2, 2, [0.3, 1], learn_sigma=True), 11, discount=0.9
    ),
    "affine": pg.Task(PLANT, pg.LinearGaussian(2, 2, features=features.Polynomial(1)), 6),
    "scaled": pg.Task(PLANT, pg.MLPGaussian(2, 2, (), features=features.Scaled(-1, 3)), 1),
    "bandit": pg.Task(pg.GaussianBandit([1, 2], noise=3), pg.MLPGaussian(1, 2, 3), 1),
    "arms": pg.tasks.multi_armed_bandit(),
    "MDP": tabular.four_by_three().task(12, discount=0.9),
    "MDP, network": pg.Task(tabular.four_by_three(), pg.MLPSoftmax(1, 4, 3), 30),
    "Catch": pg.tasks.catch(),
}


@pytest.mark.parametrize("explore", [False, True])
@pytest.mark.parametrize("name", CLOSED)
def test_evaluate_is_exact_where_there_is_a_closed_form(name, explore):
    task = CLOSED[name]
    thetas = np.random.default_rng(0).normal(0, 0.2, (3, task.n_parameters))
    values = task.evaluate(thetas, explore=explore)
    assert_array_equal(values, [task.evaluate(theta, explore=explore) for theta in thetas])
    if name == "Catch" and explore:
        values = replace(task, evaluations=200_000).evaluate(thetas, explore=True)
    else:
        assert_array_equal(values, task.evaluate(thetas, explore=explore, rng=1))
    returns = task.rollout(thetas[2], 50_000, explore=explore, rng=0).returns
    assert abs(values[2] - returns.mean()) <= 4 * stats.sem(returns) + 1e-12
    if explore and name in ("regulator", "MDP"):
        assert values[2] == pytest.approx(pg.exact(task, thetas[2]).value, 1e-12)


def coverage(task, method, episodes, truth=None):
    """By the last point of the band, in studies of 10 trials that are drawn from many."""
    study = pg.compare(task, {"": method}, episodes=episodes, trials=4000, rng=0)
    last, rng = study.returns[""][:, -1], np.random.default_rng(0)
    truth = last.mean() if truth is None else truth
    bands = (
        replace(study, returns={"": rng.choice(study.returns[""], 10)}).band("")
        for _ in range(1000)
    )
    return np.mean([low[-1] <= truth <= high[-1] for low, high in bands])


@pytest.mark.parametrize(
    "task",
    [
        pg.Task(pg.GaussianBandit([1, -2], noise=1), pg.LinearGaussian(1, 2), 1),
        pg.tasks.multi_armed_bandit(),
        pg.tasks.regulator(),
    ],
    ids=["bandit", "arms", "regulator"],
)
def test_the_band_covers_the_truth_as_often_as_it_claims(task):
    assert 0.92 <= coverage(task, (pg.PolicyGradientTheorem(20), pg.Adam(0.1)), 200) <= 0.98


def test_each_trial_is_evaluated_on_its_own_episodes():
    task = pg.Task(pg.Pendulum(), pg.LinearGaussian(3, 1), 10, evaluations=5)
    truth = replace(task, evaluations=10**6).evaluate(np.zeros(3))
    assert 0.92 <= coverage(task, (pg.Reinforce(1), pg.UnitStep(lambda _: 0)), 1, truth) <= 0.98


def test_trials_that_all_agree_leave_room_for_one_that_would_not():
    curves = np.array([[0] + [1.0] * 6] * 9 + [[0] + [0.5] * 5 + [1]])
    low, high = pg.Study({"": np.arange(7)}, {"": curves}, {}).band("")
    assert_allclose([low[0], high[0], low[-1], high[-1]], [0, 0, 1 - 0.5 * (1 - 0.05**0.1), 1])


def short_corridor():
    """Sutton and Barto's Example 13.1: the middle state swaps the actions, and all look alike."""
    mdp = tabular.MDP(
        np.eye(4)[[[0, 1], [2, 0], [1, 3], [3, 3]]], -np.ones((4, 2)), terminal=[3], start=0
    )
    return pg.Task(mdp, pg.LinearSoftmax(1, 2, features=features.Polynomial(0)), 1000)


def test_a_curve_shows_what_was_chosen_and_its_axis_says_so():
    def chance_of_right(theta):
        return 1 / (1 + np.exp(theta[0] - theta[1]))

    def curve(evaluate):
        method = pg.PolicyGradientTheorem(100), pg.Adam(pg.Decay(0.2, 10))
        options = {"episodes": 10_000, "trials": 3, "theta": [1, -1], "rng": 0}
        study = pg.compare(short_corridor(), {"": method}, evaluate=evaluate, **options)
        return study.returns[""][:, -1].mean(), study.plot().get_ylabel()

    best = 2 - np.sqrt(2)
    assert curve(True) == (-1000, "Return without the policy's noise")
    assert curve("noisy") == (
        pytest.approx(-2 * (2 - best) / best / (1 - best), 0.01),
        "Return J(θ), with the policy's noise",
    )
    assert curve(False) == (pytest.approx(-11.7, abs=2), "Return measured while learning")
    assert curve(chance_of_right) == (pytest.approx(best, abs=0.03), "chance_of_right(θ)")


def test_a_table_is_blank_before_a_curves_first_point():
    task, method = (
        pg.Task.from_function(lambda x: x[0], 1),
        (pg.FiniteDifferences(20, 1e-9), pg.UnitStep(1)),
    )
    header, row = repr(pg.compare(task, {"a": method}, episodes=100, trials=1, rng=0)).splitlines()
    assert header.split() == ["Episodes", "10", "20", "40", "100"]
    assert row.split() == ["a", "0.00", "1.00", "4.00"]
    assert row.index("0.00") + 4 == header.index("20") + 2


@pytest.mark.parametrize(
    "policy",
    [pg.MLPGaussian(3, 1, 16), pg.MLPGaussian(3, 1, (18, 18)), pg.LinearGaussian(3, 1)],
    ids=repr,
)
def test_the_natural_gradient_is_alike_from_the_policy_and_from_its_scores(policy):
    task, estimator = pg.Task(pg.Pendulum(), policy, 50), pg.NaturalGradient(24)
    theta = task.initial_theta(0) + np.random.default_rng(0).normal(0, 0.1, task.n_parameters)
    batch = task.rollout(theta, 24, rng=0)
    episodes = pg.Episodes(scores=formulas.differenced_scores(batch, theta), rewards=batch.rewards)
    expected = estimator.estimate(task, theta, rng=0).gradient
    assert_close(
        estimator.from_episodes(episodes).gradient, expected, 0.1 if policy.hidden else 1e-6
    )


FLAT = [
    pg.Reinforce(9, "optimal"),
    pg.PolicyGradientTheorem(9, "optimal"),
    pg.GeneralizedAdvantage(9),
]
FLAT += [pg.Reinforce(9), pg.PolicyGradientTheorem(9), pg.Reinforce(9, pg.ValueBaseline())]
FLAT += [
    pg.EpisodicNAC(9),
    pg.EpisodicNAC(9, "time"),
    pg.NaturalGradient(9),
    pg.FiniteDifferences(9),
    pg.PGPE(9),
]


@numba.cfunc(Native.STEP)
def constant_but_for_rounding(constants, t, state, action, random, reward):
    state[0] = np.sin(action[0] + random[0])
    reward[0] = 0.1 * (state[0] ** 2 + np.cos(action[0] + random[0]) ** 2)
    return 0


@pytest.mark.parametrize("estimator", FLAT, ids=repr)
@pytest.mark.parametrize("step", [pg.UnitStep(1), pg.Adam(1)], ids=["unit", "Adam"])
def test_equal_returns_give_no_step(estimator, step):
    environment = Native(constant_but_for_rounding, states=1, actions=1, step_random=(0, 1))
    for task in (
        pg.Task(pg.MultiArmedBandit([0.1] * 3, 0), pg.LinearSoftmax(1, 3), 1),
        pg.Task(environment, pg.LinearGaussian(1, 1), 7),
    ):
        assert not pg.learn(task, estimator, step, episodes=45, rng=0).theta.any()


def test_a_constant_reward_gives_no_advantage_wherever_a_time_limit_falls():
    scores, states = np.random.default_rng(0).normal(size=(2, 20, 9, 2))
    ends = {
        "final_states": states[:, 0],
        "terminated": [False] * 20,
        "lengths": np.arange(20) % 8 + 2,
    }
    episodes = pg.Episodes(scores=scores, rewards=np.full((20, 9), 0.1), states=states, **ends)
    assert not pg.GeneralizedAdvantage().from_episodes(episodes).gradient.any()


@pytest.mark.parametrize("kind", [pg.Reinforce, pg.PolicyGradientTheorem])
def test_a_value_baseline_is_learned_across_updates_of_one_episode(kind, tmp_path):
    task, theta = pg.Task(PLANT, pg.LinearGaussian(2, 2, 0.2), 3), np.zeros(4)

    def gradients(baseline):
        seen, still = [], pg.GradientAscent(lambda _: 0)
        pg.learn(
            task,
            kind(1, baseline),
            still,
            episodes=600,
            rng=0,
            callback=lambda x: seen.append(x.estimate.gradient),
        )
        return np.array(seen[40:])

    plain, fitted = gradients(None), gradients(pg.ValueBaseline())
    assert fitted.var(axis=0).sum() < 0.4 * plain.var(axis=0).sum()
    assert np.all(abs(fitted.mean(axis=0) - pg.exact(task, theta).gradient) < 4 * stats.sem(fitted))
    method = kind(1, pg.ValueBaseline()), pg.Adam(0.01)
    for episodes in 20, 50:
        run = pg.learn(task, *method, episodes=episodes, rng=0, save=tmp_path / "run", resume=True)
    assert_array_equal(run.theta, pg.learn(task, *method, episodes=50, rng=0).theta)


class Reversed(pg.Reinforce):
    def estimate(self, task, theta, **options):
        estimate = super().estimate(task, theta, **options)
        estimate.gradient *= -1
        return estimate


class ReversedFromEpisodes(pg.Reinforce):
    def from_episodes(self, episodes, **options):
        estimate = super().from_episodes(episodes, **options)
        estimate.gradient *= -1
        return estimate


@pytest.mark.parametrize("kind", [Reversed, ReversedFromEpisodes])
def test_an_estimators_override_is_honoured(kind):
    task, step, options = pg.tasks.regulator(), pg.UnitStep(1), {"episodes": 12, "rng": 0}
    expected = -pg.learn(task, pg.Reinforce(), step, **options).theta
    assert_allclose(pg.learn(task, kind(), step, **options).theta, expected)
    assert_allclose(pg.compare(task, {"": (kind(), step)}, **options).theta[""][0], expected)
    assert pg.diagnose(task, [0, 0], {"": kind()}, rollouts=[999], repeats=2, rng=0).angle[""] > 150


def overriding(kind, name):
    return type("Mine", (kind,), {name: lambda *_, **__: 0})


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("act", lambda: pg.Task(pg.Pendulum(), overriding(pg.LinearGaussian, "act")(3, 1), 5)),
        ("path", lambda: pg.Task(pg.Swimmer(), overriding(pg.RhythmicDMP, "path")(2), 5)),
        ("step", lambda: pg.Task(overriding(pg.Pendulum, "step")(), pg.LinearGaussian(3, 1), 5)),
        (
            "clip",
            lambda: pg.Learner(
                overriding(pg.Task, "clip")(pg.Pendulum(), pg.LinearGaussian(3, 1), 5),
                theta=[0] * 3,
            ),
        ),
        (
            "summarize",
            lambda: pg.Learner(
                pg.tasks.regulator(), overriding(pg.Reinforce, "summarize")(), pg.Adam(1)
            ),
        ),
        ("estimate", lambda: pg.Learner(pg.tasks.regulator(), Reversed(), pg.Adam(1)).ask()),
    ],
)
def test_an_override_that_cannot_be_honoured_is_refused(name, use):
    with pytest.raises(TypeError, match=f"overrides {name}, which would be ignored"):
        use()


def test_a_model_is_read_only_and_makes_changed_copies():
    world = pickle.loads(pickle.dumps(tabular.four_by_three()))
    world.task().rollout(np.zeros(44))
    for owner, name in (
        (world, "start"),
        (world, "discount"),
        (world, "rewards"),
        (pg.External(actions=1), "dt"),
    ):
        with pytest.raises(AttributeError, match="read-only"):
            setattr(owner, name, 0.5)
    for array in (
        world.start,
        world.terminal,
        world.rewards,
        world.transitions.data,
        features.Scaled([0], 1).low,
    ):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1

    changed = world.replace(start=2, discount=0.5, rewards=2 * world.rewards)
    batch = changed.task().rollout(np.zeros(44), 20_000, rng=0)
    assert set(batch.states[:, 0, 0]) == {2} != {world.start.argmax()}
    expected = (
        2 * tabular.evaluate_policy(tabular.four_by_three(discount=0.5), np.full((11, 4), 0.25))[2]
    )
    assert pg.exact(changed.task(), np.zeros(44)).value == pytest.approx(expected)
    assert abs(batch.returns.mean() - expected) < 4 * stats.sem(batch.returns)


def costly(base):
    def step(self, action):
        state, reward, *rest = base.step(self, action)
        return state, reward - 0.01, *rest

    return type("StepCost", (base,), {"step": step})


def test_a_lake_that_departs_from_its_table_is_refused():
    lake = gymnasium.make("FrozenLake-v1")
    for env in costly(gymnasium.Wrapper)(lake), costly(type(lake.unwrapped))():
        with pytest.raises(ValueError, match="StepCost changes that"):
            tabular.MDP.from_gymnasium(env)
    assert (
        tabular.MDP.from_gymnasium(gymnasium.wrappers.RecordEpisodeStatistics(lake)).n_states == 16
    )


def test_a_primitives_own_dt_wins_and_one_that_it_was_handed_does_not():
    assert pg.Task("Pendulum-v1", pg.RhythmicDMP(1, dt=0.2), 9).policy.dt == 0.2
    placed = pg.Task("Pendulum-v1", pg.RhythmicDMP(1), 9).policy
    imitated, _ = pg.DiscreteDMP(1).imitate(np.linspace(1, 2, 50), dt=0.02)
    assert (placed.dt, imitated.dt) == (0.05, 0.02)
    assert [pg.Task(pg.Swimmer(2), dmp, 9).policy.dt for dmp in (placed, imitated)] == [0.01, 0.01]
    for name, value in ("dt", 0.02), ("start", 1.0):
        with pytest.raises(ValueError, match=f"{name} must be .* for the joints of Swimmer"):
            pg.Task(pg.Swimmer(2), replace(placed, **{name: value}), 9)


def test_a_horizon_is_never_cut_short_by_a_time_limit():
    policy = pg.LinearGaussian(3, 1)
    for task in (
        pg.Task("Pendulum-v1", policy, 1000),
        replace(pg.Task("Pendulum-v1", policy, 9), horizon=1000),
    ):
        assert task.rollout([0, 0, 0]).lengths == 1000
    for env in gymnasium.make("Pendulum-v1"), gymnasium.make_vec("Pendulum-v1", 2, "sync"):
        with pytest.raises(
            ValueError, match=r"horizon must be at most 200.*max_episode_steps=1000"
        ):
            pg.Task(env, policy, 1000)
    with pytest.raises(ValueError, match="horizon must be at most 500"):
        pg.Task(gymnasium.make_vec("CartPole-v1", 2), pg.LinearSoftmax(4, 2), 1000)


@numba.cfunc(Native.STEP_BLOCK)
def raising_block(constants, t, count, stride, state, action, random, reward, ended):
    for i in range(count):
        reward[i] = 1 / (t - 150)
    return 0


@numba.cfunc(Native.STEP)
def raising_late(constants, t, state, action, random, reward):
    reward[0] = 1
    state[0] = 1 / (t - 150)
    return 0


@numba.cfunc(Native.RESET)
def raising_reset(constants, state, random):
    state[0] = 1 / state[0]
    return 0


@numba.cfunc(Native.STEP)
def reading(constants, t, state, action, random, reward):
    reward[0] = (constants[1] > 0.3) + (random[1] < 0.01) + action[0]
    return 0


@numba.cfunc(Native.STEP_BLOCK)
def reading_block(constants, t, count, stride, state, action, random, reward, ended):
    for i in range(count):
        reward[i] = constants[1] * (t == 150) if t == 150 else random[stride + i]
    return 0


@pytest.mark.parametrize(
    ("functions", "options", "error", "message"),
    [
        ([raising_block], {"block": True}, ZeroDivisionError, "compiled step"),
        ([raising_late], {}, ZeroDivisionError, "compiled step"),
        ([reading, raising_reset], {}, ZeroDivisionError, "compiled step"),
        (
            [
                ctypes.CFUNCTYPE(
                    ctypes.c_int, ctypes.c_void_p, ctypes.c_ssize_t, *[ctypes.c_void_p] * 4
                )(lambda *_: {}[0])
            ],
            {},
            KeyError,
            "compiled step",
        ),
        ([reading], {"constants": [1]}, ValueError, "past the end of constants"),
        ([reading], {"step_random": (1, 0)}, ValueError, "past the end of random"),
        (
            [reading_block],
            {"block": True, "step_random": (0, 0)},
            ValueError,
            "past the end of random",
        ),
        ([reading_block], {"block": True, "constants": ()}, pg.DivergenceError, "step 150"),
    ],
)
def test_a_compiled_function_that_goes_wrong_is_an_error(functions, options, error, message):
    declared = {"states": 1, "actions": 1, "constants": [1, 2], "step_random": (2, 0)}
    task = pg.Task(Native(*functions, **declared | options), pg.LinearGaussian(1, 1), 200)
    with pytest.raises(error, match=message):
        pg.Reinforce(2000).estimate(task, [0], workers=2)


def test_the_log_probability_of_a_most_unlikely_action():
    policy = pg.LinearSoftmax(1, 2)
    assert policy.log_probability([2000, -2000], [[1], [1]], [1, 0]).tolist() == [-4000, 0]
    narrow = pg.LinearGaussian(1, 1, 1e-200).log_probability([0], [1], [0])
    assert narrow == pytest.approx(stats.norm.logpdf(0, 0, 1e-200))


def test_a_tabular_methods_noisy_curve_is_of_the_policy_that_it_plays():
    world, method = tabular.four_by_three(), tabular.MonteCarloControl(epsilon=0.3)
    run = pg.learn(world.task(), method, episodes=2000, rng=0, evaluate="noisy")
    played = tabular.epsilon_greedy(run.theta.reshape(4, -1).T, 0.3)
    assert run.returns[-1] == pytest.approx(world.start @ tabular.evaluate_policy(world, played))


def test_the_default_method_stays_put_where_no_action_matters():
    task = pg.Task(pg.LQR(0.9, 1, 0, 0, start=0, start_covariance=1), pg.LinearGaussian(1, 1), 30)
    env = gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), lambda _: 1.0)
    for flat in task, pg.Task(env, pg.LinearGaussian(3, 1), 30):
        assert not pg.learn(flat, episodes=8, rng=0).theta.any()
