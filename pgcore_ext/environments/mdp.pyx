"""A finite Markov decision process. The one row of state is the state's number."""

from libc.stdint cimport uint64_t

from pgcore_api cimport pg_world
from tabular.model cimport Model, Slot, transition


cdef api int reset(void* constants, pg_world* world) noexcept nogil:
    cdef const Model* m = <Model*>constants
    cdef Py_ssize_t i
    world.random.uniform(world.random, world.scratch, 1)
    for i in range(world.count):
        world.state[i] = draw(m, m.states * m.actions, world.scratch[i]).successor
    return 0


cdef api int step(void* constants, pg_world* world) noexcept nogil:
    cdef const Model* m = <Model*>constants
    cdef Py_ssize_t row, i
    cdef Slot slot
    world.random.uniform(world.random, world.scratch, 1)
    for i in range(world.count):
        if not world.ended[i] and 0 <= world.action[i] < m.actions:
            row = <Py_ssize_t>world.state[i] * m.actions + <Py_ssize_t>world.action[i]
            slot = draw(m, row, world.scratch[i])
            world.reward[i], world.ended[i] = slot.reward, slot.successor == m.states
            if not world.ended[i]:
                world.state[i] = slot.successor
    return 0


cdef inline Slot draw(const Model* m, Py_ssize_t row, double uniform) noexcept nogil:
    return m.slots[transition(m, row, <uint64_t>(uniform * 2.0 ** 64))]
