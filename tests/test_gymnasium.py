import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pgcore as pg
import pgcore.gym

NAMES = [name for name in gymnasium.registry if name.startswith("pgcore/")]
POLICY, THETA = pg.LinearSoftmax(4, 2), [0, 0, 0, 0, 0, 0, 3, 0.3]


def cart_pole():
    return gymnasium.make("CartPole-v1", max_episode_steps=30)


class Brief(gymnasium.Wrapper):
    """It cuts an episode short by a rule of its own, at no fixed time."""

    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))

    def step(self, action):
        state, reward, terminated, _, info = self.env.step(action)
        return state, reward, terminated, abs(state[1]) > 1, info


def test_episodes_are_gymnasiums_own():
    batch = pg.Task(cart_pole(), POLICY, 30).rollout(THETA, 20, rng=0)
    theirs = cart_pole()
    assert 0 < batch.terminated.mean() < 1
    for i, length in enumerate(batch.lengths):
        theirs.reset()
        theirs.unwrapped.state = batch.states[i, 0]
        for t in range(length):
            state, _, terminated, truncated, _ = theirs.step(batch.actions[i, t])
            assert (terminated or truncated) == (t == length - 1)
        assert_allclose(batch.final_states[i], state, atol=1e-4)
        assert (batch.terminated[i], batch.returns[i]) == (terminated, length)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_autoreset_mode_gives_the_single_environments_episodes(mode):
    single = pg.Task(Brief(), POLICY, 50).rollout(THETA, 45, rng=0)
    vector = SyncVectorEnv([Brief] * 20, autoreset_mode=mode)
    SyncVectorEnv([cart_pole])  # on Gymnasium 1.1 this overwrites the other's metadata
    listed = gymnasium.wrappers.vector.DictInfoToList(vector)
    batch = pg.Task(listed, POLICY, 50).rollout(THETA, 45, rng=0)
    for name in "states", "rewards", "lengths", "terminated", "final_states":
        assert_array_equal(getattr(batch, name), getattr(single, name))


def test_a_natively_vectorised_environment_favours_no_length():
    vector = gymnasium.make_vec("CartPole-v1", 64, "vector_entry_point")
    theirs, ours = (
        pg.Task(env, POLICY, 500).rollout(THETA, 2000, rng=i)
        for i, env in enumerate([vector, pg.CartPole()])
    )
    assert stats.ttest_ind(theirs.lengths, ours.lengths).pvalue > 1e-3


@pytest.mark.parametrize("name", ["CartPole-v1", "pgcore/CartPole-v0"])
def test_on_a_natively_vectorised_environment_each_theta_meets_the_same_luck(name):
    task = pg.Task(gymnasium.make_vec(name, 4), POLICY, 500)
    assert_array_equal(task.evaluate([THETA] * 4), task.evaluate(THETA))
    assert pickle.loads(pickle.dumps(task)).evaluate(THETA) == task.evaluate(THETA)


def test_a_vector_environment_that_would_lose_steps_is_refused():
    vector = AsyncVectorEnv(
        [lambda: gymnasium.make("CartPole-v1")], shared_memory=False, context="spawn"
    )
    with pytest.raises(ValueError, match="shared_memory"):
        pg.Task(vector, POLICY, 50)
    vector.close()


def test_learning_spends_no_episodes_on_its_curve():
    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1"))
    run = pg.learn(
        pg.Task(env, POLICY, 200), pg.PolicyGradientTheorem(10), pg.Adam(0.5), episodes=200, rng=0
    )
    assert run.returns[-1] > 3 * run.returns[0]
    assert env.episode_count <= 200
    assert_array_equal(run.episodes, np.arange(10, 201, 10))


class Odd(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space, self.actions = (
            observation_space,
            action_space,
            [],
        )

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(0)
        self.seen = self.observation_space.sample()
        return self.seen, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.actions.append(action)
        return self.seen, np.float32(1), False, False, {}


def test_spaces_of_any_shape_and_start():
    spaces = gymnasium.spaces
    env = Odd(spaces.Discrete(5, start=10), spaces.Discrete(3, start=-1))
    batch = pg.Task(env, pg.LinearSoftmax(1, 3, features=pg.features.OneHot(5)), 30).rollout(
        np.zeros(15)
    )
    assert_array_equal(batch.actions[0], env.actions)
    assert np.all(batch.states == env.seen)

    env = Odd(spaces.Box(0, 255, (2, 3), np.uint8), spaces.Box(-0.1, 0.3, (2, 2), np.float32))
    batch = pg.Task(env, pg.LinearGaussian(6, 4), 30).rollout(np.zeros(24))
    assert_allclose(np.reshape(env.actions, (30, 4)), batch.actions[0].clip(-0.1, 0.3), rtol=1e-6)
    assert np.all(batch.states == env.seen.ravel())

    with pytest.raises(ValueError, match="inputs must be 45"):
        pg.Task("Blackjack-v1", POLICY, 9)


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")  # actions are in physical units
@pytest.mark.parametrize("name", NAMES)
def test_ours_pass_the_checker_and_agree_with_their_vector_form(name):
    single, vector = gymnasium.make(name), gymnasium.make_vec(name, 3)
    check_env(single.unwrapped)
    observation, observations = single.reset(seed=1)[0], vector.reset(seed=1)[0]
    vector.action_space.seed(0)
    done = False
    while not done:
        assert_array_equal(observation, observations[0])
        actions = vector.action_space.sample()
        (observation, *outcome, _), (observations, *outcomes, _) = (
            single.step(actions[0]),
            vector.step(actions),
        )
        assert outcome == [x[0] for x in outcomes]
        done = outcome[1] or outcome[2]
    observations, rewards, terminated, truncated, _ = vector.step(actions)
    assert (rewards[0], terminated[0], truncated[0]) == (0, False, False)
    assert observations in vector.observation_space


def test_ours_take_their_constants_and_refuse_bad_actions():
    assert gymnasium.make("pgcore/Swimmer-v0", links=5).action_space.shape == (4,)
    env = pgcore.gym.Env(pg.Catch())
    env.reset()
    for action in 3, 0.5, [0, 1], np.nan:
        with pytest.raises(ValueError, match="actions must"):
            env.step(action)


def test_ours_end_by_their_own_constants_and_refuse_what_they_cannot_do():
    env = gymnasium.make("pgcore/Catch-v0", rows=20, render_mode=None)
    env.reset(seed=0)
    assert [any(env.step(1)[2:4]) for _ in range(19)] == [False] * 18 + [True]
    with pytest.raises(gymnasium.error.ResetNeeded):
        copy.deepcopy(env.unwrapped).step(1)
    vector = gymnasium.make_vec("pgcore/Swimmer-v0", 4)
    vector.reset()
    with pytest.raises(ValueError, match="actions must fit"):
        vector.step(np.zeros((2, 4)))
    with pytest.raises(ValueError, match="reset_mask"):
        vector.reset(options={"reset_mask": np.ones(4, bool)})
