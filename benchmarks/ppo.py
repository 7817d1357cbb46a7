"""pg.PPO against PPO written wholly in JAX.

    python benchmarks/ppo.py

Both have all cores, and compiling is left out. The mean reward of a late step shows that they
learn alike.
"""

import runpy
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from peers import ppo_jax

import pgcore as pg

STEPS, HOVERING = 2**19, 0.2  # metres
SETTINGS = {
    "Stable-Baselines3's": pg.PPO(),
    "large batches": pg.PPO(2**14, minibatch=512, epochs=4, rate=1e-3),
}
COPIES = 8, 32, 128  # of which JAX gets its fastest


def timed(function, *arguments, **options):
    started = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - started


def compare(name, task, label, ppo):
    run, seconds = timed(pg.learn, task, ppo, steps=STEPS, rng=0, evaluate=False)
    log = {key: np.diff(run.log[key])[-4:] for key in ("steps", "episodes")}
    ours = (run.log["return"][-4:] * log["episodes"]).sum() / log["steps"].sum()
    results = []
    for copies in COPIES:
        (train := ppo_jax.trainer(name, ppo, STEPS // ppo.steps, copies))(0)
        results.append(timed(train, 0))
    pace, their_pace = run.steps[-1] / seconds, STEPS / min(taken for _, taken in results)
    print(
        f"{name}, {label}: {pace:,.0f} steps a second, {pace / their_pace:.1f}× JAX;"
        f" rewards {ours:.2f} and {max(rewards[-4:].mean() for rewards, _ in results):.2f}"
    )


def seconds_to_hover(task, seed):
    """Until under 1% of flights crash, and half end near the goal."""
    run, total = pg.Learner(task, pg.PPO(), rng=seed), 0.0
    for steps in range(50_000, 5_000_000, 50_000):
        total += timed(pg.learn, run, steps=steps)[1]
        flights = task.rollout(run.agent.theta, 1000, explore=False, rng=1)
        miss = np.linalg.norm(task.environment.unpack(flights.final_states)["position"], axis=1)
        if flights.terminated.mean() < 0.01 and np.median(miss) < HOVERING:
            return total
    return np.inf


if __name__ == "__main__":
    with redirect_stdout(None):
        example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "quadrotor.py"))
    tasks = {"Pendulum": pg.Pendulum(), "quadrotor": example["quadrotor"]}
    tasks = {name: pg.Task(environment, horizon=200) for name, environment in tasks.items()}
    print(
        "Seconds to hover:", [round(seconds_to_hover(tasks["quadrotor"], x), 1) for x in range(5)]
    )
    for name, task in tasks.items():
        for label, ppo in SETTINGS.items():
            compare(name, task, label, ppo)
