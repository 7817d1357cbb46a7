# What every policy kernel needs of its block.

from lanes cimport lanes, rows
from pgcore_api cimport pg_agent


cdef inline lanes parameter(const pg_agent* agent, Py_ssize_t index, Py_ssize_t v) noexcept nogil:
    if agent.shared:
        return agent.theta[index]
    return rows(agent.theta, agent.stride, v)[index]
