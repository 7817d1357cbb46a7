"""Bellman backups on a sparse model. Values have a last entry, always zero, for the end."""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t

from interrupts cimport Watch, watch

import numpy as np


@cython.final
cdef class Backups:
    """Q(s, a) = reward + scale Σ probability V(successor), with a row for each pair."""

    cdef const int32_t[::1] rows, successors
    cdef const double[::1] probabilities, rewards
    cdef double scale
    cdef Py_ssize_t states, actions

    def __cinit__(self, rows, successors, probabilities, rewards, double scale, Py_ssize_t actions):
        self.rows, self.successors, self.probabilities = rows, successors, probabilities
        self.rewards, self.scale, self.actions = rewards, scale, actions
        self.states = self.rewards.shape[0] // actions

    def without_loops(self):
        """The same fixed point, with each pair's chance of staying put solved in closed form."""
        cdef double[::1] weights = np.empty(self.probabilities.shape[0])
        cdef double[::1] rewards = np.empty(self.rewards.shape[0])
        cdef Py_ssize_t state, row, i
        cdef double leave
        with nogil:
            for state in range(self.states):
                for row in range(state * self.actions, (state + 1) * self.actions):
                    leave = 1
                    for i in range(self.rows[row], self.rows[row + 1]):
                        weights[i] = self.scale * self.probabilities[i]
                        if self.successors[i] == state and leave - weights[i] > 1e-9:
                            leave, weights[i] = leave - weights[i], 0
                    rewards[row] = self.rewards[row] / leave
                    for i in range(self.rows[row], self.rows[row + 1] if leave != 1 else 0):
                        weights[i] /= leave
        return Backups(self.rows, self.successors, weights, rewards, 1.0, self.actions)

    def following(self, const int64_t[::1] policy):
        """The model with only the policy's actions, close together in memory."""
        cdef int32_t[::1] rows = np.empty(self.states + 1, np.int32)
        cdef double[::1] rewards = np.empty(self.states)
        cdef Py_ssize_t state, row, i
        rows[0] = 0
        for state in range(self.states):
            row = state * self.actions + policy[state]
            rows[state + 1] = rows[state] + self.rows[row + 1] - self.rows[row]
            rewards[state] = self.rewards[row]
        cdef int32_t[::1] successors = np.empty(rows[self.states], np.int32)
        cdef double[::1] probabilities = np.empty(rows[self.states])
        for state in range(self.states):
            row = self.rows[state * self.actions + policy[state]] - rows[state]
            for i in range(rows[state], rows[state + 1]):
                successors[i] = self.successors[row + i]
                probabilities[i] = self.probabilities[row + i]
        return Backups(rows, successors, probabilities, rewards, self.scale, 1)

    def q_values(self, const double[::1] values):
        q = np.empty((self.states, self.actions))
        cdef double[:, ::1] out = q
        cdef Py_ssize_t state, action
        for state in range(self.states):
            for action in range(self.actions):
                out[state, action] = self.q(state * self.actions + action, &values[0])
        return q

    def sweep(self, const double[::1] values, double[::1] values_out, int64_t[::1] policy_out=None,
              bint backward=False):
        """Back up every state, in place if the arrays are one. Return the least and most change."""
        cdef Py_ssize_t actions = self.actions, k, state, action, choice
        cdef double least = INFINITY, most = -INFINITY, best, q
        cdef bint choosing = policy_out is not None
        with nogil:
            for k in range(self.states):
                state = self.states - 1 - k if backward else k
                best, choice = self.q(state * actions, &values[0]), 0
                for action in range(1, actions):
                    q = self.q(state * actions + action, &values[0])
                    choice += (q > best) * (action - choice)
                    best = max(best, q)
                least, most = min(least, best - values[state]), max(most, best - values[state])
                values_out[state] = best
                if choosing:
                    policy_out[state] = choice
        return least, most

    def expected_return(self, const double[:, ::1] policy, start, Py_ssize_t horizon):
        """Over `horizon` steps, for a policy (S, A) and a distribution of the start (S,).

        Each state's discounted chance is carried forward, until what is left is lost in rounding.
        """
        cdef double[:, ::1] chances = np.zeros((2, self.states + 1))
        chances.base[0, :self.states] = start
        cdef double* now = &chances[0, 0]
        cdef double* later = &chances[1, 0]
        cdef double total = 0, size = 0, largest = 0, left, flow
        cdef Py_ssize_t t, state, action, row, i
        cdef Watch watching = Watch(0, 0)
        with nogil:
            for row in range(self.rewards.shape[0]):
                largest = max(largest, fabs(self.rewards[row]))
            for t in range(horizon):
                left = 0
                for state in range(self.states):
                    for action in range(self.actions if now[state] > 1e-300 else 0):
                        row = state * self.actions + action
                        flow = now[state] * policy[state, action]
                        if flow:
                            total += flow * self.rewards[row]
                            size += flow * fabs(self.rewards[row])
                            left += flow
                            flow *= self.scale
                            for i in range(self.rows[row], self.rows[row + 1]):
                                later[self.successors[i]] += flow * self.probabilities[i]
                    now[state] = 0
                if left * largest * (horizon - t) <= 1e-17 * size:
                    break
                now, later = later, now
                watch(&watching, self.successors.shape[0])
        return total

    cdef inline double q(self, Py_ssize_t row, const double* values) noexcept nogil:
        cdef const double* p = &self.probabilities[0]
        cdef const int32_t* to = &self.successors[0]
        cdef Py_ssize_t i = self.rows[row], end = self.rows[row + 1]
        cdef double a = 0, b = 0
        while i + 1 < end:  # two sums, so that each addition need not wait for the last
            a, b, i = a + p[i] * values[to[i]], b + p[i + 1] * values[to[i + 1]], i + 2
        if i < end:
            a += p[i] * values[to[i]]
        return self.rewards[row] + self.scale * (a + b)
