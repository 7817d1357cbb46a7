# Cython declarations of pgcore.h, which documents every field.

from libc.stdint cimport uint64_t


cdef extern from "pgcore.h" nogil:
    enum:
        PG_VERSION, PG_STRETCH, PG_RUNNING, PG_TERMINATED, PG_TRUNCATED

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
        int version
        Py_ssize_t states, observed, actions, choices, capacity, scratch
        bint stochastic, terminates
        void* constants
        int (*reset)(void* constants, pg_world* world) noexcept nogil
        int (*step)(void* constants, pg_world* world) noexcept nogil

    ctypedef int pg_reset_one(const double* constants, double* state,
                              const double* random) noexcept nogil
    ctypedef int pg_step_one(const double* constants, Py_ssize_t step, double* state,
                             const double* action, const double* random,
                             double* reward) noexcept nogil
    ctypedef int pg_reset_block(const double* constants, Py_ssize_t count, Py_ssize_t stride,
                                double* state, const double* random) noexcept nogil
    ctypedef int pg_step_block(const double* constants, Py_ssize_t step, Py_ssize_t count,
                               Py_ssize_t stride, double* state, const double* action,
                               const double* random, double* reward, double* ended) noexcept nogil

    ctypedef struct pg_controller:
        int version
        Py_ssize_t parameters, inputs, actions, noises, n_features, horizon
        void (*begin)(pg_controller* self, const double* theta, uint64_t seed, uint64_t rollout,
                      bint explore) noexcept nogil
        int (*act)(pg_controller* self, const double* observation, double* action,
                   double* noise) noexcept nogil
        int (*features)(pg_controller* self, double* out) noexcept nogil
        int (*score)(pg_controller* self, double weight, double* sum) noexcept nogil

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
        int (*act)(void* constants, pg_agent* agent) except -1 nogil
        void (*score)(void* constants, const pg_agent* agent, Py_ssize_t steps,
                      const double* weight, double* sum) noexcept nogil
        void (*slope)(void* constants, const pg_agent* agent, const double* direction,
                      double* out) noexcept nogil
