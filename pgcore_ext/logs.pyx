"""Credit for stored episodes, which form one group and lie episode by episode in memory.

Steps are rows of flat arrays. Episode i takes `lengths[i]` rows from `starts[i]` on, and other
rows are never read.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memset

from credit cimport REWARD_TO_GO, Credit, begin_credit, carry_credit, leave_one_out
from lanes cimport allocate, dot

import numpy as np


cdef enum:
    WIDTH = 16  # episodes weighed at once


cdef class Log:
    cdef const double[::1] rewards
    cdef const int64_t[::1] starts, lengths
    cdef Py_ssize_t n, longest
    cdef double* memory
    cdef double* discounts
    cdef double* mean_to_go
    cdef double* totals
    cdef readonly object returns
    cdef readonly bint finite

    def __cinit__(self, rewards, starts, lengths, double discount):
        cdef Py_ssize_t i, t, first = 0
        self.rewards, self.starts, self.lengths = rewards, starts, lengths
        self.n, self.returns = self.starts.shape[0], np.empty(self.starts.shape[0])
        for i in range(self.n):
            if self.lengths[i] > self.lengths[first]:
                first = i
        self.longest = self.lengths[first]
        self.discounts = self.memory = allocate(2 * self.longest)
        self.mean_to_go = self.memory + self.longest
        cdef double[::1] returns = self.returns
        self.totals = &returns[0]
        with nogil:
            for t in range(self.longest):
                self.discounts[t] = self.discounts[t - 1] * discount if t else 1
            self.survey(&self.rewards[self.starts[first]])

    def __dealloc__(self):
        free(self.memory)

    cdef void survey(self, const double* origin) noexcept nogil:
        """Each return, and the mean G_t, which is the G_t of the mean rewards."""
        cdef Py_ssize_t i, t, length, longest = self.longest
        cdef double* mean = self.mean_to_go
        cdef const double* reward
        cdef double poison = 0, to_go = 0
        memset(mean, 0, longest * sizeof(double))
        for i in range(self.n):
            reward, length = &self.rewards[self.starts[i]], self.lengths[i]
            # Measured from the longest episode, equal rewards give exactly their own mean.
            for t in range(length):
                mean[t] += reward[t] - origin[t]
            for t in range(length, longest):
                mean[t] -= origin[t]
            self.totals[i] = dot(self.discounts, reward, length)
            poison += 0 * self.totals[i]
        for t in range(longest):
            mean[t] = self.discounts[t] * (origin[t] + mean[t] / self.n)
        for t in range(longest - 1, -1, -1):
            mean[t] = to_go = to_go + mean[t]
        self.finite = poison == 0

    def weights(self, int credit, bint baseline, double[::1] weights_out):
        """w_t for each row."""
        cdef Py_ssize_t first = 0, i, t
        cdef double* tile = self.begin(<Credit>credit, baseline)
        with nogil:
            while first < self.n:
                for i in range(self.weigh(<Credit>credit, baseline, first, tile)):
                    for t in range(self.lengths[first + i]):
                        weights_out[self.starts[first + i] + t] = tile[t * WIDTH + i]
                first += WIDTH
        free(tile)

    def linear_terms(self, int credit, bint baseline, const double[:, ::1] features, bint by_step,
                     const double[:, :] noise, const double[::1] precisions, Py_ssize_t first,
                     double[:, :] terms_out):
        """Σ_t w_t (ε_t / σ²) ⊗ Φ_t for episodes from `first` on, (d, episodes).

        Reading logs is bound by memory, so this runs along the rows instead of making lanes.
        """
        cdef Py_ssize_t size = features.shape[1], done = 0, episode, i, j, k, t
        cdef Sum s
        cdef double[12] total
        cdef double* tile = self.begin(<Credit>credit, baseline)
        s.pitch, s.noise_pitch = size, noise.strides[0] // <Py_ssize_t>sizeof(double)
        with nogil:
            while done < terms_out.shape[1]:
                self.weigh(<Credit>credit, baseline, first + done, tile)
                for i in range(min(<Py_ssize_t>WIDTH, terms_out.shape[1] - done)):
                    episode = first + done + i
                    s.weight, s.steps = tile + i, self.lengths[episode]
                    for j in range(noise.shape[1]):
                        s.noise, k = &noise[self.starts[episode], j], 0
                        while k < size:
                            s.features = &features[0 if by_step else self.starts[episode], k]
                            for t in range(sum_some(s, size - k, total)):
                                terms_out[j * size + k, done + i] = precisions[j] * total[t]
                                k += 1
                done += WIDTH
        free(tile)

    cdef double* begin(self, Credit credit, bint baseline) except NULL:
        """Memory for a tile of weights, [step][episode], followed by every episode's credit."""
        cdef double* tile = allocate((self.longest + 1) * WIDTH + self.n)
        cdef double* running = tile + self.longest * WIDTH
        memset(running + self.n, 0, WIDTH * sizeof(double))
        begin_credit(credit, running, self.totals, self.n, self.n if baseline else 1)
        return tile

    cdef Py_ssize_t weigh(self, Credit credit, bint baseline, Py_ssize_t first,
                          double* tile) noexcept nogil:
        """Fill the tile for the episodes from `first` on, and return how many there are."""
        cdef Py_ssize_t count = min(<Py_ssize_t>WIDTH, self.n - first), longest = 0, i, t
        cdef double* running = tile + self.longest * WIDTH + first
        cdef const double* reward
        for i in range(count):
            longest = max(longest, self.lengths[first + i])
        memset(tile, 0, longest * WIDTH * sizeof(double))
        for i in range(count if credit == REWARD_TO_GO else 0):
            reward = &self.rewards[self.starts[first + i]]
            for t in range(self.lengths[first + i]):
                tile[t * WIDTH + i] = self.discounts[t] * reward[t]
        for t in range(longest - 1, -1, -1):
            carry_credit(credit, running, tile + t * WIDTH, WIDTH)
            if credit == REWARD_TO_GO and baseline and self.n > 1:
                leave_one_out(tile + t * WIDTH, WIDTH, self.mean_to_go[t], 0, self.n)
        return count


