"""The swimmer in NumPy, straight from its equations. The tests use it as their naive twin.

The rollouts lie along the last axis, so that every operation runs over contiguous memory.
"""

from dataclasses import dataclass

import numpy as np

GROUP = 48  # rollouts that share a baseline
CHUNK = 2400  # rollouts that fit in the cache


@dataclass(frozen=True)
class Model:
    links: int = 3
    mass: float = 1.0
    length: float = 1.0
    inertia: float = 1 / 12
    normal_drag: float = 7.5
    tangential_drag: float = 0.3
    dt: float = 0.01
    stiffness: float = 100.0
    damping: float = 2.0
    max_torque: float = 30.0
    speed_reward: float = 1e-2
    torque_cost: float = 1e-6
    basis: int = 6
    sigma: float = 0.5
    period: float = 1.0
    alpha: float = 8.0
    beta: float = 2.0
    horizon: int = 200

    def levers(self):
        """P, which takes the links' directions to the positions of their centres."""
        p = self.length * (np.tri(self.links, k=-1) + np.eye(self.links) / 2)
        return p - p.mean(axis=0)

    def features(self):
        phase = 2 * np.pi * np.arange(self.horizon) * self.dt / self.period
        centres = 2 * np.pi * np.arange(self.basis) / self.basis
        width = np.log(2) / (1 - np.cos(np.pi / self.basis))
        bumps = np.exp(width * (np.cos(phase[:, None] - centres) - 1))
        return bumps / bumps.sum(axis=1, keepdims=True)


def solve(matrix, x):
    """Gaussian elimination in place, far quicker than numpy.linalg on many tiny systems."""
    n = len(x)
    for i in range(n - 1):
        factor = matrix[i + 1 :, i] / matrix[i, i]
        matrix[i + 1 :, i + 1 :] -= factor[:, None] * matrix[i, i + 1 :]
        x[i + 1 :] -= factor * x[i]
    for i in reversed(range(n)):
        x[i] /= matrix[i, i]
        if i:
            x[:i] -= matrix[:i, i] * x[i]
    return x


def rewards(m, thetas, noise):
    """(T, N), for `thetas` of shape (N, d) or (1, d) and ε of shape (T, joints, N)."""
    n, count = m.links, noise.shape[-1]
    p = m.levers()
    g = (m.mass * p.T @ p)[:, :, None]
    inertia = m.inertia * np.eye(n)[:, :, None]
    weights = np.asarray(thetas).T.reshape(n - 1, m.basis, -1)
    forcing = np.tensordot(m.features(), weights, (1, 1)) + noise
    angle, rate = np.zeros((2, n, count))
    y, z = np.zeros((2, n - 1, count))
    vx, vy = np.zeros((2, count))
    out = np.empty((m.horizon, count))

    for t in range(m.horizon):
        y_rate = z + forcing[t]
        torque = m.stiffness * (y - (angle[1:] - angle[:-1]))
        torque += m.damping * (y_rate - (rate[1:] - rate[:-1]))
        torque = np.minimum(np.maximum(torque, -m.max_torque), m.max_torque)
        z = z - m.dt * m.alpha * (m.beta * y + z)
        y = y + m.dt * y_rate

        s, c = np.sin(angle), np.cos(angle)
        ux, uy = vx - p @ (rate * s), vy + p @ (rate * c)
        normal, tangent = m.normal_drag * (c * uy - s * ux), m.tangential_drag * (c * ux + s * uy)
        fx, fy = normal * s - tangent * c, -normal * c - tangent * s
        squared = rate * rate
        force = c * (p.T @ fy + g[:, :, 0] @ (s * squared))
        force -= s * (p.T @ fx + g[:, :, 0] @ (c * squared))
        force -= m.normal_drag * m.length**2 / 12 * rate
        force[1:] += torque
        force[:-1] -= torque
        rate = rate + m.dt * solve(g * (c[:, None] * c + s[:, None] * s) + inertia, force)
        angle = angle + m.dt * rate
        vx = vx + m.dt / (n * m.mass) * fx.sum(axis=0)
        vy = vy + m.dt / (n * m.mass) * fy.sum(axis=0)
        out[t] = m.speed_reward * vx - m.torque_cost * (torque * torque).sum(axis=0)
    return out


def sample(m, thetas, sigma, rng):
    """One rollout for each of `thetas`: the rewards (T, N) and ε (T, joints, N)."""
    shape = (m.horizon, m.links - 1, len(thetas))
    noise = sigma * rng.standard_normal(shape) if sigma else np.zeros(shape)
    return rewards(m, thetas, noise), noise


def gradient(m, theta, rollouts, rng, noise=None):
    """The policy gradient theorem, with fresh noise unless it is given."""
    group, total = min(GROUP, rollouts), 0.0
    for start in range(0, rollouts, CHUNK):
        count = min(CHUNK, rollouts - start)
        if noise is None:
            eps = m.sigma * rng.standard_normal((m.horizon, m.links - 1, count))
        else:
            eps = noise[..., start : start + count]
        to_go = (
            rewards(m, theta[None], eps)[::-1].cumsum(axis=0)[::-1].reshape(m.horizon, -1, group)
        )
        weights = (to_go - to_go.mean(axis=2, keepdims=True)).reshape(m.horizon, count, 1)
        total += (eps @ weights)[..., 0].T @ m.features()
    return total.ravel() * group / ((group - 1) * rollouts * m.sigma**2)
