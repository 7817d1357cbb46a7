"""A user's simulator in Python, which draws the same random numbers as its compiled form."""

cimport cython

from copies cimport from_rows, to_rows
from pgcore_api cimport pg_world


cdef struct Constants:
    void* environment
    Py_ssize_t states, actions


@cython.final
cdef class Stream:
    """The block's random numbers, for the length of a call."""

    cdef pg_world* world

    def __call__(self, bint normal):
        """The next number of each rollout, (count, 1)."""
        cdef pg_world* world = self.world
        if not world:
            raise RuntimeError("rng works only during the call that it was given to.")
        if normal:
            world.random.normal(world.random, world.scratch, 1)
        else:
            world.random.uniform(world.random, world.scratch, 1)
        return to_rows(world.scratch, 1, world.stride, world.count)


cdef api int reset(void* constants, pg_world* world) noexcept nogil:
    with gil:
        return call(<Constants*>constants, world, True)


cdef api int step(void* constants, pg_world* world) noexcept nogil:
    with gil:
        return call(<Constants*>constants, world, False)


cdef int call(const Constants* c, pg_world* world, bint to_reset) noexcept:
    cdef Py_ssize_t count = world.count, stride = world.stride
    cdef Stream stream = Stream()
    environment, stream.world = <object>c.environment, world
    try:
        if to_reset:
            states = environment.start_episodes(count, stream)
        else:
            states, rewards, ended = environment.take_steps(
                to_rows(world.state, c.states, stride, count),
                to_rows(world.action, c.actions, stride, count),
                to_rows(world.ended, 1, stride, count), stream)
            from_rows(rewards, world.reward, stride)
            from_rows(ended, world.ended, stride)
        from_rows(states, world.state, stride)
    except BaseException as error:
        environment.errors.append(error)
        return -1
    finally:
        stream.world = NULL
    return 0
