# Cython declarations of pgcore.h, which documents every field.

cdef extern from "pgcore.h" nogil:
    enum: PG_STRETCH

    ctypedef struct pg_random:
        void (*normal)(pg_random* self, double* out, Py_ssize_t rows) noexcept nogil
        void (*uniform)(pg_random* self, double* out, Py_ssize_t rows) noexcept nogil

    ctypedef struct pg_world:
        Py_ssize_t count, stride, step
        double* state
        const double* action
        double* reward
        double* ended
        double* scratch
        pg_random* random

    ctypedef struct pg_environment:
        Py_ssize_t states, observed, actions
        bint stochastic, terminates
        void* constants
        int (*reset)(void* constants, pg_world* world) noexcept nogil
        int (*step)(void* constants, pg_world* world) noexcept nogil

    ctypedef struct pg_agent:
        Py_ssize_t count, stride, step
        const double* theta
        bint shared
        const double* observation
        double* noise
        double* trace
        double* memory
        double* action
        double* scratch
        pg_random* random

    ctypedef struct pg_policy:
        Py_ssize_t parameters, inputs, noises, traces, memories, scratch
        void* constants
        void (*act)(void* constants, pg_agent* agent) noexcept nogil
        void (*score)(void* constants, const pg_agent* agent, Py_ssize_t steps,
                      const double* weight, double* sum) noexcept nogil
        void (*slope)(void* constants, const pg_agent* agent, const double* direction,
                      double* out) noexcept nogil
