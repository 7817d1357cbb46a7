"""Features, then layers with tanh between them, then a head. A linear policy has one layer.

A step's activations are the inputs of every layer in turn, and then the outputs. A layer's input
ends with a constant 1 if it has biases, so that they are its last column.
"""

from elementary cimport tanh_as_fraction
from lanes cimport LANES, lanes, less, multiply_add, rows, vectors, where
from pgcore_api cimport pg_agent
from policies.features cimport ONE_HOT, compute_features
from policies.heads cimport (
    Head, Spread, draw_numbers, log_sigma_score, precision_of, score_head, take_action,
    where_weighted)
from policies.parameters cimport Parameters, parameters_of
from policies.products cimport Matrix, Pitch, add_outer_products, multiply
from program cimport Program


cdef struct Layer:
    Py_ssize_t inputs, outputs  # the inputs count the constant
    Py_ssize_t weights  # where they begin in θ
    Py_ssize_t source, target  # where its input and output begin among the activations

cdef struct Constants:
    Program* traced_features
    Py_ssize_t inputs, seen  # any inputs beyond those seen are a mask of the outputs
    Py_ssize_t feature_kind, features, layers, bias, activations
    Py_ssize_t direct  # whether it is one product with the observation, read where that lies
    Head head
    Layer layer[1]  # `layers` of them; then σ for each output, then the features' numbers


cdef inline Spread spread_of(const Constants* c) noexcept nogil:
    return Spread(c.head.learned_sigma, <double*>(&c.layer[0] + c.layers))


cdef inline Matrix matrix(const Layer* layer, Py_ssize_t columns) noexcept nogil:
    return Matrix(layer.weights, layer.outputs, columns, layer.inputs, 1, 1)


cdef void forward(const Constants* c, const Parameters* theta, rows observation, lanes* a,
                  Py_ssize_t layers) noexcept nogil:
    """The activations up to the output of the first `layers` layers."""
    cdef const Layer* layer
    cdef Py_ssize_t k
    compute_features(c.feature_kind, spread_of(c).sigma + c.head.outputs, c.traced_features,
                     observation, c.seen, a, c.features)
    if c.bias:
        a[c.features] = 1.0
    for k in range(layers):
        layer = &c.layer[0] + k
        multiply(theta[0], matrix(layer, layer.inputs), a + layer.source, a + layer.target, False)
        if k < c.layers - 1:
            hyperbolic_tangents(a + layer.target, layer.outputs)
            a[layer.target + layer.outputs] = 1.0


