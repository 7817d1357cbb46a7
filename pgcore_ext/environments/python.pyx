"""An environment written in Python, which trades with the block through arrays of its own."""

from pgcore_api cimport pg_world


cdef struct Constants:
    void* environment
    Py_ssize_t states, actions
    # Its arrays, which have a row for each rollout.
    double* state
    double* action
    double* reward
    double* ended
    double* seed
    double limits[1]  # the lowest and the highest of each action


cdef api int reset(void* constants, pg_world* world) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    cdef Py_ssize_t slot
    world.random.uniform(world.random, world.scratch, 1)
    for slot in range(world.count):
        c.seed[slot], c.reward[slot], c.ended[slot] = world.scratch[slot], 0, 0
    return call(c, world, True)


cdef api int step(void* constants, pg_world* world) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    cdef const double* limits = &c.limits[0]
    cdef Py_ssize_t slot, i
    cdef double action
    for slot in range(world.count):
        for i in range(c.actions):
            action = world.action[i * world.stride + slot]
            if action * 0 != 0 and world.ended[slot]:  # a policy sees zeros there
                continue
            if action * 0 != 0:  # the loop reports this; the environment should never see it
                world.reward[slot] = action
                return 0
            c.action[slot * c.actions + i] = max(limits[2 * i], min(limits[2 * i + 1], action))
    return call(c, world, False)


cdef int call(const Constants* c, pg_world* world, bint to_reset) noexcept nogil:
    cdef Py_ssize_t slot, i
    with gil:
        environment = <object>c.environment
        try:
            if to_reset:
                environment.start_episodes(world.count)
            else:
                environment.take_step(world.count)
        except BaseException as error:
            environment.errors.append(error)
            return -1
    for slot in range(world.count):
        for i in range(c.states):
            world.state[i * world.stride + slot] = c.state[slot * c.states + i]
        world.reward[slot], world.ended[slot] = c.reward[slot], c.ended[slot]
    return 0
