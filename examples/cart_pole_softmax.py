"""Balance CartPole with a linear softmax policy, and use the result from Python."""

import pgcore as pg

task = pg.tasks.cart_pole()


def train(seed):
    return pg.learn(task, pg.PolicyGradientTheorem(16), pg.Adam(0.3), episodes=1600, rng=seed).theta


if __name__ == "__main__":
    theta = train(0)
    print("Mean steps balanced:", task.evaluate(theta))
    print("Leaning right, it pushes", ["left", "right"][task.policy.act(theta, [0, 0, 0.1, 0])])
