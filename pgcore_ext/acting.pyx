"""A policy's actions and random numbers outside a simulation."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport uint64_t
from libc.string cimport memset

from interrupts cimport Watch, watch
from lanes cimport LANES, allocate, any_nan, lanes, release, vectors
from noise cimport FOR_ACTIONS, FOR_PARAMETERS, STREAM_ROWS, Purpose, Streams, open_streams, seed
from pgcore_api cimport pg_agent, pg_policy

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


def act(table, const double[::1] theta, const double[:, ::1] inputs, key=None, Py_ssize_t steps=1,
        Py_ssize_t rollout=0):
    """The action for each row of `inputs`, in episodes of `steps` rows: (rows, outputs).

    A discrete action is in the first column. The episodes are the rollouts from `rollout` on.
    Without a key, the policy does not explore. An action that is not finite raises OverflowError.
    """
    cdef const pg_policy* p = <pg_policy*>PyCapsule_GetPointer(table.capsule, "pg_policy")
    cdef Py_ssize_t n = inputs.shape[0] // steps, width = p.noises, v, t, at, slot, i
    results = np.empty((inputs.shape[0], width))
    cdef double[:, ::1] out = results
    cdef uint64_t seed_key = key or 0
    cdef Watch watching = Watch(0, 0)
    cdef lanes poison = 0.0
    cdef Streams streams
    cdef pg_agent agent
    memset(&agent, 0, sizeof(agent))
    agent.scratch = allocate(p.scratch + LANES * (p.inputs + 2 * width + p.memories + STREAM_ROWS))
    cdef double* observation = agent.scratch + p.scratch
    agent.observation, agent.action = observation, observation + LANES * p.inputs
    agent.noise, agent.memory = agent.action + LANES * width, agent.action + 2 * LANES * width
    streams.state = agent.memory + LANES * p.memories
    agent.stride, agent.shared, agent.theta = LANES, True, &theta[0] if p.parameters else NULL
    agent.random = &streams.random if key is not None else NULL
    try:
        with nogil:
            memset(observation, 0, LANES * (p.inputs + width) * sizeof(double))
            for v in range(vectors(n)):
                agent.count = min(<Py_ssize_t>LANES, n - v * LANES)
                memset(agent.memory, 0, LANES * p.memories * sizeof(double))
                if agent.random:
                    open_streams(&streams, agent.count, LANES)
                    seed(&streams, 0, LANES, seed_key, FOR_ACTIONS, rollout + v * LANES, False)
                for t in range(steps):
                    agent.step, at = t, v * LANES * steps + t
                    for i in range(p.inputs):
                        for slot in range(agent.count):
                            observation[i * LANES + slot] = inputs[at + slot * steps, i]
                    watch(&watching, 100 + p.parameters + width)
                    p.act(p.constants, &agent)
                    from_lanes(agent.action, width, agent.count, &out[at, 0], steps * width)
                    for i in range(width):
                        poison = poison + 0.0 * (<lanes*>agent.action)[i]
    finally:
        release(agent.scratch)
    if any_nan(poison):
        raise OverflowError("the policy's action is not finite.")
    return results


cdef inline void from_lanes(const double* x, Py_ssize_t n_rows, Py_ssize_t count, double* out,
                            Py_ssize_t pitch) noexcept nogil:
    cdef Py_ssize_t slot, i
    for slot in range(count):
        for i in range(n_rows):
            out[slot * pitch + i] = x[i * LANES + slot]
