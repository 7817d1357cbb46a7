"""PPO, the default for networks, and the promise that the default keeps its best."""

import csv
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TransformObservation, TransformReward
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import pgcore as pg
import pgcore.gym
from pgcore import cli, tabular
from pgcore.methods import replay
from pgcore.methods.actor_critic import ActorCritic
from pgcore.methods.keep_best import Contest

METHODS = {"default": None, "PPO": pg.PPO(200, epochs=3)}
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
A, B = [[1, 0.1], [0, 1]], [[0.005], [0.1]]
DOUBLE_INTEGRATOR = pg.LQR(A, B, 1, 0.1, start=0, start_covariance=1)


@pytest.mark.parametrize(
    ("name", "method", "steps", "goal"),
    [
        ("Pendulum-v1", None, 6000, -250),
        ("Acrobot-v1", None, 10_000, -130),
        (pg.Task(pg.Pendulum(), horizon=200), pg.PPO(discount=0.95), 150_000, -220),
        (pg.CartPole(), pg.PPO(), 40_000, 450),
    ],
)
def test_it_learns_with_nothing_set_up(name, method, steps, goal):
    run = pg.learn(name, method, steps=steps, rng=0)
    assert run.task.evaluate(run.agent.theta) > goal


def test_ppo_finds_a_regulators_optimal_gain():
    task = pg.tasks.regulator()
    run = pg.learn(task, pg.PPO(rate=1e-3), steps=300_000, rng=0)
    best = task.evaluate(task.environment.optimal_gain().ravel())
    assert task.evaluate(run.theta) == pytest.approx(best, rel=0.02)


def test_the_default_finds_the_optimal_policy_of_a_slippery_grid():
    world = tabular.four_by_three(discount=0.95)
    run = pg.learn(pg.Task(world, horizon=100), steps=8000, rng=0)
    best = world.start @ tabular.value_iteration(world).values
    assert run.returns[-1] == pytest.approx(best, abs=0.04)


@each_method
@pytest.mark.parametrize(
    ("observed", "rewarded"), [(2.0**10, 1), (2.0**-10, 1), (1, 2.0**10), (1, 2.0**-10)]
)
def test_units_do_not_change_how_it_learns(method, observed, rewarded):
    """Powers of two round alike, so the runs can be compared exactly."""
    scale = np.float32([1, 1, observed])
    env = gymnasium.make("Pendulum-v1", max_episode_steps=50)
    other = TransformObservation(env, lambda x: x * scale, env.observation_space)
    other = TransformReward(other, lambda reward: reward * rewarded)
    plain, scaled = (pg.learn(x, method, steps=1500, rng=0) for x in (env, other))
    assert_allclose(scaled.returns, rewarded * plain.returns, rtol=1e-9)


@each_method
@pytest.mark.parametrize("name", ["CartPole-v1", pg.Pendulum()])
def test_a_resumed_run_equals_the_uninterrupted_one_on_any_threads(method, name, tmp_path):
    task = pg.Task(name, horizon=40)
    for steps in 300, 700, 1200:
        run = pg.learn(task, method, steps=steps, rng=0, save=tmp_path / "run", resume=True)
    whole = pg.learn(task, method, steps=1200, rng=0, workers=1)
    assert_array_equal(run.returns, whole.returns)
    assert_array_equal(run.agent.theta, whole.agent.theta)


@pytest.mark.parametrize("method", [None, pg.PPO(100, rate=3e-3)], ids=METHODS)
def test_through_ask_and_tell_with_lost_episodes_and_awkward_units(method):
    """The best action is 25 at a pressure of 101,400, and 15 at 101,300."""
    learner = pg.Learner(pg.Task(pg.External(actions=1, bounds=(10, 30)), horizon=5), method, rng=0)
    rng = np.random.default_rng(0)
    for _ in range(60):
        requests = learner.ask()
        for request in requests[: max(1, len(requests) - 1)]:
            states = rng.uniform(101_300, 101_400, 5)
            actions = np.clip([request.act([x])[0] for x in states], 10, 30)
            rewards = -1e-4 * (actions - 15 - (states - 101_300) / 10) ** 2
            only_the_return = not request.explore and rng.random() < 0.2
            learner.tell(request, rewards.sum() if only_the_return else rewards, terminated=True)
        learner.update()
    assert_allclose(learner.agent([[101_310], [101_390]]), [[16], [24]], atol=1)


