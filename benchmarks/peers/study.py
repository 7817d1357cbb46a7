"""The swimmer study on a peer's simulator, with all trials of a method in one batch."""

import numpy as np


def regress(x, returns):
    """For each trial, the least-squares weights of `returns` (trials, n) on `x` (trials, n, d)."""
    x = x - x.mean(axis=1, keepdims=True)
    return np.linalg.solve(x.mT @ x, x.mT @ returns[..., None])[..., 0]


def study(peer, m, rng, trials=10, episodes=1200):
    """The learning curves of the four methods, each (trials, points)."""
    features, d = m.features() / m.sigma**2, (m.links - 1) * m.basis

    def explore(theta, n):
        rewards, noise = peer.sample(m, theta.repeat(n, axis=0), m.sigma, rng)
        return rewards.reshape(-1, trials, n), noise.reshape(m.horizon, -1, trials, n)

    def scores(noise):
        return np.tensordot(noise, features, (0, 0)).transpose(1, 2, 0, 3).reshape(trials, -1, d)

    def finite_differences(theta, n):
        delta = 0.5 * rng.standard_normal((trials, n, d))
        rewards, _ = peer.sample(m, (theta[:, None] + delta).reshape(-1, d), 0.0, rng)
        gradient = regress(delta, rewards.sum(axis=0).reshape(trials, n))
        return 2 * gradient / np.linalg.norm(gradient, axis=1, keepdims=True)

    def reinforce(theta, n):
        rewards, noise = explore(theta, n)
        returns = rewards.sum(axis=0)
        weights = returns - returns.mean(axis=1, keepdims=True)
        return 10 / (n - 1) * (weights[:, None] @ scores(noise))[:, 0]

    def theorem(theta, n):
        rewards, noise = explore(theta, n)
        to_go = rewards[::-1].cumsum(axis=0)[::-1]
        weights = to_go - to_go.mean(axis=2, keepdims=True)
        return 10 / (n - 1) * scores(noise * weights[:, None]).sum(axis=1)

    def actor_critic(theta, n):
        rewards, noise = explore(theta, n)
        return 2000 * regress(scores(noise), rewards.sum(axis=0))

    curves = []
    for step, n in (finite_differences, 24), (reinforce, 12), (theorem, 12), (actor_critic, 24):
        path = [np.zeros((trials, d))]
        for _ in range(episodes // n):
            path.append(np.clip(path[-1] + step(path[-1], n), -4, 4))
        rewards, _ = peer.sample(m, np.concatenate(path), 0.0, rng)
        curves.append(rewards.sum(axis=0).reshape(-1, trials).T)
    return curves
