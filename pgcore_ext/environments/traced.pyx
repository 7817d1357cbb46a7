"""A user's simulator, compiled. Its random numbers are drawn ahead, in the order of its calls."""

from pgcore_api cimport pg_world
from program cimport Buffer, Program


cdef struct Run:
    Py_ssize_t normal, count  # consecutive draws of one kind

cdef struct Constants:
    Program* reset
    Program* step
    Py_ssize_t reset_runs, step_runs
    Run runs[1]  # those of `reset`, and then those of `step`


cdef api int reset(void* constants, pg_world* world) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    call(c.reset, &c.runs[0], c.reset_runs, world)
    return 0


cdef api int step(void* constants, pg_world* world) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    call(c.step, &c.runs[0] + c.reset_runs, c.step_runs, world)
    return 0


cdef inline void call(Program* program, const Run* runs, Py_ssize_t n,
                      pg_world* world) noexcept nogil:
    cdef Py_ssize_t stride = world.stride, i
    cdef double* draws = world.scratch
    for i in range(n):
        if runs[i].normal:
            world.random.normal(world.random, draws, runs[i].count)
        else:
            world.random.uniform(world.random, draws, runs[i].count)
        draws += runs[i].count * stride
    cdef Buffer[5] buffers = [  # as in simulator_checks.py
        Buffer(world.scratch, stride), Buffer(world.state, stride), Buffer(world.action, stride),
        Buffer(world.reward, stride), Buffer(world.ended, stride)]
    program(world.count, buffers)
