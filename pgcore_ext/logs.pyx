"""Credit for stored episodes, which form one group and lie episode by episode in memory.

Steps are rows of flat arrays. Episode i takes `lengths[i]` rows from `starts[i]` on.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memset

from credit cimport (
    REWARD_TO_GO, Credit, begin_credit, next_discount, others_factor, subtract_baseline, sum_to_go)
from lanes cimport allocate, dot, release

import numpy as np


@cython.final
cdef class Log:
    """Episodes must be sorted, the longest first."""

    cdef const double[::1] rewards
    cdef const int64_t[::1] starts, lengths
    cdef Py_ssize_t n, longest
    cdef double* discounts
    cdef double* mean_reward
    cdef double* mean_to_go
    cdef double* totals
    cdef readonly object returns
    cdef readonly bint finite

    def __cinit__(self, rewards, starts, lengths, double discount):
        self.rewards, self.starts, self.lengths = rewards, starts, lengths
        self.n, self.longest = self.starts.shape[0], self.lengths[0]
        self.returns, self.discounts = np.empty(self.n), allocate(3 * self.longest + 1)
        self.mean_reward = self.discounts + self.longest
        self.mean_to_go = self.mean_reward + self.longest
        cdef double[::1] returns = self.returns
        self.totals = &returns[0]
        with nogil:
            self.survey(discount)

    def __dealloc__(self):
        release(self.discounts)

    cdef void survey(self, double discount) noexcept nogil:
        """Each return, and the mean G_t, which is the G_t of the mean rewards."""
        cdef Py_ssize_t live = 0, i, t, length
        cdef const double* origin = &self.rewards[self.starts[0]]
        cdef const double* reward
        cdef double* mean = self.mean_reward
        cdef double poison = 0, factor = 1, share = 1.0 / self.n
        for t in range(self.longest):
            self.discounts[t], factor = factor, next_discount(factor, discount)
        memset(mean, 0, self.longest * sizeof(double))
        for i in range(self.n):
            reward, length = &self.rewards[self.starts[i]], self.lengths[i]
            for t in range(length):  # so that equal rewards give exactly their own mean
                mean[t] += reward[t] - origin[t]
            self.totals[i] = dot(self.discounts, reward, length)
            poison += 0 * self.totals[i]
        self.finite = poison == 0
        for t in range(self.longest - 1, -1, -1):
            while live < self.n and self.lengths[live] > t:
                live += 1
            mean[t] = origin[t] + (mean[t] - (self.n - live) * origin[t]) * share
            self.mean_to_go[t] = self.discounts[t] * mean[t]
        self.mean_to_go[self.longest] = 0
        sum_to_go(self.mean_to_go, self.longest, 1, 1, 0)

    def weights(self, int credit, bint baseline, double[::1] weights_out):
        """w_t for each row."""
        cdef double* constant = self.begin(<Credit>credit, baseline)
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.n):
                self.weigh(<Credit>credit, baseline, i, constant[i], &weights_out[self.starts[i]])
        release(constant)

    def linear_terms(self, int credit, bint baseline, const double[::1] weights,
                     const double[:, ::1] features, bint by_step, const double[:, :] noise,
                     const double[::1] precisions, Py_ssize_t first, double[:, :] terms_out):
        """Σ_t w_t (ε_t / σ²) ⊗ Φ_t for episodes from `first` on, (d, episodes).

        w_t is from `weights`, or if that is None from the credit. Reading logs is bound by memory,
        so this runs along the rows instead of making lanes.
        """
        cdef Py_ssize_t size = features.shape[1], i, j, k, t
        cdef bint given = weights is not None
        cdef Sum s
        cdef double[12] total
        cdef double* constant = self.begin(<Credit>credit, baseline)
        s.weight, s.pitch = constant + self.n, size
        s.noise_pitch = noise.strides[0] // <Py_ssize_t>sizeof(double)
        with nogil:
            for i in range(first, first + terms_out.shape[1]):
                if given:
                    s.weight = &weights[self.starts[i]]
                else:
                    self.weigh(<Credit>credit, baseline, i, constant[i], constant + self.n)
                for j in range(noise.shape[1]):
                    s.noise, s.steps, k = &noise[self.starts[i], j], self.lengths[i], 0
                    while k < size:
                        s.features = &features[0 if by_step else self.starts[i], k]
                        for t in range(sum_some(s, size - k, total)):
                            terms_out[j * size + k, i - first] = precisions[j] * total[t]
                            k += 1
        release(constant)

    cdef double* begin(self, Credit credit, bint baseline) except NULL:
        """Each episode's weight if that is constant, followed by room for one episode's steps."""
        cdef double* constant = allocate(self.n + self.longest)
        begin_credit(credit, constant, self.totals, self.n, self.n if baseline else 1)
        return constant

    cdef void weigh(self, Credit credit, bint baseline, Py_ssize_t episode, double constant,
                    double* out) noexcept nogil:
        cdef Py_ssize_t length = self.lengths[episode], t
        cdef const double* reward = &self.rewards[self.starts[episode]]
        cdef const double* discounts = self.discounts
        cdef const double* mean = self.mean_reward
        cdef double centred = baseline and self.n > 1
        cdef double scale = others_factor(self.n) if centred else 1
        if credit != REWARD_TO_GO:
            for t in range(length):
                out[t] = constant
            return
        for t in range(length):
            out[t] = (scale * discounts[t]) * (reward[t] - centred * mean[t])
        sum_to_go(out, length, 1, 1, -centred * scale * self.mean_to_go[length])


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
        factor = s.weight[t] * s.noise[t * s.noise_pitch]
        for k in range(width):
            total[k] += factor * s.features[t * s.pitch + k]
    for k in range(width):
        out[k] = total[k]
    return width


def sum_to_go_in_place(double[::1] x, const int64_t[::1] lengths, double discount):
    """Σ_{k≥t} discount^(k−t) x_k, within episodes that lie one after another."""
    cdef Py_ssize_t start = 0, i
    with nogil:
        for i in range(lengths.shape[0]):
            sum_to_go(&x[start], lengths[i], 1, discount, 0)
            start += lengths[i]


def subtract_others_mean(double[::1] x):
    """In place. One number alone stays as it is."""
    subtract_baseline(&x[0], x.shape[0], x.shape[0])


def add_optimal_terms(const double[:, :, ::1] scores, const int64_t[:, ::1] rows,
                      const double[::1] returns, const double[::1] less_mean,
                      double[:, ::1] terms_out):
    """Add Σ_t ψ (G − b) to (d, episodes), where b is the others' Σ ψ² G / Σ ψ² at that step.

    `scores` is (d, steps, n), and `rows` (steps, n) finds G in `returns`. Where the others have no
    score, `less_mean` stands for G − b.
    """
    cdef Py_ssize_t steps = scores.shape[1], n = scores.shape[2], alone, k, t, i
    cdef double* squares = allocate((1 + steps) * n)
    cdef double* to_gos = squares + n
    cdef const double* score
    cdef const double* to_go
    cdef double* out
    cdef double total, weighted, others, rounding, baseline
    with nogil:
        for t in range(steps):
            for i in range(n):  # measured from the first episode, equal returns leave exactly zero
                to_gos[t * n + i] = returns[rows[t, i]] - returns[rows[t, 0]]
        for k in range(scores.shape[0]):
            for t in range(steps):
                score, out = &scores[k, t, 0], &terms_out[k, 0]
                to_go = to_gos + t * n
                for i in range(n):
                    squares[i] = score[i] * score[i]
                total, weighted, alone = dot(score, score, n), dot(squares, to_go, n), 0
                rounding = 1e-12 * total
                for i in range(n):
                    others = total - squares[i]
                    alone += others <= rounding
                    others = INFINITY if others <= rounding else others
                    baseline = (weighted - squares[i] * to_go[i]) / others
                    out[i] += score[i] * (to_go[i] - baseline)
                for i in range(n if alone else 0):  # apart, so that the loop above vectorises
                    if total - squares[i] <= rounding:
                        out[i] += score[i] * (less_mean[rows[t, i]] - to_go[i])
    release(squares)
