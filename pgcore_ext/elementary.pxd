# Sine, cosine and logarithm for the inner loops. They are free of the branches and special cases
# of a general library. The polynomials are Chebyshev fits, good to a few units in the last place.

from libc.math cimport M_1_PI, M_LN2, M_SQRT1_2

from lanes cimport from_bits, lane_bits, lanes, to_bits


cdef inline void sin_cos_pi(lanes x, lanes* sine, lanes* cosine) noexcept nogil:
    """Of πx, for |x| ≤ ½."""
    cdef lanes z = x * x, p
    p = -0.0073703643265304155 + z * (0.0004659870158043378 + z * -2.113362735205297e-05)
    p = 2.5501640398618677 + z * (-0.599264528825224 + z * (0.08214587881631043 + z * p))
    sine[0] = x * (3.1415926535897927 + z * (-5.1677127800497855 + z * p))
    p = 0.001929562652479866 + z * (-0.00010458286368326585 + z * 4.166399462726949e-06)
    p = -1.3352627688518803 + z * (0.2353306302721577 + z * (-0.02580689002587539 + z * p))
    cosine[0] = 1.0 + z * (-4.934802200544679 + z * (4.058712126416736 + z * p))


cdef inline void sin_cos(lanes x, lanes* sine, lanes* cosine) noexcept nogil:
    """Dividing by π adds no more error than rounding x already has."""
    # Adding 1.5 · 2⁵² rounds to an integer and leaves its parity in the lowest bit.
    cdef double shift = 6755399441055744.0
    cdef lanes shifted = x * M_1_PI + shift, s, c
    cdef lane_bits sign = to_bits(shifted) << 63
    sin_cos_pi(x * M_1_PI - (shifted - shift), &s, &c)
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
