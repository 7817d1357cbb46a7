"""Fill the C tables of pgcore.h from a kernel module and an array of constants."""

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer, PyCapsule_New

from pgcore_api cimport pg_environment, pg_policy


cdef void* exported(kernel, name) except? NULL:
    """The `cdef api` function of that name, or NULL."""
    capsule = kernel.__pyx_capi__.get(name)
    return NULL if capsule is None else PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


cdef class EnvironmentTable:
    cdef pg_environment table
    cdef const double[::1] constants  # keeps them alive
    cdef readonly object capsule

    def __cinit__(self, kernel, const double[::1] constants not None, *, states, observed, actions,
                  stochastic, terminates):
        cdef pg_environment* table = &self.table
        self.constants, self.capsule = constants, PyCapsule_New(table, "pg_environment", NULL)
        table.states, table.observed, table.actions = states, observed, actions
        table.stochastic, table.terminates = stochastic, terminates
        table.constants = <void*>&constants[0]
        (<void**>&table.reset)[0] = exported(kernel, "reset")
        (<void**>&table.step)[0] = exported(kernel, "step")


cdef class PolicyTable:
    cdef pg_policy table
    cdef const double[::1] constants
    cdef readonly object capsule

    def __cinit__(self, kernel, const double[::1] constants not None, *, parameters, inputs, noises,
                  memories):
        cdef pg_policy* table = &self.table
        self.constants, self.capsule = constants, PyCapsule_New(table, "pg_policy", NULL)
        table.parameters, table.inputs = parameters, inputs
        table.noises, table.memories = noises, memories
        table.constants = <void*>&constants[0]
        (<void**>&table.act)[0] = exported(kernel, "act")
        (<void**>&table.score)[0] = exported(kernel, "score")
