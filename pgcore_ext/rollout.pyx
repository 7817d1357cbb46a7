"""The rollout loop, which joins any environment to any policy."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from block cimport MAX_SLOTS, Block, clear, compact, lay_out, turn_to
from credit cimport NO_SCORE, Credit, next_discount
from interrupts cimport Watch, watch
from lanes cimport allocate, excess, release, take_moments
from noise cimport FOR_ACTIONS, FOR_ENVIRONMENT, FOR_PARAMETERS, draw_normal, open_streams, seed
from pgcore_api cimport PG_TERMINATED, pg_environment, pg_policy
from stepping cimport (
    collect_rewards, end_episodes, first_failed, first_not_finite, go_back, observe)

import numpy as np


cdef extern from *:
    void __builtin_prefetch(const void* address, int for_writing) nogil
    int64_t __sync_fetch_and_add(int64_t* total, int64_t more) nogil

cdef enum Outcome:
    FINISHED
    CANCELLED
    NOT_FINITE
    FAILED

cdef struct Part:
    # The rollouts of one batch that lie in one block.
    Py_ssize_t batch, rollout, slot, size


@cython.final
cdef class Setup:
    """What all simulations of a task share. Perturbed parameters stay from `low` to `high`."""

    cdef const pg_environment* environment
    cdef const pg_policy* policy
    cdef tuple tables  # after Ctrl-C, other threads may outlive the task
    cdef Py_ssize_t horizon
    cdef double discount
    cdef const double[::1] low, high

    def __cinit__(self, environment, policy, Py_ssize_t horizon, double discount, low, high):
        self.environment = <pg_environment*>PyCapsule_GetPointer(
            environment.capsule, "pg_environment")
        self.policy = <pg_policy*>PyCapsule_GetPointer(policy.capsule, "pg_policy")
        self.tables = environment, policy
        self.horizon, self.discount, self.low, self.high = horizon, discount, low, high

    def block_bytes(self, Py_ssize_t size, bint shared, bint scored):
        """The memory of a block of `size` rollouts, with one θ if `shared`."""
        cdef Block b
        self.describe(&b, shared, scored)
        return sizeof(double) * lay_out(&b, size, NULL)

    cdef void describe(self, Block* b, bint shared, bint scored) noexcept nogil:
        b.environment, b.policy, b.horizon = self.environment, self.policy, self.horizon
        b.shared, b.scored = shared, scored


@cython.final
cdef class Plan:
    """A `Sampling` and its `Blocks`, in the form that the loop reads."""

    cdef Setup setup
    cdef bint explore, baseline, pooled, paired, numbered
    cdef Credit credit
    cdef Py_ssize_t perturbed, doubled, groups
    cdef double spread
    cdef const int64_t[::1] edges
    cdef readonly Py_ssize_t group, blocks, workspace

    def __cinit__(self, Setup setup, sampling, blocks, Py_ssize_t workspace):
        (self.explore, self.credit, self.baseline, self.pooled,
         self.perturbed, self.spread, self.paired, self.numbered) = sampling
        self.edges, self.group, self.groups, self.doubled = blocks
        self.setup, self.blocks, self.workspace = setup, self.edges.shape[0] - 1, workspace
        compacts = setup.environment.terminates and not setup.environment.capacity
        if compacts and np.diff(self.edges).max() > MAX_SLOTS:
            raise ValueError(f"a block whose episodes may end has at most {MAX_SLOTS} rollouts.")


@cython.final
cdef class Simulation:
    """A batch of `rollouts` episodes, numbered from `first`, for each of `thetas` (m, d).

    `results` is (m, k + 1, rollouts): each episode's Σ w ψ or Δθ, if any, and then its return.
    If `pooled`, it is (m, 2 groups, d + 1): the mean and the sum of squares of each group.
    Any number of threads may call `work`; the results do not depend on how many do.
    """

    cdef Plan plan
    cdef Setup setup
    cdef Py_ssize_t first, rollouts
    cdef bint recorded
    cdef const double[:, ::1] thetas
    cdef const uint64_t[::1] keys
    cdef double[:, :, ::1] out, rewards, states, actions, noise
    cdef double[:, ::1] final_states
    cdef int64_t[::1] lengths
    cdef uint8_t[::1] terminated
    cdef atomic[Py_ssize_t] next_block
    cdef atomic[bint] cancelled
    cdef vector[int64_t] counted
    cdef readonly object results

    def __cinit__(self, Plan plan, thetas, keys, Py_ssize_t first, Py_ssize_t rollouts):
        self.plan, self.setup, self.thetas, self.keys = plan, plan.setup, thetas, keys
        self.first, self.rollouts = first, rollouts
        cdef Py_ssize_t m = self.thetas.shape[0]
        cdef Py_ssize_t k = plan.perturbed if plan.credit == NO_SCORE else self.thetas.shape[1]
        shape = (m, 2 * plan.groups, k + 1) if plan.pooled else (m, k + 1, rollouts)
        self.out = self.results = np.empty(shape)
        self.counted.resize(m)

    @property
    def steps(self):
        """How many each batch took, as a list."""
        return self.counted

    def record(self, rewards, states, actions, noise, final_states, lengths, terminated):
        """Also keep the trajectories. The first four arrays are indexed [rollout][step]."""
        self.rewards, self.states, self.actions = rewards[..., None], states, actions
        self.noise, self.final_states, self.lengths = noise, final_states, lengths
        self.terminated = terminated.view(np.uint8)
        self.recorded = True

    def cancel(self):
        self.cancelled.store(True)

    def work(self):
        """Run blocks until none is left.

        Return None, or the block, rollout, step and status of a failure; a divergence has status 0.
        """
        cdef Block b
        cdef Outcome outcome = FINISHED
        cdef Py_ssize_t index = 0, start = 0
        b.watch = Watch(0, 0)
        cdef double* memory = allocate(self.plan.workspace // sizeof(double))
        try:
            with nogil:
                while outcome == FINISHED:
                    index = self.next_block.fetch_add(1)
                    if index >= self.plan.blocks:
                        break
                    start = self.plan.edges[index]
                    self.prepare(&b, start, self.plan.edges[index + 1], memory)
                    outcome = self.simulate(&b, start)
                    if outcome == FINISHED:
                        self.report(&b, start, 2 if index < self.plan.doubled else 1)
            if outcome == NOT_FINITE or outcome == FAILED:
                # Earlier blocks run to their end, so the first divergence is always the one found.
                self.next_block.store(self.plan.blocks)
                slot = first_not_finite(&b) if outcome == NOT_FINITE else first_failed(&b)
                return index, start + slot, b.world.step, b.status
        finally:
            release(memory)

    cdef bint next_part(self, const Block* b, Py_ssize_t start, Part* part) noexcept nogil:
        part.slot += part.size
        part.batch = (start + part.slot) // self.rollouts
        part.rollout = start + part.slot - part.batch * self.rollouts
        part.size = min(b.size - part.slot, self.rollouts - part.rollout)
        return part.size > 0

    cdef void prepare(self, Block* b, Py_ssize_t start, Py_ssize_t end,
                      double* memory) noexcept nogil:
        """Give a block its parameters and generators."""
        cdef Py_ssize_t batch = start // self.rollouts, rollout
        cdef bint shared = not self.plan.perturbed and (end - 1) // self.rollouts == batch
        cdef uint64_t key
        cdef Part part = Part(0, 0, 0, 0)
        self.setup.describe(b, shared, self.plan.credit != NO_SCORE)
        lay_out(b, end - start, memory)
        clear(b)
        open_streams(&b.environment_noise, b.size, b.stride)
        open_streams(&b.action_noise, b.size, b.stride)
        open_streams(&b.parameter_noise, b.size, b.stride)
        b.world.random = &b.environment_noise.random
        b.agent.random = &b.action_noise.random if self.plan.explore else NULL
        b.agent.shared = b.shared
        b.agent.theta = &self.thetas[batch, 0] if b.shared else b.theta

        while self.next_part(b, start, &part):
            key = self.keys[part.batch]
            rollout = self.first + (part.batch if self.plan.numbered else part.rollout)
            if b.environment.stochastic:
                seed(&b.environment_noise, part.slot, part.size, key, FOR_ENVIRONMENT, rollout,
                     self.plan.paired)
            if self.plan.explore:
                seed(&b.action_noise, part.slot, part.size, key, FOR_ACTIONS, rollout, False)
            if self.plan.perturbed:
                seed(&b.parameter_noise, part.slot, part.size, key, FOR_PARAMETERS, rollout, False)
        if not b.shared:
            self.spread_parameters(b, start)

    cdef void spread_parameters(self, Block* b, Py_ssize_t start) noexcept nogil:
        """Give each rollout its own θ, perturbing the first few, and report the change made."""
        cdef Part part = Part(0, 0, 0, 0)
        cdef Py_ssize_t i, j
        cdef double* theta
        cdef double* change
        cdef double centre, low, high
        draw_normal(&b.parameter_noise.random, b.theta, self.plan.perturbed)
        while self.next_part(b, start, &part):
            for i in range(b.policy.parameters):
                theta = b.theta + i * b.stride + part.slot
                centre = self.thetas[part.batch, i]
                if i >= self.plan.perturbed:
                    for j in range(part.size):
                        theta[j] = centre
                    continue
                low, high = self.setup.low[i], self.setup.high[i]
                change = &self.out[part.batch, i, part.rollout]
                for j in range(part.size):
                    theta[j] = max(low, min(high, centre + self.plan.spread * theta[j]))
                    change[j] = theta[j] - centre

    cdef Outcome simulate(self, Block* b, Py_ssize_t start) except? CANCELLED nogil:
        cdef const pg_environment* environment = b.environment
        cdef const pg_policy* policy = b.policy
        cdef double discount = 1
        cdef Py_ssize_t t, live = b.size

        turn_to(b, 0)
        b.status = environment.reset(environment.constants, &b.world) if environment.reset else 0
        if b.status:
            return FAILED
        for t in range(b.horizon):
            watch(&b.watch, 125_000 + policy.parameters)  # a user's step may be slow
            if self.cancelled.load():
                return CANCELLED
            turn_to(b, t)
            if policy.inputs:
                observe(b)
            policy.act(policy.constants, &b.agent)
            if self.recorded:
                record(b, start, b.world.state, self.states)
                record(b, start, b.world.action, self.actions)
                record(b, start, b.agent.noise, self.noise)
            b.status = environment.step(environment.constants, &b.world)
            if b.status:
                return FAILED
            b.steps = t + 1
            if environment.terminates:
                live = end_episodes(b)
            if self.recorded:
                record(b, start, b.world.reward, self.rewards)
                self.record_ends(b, start)
            if not collect_rewards(b, discount):
                return NOT_FINITE
            discount = next_discount(discount, self.setup.discount)
            if live == 0:
                break
            compact(b, live)
        return FINISHED

    cdef int report(self, Block* b, Py_ssize_t start, Py_ssize_t groups) except -1 nogil:
        """Copy out the results of a block of one or two `groups`."""
        cdef Py_ssize_t terms = b.policy.parameters if b.scored else 0, size, at, i, g, to
        cdef Part part = Part(0, 0, 0, 0)
        cdef double* x
        size = min(self.rollouts, b.size // groups) if self.plan.baseline else 1
        go_back(b, self.plan.credit, size)
        while self.next_part(b, start, &part):
            __sync_fetch_and_add(&self.counted[part.batch],
                                 <int64_t>excess(b.length + part.slot, part.size, 0))
            for i in range(terms + 1):
                x = (b.terms + i * b.stride if i < terms else b.returns) + part.slot
                to, size = i + self.plan.perturbed, part.size // groups
                if not self.plan.pooled:
                    memcpy(&self.out[part.batch, to, part.rollout], x, part.size * sizeof(double))
                for g in range(groups if self.plan.pooled else 0):
                    at = 2 * (part.rollout // self.plan.group + g)
                    take_moments(x + g * size, size, &self.out[part.batch, at, to],
                                 &self.out[part.batch, at + 1, to])
        return 0

    cdef void record_ends(self, const Block* b, Py_ssize_t start) noexcept nogil:
        cdef Py_ssize_t slot, at, i
        if not (b.environment.terminates or b.steps == b.horizon):
            return
        for slot in range(b.world.count):
            if b.length[slot] == b.steps:
                at = start + <Py_ssize_t>b.identity[slot]
                self.lengths[at] = b.steps
                self.terminated[at] = b.world.ended[slot] == PG_TERMINATED
                for i in range(self.final_states.shape[1]):
                    self.final_states[at, i] = b.world.state[i * b.stride + slot]


cdef inline void record(const Block* b, Py_ssize_t start, const double* buffer,
                        double[:, :, ::1] track) noexcept nogil:
    """Copy the first rows of a buffer to this step of each live rollout's track."""
    cdef Py_ssize_t t = b.world.step, stride = b.stride, width = track.shape[2], slot, i
    cdef double* out
    for slot in range(b.world.count if width else 0):
        if t < b.length[slot]:
            out = &track[start + <Py_ssize_t>b.identity[slot], t, 0]
            for i in range(0, width, 8):  # the processor cannot foresee so many streams
                __builtin_prefetch(out + 2 * width + 8 + i, 1)
            for i in range(width):
                out[i] = buffer[i * stride + slot]
