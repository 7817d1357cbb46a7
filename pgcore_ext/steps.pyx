"""The arithmetic of an update. On few parameters, NumPy's calls would take several times longer."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport sqrt

import numpy as np


def moved(theta, double scale, direction, low, high):
    """θ + scale · direction, clipped to the bounds; or None if that was not finite."""
    result = np.empty(len(theta))
    cdef Py_ssize_t d = len(result), i
    cdef const double* start = doubles(theta, d)
    cdef const double* change = doubles(direction, d)
    cdef const double* least = doubles(low, d)
    cdef const double* most = doubles(high, d)
    cdef double* out = doubles(result, d)
    cdef double poison = 0
    for i in range(d):
        out[i] = start[i] + scale * change[i]
        poison += out[i] - out[i]
        out[i] = min(max(out[i], least[i]), most[i])
    return result if poison == 0 else None


def adam(gradient, mean, square, double new_in_mean, double new_in_square):
    """The direction, and the running means of the gradient and of its square."""
    cdef Py_ssize_t d = len(gradient), i
    results = np.empty(d), np.empty(d), np.empty(d)
    cdef const double* g = doubles(gradient, d)
    cdef const double* old_m = doubles(mean, d)
    cdef const double* old_v = doubles(square, d)
    cdef double* direction = doubles(results[0], d)
    cdef double* m = doubles(results[1], d)
    cdef double* v = doubles(results[2], d)
    for i in range(d):
        m[i] = old_m[i] + new_in_mean * (g[i] - old_m[i])
        v[i] = old_v[i] + new_in_square * (g[i] * g[i] - old_v[i])
        direction[i] = m[i] / sqrt(v[i]) if v[i] > 0 else 0
        direction[i] += 0 * v[i]  # NaN if the square has overflowed
    return results


cdef double* doubles(array, Py_ssize_t size) except NULL:
    """Those of a contiguous float64 array that the caller holds. A memoryview takes far longer."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef bint fits = view.len == size * <Py_ssize_t>sizeof(double)
    cdef double* numbers = <double*>view.buf
    PyBuffer_Release(&view)
    if not fits:
        raise ValueError(f"expected {size} numbers of type float64.")
    return numbers
