# A dense network in training: forward, backward and Adam, on a block of samples at a time.

cimport cython
from libc.math cimport sqrt
from libc.string cimport memset
from libcpp.vector cimport vector

from lanes cimport allocate, release
from neural.floats cimport (
    BLOCK, WIDTH, below, every, floats, fused, highest, hyperbolic_tangent, magnitude, row_step,
    select, square_root, total_of, transpose, whole_vectors, zero)
from neural.products cimport Product, multiply

import numpy as np


cdef struct Layer:
    Py_ssize_t inputs, outputs  # the inputs end with a constant, whose weights are the biases
    Py_ssize_t pitch  # its weights are [input][output], padded to whole vectors
    Py_ssize_t weights  # where those begin
    Py_ssize_t source, target  # the rows at which its inputs and outputs begin

cdef struct Adam:
    double rate, epsilon, weight_decay
    double longest  # a gradient is shortened to this norm, unless that is 0

cdef enum Plane:
    WEIGHTS
    MEANS
    SQUARES
    GRADIENT


@cython.final
cdef class Memory:
    """Aligned floats, which start as zeros."""

    cdef floats* start

    def __cinit__(self, Py_ssize_t size):
        self.start = <floats*>memset(allocate(size // 2 + 1), 0, size * sizeof(float))

    def __dealloc__(self):
        release(self.start)


@cython.final
cdef class Network:
    """A copy of `numbers`, whose rows are the weights and, if given, Adam's means and squares.

    Each row is laid out as a policy's θ: every layer's (outputs, inputs + bias) in turn, and then
    any extra parameters. Hidden layers have tanh, or if `normalised` an RMS norm and a rectifier.
    """

    cdef vector[Layer] layers
    cdef bint bias, normalised
    cdef Py_ssize_t n_parameters, size, extras, planes
    cdef readonly Py_ssize_t steps  # that Adam has taken
    cdef list owned
    cdef float* numbers  # [plane][size]
    cdef floats* activations
    cdef floats* deltas  # the loss's derivatives by them
    cdef floats* sums  # what a normalised layer was before its norm
    cdef floats* scales  # and by what that multiplied it
    cdef floats* transposed
    cdef floats* inputs
    cdef floats* outputs
    cdef floats* output_deltas

    def __cinit__(self, shape, const float[:, ::1] numbers, Py_ssize_t steps=0):
        widths, self.bias, self.normalised, self.extras = shape
        if numbers.shape[1] != shape.n_parameters or numbers.shape[0] > GRADIENT:
            raise ValueError("a network's numbers do not fit its shape.")
        self.planes, self.n_parameters = numbers.shape[0], numbers.shape[1]
        self.steps, self.owned = steps, []
        cdef Py_ssize_t n_rows = 0, target, v
        cdef Layer layer
        for inputs, outputs in zip(widths[:len(widths) - 1], widths[1:]):
            target = n_rows + whole_vectors(inputs + 1)
            layer = Layer(inputs + 1, outputs, whole_vectors(outputs), self.size, n_rows, target)
            self.layers.push_back(layer)
            self.size, n_rows = self.size + layer.inputs * layer.pitch, target
        self.size += whole_vectors(self.extras)
        n_rows += layer.pitch

        self.numbers = <float*>self.own((GRADIENT + 1) * self.size)
        self.activations, self.deltas = self.own(n_rows * BLOCK), self.own(n_rows * BLOCK)
        self.sums, self.scales = self.own(n_rows * BLOCK), self.own(len(widths) * BLOCK)
        self.transposed = self.own(whole_vectors(max(widths[1:])) * BLOCK)
        self.inputs = self.activations
        self.outputs = self.activations + layer.target * row_step()
        self.output_deltas = self.deltas + layer.target * row_step()
        for layer in self.layers:
            for v in range(row_step()):
                self.inputs[(layer.source + layer.inputs - 1) * row_step() + v] = every(self.bias)
        self.exchange(<float*>&numbers[0, 0], False)

    cdef floats* own(self, Py_ssize_t size) except NULL:
        cdef Memory memory = Memory(size)
        self.owned.append(memory)
        return memory.start

    def packed(self):
        """In the form that it was given."""
        numbers = np.empty((self.planes, self.n_parameters), np.float32)
        cdef float[:, ::1] view = numbers
        self.exchange(&view[0, 0], True)
        return numbers

    cdef void exchange(self, float* outside, bint out) noexcept nogil:
        cdef Py_ssize_t p, o, i
        cdef Layer layer
        cdef float* theirs
        for p in range(self.planes):
            theirs = outside + p * self.n_parameters
            for layer in self.layers:
                for o in range(layer.outputs):
                    for i in range(layer.inputs - 1 + self.bias):
                        copy(theirs, self.plane(p) + layer.weights + i * layer.pitch + o, out)
                        theirs += 1
            for i in range(self.extras):
                copy(theirs + i, self.extra(p) + i, out)

    cdef inline float* plane(self, Py_ssize_t p) noexcept nogil:
        return self.numbers + p * self.size

    cdef inline float* extra(self, Py_ssize_t p) noexcept nogil:
        return self.plane(p + 1) - whole_vectors(self.extras)

    cdef void forward(self) noexcept nogil:
        """From `inputs` to `outputs`."""
        cdef size_t k
        cdef Layer layer
        cdef floats* target
        cdef floats* sums
        cdef bint hidden
        for k in range(self.layers.size()):
            layer, hidden = self.layers[k], k + 1 < self.layers.size()
            target = self.activations + layer.target * row_step()
            sums = self.sums + layer.target * row_step() if hidden and self.normalised else target
            multiply(Product(
                layer.outputs, row_step(), layer.inputs, self.plane(WEIGHTS) + layer.weights, 1,
                layer.pitch, self.activations + layer.source * row_step(), sums, False))
            if hidden and self.normalised:
                rectify(sums, layer.outputs, self.scales + k * row_step(), target)
            elif hidden:
                squash(target, layer.outputs)

    cdef void backward(self, bint learn, Py_ssize_t last_inputs=0) noexcept nogil:
        """From `output_deltas` to the deltas of the `last_inputs`, and if `learn` the gradient."""
        cdef Py_ssize_t k, first, at
        cdef Layer layer
        for k in range(<Py_ssize_t>self.layers.size() - 1, -1, -1):
            layer = self.layers[k]
            if learn:
                self.add_gradient(layer)
            first, at = 0 if k else layer.inputs - 1 - last_inputs, layer.source * row_step()
            multiply(Product(
                layer.inputs - 1 - first, row_step(), layer.outputs,
                self.plane(WEIGHTS) + layer.weights + first * layer.pitch, layer.pitch, 1,
                self.deltas + layer.target * row_step(), self.deltas + at + first * row_step(),
                False))
            if k and self.normalised:
                through_rectifier(self.sums + at, self.activations + at, layer.inputs - 1,
                                  self.scales + (k - 1) * row_step(), self.deltas + at)
            elif k:
                through_squash(self.activations + at, layer.inputs - 1, self.deltas + at)

    cdef void add_gradient(self, Layer layer) noexcept nogil:
        cdef Py_ssize_t n = layer.pitch // WIDTH, o, v
        for o in range(n):
            for v in range(row_step()):
                transpose(self.deltas + (layer.target + o * WIDTH) * row_step() + v, row_step(),
                          self.transposed + v * WIDTH * n + o, n)
        multiply(Product(
            layer.inputs, n, BLOCK, <float*>self.activations + layer.source * BLOCK, BLOCK, 1,
            self.transposed, <floats*>(self.plane(GRADIENT) + layer.weights), True))

    cdef void descend(self, Adam adam) noexcept nogil:
        """One step of Adam (Kingma and Ba, 2015) against the gradient, which is then cleared."""
        cdef floats* weights = <floats*>self.plane(WEIGHTS)
        cdef floats* means = <floats*>self.plane(MEANS)
        cdef floats* squares = <floats*>self.plane(SQUARES)
        cdef floats* gradient = <floats*>self.plane(GRADIENT)
        cdef double mean_decay = 0.9, square_decay = 0.999
        self.steps += 1
        cdef float unbiasing = sqrt(1 - square_decay ** <double>self.steps)
        cdef float rate = adam.rate * unbiasing / (1 - mean_decay ** <double>self.steps)
        cdef float epsilon = adam.epsilon * unbiasing, kept = 1 - adam.rate * adam.weight_decay
        cdef float new_in_mean = 1 - mean_decay, new_in_square = 1 - square_decay
        cdef float share = min(1.0, adam.longest / self.gradient_norm()) if adam.longest else 1
        cdef floats g, mean, square
        cdef floats tiny = every(1e-30)  # the moments of a dead unit would become slow subnormals
        cdef Py_ssize_t i
        for i in range(self.size // WIDTH):
            g = share * gradient[i]
            mean = means[i] + new_in_mean * (g - means[i])
            square = highest(tiny, squares[i] + new_in_square * (g * g - squares[i]))
            means[i] = select(below(magnitude(mean), tiny), zero(), mean)
            squares[i], gradient[i] = square, zero()
            weights[i] = kept * weights[i] - rate * mean / (square_root(square) + epsilon)

    cdef float gradient_norm(self) noexcept nogil:
        cdef const floats* gradient = <floats*>self.plane(GRADIENT)
        cdef floats total = zero()
        cdef Py_ssize_t i
        for i in range(self.size // WIDTH):
            total = fused(gradient[i], gradient[i], total)
        return sqrt(total_of(total))

    cdef void follow(self, Network leader, float share) noexcept nogil:
        """Move that share of the way to the weights of a network of the same shape."""
        cdef floats* own = <floats*>self.numbers
        cdef const floats* theirs = <floats*>leader.numbers
        cdef Py_ssize_t i
        for i in range(self.size // WIDTH):
            own[i] = own[i] + share * (theirs[i] - own[i])


cdef inline void copy(float* theirs, float* ours, bint out) noexcept nogil:
    if out:
        theirs[0] = ours[0]
    else:
        ours[0] = theirs[0]


cdef inline void squash(floats* x, Py_ssize_t units) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(units * row_step()):
        x[i] = hyperbolic_tangent(x[i])


cdef inline void through_squash(const floats* y, Py_ssize_t units, floats* delta) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(units * row_step()):
        delta[i] = delta[i] * (1.0 - y[i] * y[i])


cdef inline void rectify(const floats* z, Py_ssize_t units, floats* scales,
                         floats* y) noexcept nogil:
    """y = max(0, z / rms z), the norm of Zhang and Sennrich (2019) without its gains."""
    cdef floats totals[16]
    cdef Py_ssize_t i, v
    for v in range(row_step()):
        totals[v] = zero()
    for i in range(units):
        for v in range(row_step()):
            totals[v] = fused(z[i * row_step() + v], z[i * row_step() + v], totals[v])
    for v in range(row_step()):
        totals[v] = every(1) / square_root(totals[v] / <float>units + 1e-6)
        scales[v] = totals[v]
    for i in range(units):
        for v in range(row_step()):
            y[i * row_step() + v] = highest(zero(), z[i * row_step() + v] * totals[v])


cdef inline void through_rectifier(const floats* z, const floats* y, Py_ssize_t units,
                                   const floats* scales, floats* delta) noexcept nogil:
    cdef floats along[16]  # the part of the delta that would only change the norm
    cdef floats passed
    cdef Py_ssize_t i, v, at
    for v in range(row_step()):
        along[v] = zero()
    for i in range(units):
        for v in range(row_step()):
            along[v] = fused(delta[i * row_step() + v], y[i * row_step() + v], along[v])
    for v in range(row_step()):
        along[v] = along[v] * scales[v] / <float>units
    for i in range(units):
        for v in range(row_step()):
            at = i * row_step() + v
            passed = select(below(zero(), y[at]), delta[at], zero())
            delta[at] = scales[v] * (passed - z[at] * along[v])
