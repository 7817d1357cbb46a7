"""A policy whose outputs come from a Python function. Its distribution runs in lanes as usual."""

from copies cimport to_rows
from lanes cimport LANES, lanes, vectors
from pgcore_api cimport pg_agent
from policies.heads cimport Head, draw_numbers, take_action


cdef struct Constants:
    void* function  # from θ, for all rollouts or for each, and their observations to their outputs
    Py_ssize_t parameters, inputs
    Head head
    double sigma[1]  # for each output


cdef api int act(void* constants, pg_agent* agent) except -1 nogil:
    with gil:
        act_on_rows(<Constants*>constants, agent)
    return 0


cdef int act_on_rows(const Constants* c, pg_agent* agent) except -1:
    cdef Py_ssize_t count = agent.count, v, slot, j
    if agent.shared:
        thetas = to_rows(agent.theta, c.parameters, 1, 1)
    else:
        thetas = to_rows(agent.theta, c.parameters, agent.stride, count)
    observations = to_rows(agent.observation, c.inputs, agent.stride, count)
    cdef const double[:, ::1] outputs = (<object>c.function)(thetas, observations)

    draw_numbers(c.head, agent)
    for v in range(vectors(count)):
        for j in range(c.head.outputs):
            for slot in range(LANES):
                agent.scratch[j * LANES + slot] = outputs[min(v * LANES + slot, count - 1), j]
        take_action(c.head, &c.sigma[0], agent, v, <lanes*>agent.scratch)
    return 0
