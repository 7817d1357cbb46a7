"""Dynamic movement primitives: ẏ = z + Φ(x_t)·b + ε, where z is a spring that pulls y home."""

from libc.math cimport M_LN2, M_PI, cos, exp

from lanes cimport lanes, rows, vectors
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
    cdef Py_ssize_t dof = <Py_ssize_t>c.dof, basis = <Py_ssize_t>c.basis, v, j, k
    cdef const double* features = &c.features[0] + agent.step * basis
    cdef rows y, z, noise, action
    cdef lanes forcing = 0.0

    if agent.random:
        agent.random.normal(agent.random, agent.noise, dof)
    for j in range(dof):
        for v in range(vectors(agent.count)):
            if v == 0 or not agent.shared:
                forcing = 0.0
                for k in range(basis):
                    forcing = forcing + features[k] * parameter(agent, j * basis + k, v)
            y = rows(agent.memory, agent.stride, v)
            z = y + dof
            noise, action = rows(agent.noise, agent.stride, v), rows(agent.action, agent.stride, v)
            noise[j] = c.sigma * noise[j] if agent.random else <lanes>0.0
            action[j] = z[j] + forcing + noise[j]
            z[j] = z[j] - (c.dt * c.alpha) * (c.beta * y[j] + z[j])
            y[j] = y[j] + c.dt * action[j]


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
