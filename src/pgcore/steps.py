"""From an estimate to a change of the parameters."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

import numpy as np

from . import _checks as check
from ._checks import Array
from .estimators import Estimate, Estimator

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

    @property
    def _memory_names(self) -> tuple[str, ...]:
        """Of its arrays, each of which is like θ. Those of a user's step have numbers."""
        return ()

    def __post_init__(self) -> None:
        if not callable(self.rate):
            check.positive("rate", self.rate)

    @abstractmethod
    def direction(self, estimate: Estimate, memory: Memory, update: int) -> tuple[Array, Memory]:
        """The direction, and the memory for the next update. The first memory is empty."""

    def _change(self, estimate: Estimate, memory: Memory, update: int) -> tuple[Array, Memory]:
        direction, memory = self.direction(estimate, memory, update)
        return self._length(update) * direction, memory

    def _length(self, update: int) -> float:
        return check.non_negative("rate", self.rate(update)) if callable(self.rate) else self.rate

    def _named(self, memory: Memory) -> dict[str, Array]:
        if not isinstance(memory, tuple | list | None):
            raise TypeError(f"a step's memory must be a tuple of arrays, got {memory!r}.")
        names = self._memory_names
        return {f"step.{names[i] if i < len(names) else i}": x for i, x in enumerate(memory or ())}

    def _check_fit(self, estimator: Estimator) -> None:  # noqa: B027
        """Raise ValueError if this step cannot use that estimator's results."""


class GradientAscent(Step):
    """Step by `rate` times the gradient."""

    def direction(self, estimate: Estimate, memory: Memory, update: int) -> tuple[Array, Memory]:
        return estimate.gradient, memory


class UnitStep(Step):
    """Step a distance of `rate` along the gradient, or stay where it is zero."""

    def direction(self, estimate: Estimate, memory: Memory, update: int) -> tuple[Array, Memory]:
        norm = math.hypot(*estimate.gradient.tolist())  # neither underflows nor overflows
        return estimate.gradient / (norm or 1.0), memory


class KLStep(Step):
    """Step along a natural gradient until ½ ΔθᵀFΔθ is `rate`.

    To second order, that is the KL divergence between whole episodes before and after the step.
    """

    def direction(self, estimate: Estimate, memory: Memory, update: int) -> tuple[Array, Memory]:
        return estimate.gradient / (estimate.fisher_norm or np.inf), memory

    def _length(self, update: int) -> float:
        return math.sqrt(2 * super()._length(update))

    def _check_fit(self, estimator: Estimator) -> None:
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

    @property
    def _memory_names(self) -> tuple[str, ...]:
        return ("mean", "square") if type(self) is Adam else ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, beta in ("beta1", self.beta1), ("beta2", self.beta2):
            if check.fraction(name, beta) == 1:
                raise ValueError(f"{name} must be below 1.")

    def direction(self, estimate: Estimate, memory: Memory, update: int) -> tuple[Array, Memory]:
        gradient = estimate.gradient
        mean, square = memory or (np.zeros_like(gradient), np.zeros_like(gradient))
        # These weights make each average unbiased from the first update on.
        mean = mean + (1 - self.beta1) / (1 - self.beta1 ** (update + 1)) * (gradient - mean)
        square = square + (1 - self.beta2) / (1 - self.beta2 ** (update + 1)) * (
            gradient**2 - square
        )
        return mean / np.sqrt(np.where(square > 0, square, np.inf)), (mean, square)
