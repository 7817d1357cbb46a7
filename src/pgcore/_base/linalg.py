"""Dense linear algebra, all through SciPy.

NumPy and SciPy each bring a BLAS whose threads spin after a call. Alternating between the two
makes those threads fight for the cores, which can slow an estimate tenfold.
"""

import numpy as np
from scipy.linalg import blas, lapack

from . import checks as check
from .checks import Array
from .errors import DivergenceError

TOLERANCE = 1e-13  # smaller eigenvalues, relative to the largest, count as zero


def product(a: Array, b: Array) -> Array:
    """a @ b for matrices, without copying those that are contiguous either way."""
    flip_a, flip_b = not a.flags.f_contiguous, not b.flags.f_contiguous
    a, b = a.T if flip_a else a, b.T if flip_b else b
    return np.asarray(blas.dgemm(1.0, a, b, trans_a=flip_a, trans_b=flip_b))


def solve(matrix: Array, right: Array) -> tuple[Array, int]:
    """`least_norm` for a Fisher matrix. An ordinary solution is quicker, so that is tried first."""
    if not check.all_finite(matrix):
        raise DivergenceError("the scores are too large to square.")
    factors, pivots, singular = lapack.dgetrf(matrix)
    if not singular and lapack.dgecon(factors, abs(matrix).sum(axis=0).max())[0] > 100 * TOLERANCE:
        return lapack.dgetrs(factors, pivots, right)[0], len(matrix)
    return least_norm(matrix, right, TOLERANCE)


def least_norm(matrix: Array, right: Array, tolerance: float) -> tuple[Array, int]:
    """The least-squares solution of least norm, and the rank. Pivoted QR is quicker than an SVD."""
    height, width = matrix.shape
    padded = np.zeros((max(height, width), *right.shape[1:]))
    padded[:height] = right
    pivots, room = np.zeros(width, np.int32), 40 * (len(padded) + right[0].size + 1)
    _, solution, _, rank, _ = lapack.dgelsy(matrix, padded, pivots, tolerance, room)
    if not check.all_finite(solution):
        raise DivergenceError("the scores are too small beside the returns to divide by.")
    return solution[:width], int(rank)
