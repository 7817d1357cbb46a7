"""A run goes on only with its own problem, here or on other processes."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import gymnasium
import numba
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.classic_control import PendulumEnv
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg
from pgcore import tabular

METHOD = pg.Reinforce(2), pg.Adam(0.1)
make = gymnasium.make


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


def task_on(env, horizon=20):
    if isinstance(env, pg.Task):
        return env
    seen, taken = (
        getattr(env, f"single_{x}_space", None) or getattr(env, f"{x}_space")
        for x in ("observation", "action")
    )
    if isinstance(taken, gymnasium.spaces.Discrete):
        return pg.Task(env, pg.LinearSoftmax(int(np.prod(seen.shape)), taken.n), horizon)
    return pg.Task(env, pg.LinearGaussian(seen.shape[0], taken.shape[0]), horizon)


def edited(name, **changes):
    env = make(name)
    vars(env.unwrapped).update(changes)
    return env


def hopper(mass=1.0):
    env = make("Hopper-v5")
    env.unwrapped.model.body_mass[:] *= mass
    return env


class StepCost(gymnasium.RewardWrapper):
    def __init__(self, env, cost):
        super().__init__(env)
        self.cost = cost

    def reward(self, reward):
        return reward - self.cost


class Centred(gymnasium.ObservationWrapper):
    """A user's own running statistics."""

    def __init__(self, env):
        super().__init__(env)
        self.mean, self.count = np.zeros(4, np.float32), 0

    def observation(self, observation):
        self.count += 1
        self.mean[:] += (observation - self.mean) / self.count
        return observation - self.mean


@numba.cfunc(pg.NativeEnvironment.STEP)
def towards(constants, t, state, action, random, reward):
    state[0], reward[0] = 1, -((action[0] - constants[0]) ** 2)
    return 0


def native(target):
    environment = pg.NativeEnvironment(towards, states=1, actions=1, constants=[target])
    return pg.Task(environment, pg.LinearGaussian(1, 1), 3)


PROBLEMS = {
    "rewards": lambda other: tabular.four_by_three(step_reward=-0.04 - other).task(9),
    "transitions": lambda other: tabular.four_by_three(slip=0.1 + other / 9).task(9),
    "start": lambda other: tabular.MDP(np.eye(2), [1, 2], start=other).task(9),
    "constants": lambda other: native(other),
    "id was CartPole-v1": lambda other: make(
        replace(gymnasium.spec("CartPole-v1"), id=["CartPole-v1", "Other-v0"][other])
    ),
    r"\.g was 10, not 1\.6": lambda other: make("Pendulum-v1", **[{}, {"g": 1.6}][other]),
    r"\.g was 2, not 3": lambda other: PendulumEnv(g=2 + other),
    "is_slippery": lambda other: make("FrozenLake-v1", is_slippery=not other),
    "gravity": lambda other: edited("CartPole-v1", gravity=9.8 + other),
    "body_mass": lambda other: hopper(1 + other),
    "wrappers": lambda other: [lambda x: x, wrappers.ClipAction][other](make("Pendulum-v1")),
    "cost": lambda other: StepCost(make("CartPole-v1"), other),
    r"\.g was 4, not 5": lambda other: gymnasium.make_vec("Pendulum-v1", 2, "sync", g=4 + other),
}


@pytest.mark.parametrize("difference", PROBLEMS)
def test_a_run_goes_on_with_its_own_problem_and_no_other(path, difference):
    def resume(task, episodes):
        return pg.learn(task, *METHOD, episodes=episodes, rng=0, save=path, resume=True)

    used = task_on(PROBLEMS[difference](0))
    resume(used, 4)
    with pytest.raises(ValueError, match=f"holds a run in which .*{difference}"):
        resume(task_on(PROBLEMS[difference](1)), 8)
    for task, episodes in (used, 6), (task_on(PROBLEMS[difference](0)), 6), (used, 8):
        run = resume(task, episodes)
    assert_array_equal(run.theta, pg.learn(used, *METHOD, episodes=8, rng=0).theta)
    other = task_on(PROBLEMS[difference](1))
    assert pg.Learner.load(path, other, *METHOD, check_settings=False).updates == 4


def test_what_changes_no_return_may_change(path):
    policy = pg.LinearGaussian(3, 1)
    pg.learn(pg.Task("Pendulum-v1", policy, 20), *METHOD, episodes=4, save=path)
    env = wrappers.RecordEpisodeStatistics(make("Pendulum-v1", g=10.0, render_mode="rgb_array"))
    assert pg.Learner.load(path, pg.Task(env, policy, 20), pg.Reinforce(9), pg.Adam(1)).updates == 2


