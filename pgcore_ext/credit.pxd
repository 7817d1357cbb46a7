# From rewards to the weights w_t in each episode's term Σ_t w_t ψ_t, going back in time.
#
# Each `group` consecutive episodes share a baseline, and a group of one has none.

from lanes cimport excess, lanes, rescale, vectors


cdef enum Credit:
    NO_SCORE
    UNIT  # w_t = 1
    RETURN  # w_t = R − b
    REWARD_TO_GO  # w_t = G_t − b_t


cdef inline double next_discount(double discount, double factor) noexcept nogil:
    """Left to round, γ^t would stay for ever at a subnormal number, and those are very slow."""
    return discount * factor if discount > 1e-300 else 0


cdef inline void begin_credit(Credit credit, double* running, const double* returns,
                              Py_ssize_t size, Py_ssize_t group) noexcept nogil:
    """Set the row that is carried from step to step."""
    cdef Py_ssize_t i
    for i in range(size):
        running[i] = returns[i] if credit == RETURN else credit == UNIT
    if credit == RETURN:
        subtract_baseline(running, size, group)


cdef inline void carry_credit(Credit credit, double* running, double* step,
                              Py_ssize_t count) noexcept nogil:
    """Replace one step's discounted rewards by its weights. A G_t still lacks its baseline."""
    cdef Py_ssize_t v
    for v in range(vectors(count)):
        if credit == REWARD_TO_GO:
            (<lanes*>running)[v] = (<lanes*>running)[v] + (<lanes*>step)[v]
        (<lanes*>step)[v] = (<lanes*>running)[v]


cdef inline void subtract_baseline(double* x, Py_ssize_t count, Py_ssize_t group) noexcept nogil:
    """Subtract from each x the mean of the others in its group.

    Members past `count` have ended and count with zero; averaging only the survivors would cancel
    the gradient whenever the reward is constant per step.
    """
    cdef Py_ssize_t present
    cdef double offset
    while group > 1 and count > 0:
        present = min(count, group)
        # Measured from one member, equal values give exactly zero rather than rounding error.
        offset = (excess(x, present, x[0]) - (group - present) * x[0]) * (1.0 / group)
        rescale(x, present, x[0], offset, others_factor(group))
        x, count = x + group, count - group


cdef inline double others_factor(Py_ssize_t group) noexcept nogil:
    """x minus the mean of the others is this times x minus the mean of the whole group."""
    return group / (group - 1.0)


cdef inline double sum_to_go(double* x, Py_ssize_t n, Py_ssize_t pitch, double discount,
                             double later) noexcept nogil:
    """Along one episode, x_t += discount x_{t+1}, where `later` follows the last. Returns x_0."""
    cdef Py_ssize_t t = (n - 1) * pitch
    cdef double pair
    while t > 0:  # two steps at once, which halves the wait for each sum
        pair = x[t - pitch] + discount * x[t]
        x[t] += discount * later
        x[t - pitch] = later = pair + (discount * discount) * later
        t -= 2 * pitch
    if t == 0:
        x[0] = later = x[0] + discount * later
    return later
