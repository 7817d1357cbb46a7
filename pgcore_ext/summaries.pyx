"""Reduce per-episode columns to moments or a QR factor, and solve with SciPy's LAPACK.

`columns` is always (d + 1, n): d numbers for each of n episodes, then their returns. LAPACK's sizes
are of type `int`, so callers keep it below 2³¹ entries, and every product here is a Py_ssize_t.
"""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector
from scipy.linalg.cython_blas cimport dgemm, dgemv, dnrm2
from scipy.linalg.cython_lapack cimport dgemqrt, dgeqr2, dgeqrt, dtrtri

from lanes cimport dot, take_moments

import numpy as np


# BLAS threads spin long after their work is done, and would slow the next simulation by half.
# Pieces of these sizes are too small to wake them.
cdef enum:
    QR_ENTRIES = 32_000
    QR_PANEL = 8
    QR_SMALL = 1000  # entries, for which blocks cost more than they save
    TILE = 128
    QR_BAND = 256  # columns of a large QR between two looks for Ctrl-C


def all_finite(array):
    """Small calls check several arrays, and NumPy takes five times as long over each."""
    cdef Py_buffer view
    PyObject_GetBuffer(np.ascontiguousarray(array, float), &view, PyBUF_SIMPLE)
    cdef const uint64_t* bits = <uint64_t*>view.buf
    cdef uint64_t carried = 0
    cdef Py_ssize_t i
    for i in range(view.len // <Py_ssize_t>sizeof(double)):
        # Only an exponent of all ones carries into the sign. Unlike a comparison, this vectorises.
        carried |= (bits[i] & 0x7FF0000000000000ULL) + 0x0010000000000000ULL
    PyBuffer_Release(&view)
    return not carried >> 63


def within(const double[::1] x, const double[::1] low, const double[::1] high):
    """Whether x is finite and low ≤ x ≤ high. Every update asks, and NumPy is far slower."""
    cdef Py_ssize_t i
    for i in range(x.shape[0]):
        if not (low[i] <= x[i] <= high[i] and x[i] - x[i] == 0):
            return False
    return True


def norm(const double[::1] x):
    """Euclid's, without overflow or underflow."""
    cdef int n = x.shape[0], one = 1
    return dnrm2(&n, <double*>&x[0], &one) if n else 0.0


def moments(double[:, ::1] columns):
    """Subtract each row's mean in place. Return the means and the sums of squares, (2, d + 1)."""
    result = np.empty((2, columns.shape[0]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t n = columns.shape[1], row
    for row in range(columns.shape[0]):
        take_moments(&columns[row, 0], n, &out[0, row], &out[1, row])
    return result


def pool(const double[:, ::1] groups, Py_ssize_t count, Py_ssize_t group):
    """The `moments` of all episodes, from those of each group in turn. The last has the rest."""
    result = np.zeros((2, groups.shape[1]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t last = groups.shape[0] // 2 - 1, g, i
    cdef double size, offset
    for g in range(last + 1):  # measured from the first group, equal means leave exactly zero
        size = group if g < last else count - last * group
        for i in range(groups.shape[1]):
            out[0, i] += size / count * (groups[2 * g, i] - groups[0, i])
    for g in range(last + 1):
        size = group if g < last else count - last * group
        for i in range(groups.shape[1]):
            offset = groups[2 * g, i] - groups[0, i] - out[0, i]
            out[1, i] += groups[2 * g + 1, i] + size * offset * offset
    for i in range(groups.shape[1]):
        out[0, i] += groups[0, i]
    return result


def triangulate(const double[:, ::1] columns):
    """The transpose of R in columnsᵀ = QR, shape (d + 1, k) with k = min(n, d + 1)."""
    cdef Py_ssize_t width = columns.shape[0], n = columns.shape[1], k = 0, done = 0, fresh, i
    cdef Py_ssize_t height = min(n, QR_ENTRIES // width) if 3 * width * width <= QR_ENTRIES else n
    cdef vector[double] a = vector[double](height * width)
    factor = np.zeros((width, min(n, width)))
    cdef double[:, ::1] out = factor
    while done < n:  # stack fresh episodes under the R of the earlier ones
        fresh = min(height - k, n - done)
        for i in range(width):
            memcpy(&a[i * height], &out[i, 0], k * sizeof(double))
            memcpy(&a[i * height + k], &columns[i, done], fresh * sizeof(double))
        factorise(a.data(), k + fresh, width, height)
        k, done = min(k + fresh, width), done + fresh
        for i in range(width):
            memcpy(&out[i, 0], &a[i * height], min(i + 1, k) * sizeof(double))
    return factor


cdef int factorise(double* a, int height, int width, int pitch) except -1:
    """Householder's QR in place, a band of columns at a time."""
    cdef int widest_panel = min(height, QR_PANEL if width < 128 else 4 * QR_PANEL)
    cdef vector[double] t = vector[double](<Py_ssize_t>widest_panel * min(width, QR_BAND))
    cdef vector[double] work = vector[double](<Py_ssize_t>widest_panel * width)
    cdef int band, panel, reflectors, info
    if <Py_ssize_t>height * width <= QR_SMALL:
        with nogil:  # which also lets in a thread of `compare` whose simulation has ended
            dgeqr2(&height, &width, a, &pitch, t.data(), work.data(), &info)
        return 0
    while height > 0 and width > 0:
        band = min(width, QR_BAND)
        reflectors, width = min(height, band), width - band
        panel = min(reflectors, widest_panel)
        with nogil:
            dgeqrt(&height, &band, &panel, a, &pitch, t.data(), &panel, work.data(), &info)
            if width:
                dgemqrt(b"L", b"T", &height, &width, &reflectors, &panel, a, &pitch, t.data(),
                        &panel, a + <Py_ssize_t>band * pitch, &pitch, work.data(), &info)
                a += <Py_ssize_t>band * pitch + band
        height -= band
        PyErr_CheckSignals()
    return 0


def invert(const double[:, ::1] factor, double tolerance):
    """The pseudo-inverse (k, d) of the factor's first d rows, or None unless their rank is d."""
    cdef int d = factor.shape[0] - 1, info, i, j
    cdef double size = 0, inverse_size = 0
    if factor.shape[1] <= d:
        return None
    inverse = np.zeros((d + 1, d))
    cdef double[:, ::1] out = inverse
    for i in range(d):
        for j in range(i + 1):
            out[i, j] = factor[i, j]
            size += out[i, j] * out[i, j]
    dtrtri(b"U", b"N", &d, &out[0, 0], &d, &info)
    for i in range(d):
        for j in range(i + 1):
            inverse_size += out[i, j] * out[i, j]
    # The product of the two norms bounds the condition number from above.
    return inverse if info == 0 and size * inverse_size * tolerance * tolerance < 1 else None


def jackknife(const double[:, ::1] centred, const double[:, ::1] inverse,
              const double[::1] weights, bint intercept):
    """Σ_i (change of the weights when episode i is left out)², shape (d,)."""
    cdef int d = centred.shape[0] - 1, n = centred.shape[1], k = inverse.shape[0], one = 1
    cdef int size
    cdef Py_ssize_t most = min(TILE, n), tile, i, j
    cdef double unit = 1, zero = 0
    cdef vector[double] q = vector[double](most * k), pull = vector[double](most * d)
    cdef double fit[TILE]
    cdef double slack[TILE]  # 1 − leverage
    cdef double* x
    cdef double* p = <double*>&inverse[0, 0]
    variance = np.zeros(d)
    cdef double[::1] out = variance

    for tile in range((n + TILE - 1) // TILE):
        PyErr_CheckSignals()
        size, x = min(most, n - tile * TILE), <double*>&centred[0, tile * TILE]
        dgemm(b"N", b"N", &size, &k, &d, &unit, x, &n, p, &d, &zero, q.data(), &size)
        dgemm(b"N", b"T", &size, &d, &k, &unit, q.data(), &size, p, &d, &zero, pull.data(), &size)
        dgemv(b"N", &size, &d, &unit, x, &n, <double*>&weights[0], &one, &zero, fit, &one)
        for i in range(size):
            slack[i] = 1 - intercept / <double>n
        for j in range(k):
            for i in range(size):
                slack[i] -= q[j * size + i] * q[j * size + i]
        for i in range(size):
            if slack[i] < 1e-8:  # the fit passes through this episode whatever its noise
                out[:] = INFINITY
                return variance
            fit[i] = (x[<Py_ssize_t>d * n + i] - fit[i]) / slack[i]
        for j in range(d):
            for i in range(size):
                pull[j * size + i] *= fit[i]
            out[j] += dot(&pull[j * size], &pull[j * size], size)
    return variance