@pytest.mark.parametrize("other", [pg.FiniteDifferences(8, 0.01), pg.FiniteDifferences(9, 0.5)])
def test_told_episodes_need_the_settings_that_asked_for_them(path, other):
    task, step = pg.Task.from_function(sum, 2), pg.GradientAscent(1)
    learner = pg.Learner(task, pg.FiniteDifferences(8, 0.5), step, rng=0)
    for request in learner.ask():
        learner.tell(request, request.theta @ [1, 2])
    learner.save(path)
    with pytest.raises(ValueError, match=r"estimator\.(sigma was 0\.5|rollouts was 8)"):
        pg.Learner.load(path, task, other, step)
    loaded = pg.Learner.load(path, task, other, step, check_settings=False)
    assert_allclose(loaded.update().gradient, [1, 2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rng": 1}, "another rng"),
        ({"theta": [1, 0]}, "another theta"),
        ({"evaluate": False}, "evaluate must be True"),
    ],
)
def test_resuming_ignores_no_argument(path, change, message):
    learn = partial(pg.learn, pg.tasks.regulator(), *METHOD, save=path, resume=True)
    learn(episodes=4, rng=0)
    with pytest.raises(ValueError, match=message):
        learn(episodes=8, **change)
    assert learn(episodes=8, rng=0, theta=[0, 0], evaluate=True).updates == 4
    assert learn(episodes=10).updates == 5


def bowl(centre, floor=0.0):
    return lambda theta: floor - np.sum((theta - centre) ** 2)


@pytest.mark.parametrize("episodes", [200, 204, 400])
def test_a_function_that_has_changed_is_measured_again(path, episodes):
    options = {"theta": [0, 0], "rng": 0, "save": path, "resume": True}
    pg.learn(bowl([1, 1]), episodes=200, **options)
    moved = bowl([9, 4], floor=-5)
    run = pg.learn(moved, episodes=episodes, **options)
    assert run.returns[-1] == moved(run.theta)
    assert episodes < 400 or run.returns[-1] > -5.001


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_rig_that_has_changed_is_asked_again(path, noise):
    task, rng = (
        pg.Task(pg.External(actions=2), pg.LinearGaussian(1, 2, 0), 1),
        np.random.default_rng(0),
    )

    def session(rig, updates):
        for _ in range(updates):  # each in a new process, as it were
            learner = pg.Learner.load(path, task)
            for request in learner.ask():
                learner.tell(request, rig(request.theta) + noise * rng.normal())
            learner.update()
            learner.save(path)
        return learner

    pg.Learner(task, rng=0).save(path)
    assert_allclose(session(bowl([1, 1]), 25).theta, [1, 1], atol=0.2)
    learner = session(bowl([3, -1], floor=-50), 25)
    assert_allclose(learner.theta, [3, -1], atol=0.2)
    assert learner.returns[-1] == pytest.approx(-50, abs=0.1)


@pytest.mark.parametrize("sigma", [0, 0.5], ids=["search", "actor-critic"])
def test_what_cannot_be_seen_of_an_environment_is_tried(path, sigma):
    def learn(shift, episodes, **options):
        env = wrappers.TransformReward(make("Pendulum-v1"), lambda reward: reward + shift)
        task = pg.Task(env, pg.LinearGaussian(3, 1, sigma), 20)
        return pg.learn(task, episodes=episodes, rng=0, **options)

    learn(0, 8, save=path)
    assert_array_equal(learn(0, 16, save=path, resume=True).returns, learn(0, 16).returns)
    assert learn(-1000, 32, save=path, resume=True).returns[-1] < -20_000
    assert np.load(path)["episodes/window/rewards" if sigma else "state/rewards"].max() < -1000


STATEFUL = {
    "observations": lambda: wrappers.NormalizeObservation(make("CartPole-v1")),
    "rewards": lambda: wrappers.NormalizeReward(make("CartPole-v1")),
    "vector": lambda: wrappers.vector.NormalizeObservation(gymnasium.make_vec("CartPole-v1", 2)),
    "copies": lambda: gymnasium.vector.SyncVectorEnv([STATEFUL["observations"]] * 2),
    "own": lambda: Centred(make("CartPole-v1")),
}


@pytest.mark.parametrize("name", STATEFUL)
def test_running_statistics_are_part_of_the_run(path, name, processes):
    def learn(episodes, **options):
        return pg.learn(task_on(STATEFUL[name]()), *METHOD, episodes=episodes, rng=0, **options)

    for episodes in 6, 6, 12:
        resumed = learn(episodes, save=path, resume=True)
    assert_array_equal(resumed.theta, learn(12).theta)
    with pytest.raises(ValueError, match="executor cannot run"):
        learn(12, executor=processes)


