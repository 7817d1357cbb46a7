# Noticing Ctrl-C in a loop that runs without the GIL.

from cpython.exc cimport PyErr_CheckSignals
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec


cdef struct Watch:
    # Reading the clock is slow and taking the GIL slower, so both are rare. It starts as zeros.
    Py_ssize_t work
    double due


cdef inline int watch(Watch* w, Py_ssize_t work) except -1 nogil:
    """Count some `work`, in vector operations, and raise what a signal handler does."""
    cdef timespec time
    w.work += work
    if w.work < 1_000_000:
        return 0
    clock_gettime(CLOCK_MONOTONIC, &time)
    cdef double now = time.tv_sec + 1e-9 * time.tv_nsec
    w.work = 0
    if now > w.due:
        if w.due:
            with gil:
                PyErr_CheckSignals()
        w.due = now + 0.05
    return 0
