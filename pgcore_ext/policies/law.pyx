"""A user's control law, compiled, and then a head.

Its programs have the buffers θ, the observation, the memory and the outputs. The last rows of the
memory are its own derivatives by θ. A step's record is its observation and then the memory before.
"""

from libc.string cimport memset

from lanes cimport LANES, lanes, multiply_add, rows, vectors
from pgcore_api cimport pg_agent
from policies.heads cimport Head, draw_numbers, score_head, take_action, where_weighted
from program cimport Buffer, Program


cdef struct Constants:
    Program* forward
    Program* sensitive  # also carries the memory's derivatives on
    Program* backward  # takes ∇log π by the outputs in their place, and adds ψ to a fifth buffer
    Py_ssize_t weights, inputs, memories
    Head head
    double sigma[1]  # for each output


cdef inline Buffer theta_of(const Constants* c, const pg_agent* agent, Py_ssize_t v) noexcept nogil:
    """A shared θ is spread over the first rows of scratch, once for all the vectors."""
    cdef Py_ssize_t i
    if not agent.shared:
        return Buffer(agent.theta + v * LANES, agent.stride)
    for i in range(c.weights if v == 0 else 0):
        (<lanes*>agent.scratch)[i] = agent.theta[i]
    return Buffer(agent.scratch, LANES)


cdef api int act(void* constants, pg_agent* agent) except -1 nogil:
    cdef const Constants* c = <Constants*>constants
    cdef Program* program = c.sensitive if agent.trace else c.forward
    cdef lanes* outputs = <lanes*>agent.scratch + c.weights
    cdef Py_ssize_t stride = agent.stride, v
    cdef Buffer buffers[4]
    draw_numbers(c.head, agent)
    for v in range(vectors(agent.count)):
        if agent.trace:
            keep_record(c, agent, v)
        buffers[0] = theta_of(c, agent, v)
        buffers[1] = Buffer(agent.observation + v * LANES, stride)
        buffers[2] = Buffer(agent.memory + v * LANES, stride)
        buffers[3] = Buffer(<double*>outputs, LANES)
        program(LANES, buffers)
        take_action(c.head, &c.sigma[0], agent, v, outputs)
    return 0


cdef inline void keep_record(const Constants* c, pg_agent* agent, Py_ssize_t v) noexcept nogil:
    cdef lanes* record = <lanes*>agent.trace + v * (c.inputs + c.memories)
    cdef Py_ssize_t i
    for i in range(c.inputs):
        record[i] = rows(agent.observation, agent.stride, v)[i]
    for i in range(c.memories):
        record[c.inputs + i] = rows(agent.memory, agent.stride, v)[i]


cdef api void score(void* constants, const pg_agent* agent, Py_ssize_t steps, const double* weight,
                    double* sum_out) noexcept nogil:
    cdef Py_ssize_t stride = agent.stride, v
    for v in range(vectors(agent.count)):
        add_scores(<Constants*>constants, agent, v, steps, rows(weight, stride, v),
                   Buffer(sum_out + v * LANES, stride))


cdef void add_scores(const Constants* c, const pg_agent* agent, Py_ssize_t v, Py_ssize_t steps,
                     rows weights, Buffer sums) noexcept nogil:
    """Without a trace, the records stand in place of the observations."""
    cdef Py_ssize_t outputs = c.head.outputs, width = c.inputs + c.memories, t, j
    cdef lanes* gradients = <lanes*>agent.scratch + c.weights
    cdef Buffer record = Buffer(agent.observation + v * LANES, agent.stride)
    cdef Buffer buffers[5]
    if agent.trace:
        record = Buffer(agent.trace + v * width * LANES, LANES)
    score_head(c.head, &c.sigma[0], agent, v, steps, weights, rows(sums.first, sums.stride, 0),
               gradients, outputs)
    buffers[0] = theta_of(c, agent, v)
    buffers[4] = sums
    for t in range(steps):
        for j in range(outputs):
            gradients[j] = where_weighted(weights[t], gradients[j])
        buffers[1] = record
        buffers[2] = Buffer(record.first + c.inputs * record.stride, record.stride)
        buffers[3] = Buffer(<double*>gradients, LANES)
        c.backward(LANES, buffers)
        gradients += outputs
        record.first += width * agent.stride


cdef api void slope(void* constants, const pg_agent* agent, const double* direction,
                    double* out) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    cdef Py_ssize_t d = c.weights + (c.head.outputs if c.head.learned_sigma >= 0 else 0), v, i
    cdef lanes* psi = <lanes*>agent.scratch + c.weights + c.head.outputs
    cdef lanes one = 1.0, total
    for v in range(vectors(agent.count)):
        memset(<void*>psi, 0, d * sizeof(lanes))
        add_scores(c, agent, v, 1, rows(<double*>&one, 0, 0), Buffer(<double*>psi, LANES))
        total = 0.0
        for i in range(d):
            total = multiply_add(direction[i], psi[i], total)
        rows(out, 0, v)[0] = total
