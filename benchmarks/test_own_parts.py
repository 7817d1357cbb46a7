"""What it costs to write a part in Python, beside its built-in twin."""

import numpy as np
import pytest

import pgcore as pg


class Theorem(pg.Estimator):
    def from_episodes(self, episodes, **options):
        weights = episodes.rewards_to_go(baseline=True)
        return pg.Estimate(episodes.summed_scores(weights).mean(axis=0))


class RankWeighted(pg.Estimator):
    def from_episodes(self, episodes, **options):
        ranks = episodes.returns.argsort().argsort()
        return pg.Estimate((ranks - ranks.mean()) @ episodes.summed_scores())


class Linear(pg.Policy):
    def forward(self, weights, states):
        return (states @ weights)[:, None]

    def backward(self, weights, states, gradients):
        return gradients * states


@pytest.mark.parametrize("name", ["pgcore", "Theorem", "Ranks"])
@pytest.mark.parametrize("rollouts", [24, 4800])
def test_estimator(measure, rollouts, name):
    task, theta = pg.tasks.swimmer(), np.random.default_rng(0).uniform(-2, 2, 12)
    kind = {"Theorem": Theorem, "Ranks": RankWeighted}.get(name, pg.PolicyGradientTheorem)
    job, estimator = f"a user's estimator, {rollouts:,} rollouts", kind(rollouts)
    gradient = measure(job, name, lambda: estimator.estimate(task, theta, rng=1).gradient)
    assert gradient @ pg.Reinforce(4800).estimate(task, theta, rng=1).gradient > 0


@pytest.mark.parametrize("name", ["pgcore", "NumPy"])
@pytest.mark.parametrize("rollouts", [24, 4800])
def test_policy(measure, rollouts, name):
    built_in, own = (
        pg.Task(pg.Pendulum(), policy, 200)
        for policy in (pg.LinearGaussian(3, 1), Linear(3, 3, pg.Gaussian(1)))
    )
    task, estimator = own if name == "NumPy" else built_in, pg.PolicyGradientTheorem(rollouts)
    job, theta = f"a user's policy, {rollouts:,} rollouts", np.zeros(3)
    gradient = measure(job, name, lambda: estimator.estimate(task, theta, rng=1).gradient)
    twin = estimator.estimate(built_in, theta, rng=1)  # whose baselines are by groups
    assert np.all(abs(gradient - twin.gradient) < twin.standard_error)
