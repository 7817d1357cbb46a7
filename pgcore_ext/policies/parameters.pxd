from lanes cimport lanes, rows
from pgcore_api cimport pg_agent


cdef struct Parameters:
    # θ as one vector of lanes sees it.
    const double* first
    bint shared
    Py_ssize_t stride, vector


cdef inline Parameters parameters_of(const pg_agent* agent, Py_ssize_t v) noexcept nogil:
    return Parameters(agent.theta, agent.shared, agent.stride, v)


cdef inline lanes parameter(Parameters theta, Py_ssize_t index) noexcept nogil:
    if theta.shared:
        return theta.first[index]
    return rows(theta.first, theta.stride, theta.vector)[index]
