"""From an estimate to a change of the parameters."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from .._base import checks as check
from .._base.checks import Array
from .._base.settings import is_numeric
from .._kernels.steps import adam
from ..estimators import Estimate, Estimator

Memory: TypeAlias = tuple[Array, ...]


@dataclass(frozen=True)
class Decay:
    """A rate of `initial` / (1 + update / `half_life`), which halves after `half_life` updates."""

    initial: float
    half_life: float

    def __post_init__(self) -> None:
        check.positive("initial", self.initial)
        check.positive("half_life", self.half_life)

    def __call__(self, update: int) -> float:
        return float(self.initial) / (1 + update / float(self.half_life))


@dataclass(frozen=True)
class Step(ABC):
    """θ ← θ + rate · direction. `rate` is a number, or a function of the updates made so far.

    A step holds no state of its own, so one can serve many runs.
    """

    rate: float | Callable[[int], float]

    memory_names: ClassVar[tuple[str, ...]] = ()  # of its arrays, each of which is like θ

    def __post_init__(self) -> None:
        if not callable(self.rate):
            check.positive("rate", self.rate)

    @abstractmethod
    def direction(self, estimate: Estimate, memory: Memory, update: int) -> tuple[Array, Memory]:
        """The direction, and the memory for the next update. The first memory is empty."""

    def checked_direction(
        self, estimate: Estimate, memory: Memory, update: int
    ) -> tuple[Array, Memory]:
        """:meta private:"""
        result = self.direction(estimate, memory, update)
        name = f"{type(self).__name__}.direction"
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(f"{name} must return a direction and a memory, got {result!r}.")
        direction, memory = result[0], () if result[1] is None else result[1]
        if not (
            isinstance(memory, tuple | list) and all(is_numeric(np.asarray(x)) for x in memory)
        ):
            raise TypeError(f"{name} must return its memory as a tuple of arrays, got {memory!r}.")
        shape = estimate.gradient.shape
        return check.returned(self, "direction", "a step", direction, shape), memory

    def scale_at(self, update: int) -> float:
        """What multiplies the direction.

        :meta private:
        """
        return check.non_negative("rate", self.rate(update)) if callable(self.rate) else self.rate

    def require_fit(self, estimator: Estimator) -> None:  # noqa: B027
        """Raise ValueError if this step cannot use that estimator's results.

        :meta private:
        """


class GradientAscent(Step):
    """Step by `rate` times the gradient."""

    def direction(self, estimate: Estimate, memory: Memory, update: int) -> tuple[Array, Memory]:
        return estimate.gradient, memory


class UnitStep(Step):
    """Step a distance of `rate` along the gradient, or stay where it is zero."""

    def direction(self, estimate: Estimate, memory: Memory, update: int) -> tuple[Array, Memory]:
        return estimate.gradient / (check.norm(estimate.gradient) or 1.0), memory


class KLStep(Step):
    """Step along a natural gradient until ½ ΔθᵀFΔθ is `rate`.

    To second order, that is the KL divergence between whole episodes before and after the step.
    """

    def direction(self, estimate: Estimate, memory: Memory, update: int) -> tuple[Array, Memory]:
        if estimate.fisher_norm is None:
            raise ValueError("KLStep needs an estimate with a fisher_norm.")
        return estimate.gradient / (estimate.fisher_norm or np.inf), memory

    def scale_at(self, update: int) -> float:
        return math.sqrt(2 * super().scale_at(update))

    def require_fit(self, estimator: Estimator) -> None:
        if not estimator.natural:
            raise ValueError(
                f"KLStep needs the Fisher matrix, which {type(estimator).__name__} does not "
                "estimate; use NaturalGradient or EpisodicNAC."
            )


@dataclass(frozen=True)
class Adam(Step):
    """Kingma and Ba's step: a running mean of the gradient over its running root mean square.

    There is no ε in the denominator, so the scale of the rewards does not matter.
    """

    _: KW_ONLY
    beta1: float = 0.9
    beta2: float = 0.999

    memory_names = "mean", "square"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, beta in ("beta1", self.beta1), ("beta2", self.beta2):
            if check.fraction(name, beta) == 1:
                raise ValueError(f"{name} must be below 1.")

    def direction(self, estimate: Estimate, memory: Memory, update: int) -> tuple[Array, Memory]:
        gradient = check.real_array("gradient", estimate.gradient)
        mean, square = memory or np.zeros((2, len(gradient)))
        mean, square = check.real_array("mean", mean), check.real_array("square", square)
        # These weights make each average unbiased from the first update on.
        new_in_mean = (1 - self.beta1) / (1 - self.beta1 ** (update + 1))
        new_in_square = (1 - self.beta2) / (1 - self.beta2 ** (update + 1))
        direction, mean, square = adam(gradient, mean, square, new_in_mean, new_in_square)
        return direction, (mean, square)
