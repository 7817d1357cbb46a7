"""On how many of 100 seeds the recommended method ends worse than it began, by exact returns."""

import numpy as np

import pgcore as pg
import pgcore.gym

RANDOM_START = {"start": 0, "start_covariance": 1}
PLANTS = {
    "double integrator": pg.LQR([[1, 0.1], [0, 1]], [[0.005], [0.1]], 1, 0.1, **RANDOM_START),
    "with steps of 1 s": pg.LQR([[1, 1], [0, 1]], [[0.5], [1]], 1, 1, **RANDOM_START),
    "growing 20% a step": pg.LQR(1.2, 1, 1, 1, **RANDOM_START),
}
HORIZON, EPISODES = 50, 50

if __name__ == "__main__":
    for name, plant in PLANTS.items():
        task = pg.Task(plant, pg.LinearGaussian(plant.states, 1), HORIZON)
        start = task.evaluate(task.initial_theta())
        for way, environment in ("compiled", plant), ("Gymnasium", pgcore.gym.Env(plant)):
            own = pg.Task(environment, task.policy, HORIZON)
            ends = task.evaluate(
                [pg.learn(own, episodes=EPISODES, rng=x).theta for x in range(100)]
            )
            worse, level = np.sum(ends < start), np.sum(ends == start)
            print(f"{name}, {way}: {worse} worse, {level} no better, median {np.median(ends):.4g}")
