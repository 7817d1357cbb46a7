"""Learning curves on Gymnasium's standard tasks, kept in curves/ as data.

    pip install stable-baselines3 "rltools[mkl]" "gymnasium[mujoco,box2d]"
    LD_LIBRARY_PATH=$VIRTUAL_ENV/lib python benchmarks/standard_tasks.py [JOB ...]

A job is one of `JOBS`, and skips the tasks that its file already has. "retime" scales the peers'
kept seconds to this machine, by running the start of each curve again. The report follows.

Each library has its defaults and one thread. A point is the mean return of the noise-free policy
over five episodes; pgcore's is `run.agent`, whose trials count among its steps. Seconds are the
processor's, without compiling and without those five episodes.
"""

import csv
import multiprocessing
import os
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np

import pgcore as pg

BUDGETS = {  # in steps
    "HalfCheetah-v5": 300_000,
    "Walker2d-v5": 200_000,
    "Hopper-v5": 200_000,
    "LunarLander-v3": 200_000,
    "InvertedDoublePendulum-v5": 120_000,
    "Reacher-v5": 100_000,
    "MountainCarContinuous-v0": 100_000,
    "Acrobot-v1": 50_000,
}
LONG = dict.fromkeys(["HalfCheetah-v5", "Walker2d-v5", "Hopper-v5"], 1_000_000)
KEPT_ASIDE = dict.fromkeys(
    ["Ant-v5", "BipedalWalker-v3", "Swimmer-v5", "Pusher-v5", "LunarLanderContinuous-v3"], 100_000
)
POINTS, EPISODES = 20, 5
COLUMNS = "task", "seed", "steps", "seconds", "return"
EVALUATION_SEED = 1000
CURVES = Path(__file__).with_name("curves")


def ppo(name, seed, budget):
    """Stable-Baselines3's, under `VecNormalize`. It yields after each batch of 2,048 steps."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    def act(observation):
        return model.predict(env.normalize_obs(observation), deterministic=True)[0]

    torch.set_num_threads(1)
    env = VecNormalize(make_vec_env(lambda: gymnasium.make(name), seed=seed))
    model = PPO("MlpPolicy", env, seed=seed, device="cpu")
    while True:
        yield model.num_timesteps, act
        model.learn(model.n_steps, reset_num_timesteps=False)


def sac(name, seed, budget):
    """RLtools', for continuous actions. It compiles itself for each task."""
    from rltools import SAC

    def make():
        env = gymnasium.wrappers.RescaleAction(gymnasium.make(name), -1, 1)
        env.reset(seed=seed)
        return env

    space = gymnasium.make(name).action_space

    def act(observation):
        unit = state.action(np.asarray(observation, np.float32))
        return space.low + (unit + 1) / 2 * (space.high - space.low)

    tag = name.partition("-")[0]
    module = SAC(make, enable_evaluation=False, interface_name=tag, STEP_LIMIT=budget)
    state = module.State(seed)
    for steps in range(budget + 1):
        yield steps, act
        state.step()