cdef struct Sum:
    const double* weight
    const double* noise
    const double* features
    Py_ssize_t steps, noise_pitch, pitch


cdef Py_ssize_t sum_some(Sum s, Py_ssize_t wanted, double* out) noexcept nogil:
    """Sum the next few features, and return how many. Fixed widths stay in registers."""
    if wanted >= 12:
        return sum_features(s, 12, out)
    if wanted >= 8:
        return sum_features(s, 8, out)
    if wanted >= 6:
        return sum_features(s, 6, out)
    if wanted >= 4:
        return sum_features(s, 4, out)
    return sum_features(s, 2, out) if wanted >= 2 else sum_features(s, 1, out)


cdef inline Py_ssize_t sum_features(Sum s, int width, double* out) noexcept nogil:
    cdef double[12] total
    cdef double factor
    cdef Py_ssize_t t
    cdef int k
    for k in range(width):
        total[k] = 0
    for t in range(s.steps):
        factor = s.weight[t * WIDTH] * s.noise[t * s.noise_pitch]
        for k in range(width):
            total[k] += factor * s.features[t * s.pitch + k]
    for k in range(width):
        out[k] = total[k]
    return width


def sums_to_go(const double[::1] x, const int64_t[::1] starts, const int64_t[::1] lengths,
               double discount, double[::1] rows_out):
    """Σ_{k≥t} discount^(k−t) x_k for each row."""
    cdef Py_ssize_t i, t
    cdef double total
    with nogil:
        for i in range(starts.shape[0]):
            total = 0
            for t in range(starts[i] + lengths[i] - 1, starts[i] - 1, -1):
                rows_out[t] = total = x[t] + discount * total


def add_optimal_terms(const double[:, :, ::1] scores, const double[:, ::1] returns,
                      double[:, ::1] terms_out):
    """Add Σ_t ψ (G − b) to (d, episodes), where b is the others' Σ ψ² G / Σ ψ² at that step.

    `scores` is (d, steps, n) and `returns` (steps, n).
    """
    cdef Py_ssize_t n = scores.shape[2], k, t, i
    cdef double* squares = allocate(n)
    cdef const double* score
    cdef const double* to_go
    cdef double* out
    cdef double total, weighted, others, baseline
    with nogil:
        for k in range(scores.shape[0]):
            for t in range(scores.shape[1]):
                score, to_go, out = &scores[k, t, 0], &returns[t, 0], &terms_out[k, 0]
                for i in range(n):
                    squares[i] = score[i] * score[i]
                total, weighted = dot(score, score, n), dot(squares, to_go, n)
                for i in range(n):
                    # Where the others have no score to speak of, this is only rounding error.
                    others = total - squares[i]
                    others = others if others > 1e-12 * total else INFINITY
                    baseline = (weighted - squares[i] * to_go[i]) / others
                    out[i] += score[i] * (to_go[i] - baseline)
    free(squares)
