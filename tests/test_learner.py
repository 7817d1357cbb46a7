import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg

ROBOT = pg.Task(pg.External(states=2, actions=1), pg.LinearGaussian(2, 1), 5)
METHOD = pg.Reinforce(6), pg.Adam(0.1)
STATES = np.arange(10.0).reshape(5, 2)


def tell(learner, request):
    learner.tell(request, request.noise[:, 0], states=STATES)


def test_lost_rollouts_are_left_out():
    learner = pg.Learner(ROBOT, *METHOD, rng=0)
    kept = learner.ask()[::2]
    for request in kept:
        tell(learner, pickle.loads(pickle.dumps(request)))
    assert [request.index for request in learner.ask()] == [1, 3, 5]
    noise = np.array([request.noise for request in kept])
    episodes = pg.Episodes.gaussian(noise=noise, features=STATES, sigma=0.5, rewards=noise[..., 0])
    assert_allclose(learner.update().gradient, pg.Reinforce().from_episodes(episodes).gradient)
    assert learner.episodes.tolist() == [3]
    assert_allclose(learner.returns, [noise.sum() / 3])
    assert len(learner.ask()) == 6


def test_bad_reports_are_refused_and_change_nothing():
    learner, other = (pg.Learner(ROBOT, *METHOD, rng=seed) for seed in range(2))
    first, second, *_ = learner.ask()
    with pytest.raises(ValueError, match="update needs episodes"):
        learner.update()
    tell(learner, first)
    for message, call in [
        ("told already", lambda: tell(learner, first)),
        ("another learner", lambda: tell(other, second)),
        ("rewards must be 1 to 5", lambda: learner.tell(second, np.ones(6), states=STATES)),
        (
            r"states must have shape \(4, 2\)",
            lambda: learner.tell(second, np.ones(4), states=STATES),
        ),
        ("states must be told", lambda: learner.tell(second, np.ones(5))),
        (
            r"request 1 must be finite, got nan at \[2\]",
            lambda: learner.tell(second, [0, 0, np.nan]),
        ),
        ("a number for each step", lambda: learner.tell(second, 3.0, states=STATES)),
        ("another learner", lambda: tell(pg.Learner(ROBOT, *METHOD, theta=[1, 1], rng=0), second)),
        ("wait for update", lambda: pg.learn(learner, episodes=99)),
        ("cannot step an External", lambda: pg.learn(other, episodes=99)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert learner.update().episodes == 1
    with pytest.raises(ValueError, match="an earlier update"):
        tell(learner, second)


def test_a_plain_function_can_be_learned():
    calls = []

    def hill(x):
        calls.append(x)
        return -np.sum((x - [1, -2]) ** 2)

    run = pg.learn(
        hill, pg.FiniteDifferences(10, 0.01), pg.GradientAscent(0.3), theta=[0, 0], episodes=200
    )
    assert_allclose(run.theta, [1, -2], atol=0.03)
    assert len(calls) == 200 == run.episodes[-1]


def test_an_exception_keeps_its_traceback_and_the_learner_goes_on():
    calls = []

    def flaky(x):
        calls.append(x)
        if len(calls) == 26:
            raise OSError("the cable came out")
        return -x @ x

    options = {"theta": [1, 1], "episodes": 100, "rng": 0}
    with pytest.raises(OSError, match=r"cable(.|\n)*step 0 of rollout 5") as caught:
        pg.learn(flaky, pg.FiniteDifferences(10), pg.Adam(0.1), **options)
    assert caught.traceback[-1].name == "flaky"
    run = pg.learn(caught.value.run, episodes=100)
    assert_array_equal(
        run.theta, pg.learn(flaky, pg.FiniteDifferences(10), pg.Adam(0.1), **options).theta
    )


LEARN = "pg.learn(pg.tasks.catch(), pg.Reinforce(), pg.Adam(pg.Decay(0.1, 9)), rng=3, {})"


def test_a_run_resumed_in_a_new_process_equals_the_uninterrupted_one(tmp_path, python):
    for episodes in 250, 600:
        options = f"episodes={episodes}, save={str(tmp_path / 'run')!r}, resume=True"
        python("import pgcore as pg; " + LEARN.format(options))
    whole = eval(LEARN.format("episodes=600"))
    with np.load(tmp_path / "run") as saved:
        for name in "theta", "episodes", "returns":
            assert_array_equal(saved[name], getattr(whole, name))
    assert os.listdir(tmp_path) == ["run"]
    with pytest.raises(FileExistsError, match="resume=True"):
        pg.learn(whole.task, episodes=600, save=tmp_path / "run")


def half_told():
    learner = pg.Learner(ROBOT, *METHOD, rng=0)
    for request in learner.ask():
        tell(learner, request)
    learner.update()
    for request in learner.ask()[1:4]:
        tell(learner, request)
    return learner


@pytest.fixture
def saved(tmp_path):
    half_told().save(tmp_path / "run.npz")
    return tmp_path / "run.npz"


@pytest.mark.parametrize("released", [False, True])
def test_a_saved_learner_keeps_its_told_episodes(saved, released):
    path = Path(__file__).with_name("saved") / "format-1-told.npz" if released else saved
    learners = half_told(), pg.Learner.load(path, ROBOT, *METHOD)
    for learner in learners:
        tell(learner, learner.ask()[0])
        learner.update()
    for name in "theta", "episodes", "returns":
        assert_allclose(*(getattr(learner, name) for learner in learners), rtol=1e-12 * released)


def test_a_process_killed_while_saving_leaves_a_whole_file(tmp_path):
    path = tmp_path / "run.npz"
    script = "import pgcore as pg; " + LEARN.format(
        f"episodes=10**8, save={str(path)!r}, save_every=0"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        while process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            if len(os.listdir(tmp_path)) == 2:  # it is halfway through a new file
                process.kill()
                break
            process.send_signal(signal.SIGCONT)
            time.sleep(0.01)
    assert process.returncode == -signal.SIGKILL
    assert len(pg.Learner.load(path, pg.tasks.catch(), *METHOD).theta) == 115


def test_wrong_files_are_named_for_what_they_are(saved):
    whole, arrays = saved.read_bytes(), dict(np.load(saved))
    with pytest.raises(ValueError, match="method was Reinforce, Adam, not Reinforce, UnitStep"):
        pg.Learner.load(saved, ROBOT, pg.Reinforce(), pg.UnitStep(1))
    for message, write in [
        ("truncated", lambda: saved.write_bytes(whole[:-40])),
        ("truncated", lambda: saved.write_bytes(b"")),
        ("not a file that pgcore saved", lambda: saved.write_bytes(pickle.dumps([1]))),
        ("not a file that pgcore saved", lambda: np.savez(saved, theta=[1])),
        ("newer pgcore", lambda: np.savez(saved, **arrays | {"pgcore_format": 3})),
        ("damaged: 'theta'", lambda: np.savez(saved, **arrays | {"theta": [1.0]})),
        ("damaged", lambda: np.savez(saved, **arrays | {"theta": np.array([{}, {}])})),
    ]:
        write()
        with pytest.raises(ValueError, match=message):
            pg.Learner.load(saved, ROBOT, *METHOD)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 10**6), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_gives_the_run_or_a_clear_error(saved, place, junk):
    whole = bytearray(saved.read_bytes())
    place %= len(whole)
    whole[place : place + len(junk)] = junk
    damaged = saved.with_name("damaged.npz")
    damaged.write_bytes(whole)
    try:
        learner = pg.Learner.load(damaged, ROBOT, *METHOD)
    except ValueError as error:
        assert "damaged.npz" in str(error)  # noqa: PT017
    else:
        assert_array_equal(learner.update().gradient, half_told().update().gradient)


def test_an_unwritable_path_is_found_before_learning(task, tmp_path):
    with pytest.raises(FileNotFoundError, match="missing") as error:
        pg.learn(task, episodes=10**8, save=tmp_path / "missing" / "run.npz")
    assert error.value.run.updates == 0


def test_episodes_that_break_an_update_can_be_taken_back():
    learner = pg.Learner(pg.Task.from_function(np.sum, 2), pg.PGPE(2), pg.Adam(1), rng=0)
    for reward, request in zip([-1e200, 0], learner.ask(), strict=True):
        learner.tell(request, reward)
    with pytest.raises(pg.DivergenceError, match="discard"):
        learner.update()
    learner.discard()
    for reward, request in enumerate(learner.ask()):
        learner.tell(request, reward)
    assert learner.update().mean_return == 0.5
