"""Estimators in NumPy for the swimmer, whose episodes share the features Φ, (T, K), and a length.

`noise` is ε / σ², (n, T, joints), and `states` is (n, T + 1, size).
"""

import numpy as np

FOLDS = 8


def to_go(x, discount=1.0):
    if discount == 1:
        return x[:, ::-1].cumsum(axis=1)[:, ::-1]
    powers = discount ** np.arange(x.shape[1])
    return to_go(x * powers) / powers


def mean_term(phi, noise, weights):
    return (np.einsum("ntj,nt->jt", noise, weights) @ phi).ravel() / len(noise)


def theorem(phi, noise, rewards):
    weights = to_go(rewards - rewards.mean(axis=0))
    return mean_term(phi, noise, weights) * len(noise) / (len(noise) - 1)


def fisher(phi, noise):
    by_step = noise.transpose(1, 2, 0) @ noise.transpose(1, 0, 2)
    blocks = np.tensordot(by_step, phi[:, :, None] * phi[:, None], (0, 0))
    return blocks.transpose(0, 2, 1, 3).reshape(noise.shape[2] * phi.shape[1], -1) / len(noise)


def natural_gradient(phi, noise, rewards, states):
    return np.linalg.solve(fisher(phi, noise), theorem(phi, noise, rewards))


def episodic_nac(phi, noise, rewards, states):
    scores, returns = (noise.mT @ phi).reshape(len(noise), -1), rewards.sum(axis=1)
    scores -= scores.mean(axis=0)
    return np.linalg.solve(scores.T @ scores, returns @ scores)


def optimal_baseline(phi, noise, rewards, states):
    """Φ cancels from the baseline, so each joint has one."""
    squares, returns = noise**2, to_go(rewards)[..., None]
    products = squares * returns
    baselines = (products.sum(axis=0) - products) / (squares.sum(axis=0) - squares)
    return ((noise * (returns - baselines)).mean(axis=0).T @ phi).ravel()


def time_variant_nac(phi, noise, rewards, states):
    n, centred = len(noise), noise - noise.mean(axis=0)
    scores = (centred[..., None] * phi[:, None]).reshape(n, len(phi), -1)
    matrix = scores.reshape(-1, scores.shape[2]).T @ to_go(scores).reshape(-1, scores.shape[2])
    return np.linalg.solve(matrix / (n - 1), theorem(phi, noise, rewards))


def quadratic(states):
    """Every product of at most two numbers, (K, ...)."""
    x = np.concatenate([np.ones((1, *states.shape[:-1])), np.moveaxis(states, -1, 0)])
    out = np.empty((len(x) * (len(x) + 1) // 2, *x.shape[1:]))
    for i, rows in enumerate(np.split(out, np.arange(len(x), 1, -1).cumsum())):
        np.multiply(x[i], x[i:], out=rows)
    return out


def ridge(matrix, squares, right):
    return np.linalg.solve(matrix + np.diag(1e-6 * squares + 1e-300), right)


def generalized_advantage(phi, noise, rewards, states, gamma=0.99, decay=0.95):
    rewards, reach = rewards - rewards.mean(), gamma ** np.arange(len(phi), 0, -1)
    targets, values = to_go(rewards, gamma), np.empty(states.shape[:2])
    folds, parts = [quadratic(states[fold::FOLDS]) for fold in range(FOLDS)], []
    for fold, x in enumerate(folds):
        flat, last = x.reshape(len(x), -1), x[:, :, -1]
        gram, right = flat @ flat.T - last @ last.T, np.tensordot(x[..., :-1], targets[fold::FOLDS])
        parts.append((gram - x[..., :-1] @ reach @ last.T, gram.diagonal(), right))
    totals = [sum(each) for each in zip(*parts, strict=True)]
    for fold, (x, own) in enumerate(zip(folds, parts, strict=True)):
        fit = ridge(*(total - part for total, part in zip(totals, own, strict=True)))
        values[fold::FOLDS] = np.tensordot(fit, x, 1)
    errors = rewards + gamma * values[:, 1:] - values[:, :-1]
    return mean_term(phi, noise, to_go(errors, gamma * decay))


def value_baseline(phi, noise, rewards, states):
    returns, times = to_go(rewards), np.vander(np.arange(len(phi)) / len(phi) - 0.5, 3).T
    folds, parts = [], []
    for fold in range(FOLDS):
        x = quadratic(states[fold::FOLDS, :-1]) * times[:, None, None]
        x, own = x.reshape(-1, *x.shape[2:]), returns[fold::FOLDS]
        flat = x.reshape(len(x), -1)
        folds.append(x)
        parts.append((flat @ flat.T, flat @ own.ravel(), x.sum(axis=1), own.sum(axis=0), len(own)))
    totals, weights = [sum(each) for each in zip(*parts, strict=True)], returns.copy()
    for fold, (x, own) in enumerate(zip(folds, parts, strict=True)):
        gram, right, by_step, sums, count = (a - b for a, b in zip(totals, own, strict=True))
        fit = ridge(gram, gram.diagonal(), right - by_step @ sums / count)
        weights[fold::FOLDS] -= sums / count + np.tensordot(fit, x, 1)
    return mean_term(phi, noise, weights)
