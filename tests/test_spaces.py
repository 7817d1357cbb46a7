"""Gymnasium's spaces with nothing set up, and the agent that a run leaves."""

import json

import gymnasium
import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg
from pgcore import features
from pgcore._base.compute import Compute
from pgcore.simulation.collecting import collect

GOAL = Dict(goal=Box(-1, 1, (2,)), more=Tuple([Discrete(3, start=-1), MultiBinary(2)]))
SPACES = {
    "boxes": (Box(-1, 1, (2, 3)), Box(np.float32([10, -1e-3]), np.float32([30, 1e-3]))),
    "labels": (Discrete(5, start=2), Discrete(3, start=-1)),
    "dict": (GOAL, MultiDiscrete([2, 3], start=[5, 0])),
    "tuple": (Tuple([Discrete(4), Discrete(2)]), MultiBinary(3)),
    "many labels": (MultiDiscrete([[2, 3], [4, 2]]), MultiDiscrete([5, 6, 7])),
    "mixed": (MultiBinary(3), GOAL),
    "integers": (Box(0, 255, (2,), np.uint8), Box(-3, 3, (2,), np.int64)),
}


class Sampled(gymnasium.Env):
    """It checks each action, and may offer only some."""

    def __init__(self, observations, actions, masked=False):
        self.observation_space, self.action_space, self.masked = observations, actions, masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe()

    def step(self, action):
        assert self.action_space.contains(action), action
        if self.masked:
            places = np.ravel(action - self.action_space.start)
            assert all(mask[place] for mask, place in zip(self.masks, places, strict=True))
        observation, info = self._observe()
        return observation, self.np_random.random(), self.np_random.random() < 0.2, False, info

    def _observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        if not self.masked:
            return self.observation_space.sample(), {}
        counts = np.ravel(getattr(self.action_space, "nvec", getattr(self.action_space, "n", 0)))
        self.masks = [np.int8(self.np_random.permutation(n) > 0) for n in counts]
        mask = self.masks[0] if len(counts) == 1 else tuple(self.masks)
        return self.observation_space.sample(), {"action_mask": mask}


def leaves(value, name):
    if not isinstance(value, dict | tuple):
        return {name: np.asarray(value)}
    branches = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: x for key, own in branches for k, x in leaves(own, f"{name}.{key}").items()}


def assert_onnx_agrees(agent, cases, path):
    agent.to_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    for observation, mask in cases:
        given = leaves(observation, "observation")
        given |= {} if mask is None else {"action_mask": np.hstack(mask)}
        kinds = {x.name: "f4" if "float" in x.type else "i8" for x in session.get_inputs()}
        actions = leaves(agent(observation, mask), "action")
        found = session.run(list(actions), {k: x[None].astype(kinds[k]) for k, x in given.items()})
        for theirs, ours in zip(found, actions.values(), strict=True):
            assert_allclose(theirs[0], ours.astype(float), rtol=1e-4, atol=1e-5)


CASES = [(name, False) for name in SPACES] + [("labels", True), ("dict", True)]


@pytest.mark.parametrize(("name", "masked"), CASES)
def test_an_agent_of_any_spaces_learns_acts_and_is_saved(name, masked, tmp_path):
    env = Sampled(*SPACES[name], masked)
    for method in pg.PPO(100, epochs=2), None:
        run = pg.learn(pg.Task(env, horizon=10), method, steps=300, rng=0)
    theta = run.theta + 0.1 * np.random.default_rng(0).normal(size=len(run.theta))
    (agent := pg.Agent(run.task, theta)).save(tmp_path / "agent.npz")
    loaded, cases = pg.Agent.load(tmp_path / "agent.npz"), []
    observation, info = env.reset(seed=0)
    for step in range(20):
        cases.append(case := (observation, info.get("action_mask")))
        np.testing.assert_equal(loaded(*case), agent(*case))
        observation, *_, info = env.step(loaded(*case, explore=step % 2 == 1, rng=step))
    assert_onnx_agrees(loaded, cases, tmp_path / "agent.onnx")


