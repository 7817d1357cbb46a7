from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array
from .._kernels.layouts import Constants
from .._kernels.regulator import regulator_returns
from .base import Environment


@dataclass(frozen=True, eq=False, init=False)
class LQR(Environment):
    """The linear-quadratic regulator: x' = Ax + Bu + w, with the reward −(xᵀQx + uᵀRu).

    The first state is normal with mean `start` and covariance `start_covariance`, and w has
    covariance `noise_covariance`. For Q, R or a covariance, a number means that multiple of I.
    """

    A: Array
    B: Array
    Q: Array
    R: Array
    start: Array
    start_covariance: Array
    noise_covariance: Array

    kernel = "lqr"

    def __init__(
        self,
        A: ArrayLike,
        B: ArrayLike,
        Q: ArrayLike,
        R: ArrayLike,
        start: ArrayLike,
        *,
        start_covariance: ArrayLike = 0.0,
        noise_covariance: ArrayLike = 0.0,
    ) -> None:
        a, b = np.atleast_2d(check.real_array("A", A)), check.real_array("B", B)
        b = b.reshape(-1, 1) if b.ndim < 2 else b
        n = check.integer("the size of A", len(a), 1, check.MAX_REGULATOR)
        m = check.integer("the columns of B", b.shape[1], 1, check.MAX_REGULATOR)
        vars(self).update(
            A=check.shaped("A", a, (n, n)),
            B=check.shaped("B", b, (n, m)),
            Q=_square("Q", Q, n),
            R=_square("R", R, m),
            start=check.shaped("start", start, (n,)),
            start_covariance=_square("start_covariance", start_covariance, n),
            noise_covariance=_square("noise_covariance", noise_covariance, n),
        )
        self.kernel_constants()

    @property
    def states(self) -> int:
        return len(self.A)

    @property
    def actions(self) -> int:
        return len(self.R)

    @property
    def stochastic(self) -> bool:
        return bool(self.start_covariance.any() or self.noise_covariance.any())

    def kernel_constants(self) -> Constants:
        start_root = _root("start_covariance", self.start_covariance)
        noise_root = _root("noise_covariance", self.noise_covariance)
        sizes = [self.states, self.actions, bool(start_root.any()), bool(noise_root.any())]
        return [*sizes, self.A, self.B, self.Q, self.R, self.start, start_root, noise_root]

    def optimal_gain(self, discount: float = 1.0) -> Array:
        """The W in u = Wx that is best over an endless horizon, from the Riccati equation."""
        root = np.sqrt(check.fraction("discount", discount))
        a, b, q, r = root * self.A, root * self.B, (self.Q + self.Q.T) / 2, (self.R + self.R.T) / 2
        try:
            p = scipy.linalg.solve_discrete_are(a, b, q, r, balanced=root > 1e-8)
        except np.linalg.LinAlgError as error:
            raise ValueError(f"no gain keeps this regulator's cost finite: {error}") from None
        return np.asarray(-scipy.linalg.solve(r + b.T @ p @ b, b.T @ p @ a), dtype=np.float64)

    def expected_returns(
        self, gains: Array, variances: Array, horizon: int, discount: float
    ) -> Array:
        """Under laws u = gain (x, 1) + noise, of shapes (m, actions, states + 1) and (m, actions).

        :meta private:
        """
        return regulator_returns(*self._affine, gains, variances, horizon, discount)

    @cached_property
    def _affine(self) -> tuple[Array, ...]:
        """With a 1 after the state: A, B, Q, R, the noise, and the start's second moment."""
        n, mean = self.states, np.append(self.start, 1)
        a, q, noise, start = np.zeros((4, n + 1, n + 1))
        a[:n, :n], a[n, n], q[:n, :n] = self.A, 1, self.Q
        noise[:n, :n], start[:n, :n] = self.noise_covariance, self.start_covariance
        b = np.vstack([self.B, np.zeros(self.actions)])
        return a, b, q, self.R.copy(), noise, start + np.outer(mean, mean)


def _square(name: str, value: ArrayLike, n: int) -> Array:
    array = check.finite_array(name, value)
    return check.shaped(name, array * np.eye(n) if array.ndim == 0 else array, (n, n))


def _root(name: str, covariance: Array) -> Array:
    """The symmetric square root, which unlike Cholesky's exists for a singular covariance."""
    values, vectors = scipy.linalg.eigh(covariance)
    slack = 1e-6 * abs(covariance).max()
    if values[0] < -slack or abs(covariance - covariance.T).max() > slack:
        raise ValueError(f"{name} must be symmetric and positive semi-definite.")
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T, dtype=np.float64)
