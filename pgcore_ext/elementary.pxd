# Elementary functions for the inner loops, free of the branches and special cases of a general
# library. The polynomials are Chebyshev fits, good to a few units in the last place.

from libc.math cimport M_1_PI, M_LN2, M_LOG2E, M_SQRT1_2

from lanes cimport clip, from_bits, lane_bits, lanes, multiply_add, to_bits


cdef inline double shift() noexcept nogil:
    """Adding 1.5 · 2⁵² rounds a number to an integer, and leaves that in the lowest bits."""
    return 6755399441055744.0


cdef inline lanes nearest(lanes x) noexcept nogil:
    return (x + shift()) - shift()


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
    cdef lanes shifted = x * M_1_PI + shift(), s, c
    cdef lane_bits sign = to_bits(shifted) << 63
    sin_cos_pi(x * M_1_PI - (shifted - shift()), &s, &c)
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


cdef inline lanes exponential(lanes x) noexcept nogil:
    """As 2ᵏ eʳ with |r| ≤ ½ ln 2. It saturates beyond ±700, and passes NaN on."""
    x = clip(x, 700)
    cdef lanes shifted = multiply_add(x, M_LOG2E, shift() + 1023)
    cdef lanes r = x - (shifted - (shift() + 1023)) * M_LN2
    cdef lanes z = r * r, even, odd  # two short chains finish sooner than one long one
    even = 0.0013888888917197209 + z * (2.4801521321606647e-05 + z * 2.7620076242527254e-07)
    even = 0.5000000000000001 + z * (0.041666666666624164 + z * even)
    odd = 0.00019841269863040922 + z * (2.7557268479724004e-06 + z * 2.510037611136142e-08)
    odd = 0.16666666666666669 + z * (0.008333333333330065 + z * odd)
    return (1.0 + r + z * multiply_add(r, odd, even)) * from_bits(to_bits(shifted) << 52)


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


cdef inline void tanh_as_fraction(lanes x, lanes* numerator, lanes* denominator) noexcept nogil:
    """From e²ˣ = 2ᵏ e²ʳ, with the Padé approximant e²ʳ = up / down for |r| ≤ ¼ ln 2."""
    x = clip(x, 20)
    cdef lanes shifted = multiply_add(x, 2 * M_LOG2E, shift() + 1023)
    cdef lanes r = x - (shifted - (shift() + 1023)) * (M_LN2 / 2)
    cdef lanes z = r * r, power = from_bits(to_bits(shifted) << 52)
    cdef lanes even = 945.0 + z * (420.0 + z * 15.0), odd = 945.0 + z * (105.0 + z)
    cdef lanes up = even + r * odd, down = even - r * odd
    numerator[0], denominator[0] = power * up - down, power * up + down
