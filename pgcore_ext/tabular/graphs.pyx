"""Which states lead where, whatever the probabilities."""

from libc.stdint cimport int64_t, uint8_t

import numpy as np


def spread_back(const int64_t[::1] choices, const int64_t[::1] successors, Py_ssize_t actions,
                needed):
    """Mark each state of which `needed` choices may lead to a marked state, breadth first.

    Choice s · `actions` + a belongs to state s, and `choices[i]` may lead to `successors[i]`. The
    states that need none are marked first. Return each state's distance from those, or −1, and
    whether each choice may lead to a marked state.
    """
    cdef int64_t[::1] waiting = np.array(needed, np.int64)
    cdef Py_ssize_t states = waiting.shape[0], size = 0, done = 0, i, state, source
    distances, leading = np.full(states, -1, np.int64), np.zeros(states * actions, np.uint8)
    cdef int64_t[::1] distance = distances, queue = np.empty(states, np.int64)
    cdef uint8_t[::1] leads = leading
    # The transitions into each state, as linked lists.
    cdef int64_t[::1] latest = np.full(states, -1, np.int64)
    cdef int64_t[::1] earlier = np.empty(choices.shape[0], np.int64)
    with nogil:
        for i in range(choices.shape[0]):
            earlier[i], latest[successors[i]] = latest[successors[i]], i
        for state in range(states):
            if waiting[state] == 0:
                distance[state], queue[size], size = 0, state, size + 1
        while done < size:
            state, done = queue[done], done + 1
            i = latest[state]
            while i >= 0:
                source = choices[i] // actions
                if not leads[choices[i]]:
                    leads[choices[i]] = True
                    waiting[source] -= 1
                    if waiting[source] == 0:
                        distance[source], queue[size], size = distance[state] + 1, source, size + 1
                i = earlier[i]
    return distances, leading.view(np.bool_)
