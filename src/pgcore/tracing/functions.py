"""NumPy's ufuncs on single numbers, of which at least one is a symbol."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .errors import as_pythons_own, refusal
from .symbols import ON_NUMBERS, Symbol, current, is_truth, real, record, truth

MOST_MULTIPLIED = 8  # a higher power would lose more than a few units in the last place


def where(condition: Any, a: Any, b: Any) -> Any:
    if type(condition := truth(condition)) is not Symbol:
        return a if condition else b
    if a is b or (type(a) is type(b) is not Symbol and repr(a) == repr(b)):
        return a
    if is_truth(a) and is_truth(b):
        return either(both(condition, a), both(negation(condition), b))
    return record("select", condition, real(a), real(b))


def both(a: Any, b: Any) -> Any:
    return record("and", truth(a), truth(b))


def either(a: Any, b: Any) -> Any:
    return record("or", truth(a), truth(b))


def negation(a: Any) -> Any:
    return record("not", truth(a)) if type(a) is Symbol else not a


def require(condition: Any, error: Exception) -> None:
    """Raise the error where the condition does not hold. Compiled code can only fail there."""
    if type(condition) is Symbol and not current().catching:
        current().failed = either(current().failed, negation(condition))
    elif not condition:
        raise as_pythons_own(error)


def multiply_add(a: Any, b: Any, term: Any) -> Any:
    """a b + term, which may be rounded once, as BLAS does."""
    if Symbol not in (type(a), type(b)):
        return a * b + term
    return record("fmuladd", real(a), real(b), real(term))


def _on_reals(operation: str, reflected: bool = False) -> Callable[..., Any]:
    return lambda *x: record(operation, *map(real, x[::-1] if reflected else x))


def _add(a: Any, b: Any) -> Any:
    if is_truth(a) and is_truth(b):
        raise refusal(
            "the sum of two truths is `or` in NumPy, but a count in Python. Write a | b, or "
            "int(a) + int(b)."
        )
    return record("add", real(a), real(b))


def _multiply(a: Any, b: Any) -> Any:
    return both(a, b) if is_truth(a) and is_truth(b) else record("multiply", real(a), real(b))


def _power(x: Any, y: Any) -> Any:
    x, y = real(x), real(y)
    if type(y) is not Symbol:
        if y == 0.5:
            return np.sqrt(x)
        if y == 1.5:  # as in contact and drag
            return where(x == -math.inf, math.inf, x * np.sqrt(x))
        if y in (-1, -2):
            return _power(1 / x, -y)
        if y in range(MOST_MULTIPLIED + 1):
            return _by_squaring(x, int(y))
    return record("pow", x, y)


def _by_squaring(x: Any, n: int) -> Any:
    if n < 2:
        return x if n else np.float64(1)
    half = _by_squaring(x, n // 2)
    return half * half * x if n % 2 else half * half


def _remainder(a: Any, b: Any) -> Any:
    """It has the sign of the divisor."""
    rest = np.fmod(a, b)
    if type(b) is not Symbol and 0 < b < math.inf:  # as when an angle is wrapped
        return rest + where(rest < 0, b, 0.0)
    return np.copysign(where(_signs_differ(rest, b), rest + b, rest), b)


def _floor_divide(a: Any, b: Any) -> Any:
    rest = np.fmod(a, b)
    quotient = np.rint((a - rest) / b - _signs_differ(rest, b))
    return where(b == 0, a / b, np.copysign(quotient, a / b))


def _signs_differ(rest: Any, divisor: Any) -> Any:
    return where(divisor < 0, rest > 0, rest < 0)


def _extreme(beats: np.ufunc, nan_wins: bool) -> Callable[[Any, Any], Any]:
    def choose(a: Any, b: Any) -> Any:
        a, b = (a, b) if (type(a) is Symbol) == nan_wins else (b, a)  # so a constant needs no test
        return where(either(beats(b, a), np.isnan(b if nan_wins else a)), b, a)

    return choose


def _logaddexp(a: Any, b: Any) -> Any:
    larger, smaller = where(a > b, a, b), where(a > b, b, a)
    gap = where((a == b) & np.isinf(a), 0.0, smaller - larger)
    return larger + np.log1p(np.exp(gap))


def _other_side(x: Any) -> Any:
    """Of a right triangle whose hypotenuse is 1."""
    return np.sqrt((1 - x) * (1 + x))


def _exclusive_or(a: Any, b: Any) -> Any:
    return record("xor", truth(a), truth(b))


def _bitwise(logical: Callable[..., Any]) -> Callable[..., Any]:
    def operate(*x: Any) -> Any:
        if not all(map(is_truth, x)):
            raise refusal("&, |, ^ and ~ can be compiled for truths alone. Write x % 2 for x & 1.")
        return logical(*x)

    return operate


SAME_NAME = "subtract divide negative less less_equal equal not_equal fabs sqrt floor ceil trunc "
SAME_NAME += "rint copysign fmod exp expm1 exp2 log log1p log2 log10 sinh cosh tanh cbrt hypot"
ON_NUMBERS |= {getattr(np, name): _on_reals(name) for name in SAME_NAME.split()}
ON_NUMBERS |= {
    np.add: _add,
    np.multiply: _multiply,
    np.power: _power,
    np.float_power: _power,
    np.remainder: _remainder,
    np.floor_divide: _floor_divide,
    np.absolute: _on_reals("fabs"),
    np.positive: real,
    np.conjugate: real,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.sign: lambda x: where(x > 0, 1.0, where(x < 0, -1.0, abs(x))),
    np.signbit: lambda x: np.copysign(1.0, x) < 0,
    np.heaviside: lambda x, at_0: where(x == 0, at_0, where(x < 0, 0.0, np.sign(x))),
    np.maximum: _extreme(np.greater, nan_wins=True),
    np.minimum: _extreme(np.less, nan_wins=True),
    np.fmax: _extreme(np.greater, nan_wins=False),
    np.fmin: _extreme(np.less, nan_wins=False),
    np.greater: _on_reals("less", reflected=True),
    np.greater_equal: _on_reals("less_equal", reflected=True),
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == math.inf,
    np.isfinite: lambda x: abs(x) < math.inf,
    np.logical_and: both,
    np.logical_or: either,
    np.logical_xor: _exclusive_or,
    np.logical_not: negation,
    np.bitwise_and: _bitwise(both),
    np.bitwise_or: _bitwise(either),
    np.bitwise_xor: _bitwise(_exclusive_or),
    np.invert: _bitwise(negation),
    np.sin: lambda x: record("result", record("sin_cos", real(x)), detail=0),
    np.cos: lambda x: record("result", record("sin_cos", real(x)), detail=1),
    np.tan: lambda x: np.sin(x) / np.cos(x),
    np.arctan2: _on_reals("atan2"),
    np.arctan: lambda x: np.arctan2(x, 1.0),
    np.arcsin: lambda x: np.arctan2(x, _other_side(x)),
    np.arccos: lambda x: np.arctan2(_other_side(x), x),
    np.arcsinh: _on_reals("asinh"),
    np.arccosh: _on_reals("acosh"),
    np.arctanh: _on_reals("atanh"),
    np.logaddexp: _logaddexp,
}
ON_NUMBERS |= dict.fromkeys([np.deg2rad, np.radians], lambda x: x * (math.pi / 180))
ON_NUMBERS |= dict.fromkeys([np.rad2deg, np.degrees], lambda x: x * (180 / math.pi))
