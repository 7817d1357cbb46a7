# The one matrix product that training needs, in tiles that stay in registers.

from neural.floats cimport WIDTH, every, floats, fused, zero


cdef struct Product:
    # out[m][n] = Σ_k scalars[m * m_step + k * k_step] vectors[k][n], with n counted in vectors.
    Py_ssize_t m, n, k
    const float* scalars
    Py_ssize_t m_step, k_step
    const floats* vectors
    floats* out
    bint add  # to what is there


cdef inline void multiply(Product p) noexcept nogil:
    cdef int wide = 4 if WIDTH == 16 else 2  # AVX-512 has twice the registers
    cdef Py_ssize_t n = 0
    while n + wide <= p.n:
        multiply_band(p, n, wide)
        n += wide
    while n < p.n:
        multiply_band(p, n, 1)
        n += 1


cdef inline void multiply_band(Product p, Py_ssize_t n, int width) noexcept nogil:
    cdef Py_ssize_t m = 0
    while m + 6 <= p.m:
        multiply_tile(p, m, n, 6, width)
        m += 6
    while m + 2 <= p.m:
        multiply_tile(p, m, n, 2, width)
        m += 2
    if m < p.m:
        multiply_tile(p, m, n, 1, width)


cdef inline void multiply_tile(Product p, Py_ssize_t m, Py_ssize_t n, int height,
                               int width) noexcept nogil:
    cdef floats total[6][4]
    cdef const float* scalars = p.scalars + m * p.m_step
    cdef const floats* vectors = p.vectors + n
    cdef floats* out = p.out + m * p.n + n
    cdef Py_ssize_t _
    cdef int i, j
    for i in range(height):
        for j in range(width):
            total[i][j] = out[i * p.n + j] if p.add else zero()
    for _ in range(p.k):
        for i in range(height):
            for j in range(width):
                total[i][j] = fused(every(scalars[i * p.m_step]), vectors[j], total[i][j])
        scalars, vectors = scalars + p.k_step, vectors + p.n
    for i in range(height):
        for j in range(width):
            out[i * p.n + j] = total[i][j]
