"""Step some copies of an environment from Python, through arrays that have a row for each copy."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memset

from block cimport padded
from lanes cimport allocate, release
from noise cimport FOR_ENVIRONMENT, STREAM_ROWS, Streams, open_streams, seed
from pgcore_api cimport pg_environment, pg_world

import numpy as np


cdef class Stepper:
    """An episode is truncated after `limit` steps. With `autoreset`, the step after its end starts
    the next."""

    cdef const pg_environment* environment
    cdef object table
    cdef pg_world world
    cdef Streams streams
    cdef double* fresh  # states just reset, of which some are then taken
    cdef double* action
    cdef int64_t limit
    cdef bint autoreset
    cdef const double[:, ::1] actions
    cdef double[:, ::1] observations
    cdef double[::1] rewards
    cdef uint8_t[::1] terminated, truncated
    cdef int64_t[::1] steps

    def __cinit__(self, table, int64_t limit, bint autoreset, actions, observations_out,
                  rewards_out, terminated_out, truncated_out):
        self.environment = <pg_environment*>PyCapsule_GetPointer(table.capsule, "pg_environment")
        self.table, self.limit, self.autoreset = table, limit, autoreset
        self.actions, self.observations, self.rewards = actions, observations_out, rewards_out
        self.terminated = terminated_out.view(np.uint8)
        self.truncated = truncated_out.view(np.uint8)
        self.steps = np.zeros(len(actions), np.int64)
        cdef const pg_environment* e = self.environment
        cdef pg_world* world = &self.world
        cdef Py_ssize_t stride = padded(len(actions))
        cdef Py_ssize_t size = stride * (2 * e.states + e.actions + 2 + STREAM_ROWS + e.scratch)
        world.count, world.stride, world.state = len(actions), stride, allocate(size)
        memset(world.state, 0, size * sizeof(double))
        self.fresh = world.state + e.states * stride
        world.action = self.action = self.fresh + e.states * stride
        world.reward = self.action + e.actions * stride
        world.ended = world.reward + stride
        self.streams.state = world.ended + stride
        world.scratch = self.streams.state + STREAM_ROWS * stride
        world.random = &self.streams.random

    def __dealloc__(self):
        release(self.world.state)

    def reset(self, uint64_t key):
        open_streams(&self.streams, self.world.count, self.world.stride)
        seed(&self.streams, 0, self.world.count, key, FOR_ENVIRONMENT, 0, False)
        self.steps[:] = 0
        self.restart()
        self.observe()

    def step(self):
        """Return whether the rewards are finite."""
        cdef pg_world* world = &self.world
        cdef Py_ssize_t slot
        cdef bint finite = True, restarting = False
        self.take_actions()
        world.step = self.steps[0]  # only environments whose episodes last equally long read it
        for slot in range(world.count):
            world.ended[slot] = self.is_over(slot)
        self.check(self.environment.step(self.environment.constants, world))
        for slot in range(world.count):
            if self.is_over(slot):
                self.steps[slot], restarting = 0, True
                continue
            self.steps[slot] += 1
            self.rewards[slot], self.terminated[slot] = world.reward[slot], world.ended[slot] != 0
            self.truncated[slot] = self.steps[slot] >= self.limit
            finite &= isfinite(world.reward[slot])
        if restarting:
            self.restart()
        self.observe()
        return finite

    cdef bint is_over(self, Py_ssize_t slot) noexcept:
        return self.autoreset and (self.terminated[slot] or self.truncated[slot])

    cdef int take_actions(self) except -1:
        cdef Py_ssize_t choices = self.environment.choices, slot, i
        cdef double x
        for slot in range(self.world.count):
            for i in range(self.environment.actions):
                x = self.action[i * self.world.stride + slot] = self.actions[slot, i]
                if choices and not (0 <= x < choices and x == <Py_ssize_t>x):
                    raise ValueError(f"actions must be integers from 0 to {choices - 1}, got {x}.")
                if not isfinite(x):
                    raise ValueError(f"actions must be finite, got {x}.")
        return 0

    cdef int restart(self) except -1:
        """Begin an episode in each copy that has taken no step."""
        cdef pg_world world = self.world
        cdef Py_ssize_t slot, i
        world.state, world.step = self.fresh, 0
        memset(world.state, 0, self.environment.states * world.stride * sizeof(double))
        if self.environment.reset:
            self.check(self.environment.reset(self.environment.constants, &world))
        for slot in range(world.count):
            if self.steps[slot] == 0:
                self.rewards[slot], self.terminated[slot], self.truncated[slot] = 0, False, False
                for i in range(self.environment.states):
                    self.world.state[i * world.stride + slot] = self.fresh[i * world.stride + slot]
        return 0

    cdef int check(self, int status) except -1:
        if status:
            raise self.table.environment.failure(status, 0, self.world.step)
        return 0

    cdef void observe(self) noexcept:
        cdef Py_ssize_t slot, i
        for i in range(self.environment.observed):
            for slot in range(self.world.count):
                self.observations[slot, i] = self.world.state[i * self.world.stride + slot]
