"""A policy's scores on stored episodes, which are turned into lanes a stretch at a time."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from interrupts cimport Watch, watch
from lanes cimport LANES, across, allocate, lanes, release, rows
from pgcore_api cimport PG_STRETCH, pg_agent, pg_policy
from policies.products cimport Pitch, add_outer_products


cdef enum:
    BAND = 4  # rows of the Fisher matrix that are summed at once
    DEPTH = 2 * PG_STRETCH  # and the vectors of scores in such a sum


@cython.final
cdef class Replay:
    """A policy at θ on some spans of steps, of which like lengths should be neighbours.

    `spans` is (3, n): each one's first row of `inputs`, its first row of `noise` and of any other
    array, and its length.
    """

    cdef object table
    cdef const pg_policy* policy
    cdef const double[::1] theta
    cdef const double[:, ::1] inputs, noise
    cdef const int64_t[:, :] spans
    cdef Py_ssize_t first  # the span in the first lane
    cdef pg_agent agent
    cdef lanes* weight
    cdef lanes* sums
    cdef lanes* kept  # scores that wait to be squared
    cdef Watch watch

    def __cinit__(self, table, theta, inputs, noise, spans):
        self.table = table
        self.policy = <pg_policy*>PyCapsule_GetPointer(table.capsule, "pg_policy")
        self.theta, self.inputs, self.noise, self.spans = theta, inputs, noise, spans
        cdef const pg_policy* p = self.policy
        cdef pg_agent* agent = &self.agent
        agent.scratch = allocate(
            p.scratch + LANES * (PG_STRETCH * (p.inputs + p.noises + 1) + p.parameters))
        agent.observation = agent.scratch + p.scratch
        agent.noise = agent.scratch + p.scratch + LANES * PG_STRETCH * p.inputs
        self.weight = <lanes*>agent.noise + PG_STRETCH * p.noises
        self.sums = self.weight + <int>PG_STRETCH
        agent.stride, agent.shared, agent.theta = LANES, True, &self.theta[0]

    def __dealloc__(self):
        release(self.agent.scratch)
        release(self.kept)

    def terms(self, const double[::1] weights, double[:, :] terms_out):
        """Σ_t w_t ψ_t for each span, (d, n), where the last axis is contiguous."""
        cdef const pg_policy* policy = self.policy
        cdef Py_ssize_t vector, longest, stretch, steps, i
        with nogil:
            for vector in range(pieces(self.spans.shape[1], LANES)):
                longest = self.begin(vector)
                memset(<void*>self.sums, 0, policy.parameters * sizeof(lanes))
                for stretch in range(pieces(longest, PG_STRETCH)):
                    steps = self.load(stretch * PG_STRETCH, longest)
                    self.to_lanes(&weights[0], 1, 1, steps, <double*>self.weight)
                    policy.score(policy.constants, &self.agent, steps, <double*>self.weight,
                                 <double*>self.sums)
                for i in range(policy.parameters):
                    self.from_lanes(self.sums + i, &terms_out[i, self.first])

    def scores(self, Py_ssize_t first_step, double[:, :, ::1] scores_out):
        """ψ_t for some steps from `first_step` on, (d, steps, n), and zero past a span's end."""
        cdef Py_ssize_t total = scores_out.shape[1], vector, stretch, done, t, i
        with nogil:
            for vector in range(pieces(self.spans.shape[1], LANES)):
                self.begin(vector)
                for stretch in range(pieces(total, PG_STRETCH)):
                    done = stretch * PG_STRETCH
                    for t in range(self.load(first_step + done, first_step + total)):
                        self.score_of(t, self.sums)
                        for i in range(self.policy.parameters):
                            self.from_lanes(self.sums + i, &scores_out[i, done + t, self.first])

    def add_fisher(self, double[:, ::1] fisher_out):
        """Add Σ ψ_t ψ_tᵀ to the lower triangle, (d, d)."""
        cdef Py_ssize_t d = self.policy.parameters, kept = 0, vector, longest, stretch, t
        self.kept = self.kept or <lanes*>allocate((DEPTH + BAND) * d * LANES)
        cdef lanes* scores = self.kept
        with nogil:
            for vector in range(pieces(self.spans.shape[1], LANES)):
                longest = self.begin(vector)
                for stretch in range(pieces(longest, PG_STRETCH)):
                    for t in range(self.load(stretch * PG_STRETCH, longest)):
                        self.score_of(t, scores + kept * d)
                        kept = (kept + 1) % DEPTH
                        if kept == 0:
                            add_squares(scores, DEPTH, d, scores + DEPTH * d, &fisher_out[0, 0])
            add_squares(scores, kept, d, scores + DEPTH * d, &fisher_out[0, 0])

    def slopes(self, const double[::1] direction, double[::1] slopes_out):
        """direction · ψ_t for each row."""
        cdef Py_ssize_t vector, longest, stretch, steps, slot, start, t
        cdef const double* slopes = <double*>self.weight
        cdef pg_agent agent
        with nogil:
            for vector in range(pieces(self.spans.shape[1], LANES)):
                longest = self.begin(vector)
                for stretch in range(pieces(longest, PG_STRETCH)):
                    steps = self.load(stretch * PG_STRETCH, longest)
                    for t in range(steps):
                        agent = self.at(t)
                        self.policy.slope(self.policy.constants, &agent, &direction[0],
                                          <double*>(self.weight + t))
                    for slot in range(self.agent.count):
                        start = self.spans[1, self.first + slot] + self.agent.step
                        for t in range(self.present(slot, steps)):
                            slopes_out[start + t] = slopes[t * LANES + slot]

    cdef Py_ssize_t begin(self, Py_ssize_t vector) noexcept nogil:
        """Turn to a vector of spans, and return the length of its longest."""
        cdef Py_ssize_t longest = 0, slot
        self.first = vector * LANES
        self.agent.count = min(<Py_ssize_t>LANES, self.spans.shape[1] - self.first)
        for slot in range(self.agent.count):
            longest = max(longest, self.spans[2, self.first + slot])
        return longest

    cdef Py_ssize_t load(self, Py_ssize_t step, Py_ssize_t end) except -1 nogil:
        """Show the policy a stretch from `step` on, with weights of 1, and return its length."""
        cdef Py_ssize_t steps = min(<Py_ssize_t>PG_STRETCH, end - step), slot, t
        cdef double* weight = <double*>self.weight
        watch(&self.watch, steps * (100 + self.policy.parameters))
        self.agent.step = step
        self.to_lanes(&self.inputs[0, 0], self.policy.inputs, 0, steps,
                      <double*>self.agent.observation)
        self.to_lanes(&self.noise[0, 0], self.policy.noises, 1, steps, self.agent.noise)
        for t in range(steps):
            self.weight[t] = 1.0
        for slot in range(LANES):
            for t in range(self.present(slot, steps), steps):
                weight[t * LANES + slot] = 0
        return steps

    cdef inline Py_ssize_t present(self, Py_ssize_t slot, Py_ssize_t steps) noexcept nogil:
        """How many steps of the stretch a lane's span has."""
        if slot >= self.agent.count:
            return 0
        return max(0, min(steps, self.spans[2, self.first + slot] - self.agent.step))

    cdef void to_lanes(self, const double* array, Py_ssize_t width, int which, Py_ssize_t steps,
                       double* out) noexcept nogil:
        """The stretch's rows of an array, with zeros past each span's end."""
        cdef Py_ssize_t slot, size, i
        cdef const double* source
        for slot in range(LANES):
            size = self.present(slot, steps) * width
            if size:
                source = array + (self.spans[which, self.first + slot] + self.agent.step) * width
                for i in range(size):
                    out[i * LANES + slot] = source[i]
            for i in range(size, steps * width):
                out[i * LANES + slot] = 0

    cdef inline void from_lanes(self, const lanes* x, double* out) noexcept nogil:
        if self.agent.count == LANES:  # a constant size makes the copy inline
            memcpy(out, x, sizeof(lanes))
        else:
            memcpy(out, x, self.agent.count * sizeof(double))

    cdef inline pg_agent at(self, Py_ssize_t t) noexcept nogil:
        """The policy's view of the stretch from its step t on."""
        cdef pg_agent agent = self.agent
        agent.step += t
        agent.observation += t * self.policy.inputs * LANES
        agent.noise += t * self.policy.noises * LANES
        return agent

    cdef void score_of(self, Py_ssize_t t, lanes* out) noexcept nogil:
        cdef pg_agent agent = self.at(t)
        memset(<void*>out, 0, self.policy.parameters * sizeof(lanes))
        self.policy.score(self.policy.constants, &agent, 1, <double*>(self.weight + t),
                          <double*>out)


cdef inline Py_ssize_t pieces(Py_ssize_t n, Py_ssize_t size) noexcept nogil:
    return (n + size - 1) // size


cdef void add_squares(const lanes* x, Py_ssize_t n, Py_ssize_t d, lanes* band,
                      double* out) noexcept nogil:
    """Add x xᵀ, for n vectors x of d lanes, to a lower triangle. `band` is scratch."""
    cdef Py_ssize_t piece, top, height, width, o, i
    for piece in range(pieces(d, BAND) if n else 0):
        top = piece * BAND
        height = min(<Py_ssize_t>BAND, d - top)
        width = top + height
        memset(<void*>band, 0, height * width * sizeof(lanes))
        add_outer_products(x + top, height, x, width, n, Pitch(d, d, 1),
                           rows(<double*>band, LANES, 0))
        for o in range(height):
            for i in range(top + o + 1):
                out[(top + o) * d + i] += across(band[o * width + i])
