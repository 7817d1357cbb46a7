"""The expected return of a linear-quadratic system in closed form. Matrices are in rows."""

from cpython.exc cimport PyErr_CheckSignals
from libcpp.vector cimport vector

import numpy as np


ctypedef vector[double] Matrix

cdef struct Stretch:
    # Some steps of x' = Lx + w, each with the cost xᵀCx.
    Matrix loop  # carries the state from the start to the end
    Matrix noise  # the covariance that the state gains meanwhile
    Matrix cost  # P, where the first state costs xᵀPx
    double noise_cost, discount


def regulator_returns(const double[:, ::1] a, const double[:, ::1] b, const double[:, ::1] q,
                      const double[:, ::1] r, const double[:, ::1] noise,
                      const double[:, ::1] start, const double[:, :, ::1] gains,
                      const double[:, ::1] variances, Py_ssize_t horizon, double discount):
    """Of x' = Ax + Bu + w, for each u = Wx + ε. `start` is the first state's second moment."""
    cdef Py_ssize_t n = a.shape[0], m = b.shape[1], law, i, j
    cdef Matrix b_rows = flat(b), b_columns = transposed(b_rows, n, m), gain, scaled
    cdef Stretch step, whole
    returns = np.empty(gains.shape[0])
    for law in range(gains.shape[0]):
        PyErr_CheckSignals()
        gain, scaled, step.noise_cost = flat(gains[law]), b_rows, 0
        for j in range(m):
            step.noise_cost += variances[law, j] * r[j, j]
            for i in range(n):
                scaled[i * m + j] *= variances[law, j]
        step.loop = plus(flat(a), 1, times(b_rows, gain, m))
        step.noise = plus(flat(noise), 1, times(scaled, b_columns, m))
        step.cost = plus(flat(q), 1, times(transposed(gain, m, n), times(flat(r), gain, m), m))
        step.discount = discount
        whole = repeated(step, horizon, n)
        returns[law] = -inner(whole.cost, flat(start)) - whole.noise_cost
    return returns


cdef Stretch repeated(const Stretch& step, Py_ssize_t count, Py_ssize_t n):
    """By doubling, so that a long horizon costs little more than a short one."""
    if count == 1:
        return step
    cdef Stretch half = repeated(step, count // 2, n), even = joined(half, half, n)
    return joined(even, step, n) if count % 2 else even


cdef Stretch joined(const Stretch& first, const Stretch& later, Py_ssize_t n):
    cdef Stretch both
    cdef Matrix carried = times(later.loop, times(first.noise, transposed(later.loop, n, n), n), n)
    cdef Matrix ahead = times(transposed(first.loop, n, n), times(later.cost, first.loop, n), n)
    both.loop = times(later.loop, first.loop, n)
    both.noise = plus(later.noise, 1, carried)
    both.cost = plus(first.cost, first.discount, ahead)
    both.noise_cost = first.noise_cost + first.discount * (
        later.noise_cost + inner(later.cost, first.noise))
    both.discount = first.discount * later.discount
    return both


cdef Matrix times(const Matrix& x, const Matrix& y, Py_ssize_t shared):
    """x has `shared` columns, and y as many rows. A zero in x hides whatever it meets in y."""
    cdef Py_ssize_t height = x.size() // shared, width = y.size() // shared, i, k, j
    cdef Matrix out = Matrix(height * width)
    for i in range(height):
        for k in range(shared):
            for j in range(width if x[i * shared + k] else 0):
                out[i * width + j] += x[i * shared + k] * y[k * width + j]
    return out


cdef Matrix transposed(const Matrix& x, Py_ssize_t height, Py_ssize_t width):
    cdef Matrix out = Matrix(x.size())
    cdef Py_ssize_t i, j
    for i in range(height):
        for j in range(width):
            out[j * height + i] = x[i * width + j]
    return out


cdef Matrix plus(Matrix x, double weight, const Matrix& y):
    cdef size_t i
    for i in range(x.size()):
        x[i] += weight * y[i]
    return x


cdef double inner(const Matrix& x, const Matrix& y) noexcept:
    cdef double total = 0
    cdef size_t i
    for i in range(x.size()):
        total += x[i] * y[i]
    return total


cdef Matrix flat(const double[:, ::1] x):
    cdef Matrix out
    out.assign(&x[0, 0], &x[0, 0] + x.shape[0] * x.shape[1])
    return out
