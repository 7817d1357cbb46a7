"""Start a movement primitive from a rough demonstration, then learn to hit the via-point."""

import numpy as np

import pgcore as pg

arm = pg.Arm()
time = np.linspace(0, 1, 100)
demonstration = np.outer(3 * time**2 - 2 * time**3, [0.8, 0.8, 0.8])  # smooth, but off target
policy, imitation = pg.DiscreteDMP(dof=3, basis=8).imitate(demonstration, dt=arm.dt)
task = pg.Task(arm, policy, horizon=100)


def misses(theta):
    """The distances to the via-point and to the goal, and the final speed of the joints."""
    episode = task.rollout(theta, explore=False)
    via, end = episode.states[0, 50], episode.final_states[0]
    return [np.linalg.norm(x) for x in (arm.tip(via) - arm.via, arm.tip(end) - arm.goal, end[3:])]


def train(seed):
    step = pg.KLStep(pg.Decay(10.0, half_life=3))
    return pg.learn(
        task, pg.NaturalGradient(30), step, episodes=9000, theta=imitation, rng=seed
    ).theta


if __name__ == "__main__":
    for name, theta in ("Imitation", imitation), ("Learned", train(0)):
        print(
            "{}: via-point missed by {:.3f}, goal by {:.3f}, speed {:.2f}".format(
                name, *misses(theta)
            )
        )