def ours(task, seed, budget, method=None):
    run = pg.Learner(task, method, rng=seed)
    yield 0, run.agent
    for point in range(1, POINTS + 1):
        pg.learn(run, steps=point * budget // POINTS, workers=1)
        yield int(run.steps[-1]), run.agent if method is None else pg.Agent(run.task, run.theta)


def our_ppo(name, seed, budget):
    """With Stable-Baselines3's σ of 1, and like it judged by its latest parameters."""
    task = pg.Task(name)
    if not task.policy.discrete:
        task = pg.Task(task.environment, replace(task.policy, sigma=1.0))
    return ours(task, seed, budget, pg.PPO())


class Job(NamedTuple):
    learner: object
    budgets: dict
    seeds: int = 3
    until_target: bool = False


JOBS = {
    "ppo": Job(ppo, BUDGETS),
    "sac": Job(sac, BUDGETS),
    "pgcore": Job(ours, BUDGETS, seeds=5, until_target=True),
    "pgcore-long": Job(ours, LONG),
    "pgcore-ppo": Job(our_ppo, BUDGETS),
    "aside-pgcore": Job(ours, KEPT_ASIDE),
    "aside-pgcore-ppo": Job(our_ppo, KEPT_ASIDE),
}
PEERS = "ppo", "sac"


def mean_return(env, act):
    total = 0.0
    for episode in range(EPISODES):
        (observation, _), over = env.reset(seed=EVALUATION_SEED + episode), False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, over = total + reward, terminated or truncated
    return total / EPISODES


def curve(label, name, seed, points=POINTS):
    job, env, rows, seconds, resumed = JOBS[label], gymnasium.make(name), [], 0.0, None
    target = target_of(name) if job.until_target else np.inf
    for steps, act in job.learner(name, seed, job.budgets[name]):
        if steps * POINTS < len(rows) * job.budgets[name]:
            continue
        seconds += 0 if resumed is None else time.process_time() - resumed
        rows.append([steps, seconds, round(mean_return(env, act), 2)])
        if len(rows) > points or rows[-1][-1] >= target:
            return np.transpose(rows)
        resumed = time.process_time()


def curves(label, name):
    """In one process, so that RLtools compiles once."""
    return [curve(label, name, seed) for seed in range(JOBS[label].seeds)]


def processes():
    os.environ |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    return ProcessPoolExecutor(
        mp_context=multiprocessing.get_context("spawn"), max_tasks_per_child=1
    )


def read(label):
    """By task, each seed's columns of steps, seconds and returns."""
    rows, path = defaultdict(lambda: defaultdict(list)), CURVES / f"{label}.csv"
    for row in csv.DictReader(path.read_text().splitlines() if path.exists() else []):
        rows[row["task"]][row["seed"]].append([float(row[x]) for x in COLUMNS[2:]])
    return {name: [np.transpose(x) for x in seeds.values()] for name, seeds in rows.items()}


def write(label, kept):
    with (CURVES / f"{label}.csv").open("w", newline="") as file:
        (table := csv.writer(file, lineterminator="\n")).writerow(COLUMNS)
        for name, seeds in kept.items():
            for seed, columns in enumerate(seeds):
                table.writerows([name, seed, int(n), round(t, 2), x] for n, t, x in columns.T)


def measure(label):
    """Each task is written when it is done."""
    kept = read(label)
    names = [name for name in JOBS[label].budgets if name not in kept]
    if label == "sac":
        names = [name for name in names if gymnasium.make(name).action_space.shape]
    with processes() as pool:
        for done in as_completed(futures := {pool.submit(curves, label, x): x for x in names}):
            write(label, kept := kept | {futures[done]: done.result()})


def retime(label, points=2):
    kept = read(label)
    with processes() as pool:
        starts = {name: pool.submit(curve, label, name, 0, points) for name in kept}
    for name, seeds in kept.items():
        factor = starts[name].result()[1, -1] / np.mean([x[1, points] for x in seeds])
        for columns in seeds:
            columns[1] *= factor
    write(label, kept)


def target_of(name):
    """The better peer's median final return."""
    return max(np.median([x[2, -1] for x in read(peer).get(name, [])] or -np.inf) for peer in PEERS)


def needed(seeds, target):
    """The median steps and seconds until a seed's first point at the target."""
    firsts = [
        x[:2, (x[2] >= target).argmax()] if x[2].max() >= target else [np.inf] * 2 for x in seeds
    ]
    return np.median(firsts, axis=0), np.max(firsts, axis=0)[0]


def report():
    for label, job in JOBS.items():
        for name, seeds in {} if job.until_target else read(label).items():
            steps, seconds, returns = np.transpose([x[:, -1] for x in seeds])
            found = f"{np.median(returns):9,.1f} ({returns.min():,.1f} to {returns.max():,.1f})"
            print(
                f"{label:<17}{name:<26}{found:<34}{np.median(steps / seconds):7,.0f} steps a second"
            )
    shares = []
    for name, seeds in read("pgcore").items():
        target = target_of(name)
        peers = np.min([needed(read(x)[name], target)[0] for x in PEERS if name in read(x)], axis=0)
        (steps, seconds), worst = needed(seeds, target)
        shares.append((steps, seconds) / peers)
        print(
            f"{name:<26}{target:9,.1f}: {steps:7,.0f} steps (at worst {worst:,.0f}) and"
            f" {seconds:.1f} s, against {peers[0]:,.0f} and {peers[1]:.1f}: {shares[-1].round(2)}"
        )
    if shares:
        print("Geometric mean of the shares:", np.exp(np.log(shares).mean(axis=0)).round(2))


if __name__ == "__main__":
    for chosen in sys.argv[1:]:
        for each in PEERS if chosen == "retime" else [chosen]:
            (retime if chosen == "retime" else measure)(each)
    report()
