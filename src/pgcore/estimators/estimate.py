import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.checks import Array


class Estimate:
    """A direction in which the return rises, and how well it is known.

    An estimator of your own need give only the `gradient`. The standard error and the Fisher norm
    may be functions, to be called when first read: for some methods they cost more than the
    gradient, and most steps need neither.
    """

    def __init__(
        self,
        gradient: Array,
        standard_error: Array | Callable[[], Array] | None = None,
        episodes: int = 0,
        mean_return: float = math.nan,
        rank: int | None = None,
        fisher_norm: float | Callable[[], float] | None = None,
        steps: float = math.nan,
    ) -> None:
        self.gradient = gradient
        """(d,). For a natural-gradient method, F⁻¹∇J."""
        self.episodes = episodes
        """How many it rests on."""
        self.steps = steps
        """How many steps those took."""
        self.mean_return = mean_return
        """Of those episodes."""
        self.rank = rank
        """Of the system solved, if any. Below d, `gradient` is the solution of least norm."""
        self._standard_error, self._fisher_norm = standard_error, fisher_norm

    @property
    def standard_error(self) -> Array:
        """Of each entry, (d,). Infinite where the episodes are too few to tell."""
        if self._standard_error is None:
            return np.full(np.shape(self.gradient), np.inf)
        if callable(self._standard_error):
            self._standard_error = self._standard_error()
        return self._standard_error

    @property
    def fisher_norm(self) -> float | None:
        """√(gᵀFg) for the gradient g, if the method estimates the Fisher matrix F."""
        if callable(self._fisher_norm):
            self._fisher_norm = self._fisher_norm()
        return self._fisher_norm

    @fisher_norm.setter
    def fisher_norm(self, value: float | None) -> None:
        self._fisher_norm = value

    def __reduce__(self) -> tuple[Any, ...]:
        numbers = self.episodes, self.mean_return, self.rank, self.fisher_norm, self.steps
        return Estimate, (self.gradient, self.standard_error, *numbers)

    def __repr__(self) -> str:
        rank = "" if self.rank is None else f", rank={self.rank}"
        numbers = f"episodes={self.episodes}, mean_return={self.mean_return:.4g}{rank}"
        return f"Estimate(gradient={self.gradient!r}, {numbers})"


def padded(fit: Estimate, d: int) -> Estimate:
    """Of perturbations: with zeros for a learned σ, and no Fisher norm, since Δθ is no score."""
    fit.fisher_norm, rest = None, d - len(fit.gradient)
    if not rest:
        return fit
    numbers = fit.episodes, fit.mean_return, fit.rank, None, fit.steps
    gradient = np.pad(fit.gradient, (0, rest))
    return Estimate(gradient, lambda: np.pad(fit.standard_error, (0, rest)), *numbers)
