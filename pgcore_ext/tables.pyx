"""Fill the C tables of pgcore.h from a kernel module and its constants."""

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer, PyCapsule_New

from pgcore_api cimport PG_VERSION, pg_environment, pg_policy

from importlib import import_module
from struct import pack


cdef void* exported(module, name) except? NULL:
    """The `cdef api` function of that name, or NULL."""
    capsule = import_module(f"pgcore._kernels.{module}").__pyx_capi__.get(name)
    return NULL if capsule is None else PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


def address_in(capsule):
    return <size_t>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


def read_environment(size_t address):
    """The fields of a user's table, once its version shows that they lie where we expect."""
    cdef pg_environment* table = <pg_environment*>address
    if table.version != PG_VERSION:
        raise ValueError(
            f"table has version {table.version}, but this pgcore needs {PG_VERSION}. "
            "Set its version to PG_VERSION, and compile it against pgcore.get_include().")
    if not table.step:
        raise ValueError("table must have a step function.")
    return dict(
        states=table.states, observed=table.observed, actions=table.actions,
        choices=table.choices or None, capacity=table.capacity, scratch=table.scratch,
        stochastic=table.stochastic, terminates=table.terminates)


cdef class EnvironmentTable:
    """`environment` gives the sizes. The functions are those of a kernel module, with these
    constants, or else those of the table at an address."""

    cdef pg_environment table
    cdef bytes constants  # it and the environment own the memory that the table points to
    cdef readonly object environment, capsule

    def __cinit__(self, environment, source, bytes constants not None):
        cdef pg_environment* table = &self.table
        self.environment, self.constants = environment, constants
        self.capsule = PyCapsule_New(table, "pg_environment", NULL)
        if isinstance(source, str):
            table.constants = <char*>constants
            (<void**>&table.reset)[0] = exported(source, "reset")
            (<void**>&table.step)[0] = exported(source, "step")
        else:
            table[0] = (<pg_environment*><size_t>source)[0]
        table.states, table.observed = environment.states, environment.observed
        table.actions, table.choices = environment.actions, environment.choices or 0
        table.capacity, table.scratch = environment.capacity, environment.scratch
        table.stochastic, table.terminates = environment.stochastic, environment.terminates


cdef class PolicyTable:
    cdef pg_policy table
    cdef tuple arguments  # they rebuild the table in another process
    cdef bytes constants
    cdef readonly object capsule
    cdef readonly bint compiled
    cdef readonly Py_ssize_t memories

    def __cinit__(self, module, bytes constants not None, parameters, inputs, noises, traces,
                  memories, scratch, function=None, programs=()):
        """The addresses of a Python `function` or of `programs` go in front of the constants."""
        cdef pg_policy* table = &self.table
        self.arguments = (module, constants, parameters, inputs, noises, traces, memories, scratch,
                          function, programs)
        addresses = [program.address if program else 0 for program in programs]
        addresses = addresses if function is None else [id(function)]
        self.constants = pack(f"{len(addresses)}N", *addresses) + constants
        self.compiled, self.memories = function is None, memories
        self.capsule = PyCapsule_New(table, "pg_policy", NULL)
        table.parameters, table.inputs, table.noises = parameters, inputs, noises
        table.traces, table.memories, table.scratch = traces, memories, scratch
        table.constants = <char*>self.constants
        (<void**>&table.act)[0] = exported(module, "act")
        (<void**>&table.score)[0] = exported(module, "score")
        (<void**>&table.slope)[0] = exported(module, "slope")

    def __reduce__(self):
        return type(self), self.arguments
