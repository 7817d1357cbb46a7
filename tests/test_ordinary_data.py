"""Data as users really bring it gives the result of clean data, or a message with the cause."""

import io

import gymnasium
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from formulas import assert_close
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text.frozen_lake import MAPS
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg
import pgcore.gym
from pgcore import tabular
from pgcore._base import threads as _threads
from pgcore.tabular import MDP

RNG = np.random.default_rng(0)
LENGTHS = np.array([3, 1, 4, 4, 2])
TAKEN = np.arange(4) < LENGTHS[:, None]
SCORES, REWARDS = RNG.normal(size=(5, 4, 2)), RNG.integers(-9, 9, (5, 4)).astype(float)
FRAME = pd.DataFrame(
    {"episode": 10 * TAKEN.nonzero()[0], "step": TAKEN.nonzero()[1], "reward": REWARDS[TAKEN]}
)
FRAME[["a", "b"]] = SCORES[TAKEN]
BY_EPISODE, NULLABLE = FRAME.groupby("episode"), FRAME.convert_dtypes()
FORMS = {
    "lists in a series": lambda: (
        BY_EPISODE[["a", "b"]].apply(np.array),
        BY_EPISODE.reward.apply(list),
        None,
    ),
    "nullable": lambda: (
        [x[["a", "b"]] for _, x in NULLABLE.groupby("episode")],
        [x.reward for _, x in NULLABLE.groupby("episode")],
        None,
    ),
    "pivot": lambda: (
        SCORES,
        NULLABLE.pivot(index="episode", columns="step", values="reward"),
        BY_EPISODE.size(),
    ),
    "objects": lambda: (
        SCORES.astype(object),
        np.where(TAKEN, REWARDS, None),
        LENGTHS.astype(object),
    ),
    "generators": lambda: (
        (x[:n] for x, n in zip(SCORES, LENGTHS, strict=True)),
        (iter(x.reward) for _, x in BY_EPISODE),
        None,
    ),
    "a last axis": lambda: (SCORES, REWARDS[..., None], LENGTHS[:, None]),
    "masked": lambda: (
        np.ma.array(SCORES, mask=np.dstack([~TAKEN] * 2)),
        np.ma.array(REWARDS, mask=~TAKEN),
        None,
    ),
    "masked rows": lambda: (SCORES, list(np.ma.array(REWARDS, mask=~TAKEN)), None),
}


def gradient(scores, rewards, lengths):
    episodes = pg.Episodes(scores=scores, rewards=rewards, lengths=lengths)
    return pg.PolicyGradientTheorem().from_episodes(episodes).gradient


@pytest.mark.parametrize("form", FORMS)
def test_logs_in_any_form_give_the_clean_result(form):
    assert_array_equal(gradient(*FORMS[form]()), gradient(SCORES, REWARDS, LENGTHS))


def test_a_gap_in_an_episode_and_text_are_named():
    with pytest.raises(ValueError, match=r"rewards must be finite.* in episode 0 at step 1"):
        gradient(SCORES, np.ma.array(REWARDS, mask=np.eye(5, 4, 1)), None)
    with pytest.raises(TypeError, match="rewards must hold real numbers"):
        gradient(SCORES, REWARDS.astype(str).astype(object), None)


def test_rewards_with_a_last_axis_can_be_told_and_stepped():
    policy, step = pg.LinearGaussian(3, 1), pg.GradientAscent(1)
    boxed = gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), np.atleast_1d)
    assert pg.Task(boxed, policy, 9).evaluate([1, 0, 0]) == pg.Task(
        "Pendulum-v1", policy, 9
    ).evaluate([1, 0, 0])
    learners = [
        pg.Learner(
            pg.Task(pg.External(states=3, actions=1), policy, 4), pg.Reinforce(1), step, rng=0
        )
        for _ in range(2)
    ]
    for learner, rewards in zip(learners, [REWARDS[0], REWARDS[0][:, None]], strict=True):
        learner.tell(learner.ask()[0], rewards, states=np.ones((4, 3)))
    assert_array_equal(*(learner.update().gradient for learner in learners))


@pytest.mark.parametrize("task", [pg.tasks.swimmer(), pg.tasks.cart_pole(), pg.tasks.pendulum()])
@pytest.mark.parametrize(
    "kind", [pg.PolicyGradientTheorem, pg.NaturalGradient, pg.GeneralizedAdvantage]
)
def test_an_estimator_takes_a_tasks_own_rollouts(task, kind):
    theta = task.initial_theta(0) + 0.1
    estimate = kind().from_episodes(task.rollout(theta, 20, rng=0))
    assert_close(estimate.gradient, kind(20).estimate(task, theta, rng=0).gradient, 1e-8)
    with pytest.raises(ValueError, match="explore=True"):
        kind().from_episodes(task.rollout(theta, 20, explore=False))


