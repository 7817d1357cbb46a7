"""Play episodes of an MDP, and tally their returns and transitions."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.vector cimport vector

from credit cimport sum_to_go
from interrupts cimport Watch, watch
from noise cimport scramble
from tabular.model cimport Model, Slot, transition


cdef struct Step:
    Py_ssize_t entry  # of the table that is being learned
    double reward


cdef inline Py_ssize_t pick(const double* cumulative, Py_ssize_t n, double uniform) noexcept nogil:
    cdef Py_ssize_t action = 0, a
    for a in range(n - 1):
        action += uniform >= cumulative[a]
    return action


def choose(const double[::1] cumulative, double uniform):
    """The first action whose cumulative probability exceeds the uniform number."""
    return pick(&cumulative[0], cumulative.shape[0], uniform)


def alias_table(const int32_t[::1] rows, const int32_t[::1] successors,
                const double[::1] probabilities, const double[::1] rewards):
    """The `Slot`s of every row, as bytes."""
    table = bytearray(successors.shape[0] * sizeof(Slot))
    cdef Slot* slots = <Slot*><char*>table
    cdef vector[int32_t] poor, rich
    cdef vector[double] share
    cdef int32_t row, first, i, donor
    for row in range(rows.shape[0] - 1):
        poor.clear()
        rich.clear()
        first = rows[row]
        share.resize(rows[row + 1] - first)
        for i in range(first, rows[row + 1]):
            slots[i] = Slot(0, rewards[i], i, successors[i])  # its own alias, so far
            share[i - first] = probabilities[i] * share.size()
            if share[i - first] < 1:
                poor.push_back(i)
            else:
                rich.push_back(i)
        while poor.size() and rich.size():
            i, donor = poor.back(), rich.back()
            poor.pop_back()
            slots[i].keep = <uint64_t>(max(share[i - first], 0.0) * 2.0 ** 64)
            slots[i].alias = donor
            share[donor - first] -= 1 - share[i - first]
            if share[donor - first] < 1:
                rich.pop_back()
                poor.push_back(donor)
    return table


@cython.final
cdef class Tally:
    """Mean returns and visits, for each state or for each state and action."""

    cdef double[::1] means
    cdef int64_t[::1] visits
    cdef vector[int64_t] seen_in  # the latest episode that visited each entry
    cdef int64_t episode
    cdef double discount, step
    cdef bint first_visit, summed

    def __cinit__(self, means, visits, double discount, bint first_visit, step="sum"):
        """`step` is "sum" to leave sums, a constant step, or None to weigh visit k by k."""
        self.means, self.visits, self.discount = means, visits, discount
        self.first_visit, self.summed = first_visit, step == "sum"
        self.step = 0 if self.summed else step or 0
        self.seen_in.resize(self.means.shape[0])

    def add_recorded(self, const int64_t[::1] entries, const double[::1] rewards,
                     const int64_t[::1] lengths, const double[::1] values_after):
        cdef vector[Step] steps
        cdef Py_ssize_t at = 0, i, t
        for i in range(lengths.shape[0]):
            steps.resize(lengths[i])
            for t in range(lengths[i]):
                steps[t] = Step(entries[at + t], rewards[at + t])
            self.add(steps.data(), lengths[i], lengths[i], values_after[i])
            at += lengths[i]

    cdef inline double add(self, Step* steps, Py_ssize_t length, Py_ssize_t counted,
                           double to_go) noexcept nogil:
        """Count the first `counted` steps of an episode, and return its return."""
        cdef Py_ssize_t t, entry
        to_go = sum_to_go(&steps.reward, length, sizeof(Step) // sizeof(double), self.discount,
                          to_go)
        self.episode += 1
        for t in range(min(length, counted)):
            entry = steps[t].entry
            if self.first_visit and self.seen_in[entry] == self.episode:
                continue
            self.seen_in[entry] = self.episode
            self.visits[entry] += 1
            if self.summed:
                self.means[entry] += steps[t].reward
            else:
                self.means[entry] += ((steps[t].reward - self.means[entry])
                                      * (self.step or 2.0 / (self.visits[entry] + 1)))
        return to_go


@cython.final
cdef class Player:
    """Episodes of at most `longest` steps, of which the first `counted` are tallied."""

    cdef Model model
    cdef bytes constants
    cdef uint64_t random
    cdef Py_ssize_t counted, longest
    cdef Watch watch
    cdef vector[Step] steps
    cdef readonly Py_ssize_t cut_in  # the state where the latest episode to be cut was, or −1
    cdef readonly Py_ssize_t taken  # steps so far

    def __cinit__(self, bytes constants, uint64_t key, Py_ssize_t counted, Py_ssize_t longest):
        self.constants, self.model = constants, (<Model*><char*>constants)[0]
        self.random, self.counted, self.longest, self.cut_in = scramble(key), counted, longest, -1
        self.steps.resize(min(longest, 1024))

    def follow(self, const double[:, ::1] cumulative, Py_ssize_t episodes, Tally tally,
               bint by_action, int64_t[::1] counts_out):
        """Play a policy, given its cumulative probabilities. Return the sum of the returns.

        `counts_out` counts each transition.
        """
        cdef Py_ssize_t actions = self.model.actions, _episode, state, action, slot, t
        cdef bint counting = counts_out is not None
        cdef double total = 0
        with nogil:
            for _episode in range(episodes):
                state, t = self.start(), 0
                while self.goes_on(state, t):
                    action = pick(&cumulative[state, 0], actions, self.uniform())
                    slot = self.take(state * actions + action, t)
                    if not by_action:
                        self.steps[t].entry = state
                    if counting:
                        counts_out[slot] += 1
                    state, t = self.model.slots[slot].successor, t + 1
                total += tally.add(self.steps.data(), t, self.counted, 0)
        return total

    def improve(self, Py_ssize_t episodes, Tally tally, double epsilon):
        """Play ε-greedily on the tally's own Q-table. A negative ε fades with a state's visits."""
        cdef Py_ssize_t actions = self.model.actions, _episode, state, row, best, other, t, a
        cdef double total = 0, uniform
        cdef bint explores
        cdef int64_t visits
        with nogil:
            for _episode in range(episodes):
                state, t = self.start(), 0
                while self.goes_on(state, t):
                    row = best = state * actions
                    visits = tally.visits[row]
                    for a in range(row + 1, row + actions):
                        best += (tally.means[a] > tally.means[best]) * (a - best)
                        visits += tally.visits[a]
                    uniform, other = self.uniform(), row + ((self.bits() >> 32) * actions >> 32)
                    if epsilon < 0:  # ε = √(100 / (100 + visits)), without waiting for a root
                        explores = uniform * uniform * (100 + visits) < 100
                    else:
                        explores = uniform < epsilon
                    best += explores * (other - best)
                    state, t = self.model.slots[self.take(best, t)].successor, t + 1
                total += tally.add(self.steps.data(), t, self.counted, 0)
        return total

    cdef inline uint64_t bits(self) noexcept nogil:
        self.random += 0x9E3779B97F4A7C15ULL  # SplitMix64
        return scramble(self.random)

    cdef inline double uniform(self) noexcept nogil:
        return <int64_t>(self.bits() >> 11) * 2.0 ** -53

    cdef inline Py_ssize_t start(self) noexcept nogil:
        cdef Py_ssize_t row = self.model.states * self.model.actions
        return self.model.slots[transition(&self.model, row, self.bits())].successor

    cdef inline Py_ssize_t take(self, Py_ssize_t row, Py_ssize_t t) noexcept nogil:
        cdef Py_ssize_t slot = transition(&self.model, row, self.bits())
        self.steps[t] = Step(row, self.model.slots[slot].reward)
        return slot

    cdef inline int goes_on(self, Py_ssize_t state, Py_ssize_t t) except -1 nogil:
        if state == self.model.states or t == self.longest:
            self.cut_in = self.cut_in if state == self.model.states else state
            self.taken += t
            return False
        if t == <Py_ssize_t>self.steps.size():
            self.steps.resize(2 * t)
        watch(&self.watch, self.model.actions)
        return True
