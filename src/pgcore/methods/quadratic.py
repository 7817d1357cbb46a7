"""A quadratic model of the return near θ, and its highest point within a trust region."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from .._base.checks import Array
from .._base.linalg import product

RIDGES = 10.0 ** np.arange(-7, 2.1, 0.5)[:, None]
DAMPINGS = 0.85 ** np.arange(90)[:, None]  # as shares of one that surely keeps a step in the ball
ROUNDS = 4  # of fixing parameters on their bounds


class Quadratic(NamedTuple):
    """gradient·x + ½ xᵀ hessian x, for a change x."""

    gradient: Array
    hessian: Array

    def __call__(self, x: Array) -> Array:
        return np.asarray(x @ self.gradient + 0.5 * (x @ self.hessian * x).sum(axis=-1))

    def plus(self, other: Self) -> "Quadratic":
        return Quadratic(self.gradient + other.gradient, self.hessian + other.hessian)

    def through(self, matrix: Array) -> "Quadratic":
        """As a function of u, where x = matrix u."""
        return Quadratic(self.gradient @ matrix, matrix.T @ self.hessian @ matrix)

    def peak(self, radius: float, low: Array, high: Array) -> Array:
        """Nearly the best x with ‖x‖ ≤ radius and low ≤ x ≤ high."""
        x, free = np.zeros(len(low)), np.ones(len(low), np.bool_)
        free &= ~((high <= 0) & (self.gradient > 0) | (low >= 0) & (self.gradient < 0))
        for _ in range(ROUNDS):  # whatever crosses a bound stays on it, and the others try again
            room = radius**2 - float(x[~free] @ x[~free])
            if not free.any() or room <= 0:
                break
            rows = self.hessian[free]
            x[free] = _in_ball(self.gradient[free] + rows[:, ~free] @ x[~free], rows[:, free], room)
            inside = (low <= x) & (x <= high)
            x, free = x.clip(low, high), free & inside
            if inside.all():
                break
        return x


def _in_ball(gradient: Array, hessian: Array, squared_radius: float) -> Array:
    curvatures, axes, _ = lapack.dsyevd(hessian)
    along, size = gradient @ axes, np.linalg.norm(gradient) / squared_radius**0.5
    if size == 0:
        return gradient
    # The step is along / (damping − curvatures), for the least damping that keeps it in the ball.
    steps = along / (max(curvatures[-1], 0) - curvatures + size * DAMPINGS)
    inside = np.count_nonzero((steps**2).sum(axis=1) <= squared_radius)
    return np.asarray(axes @ steps[max(0, inside - 1)])


def fit_quadratic(x: Array, y: Array, weights: Array) -> tuple[Quadratic, float]:
    """Kernel ridge regression, with the ridge that is most likely. Also returns that likelihood."""
    scale = float(weights**2 @ (x**2).sum(axis=1) / (weights @ weights)) or 1.0
    inner, unit = product(x, x.T) / scale, weights / np.linalg.norm(weights)
    kernel = weights[:, None] * (inner + 0.5 * inner**2) * weights
    # Taking out the weighted mean leaves the constant unpenalised.
    kernel -= unit[:, None] * (unit @ kernel)
    kernel -= (kernel @ unit)[:, None] * unit
    target = weights * (y - y[0])
    target -= unit * (unit @ target)
    values, vectors, _ = lapack.dsyevd(kernel)
    along, spread = target @ vectors, np.maximum(values, 0) + RIDGES
    misfit = (along**2 / spread).sum(axis=1) + 1e-300
    likelihood = -(len(y) - 1) * np.log(misfit) - np.log(spread).sum(axis=1) + np.log(RIDGES[:, 0])
    dual = weights * (vectors @ (along / spread[likelihood.argmax()]))
    return Quadratic(dual @ x / scale, product(x.T * dual, x) / scale**2), float(likelihood.max())
