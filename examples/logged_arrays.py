"""Estimate a gradient from arrays that some other program logged."""

import numpy as np

import pgcore as pg

rng = np.random.default_rng(0)
features = np.column_stack([np.ones(20), np.linspace(-1, 1, 20)])  # Φ, shared by all episodes
target = features @ [1.0, -2.0]


def logs(n):
    """Actions Φ·θ + ε at θ = 0, rewarded for their nearness to a target."""
    noise = rng.normal(0, 0.5, (n, 20))
    return pg.Episodes.gaussian(
        noise=noise, features=features, sigma=0.5, rewards=-((noise - target) ** 2)
    )


estimator = pg.PolicyGradientTheorem()
print("Exact:         ", 2 * features.T @ target)
print("From 100:      ", estimator.from_episodes(logs(100)).gradient)

summary = estimator.summarize(logs(1000))
for _ in range(99):  # batches as they come, in constant memory
    summary = summary.merge(estimator.summarize(logs(1000)))
estimate = summary.estimate()
print("From 100,000:  ", estimate.gradient, "±", estimate.standard_error)
assert np.all(abs(estimate.gradient - 2 * features.T @ target) < 4 * estimate.standard_error)
