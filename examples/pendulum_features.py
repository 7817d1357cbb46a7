"""Swing Pendulum up with a linear policy over Fourier features, learning σ as well."""

import pgcore as pg

features = pg.features.Fourier(order=3, low=[-1, -1, -8], high=[1, 1, 8])
policy = pg.LinearGaussian(3, 1, sigma=1.0, features=features, learn_sigma=True)
task = pg.Task(pg.Pendulum(), policy, horizon=200)

if __name__ == "__main__":
    run = pg.learn(task, pg.NaturalGradient(32, damping=1.0), pg.KLStep(2.0), episodes=4800, rng=0)
    print(f"Mean return: {run.returns[-1]:.0f}, with σ = {policy.sigmas(run.theta)[0]:.2f}")
