import contextlib
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_array_equal

import pgcore as pg

GYM = pg.Task("CartPole-v1", pg.LinearSoftmax(4, 2), 50)
CASES = [
    (pg.tasks.swimmer(horizon=20), pg.PolicyGradientTheorem(20_011)),
    (pg.tasks.swimmer(horizon=20), pg.EpisodicNAC(20_011)),
    (pg.tasks.swimmer(), pg.Reinforce(13)),
    (pg.tasks.cart_pole(), pg.Reinforce(1001)),
    (pg.tasks.cart_pole(), pg.FiniteDifferences(1001)),
    (pg.tasks.catch(), pg.GeneralizedAdvantage(500)),
    (GYM, pg.PolicyGradientTheorem(13)),
    (GYM, pg.PolicyGradientTheorem(150)),
    (GYM, pg.EpisodicNAC(100)),
    (GYM, pg.FiniteDifferences(25)),
]


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


def assert_same_as_local(task, estimator, executor):
    theta = np.random.default_rng(0).normal(0, 0.3, task.n_parameters)
    remote, local = (estimator.estimate(task, theta, rng=1, executor=x) for x in (executor, None))
    assert_array_equal(remote.gradient, local.gradient)
    assert_array_equal(remote.standard_error, local.standard_error)


@pytest.mark.parametrize(("task", "estimator"), CASES)
def test_a_process_pool_gives_the_local_bits(task, estimator, processes):
    assert_same_as_local(task, estimator, processes)


def test_learn_and_compare_take_an_executor(task, processes):
    method = pg.Reinforce(400), pg.Adam(0.3)
    runs = [pg.learn(task, *method, episodes=1200, rng=0, executor=x) for x in (processes, None)]
    assert_array_equal(runs[0].returns, runs[1].returns)
    methods = {"a": (pg.Reinforce(), pg.Adam(0.3))}
    studies = [
        pg.compare(task, methods, episodes=120, rng=0, executor=x) for x in (processes, None)
    ]
    assert_array_equal(studies[0].returns["a"], studies[1].returns["a"])


def test_a_remote_divergence_names_the_same_rollout(processes):
    task, messages = pg.Task(pg.Swimmer(max_torque=1e300), pg.RhythmicDMP(2, sigma=110), 40), []
    for executor in processes, None:
        with pytest.raises(pg.DivergenceError) as error:
            pg.Reinforce(4800).estimate(task, np.zeros(12), rng=0, executor=executor)
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_workers_send_back_sums(task):
    sizes = []

    class Counting(ThreadPoolExecutor):
        def submit(self, *arguments):
            future = super().submit(*arguments)
            sizes.append(len(pickle.dumps(future.result())))
            return future

    with Counting(1) as pool:
        assert_same_as_local(task, pg.PolicyGradientTheorem(48_000), pool)
    assert len(sizes) > 10
    assert sum(sizes) < 8 * 48_000  # less than one number for each rollout


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_dask_gives_the_local_bits_even_if_a_worker_dies(tmp_path):
    home, flag = os.getpid(), tmp_path / "died"

    def fatal_once(x):
        # At once: were it holding results, Dask would wait 30 s for them, or misreport their loss.
        if os.getpid() != home:
            with contextlib.suppress(FileExistsError):
                flag.touch(exist_ok=False)
                os._exit(1)
        return -x @ x

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        assert_same_as_local(*CASES[0], client.get_executor(pure=False))
        task = pg.Task.from_function(fatal_once, 3)
        assert_same_as_local(task, pg.FiniteDifferences(500), client.get_executor(pure=False))
        client.wait_for_workers(2)
    assert flag.exists()
