"""Run a compiled function outside a simulation."""

from libc.stdint cimport int64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from interrupts cimport Watch, watch
from lanes cimport LANES, allocate, lanes, release, vectors
from program cimport Buffer, Program

WIDTH = LANES


def run(size_t address, list arrays):
    """On one vector. Each array is a contiguous buffer, (rows, WIDTH)."""
    cdef vector[Buffer] buffers
    cdef size_t first
    for array in arrays:
        first = array.ctypes.data
        buffers.push_back(Buffer(<double*>first, LANES))
    with nogil:
        (<Program*>address)(LANES, buffers.data())


def run_along(size_t address, Py_ssize_t work, const double[::1] theta,
              const double[:, ::1] observations, const int64_t[::1] starts,
              const int64_t[::1] lengths, Py_ssize_t memories, double[:, ::1] outputs_out,
              double[:, :] memory_out):
    """A control law through some episodes, the longest first, with the buffers of law.pyx.

    `memory_out` gets what it remembered before each step, or as much of that as it has room for.
    """
    cdef Py_ssize_t d = theta.shape[0], inputs = observations.shape[1]
    cdef Py_ssize_t outputs = outputs_out.shape[1], v, first, live, t, slot, i, at
    cdef double* spread = allocate(LANES * (d + inputs + memories + outputs))
    cdef double* seen = spread + LANES * d
    cdef double* memory = seen + LANES * inputs
    cdef double* out = memory + LANES * memories
    cdef Buffer[4] buffers = [
        Buffer(spread, LANES), Buffer(seen, LANES), Buffer(memory, LANES), Buffer(out, LANES)]
    cdef Watch watching = Watch(0, 0)
    try:
        with nogil:
            for i in range(d):
                (<lanes*>spread)[i] = theta[i]
            for v in range(vectors(starts.shape[0])):
                first = v * LANES
                live = min(<Py_ssize_t>LANES, starts.shape[0] - first)
                memset(seen, 0, (inputs + memories) * sizeof(lanes))
                for t in range(lengths[first]):
                    while lengths[first + live - 1] <= t:
                        live -= 1
                    for slot in range(live):
                        at = starts[first + slot] + t
                        for i in range(inputs):
                            seen[i * LANES + slot] = observations[at, i]
                        for i in range(memory_out.shape[1]):
                            memory_out[at, i] = memory[i * LANES + slot]
                    (<Program*>address)(LANES, buffers)
                    for slot in range(live):
                        for i in range(outputs):
                            outputs_out[starts[first + slot] + t, i] = out[i * LANES + slot]
                    watch(&watching, work)
    finally:
        release(spread)
