"""Elementary functions with the range and the special cases of the C library's.

Those that simulators call most run in lanes, on elementary.py. The rest call the C library for each
lane, and so do the lanes whose arguments are too extreme. No lane's result depends on another's.
"""

import math
import sys
from collections.abc import Callable
from fractions import Fraction

from . import elementary
from .elementary import LARGEST_EXPONENT, LN2, SHIFT
from .foreign import address_of
from .vectors import Bits, Reals, Writer

# π/2 in parts, of which the first two have 33 bits, so that their multiples are exact
# (Cody and Waite, 1980).
HALF_PI_PARTS = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21
LARGEST_ANGLE = 2.0**20
SIGN = -(2**63)
BEYOND_EXPONENTS = 746.0  # from here on, eˣ is 0 or infinite
TANH_IS_ONE = 20.0
LARGE, SMALL = 1e150, 1e-150  # whose squares are still normal numbers
LARGEST_EXACT_QUOTIENT = 2.0**52


def sin_cos(x: Reals) -> tuple[Reals, Reals]:
    shifted = x * (2 / math.pi) + SHIFT
    quarter_turns, rest = shifted - SHIFT, x
    for part in HALF_PI_PARTS:
        rest = rest - quarter_turns * part
    sine, cosine = elementary.sin_cos_pi(rest * (1 / math.pi))
    quadrant = shifted.bits()
    odd, lower_half = quadrant << 63, (quadrant << 62) & SIGN
    sine, cosine = odd.select(cosine, sine), odd.select(sine, cosine)
    sine, cosine = (sine.bits() ^ lower_half).reals(), (cosine.bits() ^ lower_half ^ odd).reals()
    sine, cosine = _except(abs(x) > LARGEST_ANGLE, {"sin": sine, "cos": cosine}, x)
    return sine, cosine


def exp(x: Reals) -> Reals:
    beyond = abs(x) > BEYOND_EXPONENTS
    usual = beyond.select((x < 0).select(0.0, math.inf), elementary.exponential(x))
    return _except((abs(x) > LARGEST_EXPONENT) & ~beyond, {"exp": usual}, x)[0]


def expm1(x: Reals) -> Reals:
    return _except(x > LARGEST_EXPONENT, {"expm1": _expm1(x).with_sign_of(x)}, x)[0]


def _expm1(x: Reals) -> Reals:
    power, excess = elementary.exponential_parts(x.clip(LARGEST_EXPONENT))
    return power.multiply_add(excess, power - 1.0)  # type: ignore[no-any-return]


def tanh(x: Reals) -> Reals:
    excess = _expm1(abs(x).clip(TANH_IS_ONE) * 2.0)
    return (excess / (excess + 2.0)).with_sign_of(x)


