"""Dense linear algebra, all through SciPy.

NumPy and SciPy each bring a BLAS whose threads spin after a call. Alternating between the two
makes those threads fight for the cores, which can slow an estimate tenfold.
"""

import numpy as np
import scipy.linalg
from scipy.linalg import blas, lapack

from . import _checks as check
from ._checks import Array
from ._simulation import DivergenceError

TOLERANCE = 1e-13  # smaller eigenvalues, relative to the largest, count as zero


def product(a: Array, b: Array) -> Array:
    """a @ b for matrices, without copying those that are contiguous either way."""
    flip_a, flip_b = not a.flags.f_contiguous, not b.flags.f_contiguous
    a, b = a.T if flip_a else a, b.T if flip_b else b
    return np.asarray(blas.dgemm(1.0, a, b, trans_a=flip_a, trans_b=flip_b))


def gram(rows: Array) -> Array:
    """rows @ rows.T"""
    upper = blas.dsyrk(1.0, rows.T, trans=1)
    return np.asarray(upper + np.triu(upper, 1).T)


def pseudo_inverse(matrix: Array) -> tuple[Array, int]:
    """And the rank. An ordinary inverse is much quicker, so that is tried first."""
    if not check.all_finite(matrix):
        raise DivergenceError("the scores are too large to square.")
    factors, pivots, singular = lapack.dgetrf(matrix)
    if not singular and lapack.dgecon(factors, abs(matrix).sum(axis=0).max())[0] > 100 * TOLERANCE:
        return lapack.dgetri(factors, pivots)[0], len(matrix)
    inverse, rank = scipy.linalg.pinv(matrix, rtol=TOLERANCE, return_rank=True)
    return np.asarray(inverse), int(rank)
