# One sample per lane, in single precision. Samples are taken a block at a time, laid out
# [row][sample], so that a layer's inputs, outputs and weights stay in the nearest cache.

cdef extern from "lanes.hpp" nogil:
    # Cython takes these for scalars and leaves their arithmetic to C++.
    ctypedef float floats
    ctypedef int float_flags "floats::batch_bool_type"
    const int WIDTH

    floats lowest "xsimd::min"(floats a, floats b)
    floats highest "xsimd::max"(floats a, floats b)
    floats fused "xsimd::fma"(floats a, floats b, floats c)
    floats magnitude "xsimd::abs"(floats a)
    floats square_root "xsimd::sqrt"(floats a)
    floats exp "xsimd::exp"(floats a)
    floats log "xsimd::log"(floats a)
    float_flags below "xsimd::lt"(floats a, floats b)
    floats select "xsimd::select"(float_flags flag, floats a, floats b)
    floats load "floats::load_unaligned"(const float* x)
    floats every "floats"(float x)
    float total_of "xsimd::reduce_add"(floats a)
    void transpose(const floats* source, Py_ssize_t source_step, floats* to, Py_ssize_t to_step)


cdef enum:
    BLOCK = 64  # samples


cdef inline Py_ssize_t row_step() noexcept nogil:
    """The vectors in a row of a block."""
    return BLOCK // WIDTH


cdef inline Py_ssize_t whole_vectors(Py_ssize_t n) noexcept nogil:
    """n floats, rounded up."""
    return (n + WIDTH - 1) // WIDTH * WIDTH


cdef inline floats zero() noexcept nogil:
    return every(0)


cdef inline floats within(floats x, float low, float high) noexcept nogil:
    return highest(every(low), lowest(every(high), x))


cdef inline floats hyperbolic_tangent(floats x) noexcept nogil:
    """Nine terms of Lambert's continued fraction, which err by less than 1e-5."""
    x = within(x, -6.29, 6.29)
    cdef floats s = x * x
    cdef floats odd = (((s + 990.0) * s + 135135.0) * s + 4729725.0) * s + 34459425.0
    cdef floats even = (((45.0 * s + 13860.0) * s + 945945.0) * s + 16216200.0) * s + 34459425.0
    return x * odd / even


cdef inline floats softmax(floats* x, Py_ssize_t n) noexcept nogil:
    """Of n rows of one vector of samples, in place. Returns the log of the sum of exponentials."""
    cdef floats top = x[0], total = zero()
    cdef Py_ssize_t j
    for j in range(1, n):
        top = highest(top, x[j * row_step()])
    for j in range(n):
        # Less would breed slow subnormal numbers.
        x[j * row_step()] = exp(highest(every(-40), x[j * row_step()] - top))
        total = total + x[j * row_step()]
    for j in range(n):
        x[j * row_step()] = x[j * row_step()] / total
    return top + log(total)


cdef inline void forbid(floats* logits, const floats* mask, Py_ssize_t n) noexcept nogil:
    """Give no probability to the actions whose mask is 0."""
    cdef Py_ssize_t i
    for i in range(n * row_step()):
        logits[i] = select(below(mask[i], every(0.5)), every(-1e30), logits[i])


cdef inline floats is_choice(floats action, Py_ssize_t j) noexcept nogil:
    return select(below(magnitude(action - <float>j), every(0.5)), every(1), zero())


cdef inline void gather(const float* table, Py_ssize_t width, const Py_ssize_t* samples,
                        Py_ssize_t columns, floats* out) noexcept nogil:
    """A block of some `columns` of a table that has a row for each sample."""
    cdef Py_ssize_t b, i
    cdef const float* sample
    for b in range(BLOCK):
        sample = table + samples[b] * width
        for i in range(columns):
            (<float*>out)[i * BLOCK + b] = sample[i]
