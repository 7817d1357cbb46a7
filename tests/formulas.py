"""The estimators' definitions, in plain NumPy."""

import numpy as np


def gaussian_scores(batch, sigma):
    """ψ, (n, T, d)."""
    scores = np.einsum("ntj,ntk->ntjk", batch.noise / sigma**2, batch.features)
    return scores.reshape(*batch.rewards.shape, -1)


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