def test_the_defaults_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(replay, "MOST_ROWS", 500)
    run = pg.learn(pg.Task(pg.Pendulum(), horizon=50, evaluations=4), steps=2000, rng=0)
    assert 375 <= len(run.state["replay"]) <= 500


@each_method
def test_a_trained_network_keeps_its_start_and_stays_within_bounds(method):
    task = pg.Task(pg.Pendulum(), horizon=30, bounds=(-0.3, 0.3), evaluations=4)
    theta = np.random.default_rng(0).uniform(-0.3, 0.3, task.n_parameters)
    run = pg.learn(task, method and replace(method, rate=1e-9), steps=200, theta=theta, rng=0)
    assert abs(run.state.get("latest", run.theta)).max() <= 0.3
    if method:
        assert_allclose(run.theta, theta, atol=1e-6)


@pytest.mark.parametrize(
    "plant", [DOUBLE_INTEGRATOR, pg.LQR(1.1, 1, 1, 1, start=0, start_covariance=1)]
)
def test_no_run_on_an_unstable_regulator_ever_loses_ground(plant):
    task = pg.Task(plant, pg.LinearGaussian(plant.states, 1), 50)
    returns = pg.compare(task, {"": None}, episodes=40, trials=20, rng=0).returns[""]
    assert np.diff(returns).min() >= 0
    assert np.median(returns[:, -1]) > returns[0, 0] / 2


def test_a_collapse_does_not_lose_the_result_where_episodes_are_costly(monkeypatch):
    task = pg.Task(pgcore.gym.Env(DOUBLE_INTEGRATOR), pg.LinearGaussian(2, 1), 50)
    exact = pg.Task(DOUBLE_INTEGRATOR, task.policy, 50).evaluate
    run = pg.learn(task, episodes=100, rng=0)
    learned = exact(run.theta)
    monkeypatch.setattr(
        ActorCritic, "update", lambda _, task, state, *rest: (state | {"theta": np.ones(2)}, {})
    )
    pg.learn(run, episodes=400)
    assert exact(run.theta) > 1.5 * learned > exact([0, 0]) > exact(run.state["latest"])


def test_a_lucky_champion_is_measured_again():
    champion, latest = np.zeros(1), np.ones(1)
    contest = Contest(np.empty(0), title=np.array([100.0]), bar=100, played=99)
    for _ in range(12):
        contest = contest if contest.contender.size else contest.next_contender(champion, latest)
        contest, champion = contest.after_round(champion, 50 * contest.contender)
    assert champion is latest


def test_a_proven_champion_comes_back_when_its_successor_was_lucky():
    proven, lucky = np.zeros(1), np.ones(1)
    contest = Contest(np.empty(0), contender=lucky, title=np.array([9.0, 11]), bar=9, played=99)
    contest, champion = contest.after_round(proven, np.array([12.0]))
    assert champion is lucky
    contest, champion = contest.trying(lucky).after_round(lucky, np.array([2.0]))
    assert champion is proven
    assert contest.bar == 9


def test_budgets_of_steps_and_seconds():
    task, method = pg.tasks.regulator(), (pg.Reinforce(2), pg.Adam(0.01))
    run = pg.learn(task, *method, steps=200, rng=0)
    assert_array_equal(run.steps, [0, 80, 160, 240])
    assert pg.learn(run, steps=240).updates == 3
    assert pg.learn(run, steps=10**9, episodes=9).updates == 4
    assert pg.learn(run, seconds=1e-9).updates == 4
    assert pg.learn(task, *method, seconds=0.05, episodes=10**8, rng=0).episodes[-1] < 10**8
    with pytest.raises(TypeError, match="give episodes, steps or seconds"):
        pg.learn(task)


def test_ppo_refuses_a_policy_that_is_no_network():
    with pytest.raises(ValueError, match="PPO needs a linear policy or a network, got RhythmicDMP"):
        pg.Learner(pg.tasks.swimmer(), pg.PPO())


def test_a_network_that_began_with_least_squares_goes_on_with_it(tmp_path):
    task = pg.Task(pg.Pendulum(), pg.MLPGaussian(3, 1, (16, 16)), 30)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pgcore.methods.default.MOST_FOR_LEAST_SQUARES", 10**6)
        pg.learn(task, episodes=4, rng=0, save=tmp_path / "run")
        whole = pg.learn(task, episodes=8, rng=0)
    resumed = pg.learn(task, episodes=8, save=tmp_path / "run", resume=True)
    assert_array_equal(resumed.returns, whole.returns)


