# One xoshiro256+ generator per rollout. Its numbers depend on the key, the purpose and the
# rollout's index alone: not on the vector width, the block or the thread.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from elementary cimport logarithm, sin_cos_pi
from lanes cimport from_bits, lane_bits, lanes, root, rotate_left, rows, to_bits, vectors
from pgcore_api cimport pg_random
from splitmix cimport golden, scramble


cdef enum Purpose:
    FOR_ENVIRONMENT = 1
    FOR_ACTIONS = 2
    FOR_PARAMETERS = 3

cdef enum:
    SPARE = 4  # after the generator's four words, the unused normal of the last pair
    STREAM_ROWS = 5

cdef struct Streams:
    pg_random random  # first, so that a pointer to it is a pointer to the streams
    double* state
    Py_ssize_t count, stride
    bint has_spare


cdef inline void open_streams(Streams* streams, Py_ssize_t count, Py_ssize_t stride) noexcept nogil:
    streams.random.normal, streams.random.uniform = draw_normal, draw_uniform
    streams.count, streams.stride, streams.has_spare = count, stride, False


cdef inline void seed(Streams* streams, Py_ssize_t slot, Py_ssize_t size, uint64_t key,
                      Purpose purpose, uint64_t rollout, bint paired) noexcept nogil:
    """Give `size` slots four consecutive outputs of SplitMix64 each, as xoshiro's authors advise.

    If `paired`, rollouts 2k and 2k + 1 get the same.
    """
    cdef uint64_t origin = scramble(scramble(key) + <uint64_t>purpose * golden())
    cdef uint64_t* words
    cdef Py_ssize_t word, i
    for word in range(4):
        words = <uint64_t*>streams.state + word * streams.stride + slot
        for i in range(size):
            words[i] = scramble(origin + (4 * ((rollout + i) >> paired) + word) * golden())


cdef inline void next_bits(rows state, lane_bits* out, int n) noexcept nogil:
    """The next n outputs."""
    cdef lane_bits a = to_bits(state[0]), b = to_bits(state[1])
    cdef lane_bits c = to_bits(state[2]), d = to_bits(state[3])
    cdef int i
    for i in range(n):
        out[i] = a + d
        a, b, c, d = a ^ b ^ d, a ^ b ^ c, a ^ c ^ (b << 17), rotate_left(b ^ d, 45)
    state[0], state[1], state[2], state[3] = from_bits(a), from_bits(b), from_bits(c), from_bits(d)


cdef inline lanes one_to_two(lane_bits bits) noexcept nogil:
    """Uniform in [1, 2), from the upper 52 bits."""
    return from_bits((bits >> 12) | to_bits(1.0))


cdef inline void draw_normal(pg_random* random, double* out, Py_ssize_t n) noexcept nogil:
    cdef Streams* streams = <Streams*>random
    cdef double* spare = streams.state + SPARE * streams.stride
    if n > 0 and streams.has_spare:
        memcpy(out, spare, vectors(streams.count) * sizeof(lanes))
        out, n, streams.has_spare = out + streams.stride, n - 1, False
    while n > 0:
        streams.has_spare = n == 1
        box_muller(streams, out, spare if n == 1 else out + streams.stride)
        out, n = out + 2 * streams.stride, n - 2


cdef inline void box_muller(const Streams* streams, double* first, double* second) noexcept nogil:
    """Fill two rows. Separate passes let the slow roots of several vectors overlap."""
    cdef Py_ssize_t count = vectors(streams.count), stride = streams.stride, v
    cdef const double* state = streams.state
    cdef lanes* a = <lanes*>first
    cdef lanes* b = <lanes*>second
    cdef double below_one = 1 - 2.0 ** -53  # keeps the uniform strictly inside (0, 1)
    cdef lanes radius, sine, cosine
    cdef lane_bits bits[2]
    for v in range(count):
        next_bits(rows(state, stride, v), bits, 2)
        a[v], b[v] = -2.0 * logarithm(one_to_two(bits[0]) - below_one), from_bits(bits[1])
    for v in range(count):
        # An angle on half the circle needs no reduction, and a random sign supplies the rest.
        bits[1], radius = to_bits(b[v]), root(a[v])
        sin_cos_pi(one_to_two(bits[1]) - 1.5, &sine, &cosine)
        a[v], b[v] = radius * sine, radius * from_bits(to_bits(cosine) ^ ((bits[1] >> 11) << 63))


cdef inline void draw_uniform(pg_random* random, double* out, Py_ssize_t n) noexcept nogil:
    cdef Streams* streams = <Streams*>random
    cdef Py_ssize_t v, i
    cdef rows state, uniform
    cdef lane_bits bits
    for v in range(vectors(streams.count)):
        state, uniform = rows(streams.state, streams.stride, v), rows(out, streams.stride, v)
        for i in range(n):
            next_bits(state, &bits, 1)
            uniform[i] = one_to_two(bits) - 1.0
