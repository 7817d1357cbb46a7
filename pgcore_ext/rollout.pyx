"""The rollout loop, which joins any environment to any policy."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy
from libcpp.atomic cimport atomic

from block cimport FEW_PARAMETERS, Block, clear, compact, lay_out, turn_to
from credit cimport NO_SCORE, Credit, next_discount
from interrupts cimport Watch, watch
from lanes cimport allocate, release, take_moments
from noise cimport FOR_ACTIONS, FOR_ENVIRONMENT, FOR_PARAMETERS, draw_normal, open_streams, seed
from pgcore_api cimport PG_TERMINATED, pg_environment, pg_policy
from stepping cimport (
    collect_rewards, end_episodes, first_failed, first_not_finite, go_back, observe)

import numpy as np


cdef extern from *:
    void __builtin_prefetch(const void* address, int for_writing) nogil

cdef enum:
    GROUP = 48  # rollouts that step together and share a baseline
    MANY = 64 * GROUP  # enough rollouts for every thread to have several blocks of two groups
    CACHE = 131_072  # doubles that stay near a core

cdef enum Outcome:
    FINISHED
    CANCELLED
    NOT_FINITE
    FAILED

cdef struct Part:
    # The rollouts of one batch that lie in one block.
    Py_ssize_t batch, rollout, slot, size


cdef class Simulation:
    """A batch of `rollouts` episodes, numbered from `first`, for each of `thetas` (m, d).

    `results` is (m, k + 1, rollouts): each episode's Σ w ψ or Δθ, if any, and then its return.
    If `pooled`, it is (m, 2 groups, d + 1): the mean and the sum of squares of each group.
    Any number of threads may call `work`; the results do not depend on how many do.
    """

    cdef const pg_environment* environment
    cdef const pg_policy* policy
    cdef tuple tables  # after Ctrl-C, other threads may outlive the task
    cdef Py_ssize_t horizon, first, rollouts, total, span, groups_per_span, wide_blocks, perturbed
    cdef double discount
    cdef bint explore, baseline, pooled, recorded
    cdef Credit credit
    cdef const double[:, ::1] thetas
    cdef const uint64_t[::1] keys
    cdef double spread
    cdef const double[::1] low, high
    cdef double[:, :, ::1] out, rewards, states, actions, noise
    cdef double[:, ::1] final_states
    cdef int64_t[::1] lengths
    cdef uint8_t[::1] terminated
    cdef atomic[Py_ssize_t] next_block
    cdef atomic[bint] cancelled
    cdef readonly Py_ssize_t group, blocks, workspace
    cdef readonly object results

    def __cinit__(self, environment, policy, Py_ssize_t horizon, double discount, thetas, keys,
                  Py_ssize_t first, Py_ssize_t rollouts, sampling):
        self.environment = <pg_environment*>PyCapsule_GetPointer(
            environment.capsule, "pg_environment")
        self.policy = <pg_policy*>PyCapsule_GetPointer(policy.capsule, "pg_policy")
        self.tables = environment, policy
        self.horizon, self.discount, self.thetas, self.keys = horizon, discount, thetas, keys
        self.first, self.rollouts, self.total = first, rollouts, self.thetas.shape[0] * rollouts
        (self.explore, self.credit, self.baseline, self.pooled,
         self.perturbed, self.spread) = sampling
        self.plan_blocks()
        cdef Py_ssize_t k = self.perturbed if self.credit == NO_SCORE else self.policy.parameters
        shape = (2 * self.groups_per_span, k + 1) if self.pooled else (k + 1, rollouts)
        self.out = self.results = np.empty((self.thetas.shape[0], *shape))

    cdef void plan_blocks(self) noexcept:
        """Cut the rollouts into spans of whole batches, and long spans into groups.

        A block is one group. Each step has a fixed cost, so in a large job on a small task the
        first `wide_blocks` are two, which changes no result.
        """
        cdef Block b
        cdef bint terminates = self.environment.terminates, wide
        self.describe(&b, not self.perturbed and self.rollouts >= GROUP)
        wide = not terminates and self.total >= MANY and lay_out(&b, 2 * GROUP, NULL) <= CACHE
        self.group, self.span = GROUP, self.rollouts
        if terminates:  # compaction does better with more to choose from, as the cache allows
            self.group *= 4 if self.policy.parameters <= FEW_PARAMETERS else 2
        if self.environment.capacity:
            self.group = self.span = self.environment.capacity
        elif not (self.baseline and terminates):  # or compaction would mix the baselines' groups
            self.span *= max(1, (self.group << wide) // self.rollouts)
            self.span = min(self.total, self.span)
        self.groups_per_span = max(1, min(self.span, self.rollouts) // self.group)
        if wide and self.span == self.total:
            self.wide_blocks = (self.groups_per_span - 1) // 2
        self.blocks = (self.total + self.span - 1) // self.span * self.groups_per_span
        self.blocks -= self.wide_blocks
        self.describe(&b, not self.perturbed and self.rollouts % self.span == 0)
        self.workspace = sizeof(double) * lay_out(&b, max(
            self.span - (self.groups_per_span - 1) * self.group,
            2 * self.group if self.wide_blocks else 0), NULL)

    cdef void describe(self, Block* b, bint shared) noexcept nogil:
        b.environment, b.policy, b.horizon = self.environment, self.policy, self.horizon
        b.shared, b.scored = shared, self.credit != NO_SCORE

    def bound(self, low, high):
        """Keep perturbed parameters within these, which must be given if any are perturbed."""
        self.low, self.high = low, high

    def record(self, tracks):
        """Also keep the trajectories in these `Tracks`."""
        rewards, self.states, self.actions, self.noise, self.final_states, self.lengths, _ = tracks
        self.rewards, self.terminated = rewards[..., None], tracks.terminated.view(np.uint8)
        self.recorded = True

    def cancel(self):
        self.cancelled.store(True)

    def work(self):
        """Run blocks until none is left.

        Return None, or the block, rollout, step and status of a failure; a divergence has status 0.
        """
        cdef Block b
        cdef Outcome outcome = FINISHED
        cdef Py_ssize_t index = 0, start = 0, group
        b.watch = Watch(0, 0)
        cdef double* memory = allocate(self.workspace // sizeof(double))
        try:
            with nogil:
                while outcome == FINISHED:
                    index = self.next_block.fetch_add(1)
                    if index >= self.blocks:
                        break
                    group = index + min(index, self.wide_blocks)
                    start = self.prepare(&b, group, 1 + (index < self.wide_blocks), memory)
                    outcome = self.simulate(&b, start)
                    if outcome == FINISHED:
                        self.report(&b, start, group, 1 + (index < self.wide_blocks))
            if outcome == NOT_FINITE or outcome == FAILED:
                # Earlier blocks run to their end, so the first divergence is always the one found.
                self.next_block.store(self.blocks)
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

    cdef Py_ssize_t prepare(self, Block* b, Py_ssize_t group, Py_ssize_t groups,
                            double* memory) noexcept nogil:
        """Give a block its parameters and generators, and return the index of its first rollout."""
        cdef Py_ssize_t span_start = group // self.groups_per_span * self.span
        cdef Py_ssize_t place = group % self.groups_per_span
        cdef Py_ssize_t start = span_start + place * self.group, end = start + groups * self.group
        cdef Py_ssize_t batch = start // self.rollouts, rollout
        cdef uint64_t key
        cdef Part part = Part(0, 0, 0, 0)
        if place == self.groups_per_span - 1:  # a remainder joins the last group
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

        while self.next_part(b, start, &part):
            key, rollout = self.keys[part.batch], self.first + part.rollout
            if self.environment.stochastic:
                seed(&b.environment_noise, part.slot, part.size, key, FOR_ENVIRONMENT, rollout,
                     self.perturbed > 0)
            if self.explore:
                seed(&b.action_noise, part.slot, part.size, key, FOR_ACTIONS, rollout, False)
            if self.perturbed:
                seed(&b.parameter_noise, part.slot, part.size, key, FOR_PARAMETERS, rollout, False)
        if not b.shared:
            self.spread_parameters(b, start)
        return start

    cdef void spread_parameters(self, Block* b, Py_ssize_t start) noexcept nogil:
        """Give each rollout its own θ, perturbing the first few, and report the change made."""
        cdef Part part = Part(0, 0, 0, 0)
        cdef Py_ssize_t i, j
        cdef double* theta
        cdef double* change
        cdef double centre, low, high
        draw_normal(&b.parameter_noise.random, b.theta, self.perturbed)
        while self.next_part(b, start, &part):
            for i in range(self.policy.parameters):
                theta = b.theta + i * b.stride + part.slot
                centre = self.thetas[part.batch, i]
                if i >= self.perturbed:
                    for j in range(part.size):
                        theta[j] = centre
                    continue
                low, high = self.low[i], self.high[i]
                change = &self.out[part.batch, i, part.rollout]
                for j in range(part.size):
                    theta[j] = max(low, min(high, centre + self.spread * theta[j]))
                    change[j] = theta[j] - centre

    cdef Outcome simulate(self, Block* b, Py_ssize_t start) except? CANCELLED nogil:
        cdef const pg_environment* environment = self.environment
        cdef double discount = 1
        cdef Py_ssize_t t, live = b.size

        turn_to(b, 0)
        b.status = environment.reset(environment.constants, &b.world) if environment.reset else 0
        if b.status:
            return FAILED
        for t in range(self.horizon):
            watch(&b.watch, 125_000 + self.policy.parameters)  # a user's step may be slow
            if self.cancelled.load():
                return CANCELLED
            turn_to(b, t)
            if self.policy.inputs:
                observe(b)
            self.policy.act(self.policy.constants, &b.agent)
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
            discount = next_discount(discount, self.discount)
            if live == 0:
                break
            compact(b, live)
        return FINISHED

    cdef int report(self, Block* b, Py_ssize_t start, Py_ssize_t group,
                    Py_ssize_t groups) except -1 nogil:
        cdef Py_ssize_t terms = self.policy.parameters if b.scored else 0, size, at, i, g, to
        cdef Part part = Part(0, 0, 0, 0)
        cdef double* x
        go_back(b, self.credit, min(self.rollouts, b.size // groups) if self.baseline else 1)
        while self.next_part(b, start, &part):
            for i in range(terms + 1):
                x = (b.terms + i * b.stride if i < terms else b.returns) + part.slot
                to, size = i + self.perturbed, part.size // groups
                if not self.pooled:
                    memcpy(&self.out[part.batch, to, part.rollout], x, part.size * sizeof(double))
                for g in range(groups if self.pooled else 0):
                    at = 2 * (group % self.groups_per_span + g)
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
