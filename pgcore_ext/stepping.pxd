# The work on a block between the calls to its policy and environment, and the way back in time.

from libc.math cimport isfinite

from block cimport FEW_PARAMETERS, Block, Phase, exchange, turn_to
from credit cimport REWARD_TO_GO, Credit, begin_credit, carry_credit, subtract_baseline
from interrupts cimport watch
from lanes cimport LANES, across, any_nan, lanes, less, minimum, row, vectors, where
from pgcore_api cimport PG_STRETCH, pg_agent


# These loops are short, so each reads the block's fields once rather than after every store.

cdef inline void observe(Block* b) noexcept nogil:
    """Show the policy the states, and zeros where episodes have ended."""
    cdef Py_ssize_t count = vectors(b.world.count), v, i
    cdef const lanes* length = <lanes*>b.length
    cdef lanes step = <double>b.world.step
    cdef lanes* state
    cdef lanes* observation
    for i in range(b.policy.inputs):
        state, observation = row(b.world.state, b.stride, i), row(b.agent.observation, b.stride, i)
        for v in range(count):
            observation[v] = where(less(step, length[v]), state[v], 0.0)


cdef inline Py_ssize_t end_episodes(Block* b) noexcept nogil:
    """Set the lengths of the episodes that just ended, and return how many go on."""
    cdef lanes live = 0.0, steps = <double>b.steps, end, last
    cdef lanes* length = <lanes*>b.length
    cdef lanes* ended = <lanes*>b.world.ended
    cdef Py_ssize_t v
    for v in range(vectors(b.world.count)):
        end = where(less(length[v], steps), 1.0, ended[v])
        last = where(less(0.0, end), minimum(length[v], steps), length[v])
        ended[v], length[v], live = end, last, live + where(less(steps, last), 1.0, 0.0)
    return <Py_ssize_t>across(live)


cdef inline bint collect_rewards(Block* b, double discount) noexcept nogil:
    """Discount the step's rewards and add them to the returns. Return whether all is finite."""
    cdef Py_ssize_t count = vectors(b.world.count), v, i
    cdef const lanes* length = <lanes*>b.length
    cdef lanes step = <double>b.world.step, poison = 0.0, earned, total
    cdef lanes* reward = <lanes*>b.world.reward
    cdef lanes* returns = <lanes*>b.returns
    cdef lanes* action
    for v in range(count):
        earned = where(less(step, length[v]), discount * reward[v], 0.0)
        total = returns[v] + earned
        reward[v], returns[v], poison = earned, total, poison + 0.0 * total
    # A state that is not finite gives such an action, which the environment might hide.
    for i in range(b.environment.actions if b.policy.inputs else 0):
        action = row(b.world.action, b.stride, i)
        for v in range(count):
            poison = poison + 0.0 * where(less(step, length[v]), action[v], 0.0)
    return not any_nan(poison)


cdef inline Py_ssize_t first_not_finite(const Block* b) noexcept nogil:
    cdef Py_ssize_t first = b.size, slot, i
    cdef bint finite
    for slot in range(b.world.count):
        finite = isfinite(b.returns[slot])
        for i in range(b.environment.actions):
            finite = finite and isfinite(b.world.action[i * b.stride + slot])
        if not finite and b.world.step < b.length[slot]:
            first = min(first, <Py_ssize_t>b.identity[slot])
    return first


cdef inline Py_ssize_t first_failed(const Block* b) noexcept nogil:
    """The rollout whose `ended` is negative, if the environment marked one; else the first."""
    cdef Py_ssize_t slot
    for slot in range(b.world.count):
        if b.world.ended[slot] < 0:
            return <Py_ssize_t>b.identity[slot]
    return 0


cdef inline int go_back(Block* b, Credit credit, Py_ssize_t group) except -1 nogil:
    """Fill `terms`, and return them and the returns to the slots that the rollouts started in."""
    cdef const double* terms_end = b.terms + b.scored * b.policy.parameters * b.stride
    cdef bint few = b.policy.parameters <= FEW_PARAMETERS
    cdef Py_ssize_t start, end = b.steps, t, v
    cdef int p, last_swap = b.swaps
    cdef const lanes* length = <lanes*>b.length
    cdef lanes* weight
    cdef Phase phase

    begin_credit(credit, b.credit, b.returns, b.size, group)
    for p in range(b.phases - 1, -1, -1):
        phase = b.phase[p]
        exchange(b, phase.first_swap, last_swap, b.theta, terms_end)
        last_swap = phase.first_swap
        while b.scored and end > phase.first_step:
            # Keep in the cache whichever is larger: the weights and noise, or one vector's terms.
            start = max(end - PG_STRETCH, phase.first_step) if few else phase.first_step
            for t in range(end - 1, start - 1, -1):
                weight = row(b.rewards, b.stride, t)
                carry_credit(credit, b.credit, <double*>weight, phase.count)
                if credit == REWARD_TO_GO:
                    subtract_baseline(<double*>weight, phase.count, group)
                for v in range(vectors(phase.count) if b.environment.terminates else 0):
                    weight[v] = where(less(<double>t, length[v]), weight[v], 0.0)
            for v in range(1 if few else vectors(phase.count)):
                score(b, start, end, v * LANES, phase.count if few else LANES)
            end = start
    return 0


cdef inline int score(Block* b, Py_ssize_t start, Py_ssize_t end, Py_ssize_t slot,
                      Py_ssize_t count) except -1 nogil:
    """Add some steps of `count` rollouts, from `slot` on, to their terms."""
    cdef pg_agent agent
    cdef Py_ssize_t steps
    while start < end:
        turn_to(b, start)
        agent, steps = b.agent, min(end - start, <Py_ssize_t>PG_STRETCH)
        agent.count = count
        agent.theta += 0 if b.shared else slot
        agent.observation += slot
        agent.noise += slot
        agent.trace += slot * b.policy.traces
        b.policy.score(b.policy.constants, &agent, steps, b.world.reward + slot, b.terms + slot)
        start += steps
        watch(&b.watch, steps * b.policy.parameters)
    return 0
