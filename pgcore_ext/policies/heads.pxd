# From a policy's outputs to an action and its noise.
#
# The noise is defined so that ∇log π with respect to the outputs is noise / σ². It is ε for a
# Gaussian, and for a softmax the action's one-hot vector minus the probabilities, with σ = 1.

from libc.string cimport memset

from elementary cimport exponential
from lanes cimport lanes, less, maximum, multiply_add, rows, where
from pgcore_api cimport pg_agent
from policies.parameters cimport Parameters, parameter, parameters_of


cdef struct Spread:
    Py_ssize_t learned  # where in θ the logarithms of σ / initial σ begin, or −1
    const double* sigma


cdef struct Head:
    # A policy's distribution, as distributions.py packs it.
    Py_ssize_t outputs, softmax, learned_sigma
    double first_action


cdef inline lanes sigma_of(Spread spread, Parameters theta, Py_ssize_t j) noexcept nogil:
    if spread.learned < 0:
        return spread.sigma[j]
    return spread.sigma[j] * exponential(parameter(theta, spread.learned + j))


cdef inline lanes precision_of(Spread spread, Parameters theta, Py_ssize_t j) noexcept nogil:
    cdef lanes sigma = sigma_of(spread, theta, j)
    return 1.0 / (sigma * sigma)


cdef inline lanes log_sigma_score(lanes noise, lanes precision) noexcept nogil:
    return noise * noise * precision - 1.0


cdef inline void score_log_sigma(Py_ssize_t steps, rows weight, rows noise, Py_ssize_t noises,
                                 lanes precision, lanes* total) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(steps):
        total[0] = total[0] + weight[t] * log_sigma_score(noise[t * noises], precision)


cdef inline lanes where_weighted(lanes weight, lanes x) noexcept nogil:
    """Else 0. An ended episode has no weight and shows zeros, of which a formula may make NaN."""
    return where(less(0.0, maximum(weight, -weight)), x, 0.0 * weight)


cdef inline void draw_standard_noise(pg_agent* agent, Py_ssize_t n) noexcept nogil:
    if agent.random:
        agent.random.normal(agent.random, agent.noise, n)
    else:
        memset(agent.noise, 0, n * agent.stride * sizeof(double))


cdef inline lanes choose(lanes* logits, Py_ssize_t n, bint greedy, rows noise) noexcept nogil:
    """Sample from a softmax with the uniform in noise[0], or take the first most likely action."""
    cdef lanes top = logits[0], total = 0.0, action = 0.0, below = 0.0, threshold, scale
    cdef Py_ssize_t j
    for j in range(1, n):
        action = where(less(top, logits[j]), <double>j, action)
        top = maximum(top, logits[j])
    if n == 2:  # one of the two is e⁰
        scale = exponential(logits[0] - top + (logits[1] - top))
        logits[0] = where(less(action, 0.5), 1.0, scale)
        logits[1] = where(less(action, 0.5), scale, 1.0)
    for j in range(n):
        if n != 2:
            logits[j] = exponential(logits[j] - top)
        total = total + logits[j]
    if not greedy:
        action, threshold = 0.0, noise[0] * total
        for j in range(n - 1):
            below = below + logits[j]
            action = where(less(threshold, below), action, <double>(j + 1))
    scale = 1.0 / total
    for j in range(n):
        noise[j] = where(less((action - j) * (action - j), 0.5), 1.0, 0.0) - logits[j] * scale
    return action + 0.0 * total  # NaN logits give a NaN action


cdef inline void draw_numbers(Head head, pg_agent* agent) noexcept nogil:
    """Leave in the rows of noise what `take_action` needs: normal numbers, or one uniform."""
    if not head.softmax:
        draw_standard_noise(agent, head.outputs)
    elif agent.random:
        agent.random.uniform(agent.random, agent.noise, 1)


cdef inline void take_action(Head head, const double* sigmas, const pg_agent* agent, Py_ssize_t v,
                             lanes* outputs) noexcept nogil:
    """Fill the action and the noise of the v-th vector of rollouts. `outputs` is overwritten."""
    cdef rows noise = rows(agent.noise, agent.stride, v)
    cdef rows action = rows(agent.action, agent.stride, v)
    cdef lanes sigma
    cdef Py_ssize_t j
    if head.softmax:
        action[0] = head.first_action + choose(outputs, head.outputs, agent.random == NULL, noise)
        return
    for j in range(head.outputs):
        sigma = sigma_of(Spread(head.learned_sigma, sigmas), parameters_of(agent, v), j)
        action[j], noise[j] = multiply_add(sigma, noise[j], outputs[j]), sigma * noise[j]


cdef inline void score_head(Head head, const double* sigmas, const pg_agent* agent, Py_ssize_t v,
                            Py_ssize_t steps, rows weights, rows sums, lanes* gradients,
                            Py_ssize_t pitch) noexcept nogil:
    """Give each step's weighted ∇log π by the outputs, and add that by a learned σ to the sums."""
    cdef rows noise = rows(agent.noise, agent.stride, v)
    cdef lanes precision
    cdef Py_ssize_t j, t
    for j in range(head.outputs):
        precision = precision_of(Spread(head.learned_sigma, sigmas), parameters_of(agent, v), j)
        for t in range(steps):
            gradients[t * pitch + j] = weights[t] * noise[t * head.outputs + j] * precision
        if head.learned_sigma >= 0:
            score_log_sigma(steps, weights, noise + j, head.outputs, precision,
                            &sums[head.learned_sigma + j])
