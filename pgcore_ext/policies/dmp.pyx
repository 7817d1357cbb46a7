"""Dynamic movement primitives: ẏ = z + Φ(x_t)·b + ε, where z is a spring that pulls y to a goal.

y is measured from its start, so that it begins at zero like every policy's memory.
"""

from libc.math cimport M_LN2, M_PI, cos, exp
from libc.stdint cimport int64_t

from lanes cimport lanes, multiply_add, row, rows, vectors
from pgcore_api cimport pg_agent
from policies.heads cimport Spread, draw_standard_noise, precision_of, score_log_sigma, sigma_of
from policies.parameters cimport Parameters, parameter, parameters_of

import numpy as np


cdef struct Constants:
    Py_ssize_t dof, basis, learned_sigma
    double dt, alpha, beta
    double numbers[1]  # σ and the goal for each joint; then Φ, `basis` numbers for every step

cdef struct Product:
    # Σ_t weight_t noise_t Φ_t, for one joint over a stretch
    rows weights, noise
    const double* features
    Py_ssize_t steps, dof, basis

cdef enum:
    TILE = 6  # sums that stay in registers while the steps go by


def rhythmic_features(double phase_step, Py_ssize_t steps, Py_ssize_t basis, bytearray out):
    """Normalised von Mises bumps around the circle, which cross at half height."""
    cdef double width = M_LN2 / (1 - cos(M_PI / basis))
    cdef double* features = <double*><char*>out
    cdef Py_ssize_t t, k
    for t in range(steps):
        for k in range(basis):
            features[t * basis + k] = exp(width * (cos(t * phase_step - 2 * M_PI * k / basis) - 1))
        normalise(features + t * basis, basis, 1)


def discrete_features(double phase_step, Py_ssize_t steps, Py_ssize_t basis, bytearray out):
    """Normalised Gaussian bumps over the duration, which cross at half height, times e^(−3x)."""
    cdef double* features = <double*><char*>out
    cdef double gap
    cdef Py_ssize_t t, k
    for t in range(steps):
        for k in range(basis):
            gap = min(t * phase_step, 1.0) * (basis - 1) - k
            features[t * basis + k] = exp(-4 * M_LN2 * gap * gap)
        normalise(features + t * basis, basis, exp(-3 * t * phase_step))


def spring_rates(const double[:, ::1] actions, const int64_t[::1] lengths, const double[::1] goal,
                 double dt, double alpha, double beta):
    """z at each step of some episodes, one after another. Their actions alone decide it."""
    rates = np.empty((actions.shape[0], actions.shape[1]))
    cdef double[:, ::1] out = rates
    cdef Py_ssize_t first = 0, episode, j, t
    cdef double y, z
    for episode in range(lengths.shape[0]):
        for j in range(actions.shape[1]):
            y = z = 0
            for t in range(first, first + lengths[episode]):
                out[t, j] = z
                y, z = y + dt * actions[t, j], z + (dt * alpha) * (beta * (goal[j] - y) - z)
        first += lengths[episode]
    return rates


cdef void normalise(double* x, Py_ssize_t n, double wanted) noexcept:
    cdef double total = 0
    cdef Py_ssize_t k
    for k in range(n):
        total += x[k]
    for k in range(n):
        x[k] = wanted * x[k] / total
        if x[k] < 1e-100:  # its products would be subnormal, which takes a hundred times as long
            x[k] = 0


cdef api int act(void* constants, pg_agent* agent) except -1 nogil:
    cdef const Constants* c = <Constants*>constants
    draw_standard_noise(agent, c.dof)
    if agent.shared:  # a copy of the loops without that test in them
        move(c[0], &c.numbers[0], agent[0], True)
    else:
        move(c[0], &c.numbers[0], agent[0], False)
    return 0