def log(x: Reals) -> Reals:
    subnormal = x < sys.float_info.min
    usual = elementary.logarithm(subnormal.select(x * 2.0**54, x))
    usual = usual - subnormal.select(54 * LN2, 0.0)
    special = x.compare("oeq", 0.0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(usual, special)


def log1p(x: Reals) -> Reals:
    """The quotient makes up for the rounding of 1 + x (Goldberg, 1991, theorem 4)."""
    total = x + 1.0
    unchanged = total.compare("oeq", 1.0) | x.compare("oeq", math.inf)
    return unchanged.select(x, log(total) * (x / (total - 1.0)))


def atan2(y: Reals, x: Reals) -> Reals:
    up, across = abs(y), abs(x)
    steep = up > across
    smaller, larger = steep.select(across, up), steep.select(up, across)
    near_diagonal = smaller > larger * math.tan(math.pi / 8)
    numerator = near_diagonal.select(smaller - larger, smaller)
    denominator = near_diagonal.select(smaller + larger, larger)
    angle = elementary.small_arctangent(
        numerator / denominator.compare("oeq", 0.0).select(1.0, denominator)
    )
    angle = angle + near_diagonal.select(math.pi / 4, 0.0)
    angle = steep.select(math.pi / 2 - angle, angle)
    angle = x.bits().select(math.pi - angle, angle).with_sign_of(y)
    return _except(_is_extreme(larger), {"atan2": angle}, y, x)[0]


def hypot(x: Reals, y: Reals) -> Reals:
    usual = x.writer.intrinsic("sqrt", x * x + y * y)
    return _except(_is_extreme(abs(x)) | _is_extreme(abs(y)), {"hypot": usual}, x, y)[0]


def _is_extreme(size: Reals) -> Bits:
    return (size > LARGE) | ((size < SMALL) & (size > 0))


def fmod(x: Reals, y: Reals) -> Reals:
    """Exact, as C's. The quotient may have been rounded up to the next integer."""
    if not x.writer.has_fma:
        return in_each_lane("fmod", x, y)
    size, divisor = abs(x), abs(y)
    quotient = x.writer.intrinsic("trunc", size / divisor)
    rest = (-quotient).multiply_add(divisor, size)
    rest = (rest < 0).select(rest + divisor, rest).with_sign_of(x)
    extreme = (quotient > LARGEST_EXACT_QUOTIENT) | (divisor > LARGE)
    return _except(extreme, {"fmod": rest}, x, y)[0]


def divide_by_constant(x: Reals, divisor: float) -> Reals:
    """A product with the reciprocal in two parts, which is several times quicker.

    It rounds as the quotient does for all but about one x in 2⁵⁰ (Brisebarre, Muller and Raina,
    2004). The parts have one sign, so that infinities and zeros keep theirs.
    """
    if not (x.writer.has_fma and SMALL < abs(divisor) < LARGE):
        return x / divisor
    exact, high = 1 / Fraction(divisor), 1 / divisor
    high = math.nextafter(high, 0) if abs(high) > abs(exact) else high
    if not (low := float(exact - Fraction(high))):
        return x.exactly("fmul", x.writer.real(high))
    return x.multiply_add(high, x.exactly("fmul", x.writer.real(low)))


IN_LANES: dict[str, Callable[..., Reals | tuple[Reals, Reals]]] = {
    function.__name__: function
    for function in (sin_cos, exp, expm1, tanh, log, log1p, atan2, hypot, fmod)
}


def in_each_lane(function: str, *arguments: Reals) -> Reals:
    """The C function of that name."""
    w, name = arguments[0].writer, f"each_{function}"
    if name not in w.definitions:
        _define_for_each_lane(w, name, function, len(arguments))
    return Reals(w, w.value(f"call {w.reals} @{name}({w.listed(arguments)})"))


def _define_for_each_lane(w: Writer, name: str, function: str, count: int) -> None:
    parameters = [f"{w.reals} %x{i}" for i in range(count)]
    with w.function(name, f"internal {w.reals} @{name}({', '.join(parameters)}) nounwind"):
        w.write("br label %lane")
        w.begin_block("lane")
        w.write("%i = phi i32 [0, %entry], [%next, %lane]")
        w.write(f"%some = phi {w.reals} [zeroinitializer, %entry], [%more, %lane]")
        own = ", ".join("double " + w.value(f"extractelement {x}, i32 %i") for x in parameters)
        result = w.value(f"call double inttoptr (i64 {address_of(function)} to ptr)({own})")
        w.write(f"%more = insertelement {w.reals} %some, double {result}, i32 %i")
        w.write("%next = add i32 %i, 1")
        w.write(f"br i1 {w.value(f'icmp ult i32 %next, {w.width}')}, label %lane, label %done")
        w.begin_block("done")
        w.write(f"ret {w.reals} %more")


def _except(extreme: Bits, usual: dict[str, Reals], *arguments: Reals) -> list[Reals]:
    """The `usual` results, or in the extreme lanes those of the C functions of their names."""
    w = extreme.writer
    before, rare, after = w.block, w.name("rare"), w.name("after")
    weights = '!prof !{!"branch_weights", i32 1, i32 100000}'
    w.write(f"br i1 {extreme.any()}, label %{rare}, label %{after}, {weights}")
    w.begin_block(rare)
    mended = [extreme.select(in_each_lane(name, *arguments), x) for name, x in usual.items()]
    w.write(f"br label %{after}")
    w.begin_block(after)
    return [
        Reals(w, w.value(f"phi {w.reals} [{x.name}, %{before}], [{other.name}, %{rare}]"))
        for x, other in zip(usual.values(), mended, strict=True)
    ]
