"""Elementary functions of vector lanes, free of branches and special cases.

They are written once, for any `Lanes` with these operators. The build runs them to write the
kernels' elementary.pxd, so this file imports nothing of pgcore's. The code generator runs them to
write LLVM's code, and accurate.py adds the special cases that users' functions need.

The polynomials are Chebyshev fits, good to a few units in the last place.
"""

import math
from typing import Any, TypeAlias

# Has arithmetic, `clip(limit)`, `multiply_add(factor, term)` and `bits()`. Bits have the operators
# of unsigned integers, and `reals()` leads back.
Lanes: TypeAlias = Any

# Adding this rounds a number to an integer, and leaves that in the lowest bits.
SHIFT = 1.5 * 2.0**52
FRACTION_BITS, EXPONENT_BIAS = 52, 1023
LN2, LOG2_E = math.log(2), 1 / math.log(2)
LN2_HIGH, LN2_LOW = 0.6931471804855391, 7.440617110012397e-11  # the first has 33 bits
BITS_OF_ONE, BITS_OF_ROOT_HALF = 0x3FF0000000000000, 0x3FE6A09E667F3BCD
BITS_OF_TWO_52 = 0x4330000000000000
LARGEST_EXPONENT = 700.0


def nearest(x: Lanes) -> Lanes:
    """The nearest integer, for |x| < 2⁵¹."""
    return (x + SHIFT) - SHIFT


def sin_cos_pi(x: Lanes) -> tuple[Lanes, Lanes]:
    """Of πx, for |x| ≤ ½."""
    z = x * x
    p = -0.0073703643265304155 + z * (0.0004659870158043378 + z * -2.113362735205297e-05)
    p = 2.5501640398618677 + z * (-0.599264528825224 + z * (0.08214587881631043 + z * p))
    sine = x * (3.1415926535897927 + z * (-5.1677127800497855 + z * p))
    p = 0.001929562652479866 + z * (-0.00010458286368326585 + z * 4.166399462726949e-06)
    p = -1.3352627688518803 + z * (0.2353306302721577 + z * (-0.02580689002587539 + z * p))
    cosine = 1.0 + z * (-4.934802200544679 + z * (4.058712126416736 + z * p))
    return sine, cosine


def sin_cos(x: Lanes) -> tuple[Lanes, Lanes]:
    """Dividing by π adds no more error than rounding x already has."""
    half_turns = x * (1 / math.pi)
    shifted = half_turns + SHIFT
    sign = shifted.bits() << 63
    sine, cosine = sin_cos_pi(half_turns - (shifted - SHIFT))
    return (sine.bits() ^ sign).reals(), (cosine.bits() ^ sign).reals()


def logarithm(x: Lanes) -> Lanes:
    """For positive normal x, as k ln 2 + 2 atanh((m − 1)/(m + 1)) with x = 2ᵏ m and m near 1."""
    raised = x.bits() + (BITS_OF_ONE - BITS_OF_ROOT_HALF)
    k = ((raised >> FRACTION_BITS) | BITS_OF_TWO_52).reals() - (2.0**52 + EXPONENT_BIAS)
    m = ((raised & (2**FRACTION_BITS - 1)) + BITS_OF_ROOT_HALF).reals()
    s = (m - 1.0) / (m + 1.0)
    z = s * s
    p = 0.18182889125261723 + z * (0.15331721600556042 + z * 0.14616449685043406)
    p = 0.39999999999899505 + z * (0.28571428625975487 + z * (0.2222221113479508 + z * p))
    return k * LN2 + s * (2.0 + z * (0.666666666666667 + z * p))


def exponential(x: Lanes) -> Lanes:
    """It saturates beyond ±700, and passes NaN on."""
    power, excess = exponential_parts(x.clip(LARGEST_EXPONENT))
    return power.multiply_add(excess, power)


def exponential_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """2ᵏ and eʳ − 1, where x = k ln 2 + r and |r| ≤ ½ ln 2."""
    k, power = _power_of_two(x, LOG2_E)
    r = (x - k * LN2_HIGH) - k * LN2_LOW
    z = r * r
    # Two short chains finish sooner than one long one.
    even = 0.0013888888917197209 + z * (2.4801521321606647e-05 + z * 2.7620076242527254e-07)
    even = 0.5000000000000001 + z * (0.041666666666624164 + z * even)
    odd = 0.00019841269863040922 + z * (2.7557268479724004e-06 + z * 2.510037611136142e-08)
    odd = 0.16666666666666669 + z * (0.008333333333330065 + z * odd)
    return power, r + z * r.multiply_add(odd, even)


def tanh_as_fraction(x: Lanes) -> tuple[Lanes, Lanes]:
    """To 10⁻¹⁵ absolute, from e²ˣ = 2ᵏ e²ʳ and the Padé approximant e²ʳ = up / down."""
    x = x.clip(20.0)
    k, power = _power_of_two(x, 2 * LOG2_E)
    r = x - k * (LN2 / 2)
    z = r * r
    even, odd = 945.0 + z * (420.0 + z * 15.0), 945.0 + z * (105.0 + z)
    up, down = even + r * odd, even - r * odd
    return power * up - down, power * up + down


def small_arctangent(x: Lanes) -> Lanes:
    """For |x| ≤ tan(π/8)."""
    z = x * x
    p = -0.050854078345894844 + z * (0.03923044778479309 + z * -0.019175404711104935)
    p = 0.07692183125376892 + z * (-0.06664510525508936 + z * (0.05858140904866328 + z * p))
    p = -0.14285714284665682 + z * (0.11111111015187018 + z * (-0.0909090457530649 + z * p))
    return x + (x * z) * (-0.3333333333333333 + z * (0.19999999999995516 + z * p))


def _power_of_two(x: Lanes, factor: float) -> tuple[Lanes, Lanes]:
    """The integer k nearest to x times the factor, and 2ᵏ."""
    shifted = x.multiply_add(factor, SHIFT + EXPONENT_BIAS)
    return shifted - (SHIFT + EXPONENT_BIAS), (shifted.bits() << FRACTION_BITS).reals()
