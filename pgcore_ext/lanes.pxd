# One rollout per vector lane.

from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc


cdef extern from "lanes.hpp" nogil:
    # Cython takes these for scalars and leaves their arithmetic to C++.
    ctypedef double lanes
    ctypedef uint64_t lane_bits
    ctypedef int lane_flags
    const int LANES

    cdef cppclass rows:
        double* first
        Py_ssize_t stride
        rows()
        rows(const double* buffer, Py_ssize_t stride, Py_ssize_t vector)
        lanes& operator[](Py_ssize_t row)
        rows operator+(Py_ssize_t row)

    lanes minimum(lanes a, lanes b)
    lanes maximum(lanes a, lanes b)
    lanes multiply_add(lanes a, lanes b, lanes c)
    lanes root(lanes a)
    lane_flags less(lanes a, lanes b)
    lanes where(lane_flags flag, lanes a, lanes b)
    lane_bits to_bits(lanes a)
    lane_bits rotate_left(lane_bits a, int n)
    lanes from_bits(lane_bits a)
    double across(lanes a)
    bint any_nan(lanes a)
    double dot(const double* x, const double* y, Py_ssize_t n)
    double excess(const double* x, Py_ssize_t n, double origin)
    void rescale(double* x, Py_ssize_t n, double origin, double offset, double scale)


cdef inline Py_ssize_t vectors(Py_ssize_t count) noexcept nogil:
    """How many `lanes` hold `count` rollouts."""
    return <size_t>(count + LANES - 1) // LANES


cdef inline lanes* row(const double* buffer, Py_ssize_t stride, Py_ssize_t index) noexcept nogil:
    """One row of a [row][rollout] buffer, indexed by vector."""
    return <lanes*>(buffer + index * stride)


cdef inline lanes clip(lanes x, double limit) noexcept nogil:
    """NaN stays NaN, since x86 returns the second operand when they are unordered."""
    return maximum(-limit, minimum(limit, x))


cdef inline void take_moments(double* x, Py_ssize_t n, double* mean,
                              double* squares) noexcept nogil:
    """Centre x in place. Measured from one member, equal values leave exactly zero."""
    cdef double origin = x[0], offset = excess(x, n, origin) / n
    rescale(x, n, origin, offset, 1)
    mean[0], squares[0] = origin + offset, dot(x, x, n)


cdef inline double* allocate(Py_ssize_t doubles) except NULL:
    """Memory aligned for lanes, to `release`. glibc's own aligned blocks fragment its heap."""
    cdef void* memory = malloc(doubles * sizeof(double) + 128)
    if not memory:
        raise MemoryError(f"no room for {doubles * sizeof(double):,} bytes of working memory.")
    cdef void** aligned = <void**>((<size_t>memory + 64) // 64 * 64)
    (aligned - 1)[0] = memory
    return <double*>aligned


cdef inline void release(void* memory) noexcept nogil:
    if memory:
        free((<void**>memory - 1)[0])
