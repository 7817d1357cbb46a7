# From rewards to the weights w_t in each episode's term Σ_t w_t ψ_t, going back in time.
#
# Each `group` consecutive episodes share a baseline, and a group of one has none.

from lanes cimport centre, lanes, vectors


cdef enum Credit:
    NO_SCORE
    UNIT  # w_t = 1
    RETURN  # w_t = R − b
    REWARD_TO_GO  # w_t = G_t − b_t


cdef inline void begin_credit(Credit credit, double* running, const double* returns,
                              Py_ssize_t size, Py_ssize_t group) noexcept nogil:
    """Set the row that `weigh` carries from step to step."""
    cdef Py_ssize_t i
    for i in range(size):
        running[i] = returns[i] if credit == RETURN else credit == UNIT
    if credit == RETURN:
        subtract_baseline(running, size, group)


cdef inline void weigh(Credit credit, double* running, double* step, Py_ssize_t count,
                       Py_ssize_t group) noexcept nogil:
    """Replace one step's discounted rewards by its weights, for the `count` episodes still on."""
    cdef Py_ssize_t v
    for v in range(vectors(count)):
        if credit == REWARD_TO_GO:
            (<lanes*>running)[v] = (<lanes*>running)[v] + (<lanes*>step)[v]
        (<lanes*>step)[v] = (<lanes*>running)[v]
    if credit == REWARD_TO_GO:
        subtract_baseline(step, count, group)


cdef inline void subtract_baseline(double* x, Py_ssize_t count, Py_ssize_t group) noexcept nogil:
    """Subtract from each x the mean of the others in its group.

    Members past `count` have ended and count with zero; averaging only the survivors would cancel
    the gradient whenever the reward is constant per step.
    """
    while group > 1 and count > 0:
        centre(x, min(count, group), group, group / (group - 1.0))
        x, count = x + group, count - group
