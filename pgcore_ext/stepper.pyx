"""Step an environment from Python, for a fixed number of rollouts."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from lanes cimport allocate
from noise cimport FOR_ENVIRONMENT, STREAM_ROWS, Streams, open_streams, seed
from pgcore_api cimport pg_environment, pg_world


cdef class Stepper:
    cdef const pg_environment* environment
    cdef object table
    cdef pg_world world
    cdef Streams streams
    cdef double* fresh  # states just reset, of which some are then taken
    cdef double* action

    def __cinit__(self, table, Py_ssize_t count):
        self.environment = <pg_environment*>PyCapsule_GetPointer(table.capsule, "pg_environment")
        cdef const pg_environment* e = self.environment
        cdef pg_world* world = &self.world
        cdef Py_ssize_t stride = (count + 15) // 16 * 16
        cdef Py_ssize_t size = stride * (2 * e.states + e.actions + 2 + STREAM_ROWS + e.scratch)
        self.table, world.count, world.stride, world.state = table, count, stride, allocate(size)
        memset(world.state, 0, size * sizeof(double))
        self.fresh = world.state + e.states * stride
        world.action = self.action = self.fresh + e.states * stride
        world.reward = self.action + e.actions * stride
        world.ended = world.reward + stride
        self.streams.state = world.ended + stride
        world.scratch = self.streams.state + STREAM_ROWS * stride
        world.random = &self.streams.random
        self.seed(0)

    def __dealloc__(self):
        free(self.world.state)

    def seed(self, uint64_t key):
        open_streams(&self.streams, self.world.count, self.world.stride)
        seed(&self.streams, 0, self.world.count, key, FOR_ENVIRONMENT, 0, False)

    def reset(self, const uint8_t[::1] which, double[:, ::1] observations_out):
        cdef pg_world world = self.world
        cdef Py_ssize_t slot, i
        world.state, world.step = self.fresh, 0
        memset(world.state, 0, self.environment.states * world.stride * sizeof(double))
        if self.environment.reset:
            self.environment.reset(self.environment.constants, &world)
        for i in range(self.environment.states):
            for slot in range(world.count):
                if which[slot]:
                    self.world.state[i * world.stride + slot] = self.fresh[i * world.stride + slot]
        self.observe(observations_out)

    def step(self, Py_ssize_t step, const double[:, ::1] actions, double[:, ::1] observations_out,
             double[::1] rewards_out, uint8_t[::1] ended_out):
        cdef pg_world* world = &self.world
        cdef Py_ssize_t slot, i
        with nogil:
            for slot in range(world.count):
                world.ended[slot] = 0
                for i in range(self.environment.actions):
                    self.action[i * world.stride + slot] = actions[slot, i]
            world.step = step
            self.environment.step(self.environment.constants, world)
            for slot in range(world.count):
                rewards_out[slot], ended_out[slot] = world.reward[slot], world.ended[slot] != 0
        self.observe(observations_out)

    cdef void observe(self, double[:, ::1] out) noexcept:
        cdef Py_ssize_t slot, i
        for slot in range(self.world.count):
            for i in range(self.environment.observed):
                out[slot, i] = self.world.state[i * self.world.stride + slot]
