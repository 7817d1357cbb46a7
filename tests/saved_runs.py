"""The runs behind the files in saved/, each of which a release wrote after 40 episodes."""

import pgcore as pg


class Momentum(pg.Step):
    def direction(self, estimate, memory, update):
        velocity = estimate.gradient + (0.9 * memory[0] if memory else 0)
        return velocity, (velocity,)


def bowl(theta):
    return -((theta - [1, -2]) ** 2).sum()


WORLD, HILL = pg.tabular.four_by_three().task(50), pg.Task.from_function(bowl, 2, bounds=(-9, 9))
RUNS = {
    "function": (HILL,),
    "differences": (HILL, pg.FiniteDifferences(8, 0.1), Momentum(0.05)),
    "catch": (pg.tasks.catch(),),
    "arm": (pg.tasks.arm(), pg.NaturalGradient(10), pg.KLStep(1.0)),
    "monte-carlo": (WORLD, pg.tabular.MonteCarloControl(batch=10)),
    "adp": (WORLD, pg.tabular.ActiveADP(batch=10)),
}


def started(name):
    """On the function, three more episodes have been told."""
    run = pg.learn(*RUNS[name], episodes=40, rng=0)
    for request in run.ask()[1:4] if run.task is HILL else []:
        run.tell(request, bowl(request.theta))
    return run
