"""Archives that are whole, but whose arrays are not those that pgcore wrote."""

import io
import shutil
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import saved_runs
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg

RELEASED = Path(__file__).with_name("saved")
RUNS = {
    "Adam": (pg.tasks.regulator(), pg.Reinforce(4), pg.Adam(0.1)),
    "earlier episodes": (pg.tasks.catch(), pg.Reinforce(2, pg.ValueBaseline()), pg.Adam(0.1)),
    "function": (pg.Task.from_function(lambda x: -x @ x + x[0], 2),),
    "search": (pg.tasks.swimmer(horizon=10),),
    "actor-critic": (pg.tasks.catch(),),
    "Monte Carlo": (pg.tabular.four_by_three().task(9), pg.tabular.MonteCarloControl(batch=5)),
    "ADP": (pg.tabular.four_by_three().task(9), pg.tabular.ActiveADP(batch=5)),
}
EDITS = [
    lambda x: None,
    lambda x: x[None],
    lambda x: np.atleast_1d(x)[:-1],
    lambda x: np.atleast_1d(x)[:0],
    lambda x: np.atleast_1d(x).repeat(2, axis=-1),
    lambda x: np.zeros(x.shape, x.dtype),
    lambda x: np.full(x.shape, "text"),
    *(lambda x, n=n: np.full(x.shape, n) for n in (-1, 3, 2**62, 0.5, np.nan, np.inf, 1j, True)),
]


def go_on(path, name):
    learner = pg.Learner.load(path, *RUNS[name])
    if learner._run.now.told:
        learner.update()
    return pg.learn(learner, episodes=40).theta


@pytest.fixture(scope="module", params=RUNS)
def saved(request, tmp_path_factory):
    path, task = tmp_path_factory.mktemp("saved") / "run.npz", RUNS[request.param][0]
    learner = pg.learn(*RUNS[request.param], episodes=20, rng=0)
    for asked in [] if isinstance(task.environment, pg.tabular.MDP) else learner.ask()[:2]:
        for _ in range(steps := min(3, task.horizon)):
            asked.act(np.ones(task.environment.observed))
        learner.tell(asked, [asked.index, 1, 2][:steps])
    learner.save(path)
    return request.param, path, dict(np.load(io.BytesIO(path.read_bytes())))


@settings(max_examples=150)
@given(st.data())
def test_an_edited_array_gives_a_run_or_a_clear_error(saved, data):
    name, path, arrays = saved
    key = data.draw(st.sampled_from(sorted(arrays)))
    edited = arrays | {key: data.draw(st.sampled_from(EDITS))(arrays[key])}
    np.savez(path.with_name("edited.npz"), **{k: x for k, x in edited.items() if x is not None})
    try:
        theta = go_on(path.with_name("edited.npz"), name)
    except pg.DivergenceError:
        pass
    except ValueError as error:
        causes = "edited.npz", "damaged", "actions must", "the episodes' states", "came without"
        assert any(cause in str(error) for cause in causes), error  # noqa: PT017
    else:
        assert np.isfinite(theta).all()


def test_an_archive_written_another_way_gives_the_same_run(saved):
    name, path, arrays = saved
    swapped = {k: x.astype(x.dtype.newbyteorder(), order="F") for k, x in arrays.items()}
    np.savez_compressed(path.with_name("other.npz"), **swapped)
    assert_array_equal(go_on(path.with_name("other.npz"), name), go_on(path, name))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"policy": pg.RhythmicDMP(2, period=0.5)}, "task.policy.period was 1, not 0.5"),
        ({"environment": pg.Swimmer(mass=2)}, "task.environment.mass was 1, not 2"),
        ({"bounds": None}, "task.bounds was -4 4, not None"),
        ({"discount": 0.5}, "task.discount was 1, not 0.5"),
    ],
)
def test_a_run_does_not_go_on_with_the_returns_of_another_task(change, message, tmp_path):
    task = pg.tasks.swimmer()
    pg.learn(task, episodes=8, save=tmp_path / "run.npz")
    assert pg.Learner.load(tmp_path / "run.npz", replace(task, bounds=[-4.0, 4])).updates == 2
    with pytest.raises(ValueError, match=message):
        pg.Learner.load(tmp_path / "run.npz", replace(task, **change))


@pytest.mark.parametrize("name", saved_runs.RUNS)
def test_a_run_in_format_1_opens_whole_and_goes_on_in_its_own_file(name, tmp_path):
    path = shutil.copy(RELEASED / f"format-1-{name}.npz", tmp_path)
    runs = pg.Learner.load(path, *saved_runs.RUNS[name]), saved_runs.started(name)
    with np.load(path) as old:
        for field in "theta", "episodes", "returns":
            assert_array_equal(getattr(runs[0], field), old[field])
    for run, save in zip(runs, [path, None], strict=True):
        if run.task is saved_runs.HILL:
            assert run.update().episodes == 3
        pg.learn(run, episodes=60, save=save)
    assert_allclose(runs[0].theta, runs[1].theta, atol=1e-5)
    assert_array_equal(pg.Learner.load(path, *saved_runs.RUNS[name]).returns, runs[0].returns)


def test_format_1_is_checked_as_far_as_it_tells():
    task, *method = saved_runs.RUNS["arm"]
    with pytest.raises(ValueError, match=r"task\.environment\.lag was 0\.03, not 0\.05"):
        pg.Learner.load(
            RELEASED / "format-1-arm.npz", replace(task, environment=pg.Arm(lag=0.05)), *method
        )
    with pytest.raises(ValueError, match="horizon was 100, not 90"):
        pg.Learner.load(RELEASED / "format-1-arm.npz", replace(task, horizon=90), *method)


def test_format_1_with_a_horizon_past_the_time_limit_opens_with_either():
    policy, method = pg.LinearGaussian(3, 1), (pg.Reinforce(2), pg.Adam(0.1))
    for env, horizon in ("Pendulum-v1", 300), (gymnasium.make("Pendulum-v1"), 200):
        task = pg.Task(env, policy, horizon)
        assert pg.Learner.load(RELEASED / "format-1-gymnasium.npz", task, *method).updates == 2
