"""Ready tasks."""

import numpy as np

from . import features
from ._base import checks as check
from .environments import (
    LQR,
    Arm,
    CartPole,
    Catch,
    GaussianBandit,
    MultiArmedBandit,
    Pendulum,
    Swimmer,
)
from .policies import (
    DiscreteDMP,
    LinearGaussian,
    LinearSoftmax,
    MLPGaussian,
    MLPSoftmax,
    RhythmicDMP,
)
from .simulation import Task

__all__ = [
    "arm",
    "cart_pole",
    "catch",
    "feedback_swimmer",
    "gaussian_bandit",
    "multi_armed_bandit",
    "pendulum",
    "regulator",
    "swimmer",
]


def swimmer(links: int = 3, *, basis: int = 6, sigma: float = 0.5, horizon: int = 200) -> Task:
    """A swimmer with a rhythmic movement primitive at each joint."""
    body = Swimmer(links)
    return Task(body, RhythmicDMP(body.actions, basis, sigma), horizon, bounds=(-4, 4))


def feedback_swimmer(links: int = 3, *, sigma: float = 2.0, horizon: int = 400) -> Task:
    """A swimmer without a clock, whose rhythm must come from feedback through a network."""
    body = Swimmer(links)
    return Task(body, MLPGaussian(body.observed, body.actions, 16, sigma), horizon)


def regulator(*, sigma: float = 0.5, noise: float = 0.0) -> Task:
    """A damped mass on a spring, brought to rest from a random start by linear feedback.

    `noise` is the standard deviation of the disturbance at each step.
    """
    a, b = [[1.0, 0.2], [-0.2, 0.9]], [[0.0], [0.2]]
    noise = check.non_negative("noise", noise)
    plant = LQR(a, b, 1.0, 0.5, start=0.0, start_covariance=1.0, noise_covariance=noise * noise)
    return Task(plant, LinearGaussian(2, 1, sigma), 40)


def cart_pole() -> Task:
    """CartPole-v1 under a linear softmax policy."""
    scale = np.array([2.4, 2.0, 0.2, 2.0])
    return Task(CartPole(), LinearSoftmax(4, 2, features=features.Scaled(-scale, scale)), 500)


def pendulum(*, sigma: float = 1.0) -> Task:
    """Pendulum-v1 under a network of 16 units."""
    scale = np.array([1.0, 1.0, 4.0])
    policy = MLPGaussian(3, 1, 16, sigma, features=features.Scaled(-scale, scale))
    return Task(Pendulum(), policy, 200)


def arm(*, basis: int = 8, sigma: float = 0.5) -> Task:
    """A three-link arm under a discrete movement primitive, which first misses both its points."""
    return Task(Arm(), DiscreteDMP(3, basis, sigma, goal=np.pi / 4), 100)


def catch() -> Task:
    """Catch on a grid of 10 by 5, under a network of 16 units."""
    policy = MLPSoftmax(3, 3, 16, features=features.Scaled(0, [9, 4, 4]))
    return Task(Catch(), policy, 9)


def gaussian_bandit(*, sigma: float = 0.5) -> Task:
    """Find the point (1, −2). θ is the mean action."""
    return Task(GaussianBandit([1.0, -2.0]), LinearGaussian(1, 2, sigma), 1)


def multi_armed_bandit() -> Task:
    """Find the best of ten arms, whose means run from 0 to 1. θ is their preferences."""
    means = np.array([3, 7, 0, 5, 9, 1, 8, 2, 6, 4]) / 9
    return Task(MultiArmedBandit(means), LinearSoftmax(1, 10), 1, evaluations=2500)
