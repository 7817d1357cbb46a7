# From a block's rewards to each episode's term Σ_t w_t ψ_t, going back in time.

from block cimport Block, Phase, exchange, turn_to
from lanes cimport centre, less, rows, vectors, where


cdef enum Credit:
    NO_SCORE
    UNIT  # w_t = 1
    RETURN  # w_t = R − b
    REWARD_TO_GO  # w_t = G_t − b_t

cdef enum:
    STRETCH = 25  # steps scored at once, so that their weights and noise stay in the first cache


cdef inline void accumulate(Block* b, Credit credit, Py_ssize_t group) noexcept nogil:
    """Fill `terms`, in the slots that the rollouts started in.

    Each `group` consecutive rollouts share a baseline; a group of one has none.
    """
    cdef const double* terms_end = b.terms + b.policy.parameters * b.stride
    cdef Py_ssize_t start, end = b.steps, t
    cdef int p, last_swap = b.swaps
    cdef Phase phase

    if credit != REWARD_TO_GO:
        for t in range(b.size):
            b.credit[t] = b.returns[t] if credit == RETURN else 1
    if credit == RETURN:
        subtract_baseline(b.credit, b.size, group)
    for p in range(b.phases - 1, -1, -1):
        phase = b.phase[p]
        exchange(b, phase.first_swap, last_swap, b.theta, terms_end)
        b.agent.count, last_swap = phase.count, phase.first_swap
        while end > phase.first_step:
            start = max(end - STRETCH, phase.first_step)
            for t in range(end - 1, start - 1, -1):
                weigh(b, t, credit, group)
            turn_to(b, start)
            b.policy.score(b.policy.constants, &b.agent, end - start, b.world.reward, b.terms)
            end = start


cdef inline void weigh(Block* b, Py_ssize_t t, Credit credit, Py_ssize_t group) noexcept nogil:
    """Replace a step's discounted rewards by its weights."""
    cdef double* step = b.rewards + t * b.stride
    cdef Py_ssize_t v
    cdef rows weight, running
    for v in range(vectors(b.agent.count)):
        weight, running = rows(step, 0, v), rows(b.credit, 0, v)
        if credit == REWARD_TO_GO:
            running[0] = running[0] + weight[0]
        weight[0] = running[0]
    if credit == REWARD_TO_GO:
        subtract_baseline(step, b.agent.count, group)
    if b.environment.terminates:
        for v in range(vectors(b.agent.count)):
            weight = rows(step, 0, v)
            weight[0] = where(less(<double>t, rows(b.length, 0, v)[0]), weight[0], 0.0)


cdef inline void subtract_baseline(double* x, Py_ssize_t count, Py_ssize_t group) noexcept nogil:
    """Subtract from each x the mean of the others in its group.

    Members past `count` have ended and count with zero; averaging only the survivors would cancel
    the gradient whenever the reward is constant per step.
    """
    while group > 1 and count > 0:
        centre(x, min(count, group), group, group / (group - 1.0))
        x, count = x + group, count - group