cdef inline void hyperbolic_tangents(lanes* x, Py_ssize_t n) noexcept nogil:
    """In place. Division is the slowest part, so two share one."""
    cdef lanes a, b, a_over, b_over, scale
    cdef Py_ssize_t i
    for i in range(n // 2):
        tanh_as_fraction(x[2 * i], &a, &a_over)
        tanh_as_fraction(x[2 * i + 1], &b, &b_over)
        scale = 1.0 / (a_over * b_over)
        x[2 * i], x[2 * i + 1] = (a * b_over) * scale, (b * a_over) * scale
    if n % 2:
        tanh_as_fraction(x[n - 1], &a, &a_over)
        x[n - 1] = a / a_over


cdef api int act(void* constants, pg_agent* agent) except -1 nogil:
    cdef const Constants* c = <Constants*>constants
    cdef lanes* a
    cdef lanes* outputs
    cdef Py_ssize_t v
    cdef Parameters theta
    draw_numbers(c.head, agent)
    if c.direct:
        act_directly(c.head, spread_of(c).sigma, c.inputs, agent[0])
        return 0
    for v in range(vectors(agent.count)):
        a = <lanes*>agent.trace + v * c.activations if agent.trace else <lanes*>agent.scratch
        theta = parameters_of(agent, v)
        forward(c, &theta, rows(agent.observation, agent.stride, v), a, c.layers)
        outputs = a + c.activations - c.head.outputs
        forbid(rows(agent.observation, agent.stride, v) + c.seen, c.inputs - c.seen, outputs)
        take_action(c.head, spread_of(c).sigma, agent, v, outputs)
    return 0


cdef inline void forbid(rows mask, Py_ssize_t n, lanes* logits) noexcept nogil:
    """Not −∞, so that a mask that allows nothing leaves all actions alike."""
    cdef Py_ssize_t j
    for j in range(n):
        logits[j] = where(less(mask[j], 0.5), -1e30, logits[j])


cdef inline void act_directly(Head head, const double* sigmas, Py_ssize_t inputs,
                              pg_agent agent) noexcept nogil:
    """The structs are copies, so that the compiler need not read them again after each store."""
    cdef Matrix w = Matrix(0, head.outputs, inputs, inputs, 1, agent.stride // LANES)
    cdef lanes* outputs = <lanes*>agent.scratch
    cdef Py_ssize_t v
    for v in range(vectors(agent.count)):
        multiply(parameters_of(&agent, v), w, <lanes*>agent.observation + v, outputs, False)
        take_action(head, sigmas, &agent, v, outputs)


cdef api void score(void* constants, const pg_agent* agent, Py_ssize_t steps, const double* weight,
                    double* sum_out) noexcept nogil:
    """Back-propagate each step, then add up each layer's outer products over all the steps."""
    cdef const Constants* c = <Constants*>constants
    cdef Pitch pitch = Pitch(c.activations, c.activations, 1)
    cdef Py_ssize_t row_step = agent.stride // LANES, v, t, k
    cdef lanes* delta = <lanes*>agent.scratch
    cdef lanes* a = delta + steps * c.activations
    cdef const Layer* layer
    cdef Parameters theta
    cdef rows observation, weights, sums

    for v in range(vectors(agent.count)):
        theta, observation = parameters_of(agent, v), rows(agent.observation, agent.stride, v)
        weights, sums = rows(weight, agent.stride, v), rows(sum_out, agent.stride, v)
        score_head(c.head, spread_of(c).sigma, agent, v, steps, weights, sums,
                   delta + c.activations - c.head.outputs, pitch.a)
        if c.direct:
            add_outer_products(delta + c.inputs, c.head.outputs, &observation[0], c.inputs, steps,
                               Pitch(pitch.a, c.inputs * row_step, row_step), sums)
            continue
        if agent.trace:
            a = <lanes*>agent.trace + v * c.activations
            pitch.b = c.activations * agent.stride // LANES
        for t in range(steps):
            if not agent.trace:
                forward(c, &theta, observation + t * c.inputs, a + t * pitch.b, c.layers - 1)
            backward(c, theta, a + t * pitch.b, delta + t * pitch.a)
            if c.feature_kind >= ONE_HOT:  # zeros may lie outside their domain
                clear_unweighted(weights[t], a + t * pitch.b, c.activations)
                clear_unweighted(weights[t], delta + t * pitch.a, c.activations)
        for k in range(c.layers):
            layer = &c.layer[0] + k
            add_outer_products(delta + layer.target, layer.outputs, a + layer.source, layer.inputs,
                               steps, pitch, sums + layer.weights)


cdef inline void clear_unweighted(lanes weight, lanes* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] = where_weighted(weight, x[i])


cdef inline void backward(const Constants* c, Parameters theta, const lanes* a,
                          lanes* delta) noexcept nogil:
    cdef const Layer* layer
    cdef Py_ssize_t k
    for k in range(c.layers - 1, 0, -1):
        layer = &c.layer[0] + k
        multiply(theta, Matrix(layer.weights, layer.inputs - 1, layer.outputs, 1, layer.inputs, 1),
                 delta + layer.target, delta + layer.source, False)
        through_tanh(a + layer.source, delta + layer.source, layer.inputs - 1)


cdef inline void through_tanh(const lanes* a, lanes* delta, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        delta[i] = delta[i] * (1.0 - a[i] * a[i])


cdef api void slope(void* constants, const pg_agent* agent, const double* direction,
                    double* out) noexcept nogil:
    """Carry the change of θ forward through the layers, and meet the noise at the head."""
    cdef const Constants* c = <Constants*>constants
    cdef lanes* a = <lanes*>agent.scratch
    cdef lanes* change = a + c.activations
    cdef lanes total, precision
    cdef const Layer* layer
    cdef Py_ssize_t v, k, j
    cdef Parameters theta
    cdef rows noise

    for v in range(vectors(agent.count)):
        theta, noise, total = parameters_of(agent, v), rows(agent.noise, agent.stride, v), 0.0
        forward(c, &theta, rows(agent.observation, agent.stride, v), a, c.layers - 1)
        for k in range(c.layers):
            layer = &c.layer[0] + k
            multiply(Parameters(direction, True, 0, 0), matrix(layer, layer.inputs),
                     a + layer.source, change + layer.target, False)
            if k > 0:
                through_tanh(a + layer.source, change + layer.source, layer.inputs - 1)
                multiply(theta, matrix(layer, layer.inputs - 1), change + layer.source,
                         change + layer.target, True)
        for j in range(c.head.outputs):
            precision = precision_of(spread_of(c), theta, j)
            total = total + noise[j] * precision * change[c.activations - c.head.outputs + j]
            if c.head.learned_sigma >= 0:
                total = multiply_add(direction[c.head.learned_sigma + j],
                                     log_sigma_score(noise[j], precision), total)
        rows(out, 0, v)[0] = total
