# Features Φ(x) of a state. features.py packs the numbers that each kind reads.

from libc.math cimport NAN

from elementary cimport exponential, nearest, sin_cos
from lanes cimport LANES, lanes, less, minimum, multiply_add, rows, where
from program cimport Buffer, Program


cdef enum Kind:
    RAW
    SCALED
    POLYNOMIAL
    RADIAL
    FOURIER
    ONE_HOT
    TRACED


cdef inline void compute_features(Py_ssize_t kind, const double* numbers, Program* program, rows x,
                                  Py_ssize_t inputs, lanes* out, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    cdef Buffer buffers[2]
    if kind == RAW:
        for i in range(size):
            out[i] = x[i]
    elif kind == TRACED:
        buffers[0], buffers[1] = Buffer(x.first, x.stride), Buffer(<double*>out, LANES)
        program(LANES, buffers)
    else:
        transform(kind, numbers, x, inputs, out, size)


cdef inline void transform(Py_ssize_t kind, const double* numbers, rows x, Py_ssize_t inputs,
                           lanes* out, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t k, i
    cdef lanes total, part
    if kind == SCALED:  # a factor and an offset for each input
        for i in range(size):
            out[i] = multiply_add(numbers[2 * i], x[i], numbers[2 * i + 1])
    elif kind == POLYNOMIAL:  # after the constant, each is an earlier feature times an input
        out[0] = 1.0
        for k in range(1, size):
            out[k] = out[<Py_ssize_t>numbers[2 * k]] * x[<Py_ssize_t>numbers[2 * k + 1]]
    elif kind == RADIAL:  # the inverse widths, then each centre
        for k in range(size):
            total = 0.0
            for i in range(inputs):
                part = (x[i] - numbers[(k + 1) * inputs + i]) * numbers[i]
                total = multiply_add(part, part, total)
            out[k] = exponential(-0.5 * minimum(460.0, total))  # less would breed slow subnormals
    elif kind == FOURIER:  # each feature's frequencies and phase
        for k in range(size):
            total = numbers[k * (inputs + 1) + inputs]
            for i in range(inputs):
                total = multiply_add(numbers[k * (inputs + 1) + i], x[i], total)
            sin_cos(total, &part, &out[k])
    else:  # how many values each input takes, then its first; any other value gives NaN
        total = 0.0
        for i in range(inputs):
            part = nearest(x[i])
            part = where(less((part - x[i]) * (part - x[i]), 1e-12), part, NAN)
            part = part - numbers[inputs + i]
            part = where(less(-0.5, part), where(less(part, numbers[i]), part, NAN), NAN)
            total = total * numbers[i] + part
        for k in range(size):
            out[k] = where(less((total - k) * (total - k), 0.5), 1.0, 0.0 * total)
