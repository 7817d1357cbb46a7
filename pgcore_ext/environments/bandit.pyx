"""One step, from a state that is always 1. An action is a point, or the number of an arm."""

from lanes cimport lanes, less, rows, vectors, where
from pgcore_api cimport pg_world


cdef struct Constants:
    Py_ssize_t size, has_arms
    double noise
    double values[1]  # the best point, or each arm's mean reward


cdef api int reset(void* constants, pg_world* world) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(vectors(world.count)):
        rows(world.state, 0, v)[0] = 1.0
    return 0


cdef api int step(void* constants, pg_world* world) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    cdef const double* values = &c.values[0]
    cdef Py_ssize_t v, i
    cdef rows action
    cdef lanes reward
    if c.noise:
        world.random.normal(world.random, world.scratch, 1)
    for v in range(vectors(world.count)):
        action, reward = rows(world.action, world.stride, v), 0.0
        for i in range(c.size):
            if c.has_arms:
                reward = where(less(action[0], i - 0.5), reward, values[i])
            else:
                reward = reward - (action[i] - values[i]) * (action[i] - values[i])
        if c.noise:
            reward = reward + c.noise * rows(world.scratch, 0, v)[0]
        rows(world.reward, 0, v)[0] = reward
        rows(world.ended, 0, v)[0] = 1.0
    return 0
