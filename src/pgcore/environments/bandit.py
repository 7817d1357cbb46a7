from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._kernels.layouts import Constants
from .base import Environment


class _Bandit(Environment):
    noise: float

    kernel = "bandit"
    states, terminates = 1, True

    @property
    def stochastic(self) -> bool:
        return bool(self.noise > 0)


@dataclass(frozen=True, eq=False)
class GaussianBandit(_Bandit):
    """One step with the reward −‖a − target‖², plus normal noise. The state is always 1."""

    target: ArrayLike = 1.0
    noise: float = 0.0

    @property
    def actions(self) -> int:
        return np.size(self.target)

    def kernel_constants(self) -> Constants:
        target = vars(self)["target"] = check.vector("target", self.target, check.MAX_WIDTH)
        return [len(target), False, check.non_negative("noise", self.noise), target]


@dataclass(frozen=True, eq=False)
class MultiArmedBandit(_Bandit):
    """One step whose reward is the chosen arm's mean, plus normal noise. The state is always 1."""

    means: ArrayLike
    noise: float = 1.0

    @property
    def choices(self) -> int:
        return np.size(self.means)

    def kernel_constants(self) -> Constants:
        means = vars(self)["means"] = check.vector("means", self.means, check.MAX_WIDTH)
        return [len(means), True, check.non_negative("noise", self.noise), means]
