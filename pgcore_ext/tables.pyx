"""Fill the C tables of pgcore.h from a kernel module and its constants."""

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer, PyCapsule_New

from pgcore_api cimport pg_environment, pg_policy

from importlib import import_module


cdef void* exported(module, name) except? NULL:
    """The `cdef api` function of that name, or NULL."""
    capsule = import_module(f"pgcore._kernels.{module}").__pyx_capi__.get(name)
    return NULL if capsule is None else PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


cdef class Table:
    cdef readonly object capsule
    cdef tuple arguments  # they keep the constants alive, and rebuild the table in another process

    def __reduce__(self):
        return type(self), self.arguments


cdef class EnvironmentTable(Table):
    cdef pg_environment table

    def __cinit__(self, module, bytes constants not None, states, observed, actions, stochastic,
                  terminates):
        cdef pg_environment* table = &self.table
        self.arguments = module, constants, states, observed, actions, stochastic, terminates
        self.capsule = PyCapsule_New(table, "pg_environment", NULL)
        table.states, table.observed, table.actions = states, observed, actions
        table.stochastic, table.terminates = stochastic, terminates
        table.constants = <char*>constants
        (<void**>&table.reset)[0] = exported(module, "reset")
        (<void**>&table.step)[0] = exported(module, "step")


cdef class PolicyTable(Table):
    cdef pg_policy table

    def __cinit__(self, module, bytes constants not None, parameters, inputs, noises, traces,
                  memories, scratch):
        cdef pg_policy* table = &self.table
        self.arguments = module, constants, parameters, inputs, noises, traces, memories, scratch
        self.capsule = PyCapsule_New(table, "pg_policy", NULL)
        table.parameters, table.inputs, table.noises = parameters, inputs, noises
        table.traces, table.memories, table.scratch = traces, memories, scratch
        table.constants = <char*>constants
        (<void**>&table.act)[0] = exported(module, "act")
        (<void**>&table.score)[0] = exported(module, "score")
        (<void**>&table.slope)[0] = exported(module, "slope")