@pytest.mark.parametrize(("name", "masked"), CASES)
@pytest.mark.parametrize("mode", gymnasium.vector.AutoresetMode)
def test_a_vector_environment_gives_the_episodes_of_a_single_one(name, masked, mode):
    def make():
        return Sampled(*SPACES[name], masked)

    copies = gymnasium.vector.SyncVectorEnv([make] * 3, autoreset_mode=mode)
    one, many = (pg.Task(env, horizon=6) for env in (make(), copies))
    theta = 0.1 * np.random.default_rng(0).normal(size=one.n_parameters)
    first, second = (task.rollout(theta, 5, rng=0) for task in (one, many))
    assert_array_equal(first.observations, second.observations)
    assert_array_equal(first.actions, second.actions)


@pytest.mark.parametrize(
    "own",
    [
        features.Scaled([0, -1], [3, 4]),
        features.Polynomial(3),
        features.Fourier(2, 0, 3),
        features.RadialBasis([[0, 1], [2, 2], [1, 0]], [1, 2]),
        features.OneHot((3, 4), start=-1),
    ],
    ids=lambda own: type(own).__name__,
)
def test_every_built_in_feature_is_saved_and_exported(own, tmp_path):
    task = pg.Task(pg.External(states=2, actions=2), pg.LinearGaussian(2, 2, features=own), 5)
    theta, states = np.sin(np.arange(task.n_parameters)), np.array([[0.0, 1], [-1, 2], [1, 0]])
    pg.Agent(task, theta).save(tmp_path / "agent")
    agent = pg.Agent.load(tmp_path / "agent")
    assert_array_equal(agent(states), task.policy.act(theta, states))
    assert_onnx_agrees(agent, [(x, None) for x in states], tmp_path / "agent.onnx")


def test_a_task_fits_its_policy_to_the_spaces():
    task = pg.Task(Sampled(*SPACES["boxes"]))
    theta = task.initial_theta(0)
    assert_allclose(task.policy.act(theta, np.ones(6)), [20, 0])
    assert_allclose(task.policy.sigmas(theta), [5, 5e-4])
    assert (task.horizon, pg.Task("Acrobot-v1").horizon) == (1000, 500)
    with pytest.raises(ValueError, match=r"observation space must be a Box.*Text"):
        pg.Task(Sampled(Text(3), Discrete(2)))
    with pytest.raises(ValueError, match="at most 64 combinations"):
        pg.Task(Sampled(*SPACES["many labels"], masked=True))
    with pytest.raises(ValueError, match="Did you mean: `Acrobot`"):
        pg.learn("Acrobat-v1", steps=10)


def test_a_masked_policy_has_the_scores_of_its_probabilities():
    task = pg.Task(Sampled(*SPACES["labels"], True), pg.LinearSoftmax(4, 3, masked=True), 4)
    theta = np.array([0.1, -0.2, 0.3])
    episodes = task.rollout(theta, 5, rng=0).episodes
    assert_array_equal(
        task.policy.probabilities(theta, episodes.observations) > 0, episodes.observations[:, 1:]
    )
    ahead, behind = (
        np.transpose([episodes.log_probabilities_at(theta + sign * x) for x in 1e-6 * np.eye(3)])
        for sign in (1, -1)
    )
    assert_allclose(episodes.scores(), (ahead - behind) / 2e-6, atol=1e-7)


class Counter(gymnasium.Env):
    """It shows its step and its episode's length. Those of odd length end truly."""

    observation_space, action_space, steps = Box(0, 99, (2,)), Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.float32([0, self.np_random.integers(1, 12)])
        return self.state, {}

    def step(self, action):
        self.state, self.steps = self.state + np.float32([1, 0]), self.steps + 1
        over, odd = self.state[0] == self.state[1], self.state[1] % 2 == 1
        return self.state, float(self.state[0]), bool(over and odd), bool(over and not odd), {}


