"""A built-in environment whose reward a user's compiled function replaces."""

from libc.string cimport memcpy

from pgcore_api cimport pg_environment, pg_world
from program cimport Buffer, Program


cdef struct Constants:
    const pg_environment* inner
    Program* reward


cdef api int reset(void* constants, pg_world* world) noexcept nogil:
    cdef const pg_environment* inner = (<Constants*>constants).inner
    return inner.reset(inner.constants, world) if inner.reset else 0


cdef api int step(void* constants, pg_world* world) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    cdef Py_ssize_t stride = world.stride
    cdef double* before = world.scratch + c.inner.scratch * stride
    memcpy(before, world.state, c.inner.states * stride * sizeof(double))
    cdef int status = c.inner.step(c.inner.constants, world)
    cdef Buffer[4] buffers = [  # in the order of the function's arguments
        Buffer(before, stride), Buffer(world.action, stride), Buffer(world.state, stride),
        Buffer(world.reward, stride)]
    c.reward(world.count, buffers)
    return status
