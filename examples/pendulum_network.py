"""Swing Pendulum up with a network, the natural gradient and steps of a given KL size."""

import pgcore as pg

task = pg.tasks.pendulum()


def train(seed):
    estimator, step = pg.NaturalGradient(64), pg.KLStep(pg.Decay(3.0, half_life=25))
    return pg.learn(task, estimator, step, episodes=12_800, rng=seed).theta


if __name__ == "__main__":
    print(f"Mean return: {task.evaluate(train(0)):.0f}")
