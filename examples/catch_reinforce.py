"""REINFORCE on Catch, from one episode at a time to batches with a decaying learning rate.

The only reward is +1 for a catch or −1 for a miss. REINFORCE makes every action of a won game more
likely, and every action of a lost game less so.
"""

import pgcore as pg

task = pg.tasks.catch()


def win_rate(theta):
    """Of the policy as it plays, with its randomness."""
    return (task.rollout(theta, 2000, rng=1).returns > 0).mean()


def by_hand(seed, games=6400):
    """θ ← θ + rate · R · Σ ∇log π after each game. A single game has no baseline."""
    theta = task.initial_theta(seed)
    for game in range(games):
        estimate = pg.Reinforce(rollouts=1).estimate(task, theta, rng=seed * games + game)
        theta = theta + 0.02 * estimate.gradient
    return theta


def in_batches(seed):
    """The other games of a batch give each a baseline, so a loss only hurts if others won."""
    return pg.learn(task, pg.Reinforce(32), pg.GradientAscent(0.3), episodes=6400, rng=seed).theta


def train(seed):
    """A decaying rate lets the policy settle, however long it goes on."""
    step = pg.GradientAscent(pg.Decay(0.3, half_life=500))
    return pg.learn(task, pg.Reinforce(32), step, episodes=25_600, rng=seed).theta


if __name__ == "__main__":
    print(f"Untrained:                   {win_rate(task.initial_theta(0)):.0%} of games won")
    print(f"6,400 games, one at a time:  {win_rate(by_hand(0)):.0%}")
    print(f"6,400 games, in batches:     {win_rate(in_batches(0)):.0%}")
    print(f"25,600 games, with a decay:  {win_rate(train(0)):.0%}")
