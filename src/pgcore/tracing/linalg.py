"""Products, norms and small linear systems of simulated values."""

import math
from typing import Any

import numpy as np

from .._base.checks import MAX_OPERATIONS
from .arrays import as_array, elementwise, implements, owned, unsupported
from .errors import refusal
from .functions import multiply_add, require, where
from .graph import TOO_LARGE
from .symbols import real


def _dot(row: Any, column: Any) -> Any:
    total = real(row[0]) * real(column[0]) if len(row) else 0.0
    for a, b in zip(row[1:], column[1:], strict=True):
        total = multiply_add(a, b, total)
    return total


@implements(np.matmul)
def matmul(a: Any, b: Any) -> Any:
    shape = np.matmul(np.zeros(np.shape(a)), np.zeros(np.shape(b))).shape  # or NumPy's own error
    if math.prod(shape) * np.shape(a)[-1] > MAX_OPERATIONS:
        raise refusal(TOO_LARGE)
    a, b = as_array(a).view(np.ndarray), as_array(b).view(np.ndarray)
    rows, columns = np.atleast_2d(a), b[None] if b.ndim == 1 else b.swapaxes(-1, -2)
    pairs = np.broadcast_arrays(rows[..., None, :], columns[..., None, :, :])
    listed = (x.reshape(math.prod(shape), a.shape[-1]).tolist() for x in pairs)
    return owned(as_array(list(map(_dot, *listed))).reshape(shape))


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    if np.ndim(b) > 2:
        return np.tensordot(as_array(a), b, (-1, -2))
    return matmul(a, b) if np.ndim(a) and np.ndim(b) else np.multiply(as_array(a), b)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x, along = as_array(x), {"axis": axis, "keepdims": keepdims}
    of_vectors = np.ndim(axis) == 0 and (x.ndim == 1 or axis is not None)
    if ord in (None, "fro") or (of_vectors and ord == 2):
        return np.sqrt(np.sum(x * x, **along))
    if not of_vectors or ord == 0:
        raise unsupported(f"np.linalg.norm with ord={ord}")
    if abs(ord) == math.inf:
        return (np.max if ord > 0 else np.min)(abs(x), **along)
    return np.sum(abs(x) ** ord, **along) ** (1 / ord)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    """A singular matrix gives infinities or NaN."""
    size = _size(a)
    if np.shape(b)[:1] != (size,):
        raise ValueError(f"np.linalg.solve needs {size} rows on the right, got {np.shape(b)}.")
    rows, _ = _eliminated(np.column_stack([as_array(a), as_array(b)]))
    x = rows[:, size:]
    for i in reversed(range(size)):
        x[i] *= 1 / rows[i, i]
        x[:i] = elementwise(multiply_add, -rows[:i, i, None], x[i], x[:i])
    return x.reshape(np.shape(b))


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    return solve(a, np.eye(_size(a)))


@implements(np.linalg.det)
def det(a: Any) -> Any:
    _size(a)
    rows, sign = _eliminated(as_array(a))
    return sign * np.prod(rows.diagonal())


@implements(np.linalg.cholesky)
def cholesky(a: Any) -> Any:
    a, lower = as_array(a), as_array(np.zeros((size := _size(a), size)))
    for j in range(size):
        column = a[j:, j] - lower[j:, :j] @ lower[j, :j]
        require(column[0] > 0, np.linalg.LinAlgError("Matrix is not positive definite"))
        lower[j:, j] = column * (1 / np.sqrt(column[0]))
    return lower


def _size(matrix: Any) -> int:
    shape = np.shape(matrix)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise unsupported(f"Linear algebra on shape {shape}, which is not one square matrix,")
    return int(shape[0])


def _eliminated(rows: Any) -> tuple[Any, Any]:
    """Gaussian elimination with partial pivoting, and the sign that its exchanges make."""
    rows, sign = elementwise(real, rows), 1.0
    for i in range(len(rows)):
        for j in range(i + 1, len(rows)):
            pivot, other = rows[i, i:].copy(), rows[j, i:].copy()
            exchanged = abs(other[0]) > abs(pivot[0])
            rows[i, i:] = elementwise(where, exchanged, other, pivot)
            rows[j, i:] = elementwise(where, exchanged, pivot, other)
            sign = where(exchanged, -sign, sign)
        inverse = where(rows[i, i] == 0, 0.0, 1 / rows[i, i])  # then all below it are zero too
        for j in range(i + 1, len(rows)):
            factor = -rows[j, i] * inverse
            rows[j, i + 1 :] = elementwise(multiply_add, factor, rows[i, i + 1 :], rows[j, i + 1 :])
    return rows, sign
