"""A ball falls towards a paddle. State rows: the ball's row and column, the paddle's column."""

from elementary cimport nearest
from lanes cimport less, maximum, minimum, rows, vectors, where
from pgcore_api cimport pg_world


cdef enum:
    ROW, BALL, PADDLE

cdef struct Constants:
    Py_ssize_t height, width
    Py_ssize_t in_turn  # whether the ball's column is its slot's, rather than random


cdef api int reset(void* constants, pg_world* world) noexcept nogil:
    cdef Constants c = (<Constants*>constants)[0]
    cdef Py_ssize_t v, slot
    cdef rows x
    if not c.in_turn:
        world.random.uniform(world.random, world.state + BALL * world.stride, 1)
    for v in range(vectors(world.count)):
        x = rows(world.state, world.stride, v)
        x[BALL] = minimum(nearest(<double>c.width * x[BALL] - 0.5), c.width - 1.0)
        x[PADDLE] = <double>(c.width // 2)
    for slot in range(world.stride if c.in_turn else 0):
        world.state[BALL * world.stride + slot] = slot % c.width
    return 0


cdef api int step(void* constants, pg_world* world) noexcept nogil:
    cdef Constants c = (<Constants*>constants)[0]
    cdef bint landed = world.step + 2 >= c.height
    cdef Py_ssize_t v
    cdef rows x
    for v in range(vectors(world.count)):
        x = rows(world.state, world.stride, v)
        x[ROW] = x[ROW] + 1.0
        x[PADDLE] = x[PADDLE] + rows(world.action, 0, v)[0] - 1.0
        x[PADDLE] = maximum(minimum(x[PADDLE], c.width - 1.0), 0.0)
        rows(world.reward, 0, v)[0] = <double>landed * where(
            less((x[BALL] - x[PADDLE]) * (x[BALL] - x[PADDLE]), 0.5), 1.0, -1.0)
        rows(world.ended, 0, v)[0] = <double>landed
    return 0
