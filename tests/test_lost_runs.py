"""What was learned survives any error, Ctrl-C and a full disk."""

import errno
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg
from pgcore import cli

TASK, METHOD = pg.tasks.regulator(), (pg.Reinforce(4), pg.Adam(0.1))
ROBOT = pg.Task(pg.External(actions=1), pg.LinearGaussian(1, 1), 1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


def learned(episodes, rng=0, task=TASK, **options):
    return pg.learn(task, *METHOD, episodes=episodes, rng=rng, **options)


@pytest.mark.parametrize(
    "other",
    [
        lambda: learned(80, rng=1),
        lambda: learned(20),
        lambda: learned(80, theta=[0.1, 0]),
        lambda: learned(80, task=pg.tasks.regulator(noise=0.1)),
        lambda: pg.learn(TASK, METHOD[0], pg.Adam(0.2), episodes=80, rng=0),
    ],
    ids=["seed", "earlier state", "start", "task", "rate"],
)
def test_a_file_is_never_replaced_by_another_run(path, other):
    learned(40, save=path)
    before, run = path.read_bytes(), other()
    for write in lambda: pg.learn(run, episodes=200, save=path), lambda: run.save(path):
        with pytest.raises(FileExistsError, match=r"another run.*overwrite=True"):
            write()
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]
    run.save(path, overwrite=True)
    assert_array_equal(np.load(path)["theta"], run.theta)


def test_a_run_replaces_its_own_earlier_states_but_not_those_of_a_fork(path):
    def step(learner, reward):
        for request in learner.ask()[:2]:
            learner.tell(request, reward * request.act([1]))
        return learner

    step(pg.Learner(ROBOT, *METHOD, rng=0), 1).save(path)
    with pytest.raises(FileExistsError):  # it would drop the told episodes
        pg.Learner(ROBOT, *METHOD, rng=0).save(path)
    first, second = (pg.Learner.load(path, ROBOT, *METHOD) for _ in range(2))
    for learner, reward in (first, 1), (second, -1):
        step(learner, reward).update()
    first.save(path)
    with pytest.raises(FileExistsError):
        second.save(path)
    step(first, 1).save(path)


def test_a_file_of_another_kind_is_kept_and_an_empty_one_is_used(path):
    path.write_text("notes")
    with pytest.raises(FileExistsError, match="not a file that pgcore saved"):
        learned(8).save(path)
    path.write_text("")
    assert learned(8, save=path).updates == len(np.load(path)["returns"]) - 1


def test_a_second_live_run_is_refused(path, python):
    script = f"""
import pgcore as pg
try:
    pg.learn(pg.tasks.regulator(), pg.Reinforce(4), pg.Adam(0.1), episodes=8, save={str(path)!r}, resume=True)
except FileExistsError as error:
    print(error)
"""  # noqa: E501

    def intrude(run):
        if run.updates == 1:
            run.save(path)  # its own saves are welcome
            assert "in use by another run" in python(script)
            with pytest.raises(FileExistsError, match="in use by another run"):
                learned(8, save=path, resume=True)

    learned(40, save=path, callback=intrude)
    assert learned(48, save=path, resume=True).updates == 12


@pytest.mark.parametrize("ending", [None, KeyboardInterrupt, SystemExit, ZeroDivisionError])
def test_a_full_disk_leaves_the_run_in_the_error_and_the_old_file_whole(path, monkeypatch, ending):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill(run):
        monkeypatch.setattr(os, "fsync", full)
        if ending and run.updates == 10:
            raise ending

    with pytest.raises(ending if ending in (SystemExit, ZeroDivisionError) else OSError) as error:
        learned(40, save=path, callback=fill)
    assert_array_equal(error.value.run.returns, learned(40).returns)
    assert pg.Learner.load(path, TASK, *METHOD).updates == 0
    assert os.listdir(path.parent) == [path.name]


def test_a_curve_that_cannot_be_evaluated_does_not_cost_the_parameters(path):
    def fragile(theta):
        return 1 / int(not theta.any())

    with pytest.raises(ZeroDivisionError):
        learned(40, save=path, evaluate=fragile)
    run = pg.Learner.load(path, TASK, *METHOD, evaluate=fragile)
    assert_array_equal(run.theta, learned(4).theta)
    assert_array_equal(run.returns, [1, np.nan])


@pytest.mark.parametrize("executor", [None, ThreadPoolExecutor(2)], ids=["threads", "executor"])
def test_a_sweep_returns_with_its_failed_trials_marked_and_counted(executor):
    methods = pg.sweep("PGT", pg.PolicyGradientTheorem(), pg.GradientAscent, [1e-4, 1e-3, 1e-2])
    study = pg.compare(TASK, methods, episodes=600, rng=0, executor=executor)
    calm, _, wild = methods
    assert not study.failures[calm]
    assert 0 < len(study.failures[wild]) < 10
    assert all(text.startswith("DivergenceError") for text in study.failures[wild].values())
    assert np.isnan(study.returns[wild][:, -1]).nonzero()[0].tolist() == list(study.failures[wild])
    assert np.isfinite(study.theta[wild]).all()

    count = f"{len(study.failures[wild])} of 10"
    assert repr(study).splitlines()[-1].endswith(count)
    ax = study.plot()
    assert ax.get_legend().get_texts()[-1].get_text() == f"{wild} ({count} failed)"
    assert ax.get_ylim()[0] > -1e3
    keys = np.random.default_rng(0).integers(2**64, size=10, dtype=np.uint64)
    for i in set(range(10)) - set(study.failures[wild]):  # their neighbours' fate changes nothing
        alone = pg.compare(TASK, {wild: methods[wild]}, episodes=600, trials=i + 1, rng=0)
        assert_array_equal(alone.returns[wild][i], study.returns[wild][i], err_msg=str(keys[i]))


