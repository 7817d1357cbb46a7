"""Learn a regulator's feedback gain, and check the result and the estimators against the truth."""

import pgcore as pg

task = pg.tasks.regulator()
best = task.environment.optimal_gain().ravel()


def train(seed):
    step = pg.KLStep(pg.Decay(0.5, half_life=2))
    estimator = pg.NaturalGradient(100, baseline=pg.ValueBaseline())
    return pg.learn(task, estimator, step, episodes=4000, rng=seed).theta


if __name__ == "__main__":
    theta = train(0)
    print(f"Learned gain {theta.round(2)}: J = {pg.exact(task, theta).value:.3f}")
    print(f"Riccati gain {best.round(2)}: J = {pg.exact(task, best).value:.3f}")

    estimators = {
        "REINFORCE": pg.Reinforce(),
        "Policy gradient theorem": pg.PolicyGradientTheorem(),
        "With a value baseline": pg.PolicyGradientTheorem(baseline=pg.ValueBaseline()),
        "Generalized advantage": pg.GeneralizedAdvantage(trace_decay=0.5, discount=0.8),
    }
    diagnosis = pg.diagnose(task, [0, 0], estimators, rollouts=[10, 30, 100, 300], rng=0)
    print(diagnosis)
    diagnosis.plot().savefig("diagnosis.png")
