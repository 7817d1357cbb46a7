# Between a block's [row][rollout] buffers and the arrays (rollouts, rows) that Python code gets.

cdef inline to_rows(const double* buffer, Py_ssize_t width, Py_ssize_t stride, Py_ssize_t count):
    import numpy
    array = numpy.empty((count, width))
    cdef double[:, ::1] out = array
    cdef Py_ssize_t slot, i
    for slot in range(count):
        for i in range(width):
            out[slot, i] = buffer[i * stride + slot]
    return array


cdef inline int from_rows(const double[:, ::1] array, double* buffer, Py_ssize_t stride) except -1:
    cdef Py_ssize_t slot, i
    for slot in range(array.shape[0]):
        for i in range(array.shape[1]):
            buffer[i * stride + slot] = array[slot, i]
    return 0
