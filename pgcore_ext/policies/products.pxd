# Small matrix products over lanes, in tiles that stay in registers.

from lanes cimport LANES, lanes, multiply_add, rows
from policies.parameters cimport Parameters, parameter


cdef struct Matrix:
    # Entry (o, i) is parameter `offset + o * row_step + i * column_step`.
    Py_ssize_t offset, outputs, inputs, row_step, column_step
    Py_ssize_t input_step  # between the entries of the vector that it multiplies

cdef struct Pitch:
    Py_ssize_t a, b  # from one step to the next
    Py_ssize_t entry  # and from one entry of b to the next


cdef inline void multiply(Parameters theta, Matrix w, const lanes* x, lanes* out,
                          bint add) noexcept nogil:
    """out = W x, or out += W x."""
    if theta.shared:  # constants make a copy of the loops without that test in them
        multiply_all(Parameters(theta.first, True, 0, 0), w, x, out, add)
    else:
        multiply_all(Parameters(theta.first, False, theta.stride, theta.vector), w, x, out, add)


cdef inline void multiply_all(Parameters theta, Matrix w, const lanes* x, lanes* out,
                              bint add) noexcept nogil:
    cdef Py_ssize_t o = 0
    while LANES == 16 and theta.shared and o + 8 <= w.outputs:  # AVX-512 has twice the registers
        multiply_tile(theta, w, o, 8, x, out, add)
        o += 8
    while o + 4 <= w.outputs:
        multiply_tile(theta, w, o, 4, x, out, add)
        o += 4
    if o + 2 <= w.outputs:
        multiply_tile(theta, w, o, 2, x, out, add)
        o += 2
    if o < w.outputs:
        multiply_tile(theta, w, o, 1, x, out, add)


cdef inline void multiply_tile(Parameters theta, Matrix w, Py_ssize_t first, int height,
                               const lanes* x, lanes* out, bint add) noexcept nogil:
    cdef lanes total[8]
    cdef Py_ssize_t at = w.offset + first * w.row_step, _
    cdef int o
    for o in range(height):
        total[o] = out[first + o] if add else <lanes>0.0
    for _ in range(w.inputs):
        for o in range(height):
            total[o] = multiply_add(parameter(theta, at + o * w.row_step), x[0], total[o])
        at, x = at + w.column_step, x + w.input_step
    for o in range(height):
        out[first + o] = total[o]


cdef inline void add_outer_products(const lanes* a, Py_ssize_t height, const lanes* b,
                                    Py_ssize_t width, Py_ssize_t steps, Pitch pitch,
                                    rows out) noexcept nogil:
    """out[o * width + i] += Σ_t a[t * pitch.a + o] b[t * pitch.b + i * pitch.entry], by lane."""
    cdef int tile = 4 if LANES == 16 else 2
    cdef Py_ssize_t o = 0
    while o + tile <= height:
        add_band(a + o, tile, b, width, steps, pitch, out + o * width)
        o += tile
    while o < height:
        add_band(a + o, 1, b, width, steps, pitch, out + o * width)
        o += 1


cdef inline void add_band(const lanes* a, int height, const lanes* b, Py_ssize_t width,
                          Py_ssize_t steps, Pitch pitch, rows out) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i + 3 <= width:
        add_tile(a, height, b + i * pitch.entry, 3, steps, pitch, out + i, width)
        i += 3
    if width - i == 2:
        add_tile(a, height, b + i * pitch.entry, 2, steps, pitch, out + i, width)
    elif width - i == 1:
        add_tile(a, height, b + i * pitch.entry, 1, steps, pitch, out + i, width)


cdef inline void add_tile(const lanes* a, int height, const lanes* b, int width, Py_ssize_t steps,
                          Pitch pitch, rows out, Py_ssize_t out_width) noexcept nogil:
    cdef lanes total[4][3]
    cdef Py_ssize_t t
    cdef int o, i
    for o in range(height):
        for i in range(width):
            total[o][i] = 0.0
    for t in range(steps):
        for o in range(height):
            for i in range(width):
                total[o][i] = multiply_add(a[t * pitch.a + o], b[t * pitch.b + i * pitch.entry],
                                           total[o][i])
    for o in range(height):
        for i in range(width):
            out[o * out_width + i] = out[o * out_width + i] + total[o][i]
