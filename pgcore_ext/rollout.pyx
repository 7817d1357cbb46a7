"""The rollout loop, which joins any environment to any policy."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy
from libcpp.atomic cimport atomic
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from block cimport Block, clear, compact, lay_out, turn_to
from credit cimport NO_SCORE, Credit, accumulate
from lanes cimport across, lane_flags, lanes, less, minimum, rows, vectors, where
from noise cimport FOR_ACTIONS, FOR_ENVIRONMENT, FOR_PARAMETERS, draw_normal, open_streams, seed
from pgcore_api cimport pg_environment, pg_policy


cdef enum:
    # Rollouts that step together and share a baseline. Compaction needs more to choose from.
    GROUP = 48
    TERMINATING_GROUP = 192

cdef enum Outcome:
    FINISHED
    CANCELLED
    NOT_FINITE


cdef class Simulation:
    """`rollouts` episodes, numbered from `first`, for each row of `thetas` (m, d) and `keys` (m,).

    `columns_out` is (m, 1, rollouts) for the returns alone. With a `credit` or a `spread` it is
    (m, d + 1, rollouts), and the returns follow each episode's Σ w ψ or its Δθ.
    Any number of threads may call `work`; the results do not depend on how many do.
    """

    cdef const pg_environment* environment
    cdef const pg_policy* policy
    cdef Py_ssize_t horizon, first, rollouts, total, group, span, blocks_per_span
    cdef double discount
    cdef bint explore, baseline, perturbed, recorded
    cdef Credit credit
    cdef const double[:, ::1] thetas
    cdef const uint64_t[::1] keys
    cdef const double[::1] spread
    cdef double[:, :, ::1] columns, states, actions, noise
    cdef double[:, ::1] rewards, final_states
    cdef int64_t[::1] lengths
    cdef atomic[Py_ssize_t] next_block
    cdef atomic[bint] cancelled
    cdef double next_signal_check
    cdef readonly Py_ssize_t blocks, workspace

    def __cinit__(self, environment, policy, Py_ssize_t horizon, double discount, thetas, keys,
                  Py_ssize_t first, bint explore, int credit, bint baseline, spread, columns_out):
        self.environment = <pg_environment*>PyCapsule_GetPointer(environment, "pg_environment")
        self.policy = <pg_policy*>PyCapsule_GetPointer(policy, "pg_policy")
        self.horizon, self.discount, self.first = horizon, discount, first
        self.explore, self.credit, self.baseline = explore, <Credit>credit, baseline
        self.thetas, self.keys, self.columns = thetas, keys, columns_out
        self.spread, self.perturbed = spread, spread is not None
        self.rollouts = self.columns.shape[2]
        self.total = self.thetas.shape[0] * self.rollouts
        self.plan_blocks()

    cdef void plan_blocks(self) noexcept:
        """Cut the rollouts into spans, and those into blocks that split no baseline's group."""
        cdef Block b
        self.group = TERMINATING_GROUP if self.environment.terminates else GROUP
        if not self.baseline:
            self.span = self.total
        elif self.environment.terminates:
            self.span = self.rollouts
        else:  # small batches share a block, to fill its lanes
            self.span = min(self.total, self.rollouts * max(1, self.group // self.rollouts))
        self.blocks_per_span = max(1, self.span // self.group)
        self.blocks = (self.total + self.span - 1) // self.span * self.blocks_per_span
        self.describe(&b, False)
        self.workspace = sizeof(double) * lay_out(
            &b, self.span - (self.blocks_per_span - 1) * self.group, NULL)

    cdef void describe(self, Block* b, bint shared) noexcept nogil:
        b.environment, b.policy, b.horizon = self.environment, self.policy, self.horizon
        b.shared, b.scored = shared, self.credit != NO_SCORE

    def record(self, states_out, actions_out, noise_out, rewards_out, final_states_out,
               lengths_out):
        """Also keep the trajectories, in arrays that are indexed [rollout][step]."""
        self.states, self.actions, self.noise = states_out, actions_out, noise_out
        self.rewards, self.final_states, self.lengths = rewards_out, final_states_out, lengths_out
        self.recorded = True

    def cancel(self):
        self.cancelled.store(True)

    def work(self, bint watch_signals):
        """Run blocks until none is left. Return None, or (block, rollout, step) of a divergence."""
        cdef Block b
        cdef Outcome outcome = FINISHED
        cdef Py_ssize_t index = 0, start = 0
        cdef char* allocation = <char*>malloc(self.workspace + 64)
        if not allocation:
            raise MemoryError(f"no room for the {self.workspace:,} bytes that the rollouts need.")
        cdef double* memory = <double*>(allocation + 64 - <size_t>allocation % 64)
        try:
            with nogil:
                if watch_signals:
                    self.next_signal_check = now() + 0.05
                while outcome == FINISHED:
                    index = self.next_block.fetch_add(1)
                    if index >= self.blocks:
                        break
                    start = self.prepare(&b, index, memory)
                    outcome = self.simulate(&b, start, watch_signals)
                    if outcome == FINISHED:
                        self.report(&b, start)
            if outcome == NOT_FINITE:
                # Earlier blocks run to their end, so the first divergence is always the one found.
                self.next_block.store(self.blocks)
                return index, start + first_not_finite(&b), b.world.step
        finally:
            free(allocation)

    cdef Py_ssize_t prepare(self, Block* b, Py_ssize_t index, double* memory) noexcept nogil:
        """Give a block its parameters and generators, and return the index of its first rollout."""
        cdef Py_ssize_t span_start = index // self.blocks_per_span * self.span
        cdef Py_ssize_t place = index % self.blocks_per_span
        cdef Py_ssize_t start = span_start + place * self.group, end = start + self.group
        cdef Py_ssize_t batch = start // self.rollouts, rollout = start % self.rollouts, slot, i
        if place == self.blocks_per_span - 1:  # a remainder joins the last block
            end = min(span_start + self.span, self.total)

        self.describe(b, not self.perturbed and (end - 1) // self.rollouts == batch)
        lay_out(b, end - start, memory)
        clear(b)
        open_streams(&b.environment_noise, b.size, b.stride)
        open_streams(&b.action_noise, b.size, b.stride)
        open_streams(&b.parameter_noise, b.size, b.stride)
        b.world.random = &b.environment_noise.random
        b.agent.random = &b.action_noise.random if self.explore else NULL
        b.agent.shared = b.shared
        b.agent.theta = &self.thetas[batch, 0] if b.shared else b.theta

        for slot in range(b.size):
            if self.environment.stochastic:
                seed(&b.environment_noise, slot, self.keys[batch], FOR_ENVIRONMENT,
                     self.first + rollout)
            if self.explore:
                seed(&b.action_noise, slot, self.keys[batch], FOR_ACTIONS, self.first + rollout)
            if self.perturbed:
                seed(&b.parameter_noise, slot, self.keys[batch], FOR_PARAMETERS,
                     self.first + rollout)
            rollout += 1
            if rollout == self.rollouts:
                batch, rollout = batch + 1, 0

        if self.perturbed:
            draw_normal(&b.parameter_noise.random, b.theta, self.policy.parameters)
        for slot in range(0 if b.shared else b.size):
            batch, rollout = (start + slot) // self.rollouts, (start + slot) % self.rollouts
            for i in range(self.policy.parameters):
                if self.perturbed:
                    b.theta[i * b.stride + slot] *= self.spread[i]
                    self.columns[batch, i, rollout] = b.theta[i * b.stride + slot]
                b.theta[i * b.stride + slot] += self.thetas[batch, i]
        return start

    cdef Outcome simulate(self, Block* b, Py_ssize_t start,
                          bint watch_signals) except? CANCELLED nogil:
        cdef const pg_environment* environment = self.environment
        cdef double discount = 1
        cdef Py_ssize_t t, live = b.size

        turn_to(b, 0)
        if environment.reset:
            environment.reset(environment.constants, &b.world)
        for t in range(self.horizon):
            if t % 32 == 0 and self.interrupted(watch_signals):
                return CANCELLED
            turn_to(b, t)
            if self.policy.inputs and not observe(b):
                return NOT_FINITE
            self.policy.act(self.policy.constants, &b.agent)
            if self.recorded:
                self.record_action(b, start)
            environment.step(environment.constants, &b.world)
            b.steps = t + 1
            if environment.terminates:
                live = end_episodes(b)
            if self.recorded:
                self.record_outcome(b, start)
            if not collect_rewards(b, discount):
                return NOT_FINITE
            discount *= self.discount
            if live == 0:
                break
            compact(b, live)
        return FINISHED

    cdef int interrupted(self, bint watch_signals) except -1 nogil:
        # Taking the GIL can mean a wait for other threads, so it is rare.
        if watch_signals and now() > self.next_signal_check:
            with gil:
                PyErr_CheckSignals()
            self.next_signal_check = now() + 0.05
        return self.cancelled.load()

    cdef void report(self, Block* b, Py_ssize_t start) noexcept nogil:
        cdef Py_ssize_t last = self.columns.shape[1] - 1, slot, at, size, i
        for slot in range(b.size):
            at = start + <Py_ssize_t>b.identity[slot]
            self.columns[at // self.rollouts, last, at % self.rollouts] = b.returns[slot]
        if not b.scored:
            return
        accumulate(b, self.credit, min(self.rollouts, b.size) if self.baseline else 1)
        slot = 0
        while slot < b.size:
            at = start + slot
            size = min(b.size - slot, self.rollouts - at % self.rollouts)
            for i in range(last):
                memcpy(&self.columns[at // self.rollouts, i, at % self.rollouts],
                       b.terms + i * b.stride + slot, size * sizeof(double))
            slot += size

    cdef void record_action(self, const Block* b, Py_ssize_t start) noexcept nogil:
        cdef Py_ssize_t t = b.world.step, slot, at
        for slot in range(b.world.count):
            if t < b.length[slot]:
                at = start + <Py_ssize_t>b.identity[slot]
                copy_slot(b, b.world.state, slot, b.environment.states, &self.states[at, t, 0])
                copy_slot(b, b.world.action, slot, b.environment.actions, &self.actions[at, t, 0])
                copy_slot(b, b.agent.noise, slot, b.policy.noises, &self.noise[at, t, 0])

    cdef void record_outcome(self, const Block* b, Py_ssize_t start) noexcept nogil:
        cdef Py_ssize_t t = b.world.step, slot, at
        for slot in range(b.world.count):
            at = start + <Py_ssize_t>b.identity[slot]
            if t < b.length[slot]:
                self.rewards[at, t] = b.world.reward[slot]
            if t + 1 == b.length[slot]:
                self.lengths[at] = t + 1
                copy_slot(b, b.world.state, slot, b.environment.states, &self.final_states[at, 0])


cdef inline lane_flags alive(const Block* b, Py_ssize_t v) noexcept nogil:
    return less(<double>b.world.step, rows(b.length, 0, v)[0])


cdef bint observe(Block* b) noexcept nogil:
    """Show the policy the states, and zeros where episodes have ended. Return whether finite."""
    cdef lanes poison = 0.0
    cdef Py_ssize_t v, i
    cdef rows state, observation
    for v in range(vectors(b.world.count)):
        state = rows(b.world.state, b.stride, v)
        observation = rows(b.agent.observation, b.stride, v)
        for i in range(b.policy.inputs):
            observation[i] = where(alive(b, v), state[i], 0.0)
            poison = poison + 0.0 * observation[i]
    return across(poison) == 0


cdef Py_ssize_t end_episodes(Block* b) noexcept nogil:
    """Set the lengths of the episodes that just ended, and return how many go on."""
    cdef lanes live = 0.0, steps = <double>b.steps
    cdef Py_ssize_t v
    cdef rows length, ended
    for v in range(vectors(b.world.count)):
        length, ended = rows(b.length, 0, v), rows(b.world.ended, 0, v)
        ended[0] = where(alive(b, v), ended[0], 1.0)
        length[0] = where(less(0.0, ended[0]), minimum(length[0], steps), length[0])
        live = live + where(less(steps, length[0]), 1.0, 0.0)
    return <Py_ssize_t>across(live)


cdef bint collect_rewards(Block* b, double discount) noexcept nogil:
    """Discount the step's rewards and add them to the returns. Return whether those are finite."""
    cdef lanes poison = 0.0
    cdef Py_ssize_t v
    cdef rows reward, returns
    for v in range(vectors(b.world.count)):
        reward, returns = rows(b.world.reward, 0, v), rows(b.returns, 0, v)
        reward[0] = where(alive(b, v), discount * reward[0], 0.0)
        returns[0] = returns[0] + reward[0]
        poison = poison + 0.0 * returns[0]
    return across(poison) == 0


cdef Py_ssize_t first_not_finite(const Block* b) noexcept nogil:
    cdef Py_ssize_t first = b.size, slot, i
    cdef bint finite
    for slot in range(b.world.count):
        finite = isfinite(b.returns[slot])
        for i in range(b.policy.inputs):
            finite = finite and isfinite(b.agent.observation[i * b.stride + slot])
        if not finite:
            first = min(first, <Py_ssize_t>b.identity[slot])
    return first


cdef inline void copy_slot(const Block* b, const double* buffer, Py_ssize_t slot, Py_ssize_t n_rows,
                           double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_rows):
        out[i] = buffer[i * b.stride + slot]


cdef double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec
