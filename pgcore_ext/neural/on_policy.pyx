"""Epochs of minibatches over one batch: PPO's clipped objective, and regression."""

from libc.math cimport exp as exponential, log as logarithm, pi
from libc.stdint cimport uint64_t

from interrupts cimport Watch, watch
from neural.floats cimport exp, forbid, gather, is_choice, log, softmax, within
from splitmix cimport next_splitmix

include "network.pxi"


cdef struct Passes:
    Py_ssize_t epochs, minibatch
    Adam adam
    uint64_t key


cdef class Loss:
    """The mean over samples of some function of a network's outputs."""

    cdef Network network
    cdef const float[:, ::1] inputs, table  # a row for each sample
    cdef Memory memory
    cdef floats* known  # a block of the table
    cdef floats* shares  # each sample's in the mean; 0 for the padding

    def __init__(self, Network network, inputs, table):
        self.network, self.inputs, self.table = network, inputs, table
        if inputs.shape != (len(table), network.layers[0].inputs - 1):
            raise ValueError("the inputs do not fit the network or the table.")
        self.memory = Memory((table.shape[1] + 1) * BLOCK)
        self.shares, self.known = self.memory.start, self.memory.start + row_step()

    cdef void differentiate(self) noexcept nogil:
        """Fill the network's `output_deltas`."""

    cdef int minimise(self, Passes passes) except -1:
        cdef Py_ssize_t n = self.inputs.shape[0], first, size, block, start, _
        cdef Py_ssize_t[::1] order = np.arange(n + BLOCK) % n
        cdef Watch watching = Watch(0, 0)
        with nogil:
            for _ in range(passes.epochs):
                shuffle(&order[0], n, &passes.key)
                first = 0
                while first < n:
                    # The last takes the remainder, since a few samples alone would be all noise.
                    size = passes.minibatch if first + 2 * passes.minibatch <= n else n - first
                    for block in range(blocks_for(size)):
                        start = block * BLOCK
                        watch(&watching, 10 * self.network.size)
                        self.add_gradient(&order[first + start], size - start, 1.0 / size)
                    self.network.descend(passes.adam)
                    first += size
        return 0

    cdef void add_gradient(self, const Py_ssize_t* samples, Py_ssize_t count,
                           float share) noexcept nogil:
        cdef Py_ssize_t inputs = self.inputs.shape[1], known = self.table.shape[1], b
        for b in range(BLOCK):
            (<float*>self.shares)[b] = share if b < count else 0
        gather(&self.inputs[0, 0], inputs, samples, inputs, self.network.inputs)
        gather(&self.table[0, 0], known, samples, known, self.known)
        self.network.forward()
        self.differentiate()
        self.network.backward(True)


@cython.final
cdef class SquaredError(Loss):
    cdef void differentiate(self) noexcept nogil:
        cdef Py_ssize_t v
        for v in range(row_step()):
            self.network.output_deltas[v] = (
                self.shares[v] * (self.network.outputs[v] - self.known[v]))


cdef enum:
    ADVANTAGE  # the columns of the table; a mask may follow a discrete action
    OLD_LOG_PROBABILITY
    ACTION


@cython.final
cdef class Clipped(Loss):
    """−min(ρ A, clip(ρ) A) − `entropy` H, where ρ is how much likelier the action has become."""

    cdef const float[::1] log_sigmas  # at extra parameters of 0; none for a softmax
    cdef float clip, entropy
    cdef double divergence, clipped  # summed over the minibatches

    cdef void differentiate(self) noexcept nogil:
        cdef Py_ssize_t n = self.network.layers.back().outputs, v
        if self.table.shape[1] > ACTION + n and n > 1:
            forbid(self.network.outputs, self.known + (ACTION + 1) * row_step(), n)
        for v in range(row_step()):
            if self.log_sigmas.shape[0]:
                self.through_gaussian(n, v)
            else:
                self.through_softmax(n, v)

    cdef floats pull(self, floats log_probability, Py_ssize_t v) noexcept nogil:
        """The loss's derivative by the log-probability."""
        cdef floats advantage = self.known[ADVANTAGE * row_step() + v], share = self.shares[v]
        cdef floats old = self.known[OLD_LOG_PROBABILITY * row_step() + v]
        cdef floats change = within(log_probability - old, -20, 20), ratio = exp(change)
        cdef floats limited = within(ratio, 1 - self.clip, 1 + self.clip)
        cdef floats held = select(below(limited * advantage, ratio * advantage), share, zero())
        self.divergence += total_of(share * (ratio - 1.0 - change))  # Schulman's estimator
        self.clipped += total_of(held)
        return (held - share) * ratio * advantage

    cdef void through_gaussian(self, Py_ssize_t n, Py_ssize_t v) noexcept nogil:
        cdef const floats* means = self.network.outputs + v
        cdef const floats* actions = self.known + ACTION * row_step() + v
        cdef floats* deltas = self.network.output_deltas + v
        cdef floats* distances = self.network.outputs + v  # in σ; they replace the means
        cdef floats log_probability = every(-0.5 * n * logarithm(2 * pi)), pull, z
        cdef float log_sigma, inverse
        cdef Py_ssize_t j, at
        for j in range(n):
            at, log_sigma = j * row_step(), self.log_sigmas[j]
            log_sigma += self.network.extra(WEIGHTS)[j] if self.network.extras else 0
            inverse = exponential(-log_sigma)
            z = inverse * (actions[at] - means[at])
            log_probability = log_probability - 0.5 * z * z - log_sigma
            distances[at], deltas[at] = z, inverse * z
        pull = self.pull(log_probability, v)
        for j in range(n):
            z = distances[j * row_step()]
            deltas[j * row_step()] = pull * deltas[j * row_step()]
            if self.network.extras:
                self.network.extra(GRADIENT)[j] += total_of(
                    pull * (z * z - 1.0) - self.entropy * self.shares[v])

    cdef void through_softmax(self, Py_ssize_t n, Py_ssize_t v) noexcept nogil:
        cdef floats* chances = self.network.outputs + v
        cdef floats action = self.known[ACTION * row_step() + v]
        cdef floats chance = zero(), entropy = zero(), pull, p
        cdef Py_ssize_t j
        softmax(chances, n)
        for j in range(n):
            p = chances[j * row_step()]
            chance, entropy = chance + is_choice(action, j) * p, entropy - p * log(p)
        pull = self.pull(log(chance), v)
        for j in range(n):
            p = chances[j * row_step()]
            self.network.output_deltas[j * row_step() + v] = (
                pull * (is_choice(action, j) - p)
                + self.entropy * self.shares[v] * p * (log(p) + entropy))


cdef inline Py_ssize_t blocks_for(Py_ssize_t samples) noexcept nogil:
    return (samples + BLOCK - 1) // BLOCK


cdef void shuffle(Py_ssize_t* order, Py_ssize_t n, uint64_t* random) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(n - 1, 0, -1):
        j = (next_splitmix(random) >> 32) * (i + 1) >> 32
        order[i], order[j] = order[j], order[i]


def predict(Network network, const float[:, ::1] inputs):
    """The first output for each row."""
    cdef Py_ssize_t n = inputs.shape[0], width = network.layers[0].inputs - 1, block, b
    if inputs.shape[1] != width:
        raise ValueError("the inputs do not fit the network.")
    values = np.empty(n, np.float32)
    cdef float[::1] out = values
    cdef Py_ssize_t samples[BLOCK]
    cdef Watch watching = Watch(0, 0)
    with nogil:
        for block in range(blocks_for(n)):
            watch(&watching, 4 * network.size)
            for b in range(BLOCK):
                samples[b] = min(block * BLOCK + b, n - 1)
            gather(&inputs[0, 0], width, samples, width, network.inputs)
            network.forward()
            for b in range(BLOCK):
                out[samples[b]] = (<float*>network.outputs)[b]
    return values


def regress(Network network, inputs, targets, Passes passes):
    """Train it towards `targets` (n, 1)."""
    SquaredError(network, inputs, targets).minimise(passes)


def ascend(Network network, inputs, table, log_sigmas, float clip, float entropy, Passes passes):
    """Train a policy. Returns the mean KL divergence on the way, and the share that was clipped."""
    cdef Clipped loss = Clipped(network, inputs, table)
    cdef Py_ssize_t before = network.steps
    loss.log_sigmas, loss.clip, loss.entropy = log_sigmas, clip, entropy
    loss.minimise(passes)
    return loss.divergence / (network.steps - before), loss.clipped / (network.steps - before)
