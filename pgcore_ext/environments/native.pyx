"""A user's functions, for one rollout at a time or for a block, with random numbers drawn ahead."""

from libc.math cimport NAN

from pgcore_api cimport pg_reset_block, pg_reset_one, pg_step_block, pg_step_one, pg_world


cdef struct Constants:
    void* reset
    void* step
    Py_ssize_t block, terminates, states, actions
    Py_ssize_t reset_uniforms, reset_normals, step_uniforms, step_normals
    double own[1]  # the user's

cdef enum:
    # Both as in native.py.
    ENDED_UNDECLARED = 1000
    GUARD = 4  # NaNs after a rollout's random numbers, so that reading too many shows


cdef api int reset(void* constants, pg_world* world) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    cdef Py_ssize_t randoms = draw(world, c.reset_uniforms, c.reset_normals), slot
    cdef double* state = world.scratch + randoms * world.stride
    cdef double* random = state + c.states
    cdef int status
    if not c.reset:
        return 0
    if c.block:
        poison(state, GUARD * world.stride)
        return (<pg_reset_block*>c.reset)(c.own, world.count, world.stride, world.state,
                                          world.scratch)
    poison(random + randoms, GUARD)
    for slot in range(world.count):
        copy(world.state + slot, world.stride, state, 1, c.states)
        copy(world.scratch + slot, world.stride, random, 1, randoms)
        status = (<pg_reset_one*>c.reset)(c.own, state, random)
        if status:
            world.ended[slot] = -1
            return status
        copy(state, 1, world.state + slot, world.stride, c.states)
    return 0


cdef api int step(void* constants, pg_world* world) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    cdef Py_ssize_t randoms = draw(world, c.step_uniforms, c.step_normals), slot
    cdef Py_ssize_t stride = world.stride, inputs = c.states + c.actions
    cdef Py_ssize_t width = inputs + randoms + GUARD
    cdef double* first = world.scratch + randoms * stride
    cdef double* state
    cdef int status
    if world.step == 0:  # nothing overwrites the guards afterwards
        poison(first, width * stride)
    if c.block:
        status = (<pg_step_block*>c.step)(c.own, world.step, world.count, stride, world.state,
                                          world.action, world.scratch, world.reward, world.ended)
        for slot in range(0 if status or c.terminates else world.count):
            if world.ended[slot]:
                return ENDED_UNDECLARED
        return status

    # All rollouts become plain vectors first, so that the calls can overlap in the processor.
    transpose(world.state, stride, 1, first, 1, width, c.states, world.count)
    transpose(world.action, stride, 1, first + c.states, 1, width, c.actions, world.count)
    transpose(world.scratch, stride, 1, first + inputs, 1, width, randoms, world.count)
    for slot in range(world.count):
        if world.ended[slot]:
            continue
        state, world.reward[slot] = first + slot * width, NAN  # shows if `step` sets none
        status = (<pg_step_one*>c.step)(c.own, world.step, state, state + c.states,
                                        state + inputs, world.reward + slot)
        if status < 0 or status > 2 * c.terminates:
            world.ended[slot] = -1
            return ENDED_UNDECLARED if 0 < status <= 2 else status
        world.ended[slot] = status
    transpose(first, 1, width, world.state, stride, 1, c.states, world.count)
    return 0


cdef void poison(double* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] = NAN


cdef inline Py_ssize_t draw(pg_world* world, Py_ssize_t uniforms,
                            Py_ssize_t normals) noexcept nogil:
    if uniforms:
        world.random.uniform(world.random, world.scratch, uniforms)
    if normals:
        world.random.normal(world.random, world.scratch + uniforms * world.stride, normals)
    return uniforms + normals


cdef inline void transpose(const double* source, Py_ssize_t source_row, Py_ssize_t source_slot,
                           double* target, Py_ssize_t target_row, Py_ssize_t target_slot,
                           Py_ssize_t rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows):
        copy(source + i * source_row, source_slot, target + i * target_row, target_slot, count)


cdef inline void copy(const double* source, Py_ssize_t source_step, double* target,
                      Py_ssize_t target_step, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        target[i * target_step] = source[i * source_step]