def wide_episodes(rng, n=64, steps=5, inputs=400):
    """The first of many observations decides most of the reward, and the noise the rest."""
    states, noise = rng.normal(size=(n, 1, 4)).repeat(steps, axis=1), rng.normal(size=(n, steps, 1))
    wide = np.tile(states, inputs // 4)
    return pg.Episodes(
        scores=noise, rewards=10 * states[..., 0] + noise[..., 0], states=wide,
        final_states=wide[:, 0], terminated=np.ones(n, bool),
    )  # fmt: skip


@pytest.mark.parametrize(
    "estimator",
    [
        pg.Reinforce(baseline=pg.ValueBaseline()),
        pg.PolicyGradientTheorem(baseline=pg.ValueBaseline()),
        pg.GeneralizedAdvantage(trace_decay=1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_neural_critic_serves_states_of_hundreds_of_numbers(estimator):
    episodes = wide_episodes(np.random.default_rng(0), inputs=348)
    estimate = estimator.from_episodes(episodes)
    plain = pg.Reinforce() if type(estimator) is pg.Reinforce else pg.PolicyGradientTheorem()
    assert estimate.standard_error < 0.6 * plain.from_episodes(episodes).standard_error
    assert abs(estimate.gradient - 5) < 3 * estimate.standard_error


def test_a_neural_baseline_does_not_see_its_own_episode():
    rng = np.random.default_rng(0)
    states, rewards = rng.normal(size=(16, 6, 2)), rng.normal(size=(16, 6))
    scores = np.zeros((16, 6, 1))
    scores[3] = 1  # so that the gradient is this episode's advantages
    estimator = pg.PolicyGradientTheorem(baseline=pg.ValueBaseline("network"))
    rewards += 3 * states[..., 0]
    before = estimator.from_episodes(pg.Episodes(scores=scores, rewards=rewards, states=states))
    rewards[3, -1] += 100
    after = estimator.from_episodes(pg.Episodes(scores=scores, rewards=rewards, states=states))
    assert after.gradient - before.gradient == pytest.approx(6 * 100 / 16)


def test_the_train_command_resumes_and_writes_its_results(tmp_path, capsys):
    command = ["train", "CartPole-v1", "--out", str(tmp_path), "--seed=3"]
    assert cli.main([*command, "--steps=500"]) == cli.main([*command[:-1], "--steps=1500"]) == 0
    whole = pg.learn("CartPole-v1", steps=1500, rng=3)
    assert_array_equal(pg.Agent.load(tmp_path / "agent.npz").theta, whole.theta)
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert_array_equal([float(row["return"]) for row in rows], whole.returns)
    with Image.open(tmp_path / "curve.png") as curve:
        assert curve.width > 600
    assert "The agent earns" in capsys.readouterr().out

    assert cli.main(["train", "Acrobot-v1", "--out", str(tmp_path)]) == 1
    (tmp_path / "run.npz").unlink()
    assert cli.main(command) == 1
    assert "agent.npz exists without its run.npz" in capsys.readouterr().err


def test_a_trained_start_survives_a_short_run_where_episodes_are_costly():
    trained = pg.learn("Pendulum-v1", steps=5000, rng=0)
    runs = [pg.learn(trained.task, theta=trained.theta, steps=1200, rng=seed) for seed in range(4)]
    assert all(np.array_equal(run.theta, trained.theta) for run in runs)
    assert not any(np.array_equal(run.state["latest"], trained.theta) for run in runs)


def test_without_evaluations_nothing_is_simulated_that_does_not_count(monkeypatch, tmp_path):
    monkeypatch.delattr(pg.Task, "evaluate")
    task, options = pg.tasks.regulator(), {"rng": 0, "save": tmp_path / "run", "resume": True}
    pg.learn(task, episodes=30, evaluate=False, **options)
    assert pg.learn(task, episodes=60, **options).log["best"][-1] > -30


@each_method
def test_it_joins_a_comparison(method):
    task = pg.Task(pg.CartPole(), horizon=50, evaluations=5)
    study = pg.compare(task, {"": method}, episodes=40, trials=2, rng=0)
    assert not study.failures[""]
    assert np.isfinite(study.returns[""]).all()
