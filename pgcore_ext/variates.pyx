"""NumPy's own samplers, for distributions that need an unknown count of random numbers.

Each is a plain function of one uniform number, which seeds it. Bad parameters give NaN.
"""

from libc.math cimport NAN, exp
from libc.stdint cimport int64_t, uint32_t, uint64_t

from splitmix cimport next_splitmix


cdef extern from "numpy/random/distributions.h" nogil:
    ctypedef struct bitgen_t:
        void* state
        uint64_t (*next_uint64)(void* state) noexcept nogil
        uint32_t (*next_uint32)(void* state) noexcept nogil
        double (*next_double)(void* state) noexcept nogil

    ctypedef struct binomial_t:
        int has_binomial

    double random_standard_gamma(bitgen_t* source, double shape)
    double random_beta(bitgen_t* source, double a, double b)
    int64_t random_poisson(bitgen_t* source, double mean)
    int64_t random_binomial(bitgen_t* source, double p, int64_t n, binomial_t* cache)

cdef struct Source:
    bitgen_t generator
    uint64_t state

cdef double LARGEST = 1e15  # counts up to here are whole in a double
cdef double SMALLEST = 1e-300
cdef double LARGEST_INVERTED = 30  # as in distributions.py


cdef uint64_t next_uint64(void* state) noexcept nogil:
    return next_splitmix(<uint64_t*>state)


cdef uint32_t next_uint32(void* state) noexcept nogil:
    return next_uint64(state) >> 32


cdef double next_double(void* state) noexcept nogil:
    return (next_uint64(state) >> 11) * 2.0 ** -53


cdef bitgen_t* seeded(Source* source, double uniform) noexcept nogil:
    source.state = <uint64_t>(uniform * 2.0 ** 52) if 0 <= uniform <= 1 else 0
    source.generator.state = &source.state
    source.generator.next_uint64 = next_uint64
    source.generator.next_uint32 = next_uint32
    source.generator.next_double = next_double
    return &source.generator


cdef api double gamma_variate(double uniform, double shape) noexcept nogil:
    cdef Source source
    return random_standard_gamma(seeded(&source, uniform), shape) if 0 <= shape <= LARGEST else NAN


cdef api double beta_variate(double uniform, double a, double b) noexcept nogil:
    cdef Source source
    if not (SMALLEST <= a <= LARGEST and SMALLEST <= b <= LARGEST):
        return NAN
    return random_beta(seeded(&source, uniform), a, b)


cdef api double binomial_variate(double uniform, double n, double p) noexcept nogil:
    cdef Source source
    cdef binomial_t cache
    if not (0 <= n <= LARGEST and 0 <= p <= 1):
        return NAN
    cache.has_binomial = False
    return random_binomial(seeded(&source, uniform), p, <int64_t>n, &cache)


cdef api double poisson_variate(double uniform, double mean) noexcept nogil:
    """For a small mean it inverts the distribution, as compiled code does with a table."""
    cdef Source source
    if not 0 <= mean <= LARGEST:
        return NAN
    if mean > LARGEST_INVERTED:
        return random_poisson(seeded(&source, uniform), mean)
    cdef double count = 0, probability = exp(-mean), cumulative = probability
    while cumulative <= uniform and probability > 2.0 ** -53 * cumulative:
        count += 1
        probability *= mean / count
        cumulative += probability
    return count
