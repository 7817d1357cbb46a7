# A user's function that tracing/ has compiled. It reads and writes the rows of some buffers.

cdef struct Buffer:
    const double* first
    Py_ssize_t stride

# It works on whole vectors, so the rows must be padded as a block's are.
ctypedef void Program(Py_ssize_t count, const Buffer* buffers) noexcept nogil
