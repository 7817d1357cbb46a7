"""The estimators' definitions, in plain NumPy."""

import numpy as np


def gaussian_scores(batch, sigma=1.0):
    """ψ, (n, T, d), of a linear policy. A softmax has the same form, with σ = 1."""
    scores = np.einsum("ntj,ntk->ntjk", batch.noise / np.square(sigma), batch.features)
    return scores.reshape(*batch.rewards.shape, -1)


def differenced_scores(batch, theta):
    """ψ, (n, T, d), from central differences of the log-probability."""
    taken = np.arange(batch.rewards.shape[1]) < batch.lengths[:, None]
    scores = np.zeros((*taken.shape, len(theta)))

    def log_probability(point):
        states, actions = batch.observations[taken], batch.actions[taken]
        return batch.task.policy.log_probability(point, states, actions)

    for i, h in enumerate(1e-5 * np.eye(len(theta))):
        scores[taken, i] = (log_probability(theta + h) - log_probability(theta - h)) / 2e-5
    return scores


def assert_close(actual, expected, tolerance=1e-10):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def leave_one_out(x, group):
    """Each row minus the mean of the others in its group. A remainder joins the last group."""
    parts = np.split(x, range(group, len(x) - group + 1, group))
    return np.concatenate([p - (p.sum(axis=0) - p) / max(len(p) - 1, 1) for p in parts])


def to_go(rewards, discount=1.0):
    return (rewards * discount ** np.arange(rewards.shape[1]))[:, ::-1].cumsum(axis=1)[:, ::-1]


def reinforce_terms(scores, rewards, discount=1.0, baseline="mean", group=48):
    returns = to_go(rewards, discount)[:, :1]
    return scores.sum(axis=1) * (leave_one_out(returns, group) if baseline else returns)


def theorem_terms(scores, rewards, discount=1.0, baseline="mean", group=48):
    weights = to_go(rewards, discount)
    return np.einsum("ntd,nt->nd", scores, leave_one_out(weights, group) if baseline else weights)


def regression(x, y):
    """The weights of least norm, with an unpenalised intercept."""
    return np.linalg.lstsq(x - x.mean(axis=0), y - y.mean(), rcond=1e-11)[0]


def jackknife(x, y):
    fits = [regression(np.delete(x, i, axis=0), np.delete(y, i)) for i in range(len(y))]
    return np.linalg.norm(fits - regression(x, y), axis=0)