@pytest.mark.parametrize("mode", gymnasium.vector.AutoresetMode)
def test_every_step_of_a_vector_environment_is_used_and_counted(mode):
    copies = gymnasium.vector.SyncVectorEnv([Counter] * 4, autoreset_mode=mode)
    task = pg.Task(copies, horizon=9)
    proposal = pg.Proposal(theta := task.initial_theta(0), 12, detailed=True, every_step=True)
    episodes = collect(task.loop, proposal, theta, 0, Compute(1))
    assert len(episodes) > 12
    assert len(episodes.rewards) == sum(env.steps for env in copies.envs)
    assert_array_equal(episodes.observations[:, 0], episodes.times)
    assert_array_equal(episodes.rewards, episodes.times + 1)
    reached, planned = episodes.final_observations.T
    assert_array_equal(reached, episodes.lengths)
    assert_array_equal(episodes.terminated, (reached == planned) & (planned % 2 == 1))
    assert_array_equal(episodes.proposed_returns(), task.rollout(theta, 12, rng=0).returns)

    for method in None, pg.PPO(50, epochs=1):
        before = sum(env.steps for env in copies.envs)
        run = pg.learn(task, method, steps=600, rng=0)
        assert run.steps[-1] == sum(env.steps for env in copies.envs) - before


def test_an_agent_names_what_is_wrong_with_an_observation():
    agent = pg.Learner(Sampled(*SPACES["dict"], True), rng=0).agent
    good, mask = {"goal": [0, 0], "more": (0, [1, 0])}, np.ones(5)
    assert agent(good, mask).shape == (2,)
    for observation, given, cause in [
        ({"goal": [0, 0]}, mask, r"observation\.more\.0 is missing"),
        (good | {"goal": [0]}, mask, r"observation\.goal must have shape \(2,\)"),
        (good | {"more": (2, [1, 0])}, mask, r"observation\.more\.0 must be integers from"),
        (good | {"goal": [0, np.nan]}, mask, "must be finite"),
        (good, None, r'action_mask must be info\["action_mask"\]'),
        (good, np.ones(6), r"action_mask must have shape \(\.\.\., 5\)"),
    ]:
        with pytest.raises(ValueError, match=cause):
            agent(observation, given)


def test_agents_and_runs_keep_off_each_others_files(tmp_path):
    run = pg.learn(pg.tasks.regulator(), episodes=4, rng=0, save=tmp_path / "run")
    for _ in range(2):
        run.agent.save(tmp_path / "agent")
    with pytest.raises(FileExistsError, match="holds a run"):
        run.agent.save(tmp_path / "run")
    with pytest.raises(FileExistsError, match="holds an agent"):
        run.save(tmp_path / "agent")
    with pytest.raises(ValueError, match=r"Agent\.load"):
        pg.Learner.load(tmp_path / "agent", run.task)
    assert_array_equal(pg.Learner.load(tmp_path / "run", run.task).theta, run.agent.theta)


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("policy", {"class": "Task"}),
        ("policy", {"outputs": 10**9}),
        ("policy", {"features": 3}),
        ("actions", {"shape": [10**9]}),
        ("actions", {"dtype": "object"}),
        ("actions", {"categorical": True}),
        ("observations", {"low": [0], "high": [1], "shape": [1]}),
    ],
)
def test_a_damaged_agent_is_refused(part, change, tmp_path):
    pg.Learner(pg.tasks.regulator()).agent.save(path := tmp_path / "agent.npz")
    with np.load(path) as file:
        arrays = dict(file)
    described = json.loads(str(arrays["agent"]))
    (described[part] if part == "policy" else described[part][0]).update(change)
    np.savez(path, **arrays | {"agent": json.dumps(described)})
    with pytest.raises(ValueError, match="is damaged"):
        pg.Agent.load(path)


def test_what_a_file_cannot_hold_is_refused(tmp_path):
    with pytest.raises(ValueError, match="follows the clock"):
        pg.Learner(pg.tasks.swimmer()).agent  # noqa: B018
    law = pg.ControlLaw(lambda theta, x: [-theta[0] * x[0]], [2.0], sigma=0.1)
    agent = pg.Learner(pg.Task(pg.tasks.regulator().environment, law, 5)).agent
    assert agent([3, 0]) == pytest.approx([-6])
    with pytest.raises(ValueError, match="a file holds no code"):
        agent.save(tmp_path / "agent")


def test_an_agent_loads_without_gymnasium(python, tmp_path):
    pg.Learner("Pendulum-v1", rng=0).agent.save(path := tmp_path / "agent.npz")
    script = "import sys; sys.modules['gymnasium'] = None; import pgcore as pg; "
    assert python(f"{script}print(pg.Agent.load({str(path)!r})([1, 0, 0]))") == "[0.]"
