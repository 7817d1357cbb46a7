"""Learning curves of the peers on Gymnasium's standard tasks, kept in curves/ as data.

    pip install stable-baselines3 "rltools[mkl]" "gymnasium[mujoco,box2d]"
    LD_LIBRARY_PATH=$VIRTUAL_ENV/lib python benchmarks/standard_tasks.py [ppo] [sac]

With no argument it prints the kept curves' medians. Each peer has its package's defaults, and one
thread. A point is the mean return of the noise-free policy over five episodes. Seconds are the
processor's, without compiling and without those episodes.
"""

import csv
import multiprocessing
import os
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import gymnasium
import numpy as np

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
SEEDS, POINTS, EPISODES = range(3), 20, 5
EVALUATION_SEED = 1000
CURVES = Path(__file__).with_name("curves")


def ppo(name, seed):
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


def sac(name, seed):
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
    module = SAC(make, enable_evaluation=False, interface_name=tag, STEP_LIMIT=BUDGETS[name])
    state = module.State(seed)
    for steps in range(BUDGETS[name] + 1):
        yield steps, act
        state.step()


PEERS = {"ppo": ppo, "sac": sac}


def mean_return(env, act):
    total = 0.0
    for episode in range(EPISODES):
        (observation, _), over = env.reset(seed=EVALUATION_SEED + episode), False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, over = total + reward, terminated or truncated
    return total / EPISODES


def curve(peer, name, seed):
    env, rows, seconds, resumed = gymnasium.make(name), [], 0.0, None
    for steps, act in PEERS[peer](name, seed):
        if steps * POINTS < len(rows) * BUDGETS[name]:
            continue
        seconds += 0 if resumed is None else time.process_time() - resumed
        rows.append([name, seed, steps, round(seconds, 2), round(mean_return(env, act), 2)])
        if len(rows) > POINTS:
            return rows
        resumed = time.process_time()


def curves(peer, name):
    """In one process, so that RLtools compiles once."""
    return [row for seed in SEEDS for row in curve(peer, name, seed)]


def measure(peer):
    """Each task is written when it is done, and one that is already kept is not run again."""
    os.environ |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    path = CURVES / f"{peer}.csv"
    if not path.exists():
        path.write_text("task,seed,steps,seconds,return\n")
    names = [name for name in BUDGETS if name not in path.read_text()]
    if peer == "sac":
        names = [name for name in names if gymnasium.make(name).action_space.shape]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(mp_context=context, max_tasks_per_child=1) as pool:
        for done in as_completed([pool.submit(curves, peer, name) for name in names]):
            with path.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(done.result())


def report(path):
    last = defaultdict(dict)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            last[row["task"]][row["seed"]] = float(row["return"]), float(row["seconds"])
    for name, seeds in last.items():
        returns, seconds = np.transpose(list(seeds.values()))
        found = f"{np.median(returns):9,.1f} ({returns.min():,.1f} to {returns.max():,.1f})"
        print(f"{path.stem} {name:<26}{found:<34}{np.median(seconds):4.0f} s")


if __name__ == "__main__":
    for chosen in sys.argv[1:]:
        measure(chosen)
    for kept in sorted(CURVES.glob("*.csv")):
        report(kept)
