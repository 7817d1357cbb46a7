# Sine, cosine and logarithm for the inner loops. They are free of the branches and special cases
# of a general library, which makes them about twice as fast. The polynomials are Chebyshev fits,
# good to a few units in the last place.

from libc.math cimport M_1_PI, M_LN2, M_SQRT1_2

from lanes cimport from_bits, lane_bits, lanes, to_bits


cdef inline void sin_cos_small(lanes x, lanes* sine, lanes* cosine) noexcept nogil:
    """For |x| ≤ π/2."""
    cdef lanes z = x * x, p
    p = -7.643970296798572e-13 + z * 2.7314447669863995e-15
    p = 2.7557319219163234e-06 + z * (-2.5052107616996182e-08 + z * (1.6058977312464087e-10 + z * p))
    p = -0.16666666666666666 + z * (0.008333333333333316 + z * (-0.00019841269841254974 + z * p))
    sine[0] = x + (x * z) * p
    p = -1.1464689885720029e-11 + z * 4.6276759850181716e-14
    p = 2.4801587292446213e-05 + z * (-2.755731776732053e-07 + z * (2.0876630867422994e-09 + z * p))
    p = -0.5 + z * (0.04166666666666634 + z * (-0.0013888888888860709 + z * p))
    cosine[0] = 1.0 + z * p


cdef inline void sin_cos(lanes x, lanes* sine, lanes* cosine) noexcept nogil:
    # Adding 1.5 · 2⁵² rounds to an integer and leaves its parity in the lowest bit.
    cdef double shift = 6755399441055744.0
    cdef lanes shifted = x * M_1_PI + shift
    cdef lanes half_turns = shifted - shift, s, c
    cdef lane_bits sign = to_bits(shifted) << 63
    # π in two parts, the first so short that its multiples are exact.
    sin_cos_small(x - half_turns * 3.1415926534682512 - half_turns * 1.2154201013012384e-10, &s, &c)
    sine[0] = from_bits(to_bits(s) ^ sign)
    cosine[0] = from_bits(to_bits(c) ^ sign)


cdef inline lanes logarithm(lanes x) noexcept nogil:
    """For positive normal x, as k ln 2 + 2 atanh((m − 1)/(m + 1)) with x = 2ᵏ m and m near 1."""
    cdef double two_52 = 4503599627370496.0
    cdef lane_bits raised = to_bits(x) + <lane_bits>0x00095F619980C433ULL  # bits of 1 − bits of √½
    cdef lanes k = from_bits((raised >> 52) | to_bits(two_52)) - (two_52 + 1023)
    cdef lanes m = from_bits((raised & <lane_bits>0x000FFFFFFFFFFFFFULL) + to_bits(M_SQRT1_2))
    cdef lanes s = (m - 1.0) / (m + 1.0)
    cdef lanes z = s * s, p
    p = 0.18182889125261723 + z * (0.15331721600556042 + z * 0.14616449685043406)
    p = 0.39999999999899505 + z * (0.28571428625975487 + z * (0.2222221113479508 + z * p))
    return k * M_LN2 + s * (2.0 + z * (0.666666666666667 + z * p))