cdef inline void move(Constants c, const double* numbers, pg_agent agent,
                      bint shared) noexcept nogil:
    """The structs are copies, so that the compiler need not read them again after each store."""
    cdef const double* features = numbers + 2 * c.dof + agent.step * c.basis
    cdef Py_ssize_t v, j
    cdef lanes* y
    cdef lanes* z
    cdef lanes* noise
    cdef lanes* action
    cdef lanes forcing = 0.0, sigma = 0.0, goal, rate
    cdef Parameters theta
    for j in range(c.dof):
        y, z = row(agent.memory, agent.stride, j), row(agent.memory, agent.stride, c.dof + j)
        noise, action = row(agent.noise, agent.stride, j), row(agent.action, agent.stride, j)
        goal = numbers[c.dof + j]
        for v in range(vectors(agent.count)):
            if v == 0 or not shared:
                theta = parameters_of(&agent, v)
                sigma = sigma_of(Spread(c.learned_sigma, numbers), theta, j)
                forcing = weighted_sum(features, theta, j * c.basis, c.basis)
            rate = multiply_add(sigma, noise[v], z[v] + forcing)
            y[v], z[v], noise[v], action[v] = (
                y[v] + c.dt * rate, z[v] + (c.dt * c.alpha) * (c.beta * (goal - y[v]) - z[v]),
                sigma * noise[v], rate)


cdef inline lanes weighted_sum(const double* features, Parameters theta, Py_ssize_t first,
                               Py_ssize_t n) noexcept nogil:
    cdef lanes even = 0.0, odd = 0.0  # two short chains finish sooner than one long one
    cdef Py_ssize_t k
    for k in range(0, n - 1, 2):
        even = multiply_add(features[k], parameter(theta, first + k), even)
        odd = multiply_add(features[k + 1], parameter(theta, first + k + 1), odd)
    if n % 2:
        even = multiply_add(features[n - 1], parameter(theta, first + n - 1), even)
    return even + odd


cdef api void score(void* constants, const pg_agent* agent, Py_ssize_t steps, const double* weight,
                    double* sum_out) noexcept nogil:
    """∇log π = Φ ε / σ²."""
    cdef const Constants* c = <Constants*>constants
    cdef Py_ssize_t basis = c.basis, v, j, k
    cdef lanes precision = 0.0
    cdef rows sums
    cdef Product p
    p.features = &c.numbers[0] + 2 * c.dof + agent.step * basis
    p.steps, p.dof, p.basis = steps, c.dof, basis
    for j in range(c.dof):
        for v in range(vectors(agent.count)):
            p.noise = rows(agent.noise, agent.stride, v) + j
            p.weights, sums = rows(weight, agent.stride, v), rows(sum_out, agent.stride, v)
            if v == 0 or not agent.shared:
                precision = precision_of(Spread(c.learned_sigma, &c.numbers[0]),
                                         parameters_of(agent, v), j)
            if c.learned_sigma >= 0:
                score_log_sigma(steps, p.weights, p.noise, c.dof, precision,
                                &sums[c.learned_sigma + j])
            k, sums = 0, sums + j * basis
            while k + TILE <= basis:
                k += add_tile(p, k, TILE, precision, sums)
            while k + 3 <= basis:
                k += add_tile(p, k, 3, precision, sums)
            while k < basis:
                k += add_tile(p, k, 1, precision, sums)


cdef inline int add_tile(Product p, Py_ssize_t first, int width, lanes scale,
                         rows sums) noexcept nogil:
    cdef lanes total[TILE]
    cdef lanes weighted
    cdef const double* features = p.features + first
    cdef Py_ssize_t t
    cdef int k
    for k in range(width):
        total[k] = 0.0
    for t in range(p.steps):
        weighted = p.weights[t] * p.noise[t * p.dof]
        for k in range(width):
            total[k] = multiply_add(features[k], weighted, total[k])
        features += p.basis
    for k in range(width):
        sums[first + k] = multiply_add(scale, total[k], sums[first + k])
    return width
