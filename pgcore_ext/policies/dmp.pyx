"""Dynamic movement primitives: ẏ = z + Φ(x_t)·b + ε, where z is a spring that pulls y home."""

from libc.math cimport M_LN2, M_PI, cos, exp
from libc.string cimport memset

from lanes cimport lanes, multiply_add, row, rows, vectors
from pgcore_api cimport pg_agent
from policies.agent cimport parameter


cdef struct Constants:
    double dof, basis, sigma, dt, alpha, beta
    double features[1]  # Φ, a row of `basis` numbers for every step

cdef enum:
    TILE = 6  # sums that stay in registers while the steps go by


def rhythmic_features(double phase_step, double[:, ::1] features_out):
    """Normalised von Mises bumps that cross at half height, shape (steps, basis)."""
    cdef Py_ssize_t basis = features_out.shape[1], t, k
    cdef double width = M_LN2 / (1 - cos(M_PI / basis)), norm
    with nogil:
        for t in range(features_out.shape[0]):
            norm = 0
            for k in range(basis):
                features_out[t, k] = exp(width * (cos(t * phase_step - 2 * M_PI * k / basis) - 1))
                norm += features_out[t, k]
            for k in range(basis):
                features_out[t, k] /= norm


cdef api void act(void* constants, pg_agent* agent) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    cdef Py_ssize_t dof = <Py_ssize_t>c.dof
    if agent.random:
        agent.random.normal(agent.random, agent.noise, dof)
    else:
        memset(agent.noise, 0, dof * agent.stride * sizeof(double))
    move(c[0], &c.features[0] + agent.step * <Py_ssize_t>c.basis, agent[0])


cdef inline void move(Constants c, const double* features, pg_agent agent) noexcept nogil:
    """The structs are copies, so that the compiler need not read them again after each store."""
    cdef Py_ssize_t dof = <Py_ssize_t>c.dof, basis = <Py_ssize_t>c.basis, v, j, k
    cdef lanes* y
    cdef lanes* z
    cdef lanes* noise
    cdef lanes* action
    cdef lanes forcing = 0.0, b, epsilon, rate
    for j in range(dof):
        y, z = row(agent.memory, agent.stride, j), row(agent.memory, agent.stride, dof + j)
        noise, action = row(agent.noise, agent.stride, j), row(agent.action, agent.stride, j)
        for v in range(vectors(agent.count)):
            if v == 0 or not agent.shared:
                forcing = 0.0
                for k in range(basis):
                    b = parameter(&agent, j * basis + k, v)
                    forcing = multiply_add(features[k], b, forcing)
            epsilon = c.sigma * noise[v]
            rate = z[v] + forcing + epsilon
            z[v], y[v] = z[v] - (c.dt * c.alpha) * (c.beta * y[v] + z[v]), y[v] + c.dt * rate
            noise[v], action[v] = epsilon, rate


cdef api void score(void* constants, const pg_agent* agent, Py_ssize_t steps, const double* weight,
                    double* sum_out) noexcept nogil:
    """∇log π = Φ ε / σ²."""
    cdef const Constants* c = <Constants*>constants
    cdef Py_ssize_t dof = <Py_ssize_t>c.dof, basis = <Py_ssize_t>c.basis, v, j, tile, first, t, k
    cdef const double* features = &c.features[0] + agent.step * basis
    cdef double precision = 1 / (c.sigma * c.sigma)
    cdef lanes partial[TILE]
    cdef lanes weighted
    cdef rows noise, weights, sums

    for v in range(vectors(agent.count)):
        noise, weights = rows(agent.noise, agent.stride, v), rows(weight, agent.stride, v)
        for j in range(dof):
            sums = rows(sum_out, agent.stride, v) + j * basis
            for tile in range((basis + TILE - 1) // TILE):
                first = tile * TILE
                for k in range(TILE):
                    partial[k] = 0.0
                for t in range(steps):
                    weighted = weights[t] * noise[t * dof + j]
                    for k in range(TILE):
                        if first + k < basis:
                            partial[k] = partial[k] + features[t * basis + first + k] * weighted
                for k in range(TILE):
                    if first + k < basis:
                        sums[first + k] = sums[first + k] + precision * partial[k]
