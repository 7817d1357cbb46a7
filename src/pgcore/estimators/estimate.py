from collections.abc import Callable
from typing import Any

from .._checks import Array


class Estimate:
    """A direction in which the return rises, and how well it is known.

    The standard error and the Fisher norm may be given as functions, to be called when first read:
    for some methods they cost more than the gradient, and most steps need neither.
    """

    __slots__ = ("_fisher_norm", "_standard_error", "episodes", "gradient", "mean_return", "rank")

    def __init__(
        self,
        gradient: Array,
        standard_error: Array | Callable[[], Array],
        episodes: int,
        mean_return: float,
        rank: int | None = None,
        fisher_norm: float | Callable[[], float] | None = None,
    ) -> None:
        self.gradient = gradient
        """(d,). For a natural-gradient method, F⁻¹∇J."""
        self.episodes = episodes
        """How many it rests on."""
        self.mean_return = mean_return
        """Of those episodes."""
        self.rank = rank
        """Of the system solved, if any. Below d, `gradient` is the solution of least norm."""
        self._standard_error, self._fisher_norm = standard_error, fisher_norm

    @property
    def standard_error(self) -> Array:
        """Of each entry, (d,). Infinite where the episodes are too few to tell."""
        if callable(self._standard_error):
            self._standard_error = self._standard_error()
        return self._standard_error

    @property
    def fisher_norm(self) -> float | None:
        """√(gᵀFg) for the gradient g, if the method estimates the Fisher matrix F."""
        if callable(self._fisher_norm):
            self._fisher_norm = self._fisher_norm()
        return self._fisher_norm

    def __reduce__(self) -> tuple[Any, ...]:
        numbers = self.episodes, self.mean_return, self.rank, self.fisher_norm
        return Estimate, (self.gradient, self.standard_error, *numbers)

    def __repr__(self) -> str:
        rank = "" if self.rank is None else f", rank={self.rank}"
        numbers = f"episodes={self.episodes}, mean_return={self.mean_return:.4g}{rank}"
        return f"Estimate(gradient={self.gradient!r}, {numbers})"
