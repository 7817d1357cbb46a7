"""How many crates should a shop order each day, if they take two days to come?"""

import numpy as np

import pgcore as pg

CRATE, SHELF = 6, 40  # items
PRICE, COST, DELIVERY, HOLDING = 5.0, 3.0, 6.0, 0.1
DEMAND = [4, 4, 5, 5, 8, 11, 3]  # the mean, on each day of the week


def reset(rng):
    return {"stock": rng.integers(20), "coming": [0, 0], "day": 0}


def step(shop, crates, rng):
    arriving, *coming = shop["coming"]
    stock = min(shop["stock"] + arriving, SHELF)
    sold = min(stock, rng.poisson(DEMAND[shop["day"]]))
    profit = PRICE * sold - HOLDING * (stock - sold)
    if crates > 0:
        profit -= DELIVERY + COST * CRATE * crates
    following = {"stock": stock - sold, "coming": [*coming, CRATE * crates]}
    return following | {"day": (shop["day"] + 1) % 7}, profit


def features(x):
    stock, soon, later, day = x
    return [(stock + soon + later) / 10, *(day == np.arange(7))]


shop = pg.Simulator(step, reset, choices=5)
task = pg.Task(shop, pg.LinearSoftmax(4, 5, features=features), horizon=70, evaluations=2000)
run = pg.learn(task, pg.NaturalGradient(500, damping=0.01), pg.KLStep(0.5), episodes=30_000, rng=0)

# The shopkeeper's rule: below some level, order three crates.
rule = pg.ControlLaw(lambda level, x: [x[:3].sum() - level, -1, -1, 0, -1], 0.0)
by_rule = pg.Task(shop, rule, horizon=70, evaluations=2000).evaluate(np.arange(40)[:, None] + 0.5)
print(f"The learned policy earns {run.returns[-1]:.0f}, and the best rule {by_rule.max():.0f}.")
assert run.returns[-1] > by_rule.max()
