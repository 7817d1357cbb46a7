"""From a policy's outputs to an action. The kernels sample, in heads.pxd; these judge the samples.

An action's noise is defined so that ∇log π with respect to the outputs is noise / σ².
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Array
from .._kernels import layouts
from .._kernels.acting import draw
from ..environments.spaces import Continuous, Discrete, Space


@dataclass(frozen=True)
class Distribution(ABC):
    """Its own parameters, `spread` below, are the last `n_parameters` of θ."""

    outputs: int

    def __post_init__(self) -> None:
        vars(self)["outputs"] = check.integer("outputs", self.outputs, 1, check.MAX_WIDTH)

    @property
    @abstractmethod
    def space(self) -> Space: ...

    @property
    def n_parameters(self) -> int:
        return 0

    @cached_property
    def initial_sigmas(self) -> Array:
        return np.ones(self.outputs)

    def sigmas(self, spread: Array) -> Array:
        return self.initial_sigmas.copy()

    def mean_sigma(self, spread: Array) -> float:
        return float(self.sigmas(spread).sum()) / self.outputs

    @abstractmethod
    def head(self, n_weights: int) -> layouts.Constants:
        """As the kernels read it, after that many weights in θ."""

    @abstractmethod
    def draws(self, key: int, n: int, steps: int) -> Array:
        """The standard random numbers of the first n rollouts, (n, steps, numbers in an action)."""

    @abstractmethod
    def noise(self, outputs: Array, actions: NDArray[Any]) -> Array:
        """Each action minus its mean, (..., outputs)."""

    @abstractmethod
    def log_probability(self, outputs: Array, actions: NDArray[Any], spread: Array) -> Array: ...

    def placed_in(self, space: Space) -> Self:
        """As it acts in a space of its own kind and size."""
        return self

    def require_score(self) -> None:
        """Raise ValueError if ∇log π does not exist."""
        if not self.has_score:
            raise ValueError(
                "sigma (σ) is 0, so the policy has no score. "
                "Give it a positive sigma, or use finite differences (FiniteDifferences)."
            )

    def scores(self, noise: Array, spread: Array) -> tuple[Array, Array]:
        """∇log π with respect to the outputs, and to the `spread`."""
        precisions = self.sigmas(spread) ** -2.0
        return noise * precisions, (noise**2 * precisions - 1)[:, : self.n_parameters]

    @cached_property
    def has_score(self) -> bool:
        return bool(self.initial_sigmas.all())


@dataclass(frozen=True)
class Gaussian(Distribution):
    """An action is the policy's `outputs` plus normal noise.

    `sigma` is its standard deviation: one number, or one for each output. With `learn_sigma`, θ
    ends with log(σ / `sigma`) for each output.
    """

    sigma: ArrayLike = 0.5
    learn_sigma: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        given = check.real_array("sigma", self.sigma)
        sigmas = check.shaped("sigma", given, (self.outputs,))
        if sigmas.min() < 0:
            raise ValueError(f"sigma must not be negative, got {given}.")
        vars(self).update(
            sigma=tuple(sigmas.tolist()) if given.ndim else float(sigmas[0]),
            learn_sigma=check.flag("learn_sigma", self.learn_sigma),
            initial_sigmas=sigmas.copy(),
        )

    @cached_property
    def space(self) -> Space:
        return Continuous(self.outputs)

    @property
    def n_parameters(self) -> int:
        return self.outputs * self.learn_sigma

    def sigmas(self, spread: Array) -> Array:
        if not self.learn_sigma:
            return super().sigmas(spread)
        with check.in_range("theta"):
            return self.initial_sigmas * np.exp(spread)

    def head(self, n_weights: int) -> layouts.Constants:
        return layouts.head(self.outputs, learned=n_weights if self.learn_sigma else -1)

    def draws(self, key: int, n: int, steps: int) -> Array:
        draw(key, False, False, normals := np.empty((n, steps * self.outputs)))
        return normals.reshape(n, steps, -1)

    def noise(self, outputs: Array, actions: NDArray[Any]) -> Array:
        return np.asarray(actions - outputs)

    @check.in_range("actions")
    def log_probability(self, outputs: Array, actions: NDArray[Any], spread: Array) -> Array:
        self.require_score()
        sigmas = self.sigmas(spread)
        squares = np.square((actions - outputs) / sigmas).sum(axis=-1)
        return -0.5 * squares - np.log(np.sqrt(2 * np.pi) * sigmas).sum()  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Categorical(Distribution):
    """An action is one of `outputs` integers from `first_action` on, by a softmax of the outputs.

    A task sets `first_action` to the start of a Discrete action space.
    """

    first_action: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        limits = -check.LARGEST_LABEL, check.LARGEST_LABEL
        vars(self)["first_action"] = check.integer("first_action", self.first_action, *limits)

    @cached_property
    def space(self) -> Space:
        return Discrete(self.outputs, self.first_action)

    def head(self, n_weights: int) -> layouts.Constants:
        return layouts.head(self.outputs, softmax=True, first=self.first_action)

    def draws(self, key: int, n: int, steps: int) -> Array:
        draw(key, False, True, uniforms := np.empty((n, steps)))
        return uniforms[..., None]

    def noise(self, outputs: Array, actions: NDArray[Any]) -> Array:
        """The action counts as one-hot."""
        chosen = actions[..., None] - self.first_action == np.arange(self.outputs)
        return np.asarray(chosen - softmax(outputs))

    def log_probability(self, outputs: Array, actions: NDArray[Any], spread: Array) -> Array:
        chosen = actions[..., None] - self.first_action
        return np.take_along_axis(_log_softmax(outputs), chosen, axis=-1)[..., 0][()]

    def placed_in(self, space: Space) -> Self:
        assert isinstance(space, Discrete)
        if self.first_action not in (0, space.start):
            raise ValueError(f"first_action must be {space.start}, got {self.first_action}.")
        return self if space == self.space else replace(self, first_action=space.start)


@np.errstate(under="ignore")
def softmax(logits: Array) -> Array:
    return np.exp(_log_softmax(logits))


@np.errstate(under="ignore", over="ignore")
def _log_softmax(logits: Array) -> Array:
    """Without forming a probability, which for an unlikely action would underflow."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))
