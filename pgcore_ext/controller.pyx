"""The pg_controller of pgcore.h: a policy's kernel on a block of one rollout."""

from cpython.pycapsule cimport (
    PyCapsule_GetContext, PyCapsule_GetPointer, PyCapsule_New, PyCapsule_SetContext)
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from lanes cimport allocate, release
from noise cimport FOR_ACTIONS, STREAM_ROWS, Streams, open_streams, seed
from pgcore_api cimport PG_VERSION, pg_agent, pg_controller, pg_policy


cdef enum:
    STRIDE = 16

cdef struct Controller:
    pg_controller table  # first, so that a pointer to it is a pointer to all of this
    const pg_policy* policy
    const pg_policy* featurizer  # its action is the features; NULL if they follow the clock
    const double* features_by_step
    pg_agent agent
    Streams streams
    Py_ssize_t steps  # taken in this episode
    double* theta
    double* observation
    double* weight
    double* out  # rows for a score, or for the features and their unused noise


def controller(policy, featurizer, bytes features_by_step, Py_ssize_t n_features,
               Py_ssize_t actions, Py_ssize_t horizon):
    cdef const pg_policy* p = <pg_policy*>PyCapsule_GetPointer(policy.capsule, "pg_policy")
    cdef const pg_policy* f = NULL
    if featurizer is not None:
        f = <pg_policy*>PyCapsule_GetPointer(featurizer.capsule, "pg_policy")
    cdef Py_ssize_t head = (sizeof(Controller) // sizeof(double) // STRIDE + 1) * STRIDE
    cdef Py_ssize_t out_rows = max(p.parameters, 2 * n_features)
    cdef Py_ssize_t scratch = max(p.scratch, f.scratch if f else 0)
    cdef Py_ssize_t size = head + scratch + p.parameters + STRIDE * (
        p.inputs + 2 * p.noises + p.memories + STREAM_ROWS + 1 + out_rows + p.traces)
    cdef double* memory = allocate(size)
    cdef Controller* c = <Controller*>memset(memory, 0, size * sizeof(double))

    c.table = pg_controller(PG_VERSION, p.parameters, p.inputs, actions, p.noises, n_features,
                            horizon, begin, act, features, score)
    c.policy, c.featurizer, c.features_by_step = p, f, <double*><char*>features_by_step
    c.agent.observation = c.observation = memory + head
    c.agent.noise = c.observation + STRIDE * p.inputs
    c.agent.action = c.agent.noise + STRIDE * p.noises
    c.agent.memory = c.agent.action + STRIDE * p.noises
    c.streams.state = c.agent.memory + STRIDE * p.memories
    c.weight = c.streams.state + STRIDE * STREAM_ROWS
    c.out = c.weight + STRIDE
    c.agent.trace = c.out + STRIDE * out_rows if p.traces else NULL
    c.agent.scratch = c.out + STRIDE * (out_rows + p.traces)
    c.agent.theta = c.theta = c.agent.scratch + scratch
    c.agent.count, c.agent.stride, c.agent.shared, c.steps = 1, STRIDE, True, -1

    capsule = PyCapsule_New(c, "pg_controller", destroy)
    owners = policy, featurizer, features_by_step
    Py_INCREF(owners)
    PyCapsule_SetContext(capsule, <PyObject*>owners)
    return capsule


cdef void destroy(object capsule) noexcept:
    release(PyCapsule_GetPointer(capsule, "pg_controller"))
    Py_DECREF(<object>PyCapsule_GetContext(capsule))


cdef void begin(pg_controller* self, const double* theta, uint64_t key, uint64_t rollout,
                bint explore) noexcept nogil:
    cdef Controller* c = <Controller*>self
    memcpy(c.theta, theta, self.parameters * sizeof(double))
    memset(c.agent.memory, 0, c.policy.memories * STRIDE * sizeof(double))
    open_streams(&c.streams, 1, STRIDE)
    seed(&c.streams, 0, 1, key, FOR_ACTIONS, rollout, False)
    c.agent.random = &c.streams.random if explore else NULL
    c.steps = 0


cdef int act(pg_controller* self, const double* observation, double* action,
             double* noise) noexcept nogil:
    cdef Controller* c = <Controller*>self
    cdef Py_ssize_t i
    if not 0 <= c.steps < self.horizon:
        return -1
    for i in range(self.inputs):
        c.observation[i * STRIDE] = observation[i]
    c.agent.step, c.steps = c.steps, c.steps + 1
    c.policy.act(c.policy.constants, &c.agent)  # a compiled policy, which never fails
    for i in range(self.actions):
        action[i] = c.agent.action[i * STRIDE]
    for i in range(self.noises if noise else 0):
        noise[i] = c.agent.noise[i * STRIDE]
    return 0


cdef int features(pg_controller* self, double* out) noexcept nogil:
    cdef Controller* c = <Controller*>self
    cdef pg_agent agent = c.agent
    cdef Py_ssize_t i
    if c.steps < 1:
        return -1
    if not c.featurizer:
        memcpy(out, c.features_by_step + agent.step * self.n_features,
               self.n_features * sizeof(double))
        return 0
    agent.action, agent.noise = c.out, c.out + self.n_features * STRIDE
    agent.random = NULL
    agent.trace = NULL
    c.featurizer.act(c.featurizer.constants, &agent)
    for i in range(self.n_features):
        out[i] = c.out[i * STRIDE]
    return 0


cdef int score(pg_controller* self, double weight, double* sum_out) noexcept nogil:
    cdef Controller* c = <Controller*>self
    cdef Py_ssize_t i
    if c.steps < 1:
        return -1
    c.weight[0] = weight
    memset(c.out, 0, self.parameters * STRIDE * sizeof(double))
    c.policy.score(c.policy.constants, &c.agent, 1, c.weight, c.out)
    for i in range(self.parameters):
        sum_out[i] += c.out[i * STRIDE]
    return 0