def test_an_error_in_one_trial_stops_no_other_unless_nothing_can_run():
    calls = []

    def flaky(x):
        calls.append(x)
        return -x @ x / (len(calls) != 13 or 0 / 0)

    with pytest.warns(UserWarning, match="a, trial 1: ZeroDivisionError"):
        study = pg.compare(pg.Task.from_function(flaky, 1), {"a": METHOD}, episodes=8, trials=3)
    assert np.isnan(study.returns["a"]).tolist() == [[0, 0], [0, 1], [0, 0]]
    with pytest.raises(ValueError, match="cannot step an External"):
        pg.compare(ROBOT, {"a": METHOD}, episodes=8)


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_returns_the_study_so_far(workers):
    fired = threading.Lock()

    def rate(update):
        if update == 5 and fired.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return 0.1

    slow = pg.Reinforce(1), pg.Adam(rate)
    late = pg.Reinforce(1), pg.Adam(0.1)  # it must not fire, since its thread may be ahead
    methods = {"done": (pg.Reinforce(10**5), pg.Adam(0.1)), "cut": slow, "late": late}
    with pytest.warns(UserWarning, match="Interrupted"):
        study = pg.compare(TASK, methods, episodes=10**5, trials=2, rng=0, workers=workers)
    assert study.interrupted
    assert study.failures["cut"] == {0: "interrupted", 1: "interrupted"}
    assert np.isfinite(study.returns["done"]).all(axis=1).any()
    whole = pg.compare(TASK, {"cut": (slow[0], pg.Adam(0.1))}, episodes=4, trials=2, rng=0)
    assert_array_equal(study.returns["cut"][:, :5], whole.returns["cut"])
    assert "2 of 2" in repr(study)
    assert "(2 of 2 unfinished)" in study.plot().get_legend().get_texts()[1].get_text()


def test_the_command_line_keeps_an_earlier_study(tmp_path):
    tables = []
    for seed in 0, 0, 1:
        options = ["--task=catch", "--trials=2", "--episodes=64", f"--seed={seed}"]
        assert cli.main(["compare", "--out", str(tmp_path), *options]) == 0
        tables.append((tmp_path / "curves.csv").read_text())
    assert (tmp_path / "earlier-1" / "curves.csv").read_text() == tables[0] != tables[2]
    assert sorted(os.listdir(tmp_path)) == ["curves.csv", "curves.png", "earlier-1"]


@pytest.mark.parametrize(
    ("answer", "updates"),
    [(True, 1), (np.True_, 1), (np.array(True), 1), (1, 5), (17, 5), ("done", 5), (np.ones(2), 5)],
)
def test_only_true_stops_a_run(answer, updates):
    assert learned(20, callback=lambda run: answer).updates == updates


def test_the_default_learner_takes_a_million_steps_an_episode_in_little_memory(python):
    script = """
import resource, pgcore as pg
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, -1))
task = pg.Task(pg.Pendulum(), pg.LinearGaussian(3, 1), 10**6)
print(pg.learn(task, episodes=2, rng=0, evaluate=False).theta.any())
"""
    assert python(script, OPENBLAS_NUM_THREADS="2") == "True"


def test_a_killed_save_leaves_no_draft_after_the_next_and_the_mode_stays(path):
    learned(8, save=path)
    path.chmod(0o600)
    script = f"""
import os, pgcore as pg
os.fsync = lambda _: os.kill(os.getpid(), 9)
pg.learn(pg.tasks.regulator(), pg.Reinforce(4), pg.Adam(0.1), episodes=16, save={str(path)!r}, resume=True)
"""  # noqa: E501
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}
    assert_allclose(learned(16, save=path, resume=True).theta, learned(16).theta)
    assert os.listdir(path.parent) == [path.name]
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_later_state_does_not_replace_told_episodes_that_it_never_heard(tmp_path):
    task = pg.Task.from_function(np.sum, 2)
    first, second = (pg.Learner(task, pg.PGPE(4), pg.Adam(1), rng=0) for _ in range(2))
    for learner, reward in (first, 1.0), (second, 2.0):
        learner.tell(learner.ask()[0], reward)
    first.save(path := tmp_path / "run.npz")
    for learner in first, second:
        learner.update()
    with pytest.raises(FileExistsError, match="another run"):
        second.save(path)
    first.save(path)
    assert pg.Learner.load(path, task, pg.PGPE(4), pg.Adam(1)).updates == 1
