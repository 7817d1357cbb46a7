"""The linear-quadratic regulator: x' = Ax + Bu + w, with the reward −(xᵀQx + uᵀRu)."""

from lanes cimport lanes, rows, vectors
from pgcore_api cimport pg_world


cdef enum:
    MAX_SIZE = 128

cdef struct Constants:
    Py_ssize_t states, actions, random_start, noisy
    # A, B, Q and R; the start; and roots of the covariances of the start and of w.
    double numbers[1]


cdef api int reset(void* constants, pg_world* world) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    cdef Py_ssize_t n = c.states, m = c.actions, v, i
    cdef const double* start = &c.numbers[0] + 2 * n * n + n * m + m * m
    for v in range(vectors(world.count)):
        for i in range(n):
            rows(world.state, world.stride, v)[i] = start[i]
    if c.random_start:
        disturb(world, n, start + n)
    return 0


cdef api int step(void* constants, pg_world* world) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    cdef Py_ssize_t n = c.states, m = c.actions, v, i
    cdef const double* a = &c.numbers[0]
    cdef const double* b = a + n * n
    cdef const double* q = b + n * m
    cdef const double* r = q + n * n
    cdef lanes following[MAX_SIZE]
    cdef lanes cost
    cdef rows x, u
    for v in range(vectors(world.count)):
        x, u, cost = rows(world.state, world.stride, v), rows(world.action, world.stride, v), 0.0
        for i in range(n):
            following[i] = dot(a + i * n, x, n) + dot(b + i * m, u, m)
            cost = cost + x[i] * dot(q + i * n, x, n)
        for i in range(m):
            cost = cost + u[i] * dot(r + i * m, u, m)
        for i in range(n):
            x[i] = following[i]
        rows(world.reward, 0, v)[0] = -cost
    if c.noisy:
        disturb(world, n, r + m * m + n + n * n)
    return 0


cdef inline lanes dot(const double* weights, rows x, Py_ssize_t n) noexcept nogil:
    cdef lanes total = weights[0] * x[0]
    cdef Py_ssize_t i
    for i in range(1, n):
        total = total + weights[i] * x[i]
    return total


cdef void disturb(pg_world* world, Py_ssize_t n, const double* root) noexcept nogil:
    cdef Py_ssize_t v, i
    cdef rows x
    world.random.normal(world.random, world.scratch, n)
    for v in range(vectors(world.count)):
        x = rows(world.state, world.stride, v)
        for i in range(n):
            x[i] = x[i] + dot(root + i * n, rows(world.scratch, world.stride, v), n)
