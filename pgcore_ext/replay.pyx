"""A policy's scores and actions for episodes that are stored rather than simulated."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from lanes cimport allocate
from noise cimport FOR_ACTIONS, FOR_PARAMETERS, STREAM_ROWS, Purpose, Streams, open_streams, seed
from pgcore_api cimport PG_STRETCH, pg_agent, pg_policy, pg_random


cdef enum:
    WIDTH = 16  # episodes in a block


def draw(uint64_t key, bint for_parameters, bint uniform, double[:, ::1] out):
    """The numbers that the first rollouts draw for their actions or parameters, (n, count)."""
    cdef Py_ssize_t count = out.shape[1], first = 0, slot, i
    cdef Purpose purpose = FOR_PARAMETERS if for_parameters else FOR_ACTIONS
    cdef Streams streams
    streams.state = allocate((STREAM_ROWS + count) * WIDTH)
    cdef double* numbers = streams.state + STREAM_ROWS * WIDTH
    while first < out.shape[0]:
        open_streams(&streams, WIDTH, WIDTH)
        seed(&streams, 0, WIDTH, key, purpose, first, False)
        if uniform:
            streams.random.uniform(&streams.random, numbers, count)
        else:
            streams.random.normal(&streams.random, numbers, count)
        for slot in range(min(<Py_ssize_t>WIDTH, out.shape[0] - first)):
            for i in range(count):
                out[first + slot, i] = numbers[i * WIDTH + slot]
        first += WIDTH
    free(streams.state)


cdef class Replay:
    """A policy at θ, with the memory for one block. `spans` are (3, n): for each episode, its first
    row of `inputs`, its first row of the other arrays, and its length."""

    cdef const pg_policy* policy
    cdef const double[::1] theta
    cdef pg_agent agent
    cdef double* memory
    cdef double* weight
    cdef double* sums
    cdef Streams streams

    def __cinit__(self, policy, const double[::1] theta):
        self.policy, self.theta = <pg_policy*>PyCapsule_GetPointer(policy, "pg_policy"), theta
        cdef const pg_policy* p = self.policy
        cdef pg_agent* agent = &self.agent
        self.memory = allocate(p.scratch + WIDTH * (
            PG_STRETCH * (p.inputs + p.noises + 1) + p.parameters + p.noises + p.memories
            + STREAM_ROWS))
        agent.observation = self.memory
        agent.noise = self.memory + WIDTH * PG_STRETCH * p.inputs
        self.weight = agent.noise + WIDTH * PG_STRETCH * p.noises
        self.sums = self.weight + WIDTH * PG_STRETCH
        agent.action = self.sums + WIDTH * p.parameters
        agent.memory = agent.action + WIDTH * p.noises
        self.streams.state = agent.memory + WIDTH * p.memories
        agent.scratch = self.streams.state + WIDTH * STREAM_ROWS
        agent.stride, agent.shared = WIDTH, True
        agent.theta = &theta[0] if p.parameters else NULL

    def __dealloc__(self):
        free(self.memory)

    def terms(self, const double[:, :] inputs, const double[:, :] noise, const double[:, :] weights,
              const int64_t[:, :] spans, double[:, :] terms_out):
        """Σ_t w_t ψ_t for each episode, (d, n). Episodes of like lengths should be neighbours."""
        cdef const pg_policy* policy = self.policy
        cdef Py_ssize_t first = 0, longest, step, steps, i, slot
        with nogil:
            while first < spans.shape[1]:
                longest, step = self.begin(spans, first), 0
                memset(self.sums, 0, policy.parameters * WIDTH * sizeof(double))
                while step < longest:
                    steps = min(<Py_ssize_t>PG_STRETCH, longest - step)
                    self.load(inputs, spans, 0, first, step, steps, self.memory)
                    self.load(noise, spans, 1, first, step, steps, self.agent.noise)
                    self.load(weights, spans, 1, first, step, steps, self.weight)
                    policy.score(policy.constants, &self.agent, steps, self.weight, self.sums)
                    step += steps
                for i in range(policy.parameters):
                    for slot in range(self.agent.count):
                        terms_out[i, first + slot] = self.sums[i * WIDTH + slot]
                first += WIDTH

    def slopes(self, const double[:, :] inputs, const double[:, :] noise,
               const double[::1] direction, const int64_t[:, :] spans, double[::1] slopes_out):
        """direction · ψ_t for each row."""
        cdef const pg_policy* policy = self.policy
        cdef Py_ssize_t first = 0, step, slot
        with nogil:
            while first < spans.shape[1]:
                for step in range(self.begin(spans, first)):
                    self.load(inputs, spans, 0, first, step, 1, self.memory)
                    self.load(noise, spans, 1, first, step, 1, self.agent.noise)
                    policy.slope(policy.constants, &self.agent, &direction[0], self.weight)
                    for slot in range(self.agent.count):
                        if step < spans[2, first + slot]:
                            slopes_out[spans[1, first + slot] + step] = self.weight[slot]
                first += WIDTH

    def act(self, const double[:, :] inputs, const int64_t[:, :] spans, key, Py_ssize_t rollout,
            double[:, ::1] actions_out, double[:, ::1] noise_out):
        """The action and noise for each row, for rollouts from `rollout` on. No key, no noise."""
        cdef pg_agent* agent = &self.agent
        cdef uint64_t seed_key = key or 0
        cdef Py_ssize_t first = 0, longest, step, slot, at, i
        agent.random = &self.streams.random if key is not None else <pg_random*>NULL
        with nogil:
            while first < spans.shape[1]:
                longest = self.begin(spans, first)
                memset(agent.memory, 0, self.policy.memories * WIDTH * sizeof(double))
                open_streams(&self.streams, agent.count, WIDTH)
                seed(&self.streams, 0, WIDTH, seed_key, FOR_ACTIONS, rollout + first, False)
                for step in range(longest):
                    self.load(inputs, spans, 0, first, step, 1, self.memory)
                    self.policy.act(self.policy.constants, agent)
                    for slot in range(agent.count):
                        if step < spans[2, first + slot]:
                            at = spans[1, first + slot] + step
                            for i in range(actions_out.shape[1]):
                                actions_out[at, i] = agent.action[i * WIDTH + slot]
                            for i in range(noise_out.shape[1]):
                                noise_out[at, i] = agent.noise[i * WIDTH + slot]
                first += WIDTH

    cdef Py_ssize_t begin(self, const int64_t[:, :] spans, Py_ssize_t first) noexcept nogil:
        """Start a block, and return the length of its longest episode."""
        cdef Py_ssize_t longest = 0, slot
        self.agent.count = min(<Py_ssize_t>WIDTH, spans.shape[1] - first)
        for slot in range(self.agent.count):
            longest = max(longest, spans[2, first + slot])
        return longest

    cdef void load(self, const double[:, :] source, const int64_t[:, :] spans, int which,
                   Py_ssize_t first, Py_ssize_t step, Py_ssize_t steps, double* out) noexcept nogil:
        """Turn some steps of each episode into lanes, with zeros past its end."""
        cdef Py_ssize_t width = source.shape[1], slot, present, start, t, i
        self.agent.step = step
        for slot in range(WIDTH):
            present = 0
            if slot < self.agent.count:
                present = max(0, min(steps, spans[2, first + slot] - step))
                start = spans[which, first + slot] + step
                for t in range(present):
                    for i in range(width):
                        out[(t * width + i) * WIDTH + slot] = source[start + t, i]
            for i in range(present * width, steps * width):
                out[i * WIDTH + slot] = 0