@pytest.mark.parametrize("name", ["observations", "rewards", "vector"])
def test_neither_an_evaluation_nor_another_trial_moves_the_statistics(name):
    runs = [
        pg.learn(task_on(STATEFUL[name]()), *METHOD, episodes=8, rng=0, evaluate=x)
        for x in (True, False)
    ]
    assert_array_equal(runs[0].theta, runs[1].theta)
    assert (
        runs[1].task.evaluate(runs[1].theta)
        == runs[1].task.evaluate(runs[1].theta)
        == runs[0].returns[-1]
    )
    study = pg.compare(
        task_on(STATEFUL[name]()), dict.fromkeys("ab", METHOD), episodes=8, trials=1, rng=0
    )
    assert_array_equal(study.theta["b"][0], runs[0].theta)


def differences(task, executor):
    theta = np.zeros(task.n_parameters)
    return pg.FiniteDifferences(8, 0.1).estimate(task, theta, rng=0, executor=executor).gradient


def test_workers_never_simulate_an_unedited_model(processes):
    posed = hopper()
    posed.unwrapped.init_qpos[2] = 0.1
    for env in hopper(3), edited("Hopper-v5", _ctrl_cost_weight=1.0), posed:
        with pytest.raises(ValueError, match="function that makes the environment"):
            differences(task_on(env), processes)
    made = pg.Task(lambda: hopper(3), pg.LinearGaussian(11, 3), 20)
    assert_array_equal(differences(made, processes), differences(task_on(hopper(3)), None))


@pytest.mark.parametrize(
    "env",
    [
        hopper,
        lambda: gymnasium.make_vec("CartPole-v1", 2, "sync"),
        lambda: edited("CartPole-v1", length=2.0),
    ],
    ids=["MuJoCo", "sync", "edited"],
)
def test_what_can_be_copied_gives_the_local_bits(processes, env):
    task = task_on(env())
    assert_array_equal(differences(task, None), differences(task, processes))


def test_two_tasks_on_one_environment_take_turns():
    env = make("Pendulum-v1")
    tasks = [task_on(env, 200), task_on(wrappers.ClipAction(env), 199)] * 2
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda task: task.evaluate([1, 0, 0]), tasks))
    assert together == [task.evaluate([1, 0, 0]) for task in tasks]


def test_two_learns_on_one_learner_take_turns(task, path):
    learner, seen = pg.Learner(task, pg.Reinforce(48), pg.Adam(0.1), rng=0), []
    learn = partial(
        pg.learn, learner, episodes=9600, save=path, callback=lambda x: seen.append(x.updates)
    )
    with ThreadPoolExecutor(2) as pool:
        for future in [pool.submit(learn) for _ in range(2)]:
            future.result()
    assert seen == list(range(1, 201))
    alone = pg.learn(task, pg.Reinforce(48), pg.Adam(0.1), episodes=9600, rng=0)
    assert_array_equal(learner.returns, alone.returns)


class Wearing(PendulumEnv):
    """Each episode is harder than the last, by a generator of its own."""

    def __init__(self, costs=None):
        super().__init__()
        self.costs, self.wear, self.own = costs or {"time": 0.0}, 0.0, np.random.default_rng(0)
        self.opened, self.verbose = time.time(), costs is None

    def reset(self, **options):
        self.wear += self.own.random()
        return super().reset(**options)

    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - self.wear - self.costs["time"], *rest


@pytest.mark.parametrize("method", [METHOD, ()], ids=["estimator", "default"])
def test_an_environments_own_state_is_restored_and_its_constants_are_checked(path, method):
    def learn(episodes, costs=None, **options):
        return pg.learn(task_on(Wearing(costs)), *method, episodes=episodes, rng=0, **options)

    learn(4, save=path)
    assert_array_equal(learn(12, {"time": 0.0}, save=path, resume=True).returns, learn(12).returns)
    with pytest.raises(ValueError, match=r"costs\.time was 0, not 1"):
        learn(16, {"time": 1.0}, save=path, resume=True)


def test_a_study_keeps_each_trials_statistics_and_leaves_the_environment_as_it_was():
    task = task_on(STATEFUL["rewards"]())
    study = pg.compare(task, {"a": METHOD}, episodes=4, trials=2, rng=0)
    counts = [x["NormalizeReward[0].return_rms.count"] for x in study.carried["a"]]
    assert_allclose(counts, [log["steps"][-1] for log in study.logs["a"]], atol=0.01)
    assert task.environment.env.return_rms.count < 1
    assert "NormalizeReward" in study.label


def test_a_function_keeps_its_bounds_on_other_processes(processes):
    task = pg.Task.from_function(np.sum, 3, bounds=(-0.3, 0.3))
    local, remote = (
        pg.Reinforce(200).estimate(task, np.zeros(3), rng=0, executor=x) for x in (None, processes)
    )
    assert_array_equal(remote.gradient, local.gradient)