@pytest.mark.parametrize("length", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("form", [list, tuple, np.array, lambda steps: list(map(list, steps))])
def test_an_episode_of_triples_is_read_alike_at_every_length(length, form):
    steps = form([(t, 0, t + 1) for t in range(length)])
    assert_allclose(tabular.direct_utility([steps]).values, np.arange(length, 0, -1).cumsum()[::-1])


@pytest.mark.parametrize("form", ["\n".join, list, lambda rows: np.asarray(rows, dtype="c")])
def test_a_grid_in_frozen_lakes_letters_is_that_lake(form):
    ours = MDP.from_grid(form(MAPS["8x8"]), step_reward=0, slip=1 / 3, discount=0.99)
    theirs = MDP.from_gymnasium("FrozenLake8x8-v1", discount=0.99)
    values = [tabular.value_iteration(mdp).values[~ours.terminal] for mdp in (ours, theirs)]
    assert_allclose(0.99 * values[1], values[0], atol=1e-8)  # our exit pays a step later


@pytest.mark.parametrize(
    "text", ["S  +", "S +\n# -", " S.\n.+ ", "S. +\n. .-", "#S  +#\n#    #\n######"]
)
def test_spaces_that_may_be_floor_are_refused(text):
    with pytest.raises(ValueError, match=r"line \d.*space"):
        MDP.from_grid(text)


def test_sparse_models_in_other_forms():
    transitions, rewards = RNG.dirichlet(np.ones(3), (3, 3)), RNG.normal(size=(3, 3, 3))
    expected = tabular.value_iteration(MDP(transitions, rewards, discount=0.9)).values
    forms = [lambda x: [scipy.sparse.csr_matrix(x[:, a]) for a in range(3)]]
    forms += [scipy.sparse.coo_array] * hasattr(scipy.sparse.coo_array, "tensordot")
    for form in forms:
        for paid in rewards, form(rewards):
            mdp = MDP(form(transitions), paid, discount=0.9)
            assert_allclose(tabular.value_iteration(mdp).values, expected)


def test_terminal_states_with_zero_rows_are_worth_zero():
    transitions = np.eye(3)[[[1, 2], [2, 0], [2, 2]]] * np.array([1, 1, 0])[:, None, None]
    mdp = MDP(transitions, np.full((3, 2), -1), terminal=[2])
    assert tabular.value_iteration(mdp).values.tolist() == [-1, -1, 0]


class Signs(gymnasium.Env):
    """It pays for naming its state, and draws that with NumPy's older generator."""

    observation_space = action_space = gymnasium.spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        self.generator = self.generator if seed is None else np.random.RandomState(seed)
        self.state = self.generator.randint(-1, 2)
        return self.state, {}

    def step(self, action):
        return self.state, float(action == self.state), True, False, {}


def test_a_seed_fits_random_state():
    task = pg.Task(Signs(), pg.LinearSoftmax(1, 3), 1)
    assert set(task.rollout(np.zeros(3), 50, rng=0).states.flat) == {-1, 0, 1}
    assert_allclose(tabular.direct_utility(Signs(), [0, 1, 2], episodes=50, rng=0).values, 1)


@pytest.mark.parametrize("features", [pg.features.OneHot(3), pg.features.Polynomial(2)], ids=repr)
def test_a_learned_policy_acts_in_the_environments_own_numbers(features):
    task = pg.Task(Signs(), pg.LinearSoftmax(1, 3, features=features), 1)
    run = pg.learn(task, pg.Reinforce(30), pg.Adam(0.3), episodes=900, rng=0)
    assert [task.policy.act(run.theta, state) for state in (-1, 0, 1)] == [-1, 0, 1]
    assert task.policy.log_probability(run.theta, -1, -1) > -0.1
    request = run.ask()[0]
    assert request.act(-1) == -1
    run.tell(request, [1])
    assert np.isfinite(pg.learn(task, episodes=64, rng=0).theta).all()


def test_tables_go_to_open_files(tmp_path):
    task = pg.tasks.regulator()
    study = pg.compare(task, {"σ": (pg.Reinforce(), pg.Adam(1))}, episodes=12)
    for result in study, pg.diagnose(task, [0, 0], {"σ": pg.Reinforce()}, rollouts=[2], repeats=2):
        result.to_csv(text := io.StringIO())
        result.to_csv(tmp_path / "table.csv")
        assert text.getvalue().encode() == (tmp_path / "table.csv").read_bytes()


def test_our_specs_go_through_json():
    spec = EnvSpec.from_json(gymnasium.make("pgcore/Swimmer-v0", links=5).spec.to_json())
    assert gymnasium.make(spec).action_space.shape == (4,)
    assert isinstance(gymnasium.make_vec(spec, 2), pgcore.gym.VectorEnv)


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1),
        ("0::/jobs/7", {"jobs/cpu.max": "300000 100000", "jobs/7/cpu.max": "max 100000"}, 3),
        (
            "3:cpu,cpuacct:/docker/f00",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_threads_stay_within_a_containers_quota(tmp_path, monkeypatch, own, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {
        "proc/self/cgroup": own
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    quota = _threads.cpu_quota(tmp_path)
    monkeypatch.setattr(_threads, "cpu_quota", lambda: quota)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert _threads.at_most(10**6, _threads.count_workers(None)) == cores


def test_recorded_episodes_with_named_columns_go_by_their_names():
    frame = pd.DataFrame({"reward": [1.0, 2, 0], "action": [0, 1, 1], "state": [2, 0, 1]})
    expected = tabular.monte_carlo_q([tabular.Episode(frame.state, frame.action, frame.reward)]).q
    for episode in frame, frame.to_dict("list"), list(frame.itertuples()):
        assert_array_equal(tabular.monte_carlo_q([episode]).q, expected)
    with pytest.raises(ValueError, match="must have the columns"):
        tabular.monte_carlo_q([frame.rename(columns={"state": "s"})])


def test_dense_rewards_for_each_action_follow_sparse_transitions_for_each_action():
    rng = np.random.default_rng(0)
    chances, rewards = rng.dirichlet(np.ones(3), (3, 3)), rng.normal(size=(3, 3, 3))
    mdp = tabular.MDP([scipy.sparse.csr_array(x) for x in chances], list(rewards), discount=0.9)
    assert_allclose(mdp.rewards, (chances * rewards).sum(axis=2).T)
