"""A policy's actions and random numbers outside a simulation."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport uint64_t
from libc.string cimport memset

from interrupts cimport Watch, watch
from lanes cimport LANES, allocate, any_nan, lanes, release, vectors
from noise cimport FOR_ACTIONS, FOR_PARAMETERS, STREAM_ROWS, Purpose, Streams, open_streams, seed
from pgcore_api cimport pg_agent, pg_policy, pg_random

import numpy as np


def draw(uint64_t key, bint for_parameters, bint uniform, double[:, ::1] out):
    """The numbers that the first rollouts draw for their actions or parameters, (n, count)."""
    cdef Py_ssize_t n = out.shape[0], count = out.shape[1], v
    cdef Purpose purpose = FOR_PARAMETERS if for_parameters else FOR_ACTIONS
    cdef Streams streams
    streams.state = allocate((STREAM_ROWS + count) * LANES)
    cdef double* numbers = streams.state + STREAM_ROWS * LANES
    for v in range(vectors(n)):
        open_streams(&streams, min(<Py_ssize_t>LANES, n - v * LANES), LANES)
        seed(&streams, 0, LANES, key, purpose, v * LANES, False)
        if uniform:
            streams.random.uniform(&streams.random, numbers, count)
        else:
            streams.random.normal(&streams.random, numbers, count)
        from_lanes(numbers, count, streams.count, &out[v * LANES, 0], count)
    release(streams.state)


cdef struct Supplied:
    # Random numbers that were drawn beforehand, for one rollout.
    pg_random random  # first, so that a pointer to it is a pointer to all of this
    const double* next


cdef void supply(pg_random* random, double* out, Py_ssize_t n) noexcept nogil:
    cdef Supplied* supplied = <Supplied*>random
    cdef Py_ssize_t i
    for i in range(n):
        (<lanes*>out)[i] = supplied.next[i]
    supplied.next += n


cdef double* open_agent(pg_agent* agent, const pg_policy* p, const double[::1] theta) except NULL:
    """Lay out one vector of rollouts from `agent.scratch` on. Returns room for their streams."""
    cdef Py_ssize_t n_rows = p.inputs + 2 * p.noises + p.memories + STREAM_ROWS
    memset(agent, 0, sizeof(pg_agent))
    agent.scratch = allocate(p.scratch + LANES * n_rows)
    agent.observation = <double*>memset(agent.scratch + p.scratch, 0, n_rows * sizeof(lanes))
    agent.action = agent.scratch + p.scratch + LANES * p.inputs
    agent.noise = agent.action + LANES * p.noises
    agent.memory = agent.noise + LANES * p.noises
    agent.stride, agent.shared, agent.theta = LANES, True, &theta[0] if p.parameters else NULL
    return agent.memory + LANES * p.memories


cdef inline int step(pg_agent* agent, const pg_policy* p, const double[:, ::1] inputs,
                     Py_ssize_t first, double[:, ::1] out, Watch* watching) except -1 nogil:
    """Act on `agent.count` rows from `first` on. An action that is not finite is an error."""
    cdef double* observation = <double*>agent.observation
    cdef lanes poison = 0.0
    cdef Py_ssize_t slot, i
    for i in range(p.inputs):
        for slot in range(LANES):  # the padding repeats a state, so that it is in the domain
            observation[i * LANES + slot] = inputs[first + min(slot, agent.count - 1), i]
    watch(watching, 100 + p.parameters + p.noises)
    p.act(p.constants, agent)
    from_lanes(agent.action, p.noises, agent.count, &out[first, 0], p.noises)
    for i in range(p.noises):
        poison = poison + 0.0 * (<lanes*>agent.action)[i]
    if any_nan(poison):
        raise OverflowError("the policy's action is not finite.")
    return 0


def act(table, const double[::1] theta, const double[:, ::1] inputs, key=None):
    """The action for each row of `inputs`, (rows, outputs); a discrete one is in the first column.

    Row i has the first noise of rollout i. Without a key, the policy does not explore.
    """
    cdef const pg_policy* p = <pg_policy*>PyCapsule_GetPointer(table.capsule, "pg_policy")
    cdef Py_ssize_t n = inputs.shape[0], v
    actions = np.empty((n, p.noises))
    cdef double[:, ::1] out = actions
    cdef uint64_t seed_key = key or 0
    cdef Watch watching = Watch(0, 0)
    cdef Streams streams
    cdef pg_agent agent
    streams.state = open_agent(&agent, p, theta)
    agent.random = &streams.random if key is not None else NULL
    try:
        with nogil:
            for v in range(vectors(n)):
                agent.count = min(<Py_ssize_t>LANES, n - v * LANES)
                if agent.random:
                    open_streams(&streams, agent.count, LANES)
                    seed(&streams, 0, LANES, seed_key, FOR_ACTIONS, v * LANES, False)
                step(&agent, p, inputs, v * LANES, out, &watching)
    finally:
        release(agent.scratch)
    return actions


def follow(table, const double[::1] theta, const double[:, ::1] inputs,
           const double[:, ::1] draws=None, double[::1] memory=None, Py_ssize_t first_step=0):
    """The same for successive steps of one episode, whose `memory` is updated in place.

    `draws` has each step's standard random numbers. Without them, the policy does not explore.
    """
    cdef const pg_policy* p = <pg_policy*>PyCapsule_GetPointer(table.capsule, "pg_policy")
    cdef Py_ssize_t remembered = 0 if memory is None else p.memories, t, i
    actions = np.empty((inputs.shape[0], p.noises))
    cdef double[:, ::1] out = actions
    cdef Watch watching = Watch(0, 0)
    cdef Supplied supplied
    cdef pg_agent agent
    open_agent(&agent, p, theta)
    agent.count = 1
    if draws is not None and draws.shape[0]:
        supplied.random.normal = supplied.random.uniform = supply
        supplied.next, agent.random = &draws[0, 0], &supplied.random
    try:
        with nogil:
            for i in range(remembered):
                (<lanes*>agent.memory)[i] = memory[i]
            for t in range(inputs.shape[0]):
                agent.step = first_step + t
                step(&agent, p, inputs, t, out, &watching)
            for i in range(remembered):
                memory[i] = agent.memory[i * LANES]
    finally:
        release(agent.scratch)
    return actions


cdef inline void from_lanes(const double* x, Py_ssize_t n_rows, Py_ssize_t count, double* out,
                            Py_ssize_t pitch) noexcept nogil:
    cdef Py_ssize_t slot, i
    for slot in range(count):
        for i in range(n_rows):
            out[slot * pitch + i] = x[i * LANES + slot]
