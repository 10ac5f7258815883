"""Elementwise mathematics that is not in the table of scalar ops."""

import math
from typing import Final

from eyas.compiler.graph import folding
from eyas.compiler.graph.builder import GraphBuilder, Operand, broadcast_shapes
from eyas.compiler.graph.composites.precision import computed_wide
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType, Kind

# Each multiplication may add half a unit of error in the last place.
_MAX_MULTIPLIED_POWER: Final = 8
# Beyond this, x * x + 1 rounds to x * x in every float type.
_HUGE: Final = 2.0**28


def clamp(b: GraphBuilder, x: Value, low: Operand | None, high: Operand | None) -> Value:
    """Where `low` is above `high`, the result is `high`."""
    x = x if low is None else b.maximum(x, low)
    return x if high is None else b.minimum(x, high)


def is_nan(b: GraphBuilder, x: Value) -> Value:
    return b.apply("ne", x, x)


def sign(b: GraphBuilder, x: Value) -> Value:
    """Zeros and NaN stay as they are."""
    if x.dtype.kind is Kind.UNSIGNED:
        return b.minimum(x, 1)
    return b.select(b.apply("lt", 0, x), 1, b.select(b.apply("lt", x, 0), -1, x))


def floor_remainder(b: GraphBuilder, x: Value, y: Value) -> Value:
    """The remainder that has the sign of `y`."""
    rest = b.apply("rem", x, y)
    if x.dtype.kind is Kind.UNSIGNED:
        return rest
    signs_differ = b.apply("xor", b.apply("lt", rest, 0), b.apply("lt", y, 0))
    rest = b.select(b.apply("and", signs_differ, b.apply("ne", rest, 0)), b.add(rest, y), rest)
    return b.apply("copysign", rest, y) if x.dtype.is_float else rest


def floor_divide(b: GraphBuilder, x: Value, y: Value) -> Value:
    """Python's `x // y`, which for floats is not always `floor(x / y)`."""
    if x.dtype.kind is Kind.UNSIGNED:
        return b.div(x, y)
    rest = b.apply("rem", x, y)
    signs_differ = b.apply("xor", b.apply("lt", rest, 0), b.apply("lt", y, 0))
    excess = b.convert(b.apply("and", signs_differ, b.apply("ne", rest, 0)), x.dtype)
    if not x.dtype.is_float:
        return b.sub(b.div(x, y), excess)
    quotient = b.apply("round_even", b.sub(b.div(b.sub(x, rest), y), excess))
    return b.select(b.apply("eq", y, 0), b.div(x, y), quotient)


@computed_wide
def power(b: GraphBuilder, x: Value, exponent: Value) -> Value:
    """The result has the type of `x`. The exponent may have any type."""
    known = folding.splat_of(exponent)
    if known is not None and known in range(1, _MAX_MULTIPLIED_POWER + 1):
        result = integer_power(b, x, int(known))
        return b.broadcast_to(result, broadcast_shapes(x.shape, exponent.shape))
    if x.dtype.is_integer and exponent.dtype is not x.dtype:
        x = b.convert(x, DType.F64 if exponent.dtype.is_float else DType.I64)
    return b.apply("pow", x, b.convert(exponent, x.dtype))


def integer_power(b: GraphBuilder, x: Value, exponent: int) -> Value:
    if exponent == 1:
        return x
    if exponent % 2:
        return b.mul(integer_power(b, x, exponent - 1), x)
    root = integer_power(b, x, exponent // 2)
    return b.mul(root, root)


def exp2(b: GraphBuilder, x: Value) -> Value:
    return b.apply("pow", 2, x)


def logarithm(b: GraphBuilder, x: Value, base: int = 2) -> Value:
    """Through f64, so that a power of the base in a narrower type gives a whole number."""
    return b.convert(b.div(b.apply("log", b.convert(x, DType.F64)), math.log(base)), x.dtype)


def _cathetus(b: GraphBuilder, x: Value) -> Value:
    """sqrt(1 - x * x), without cancellation near 1."""
    return b.apply("sqrt", b.mul(b.sub(1, x), b.add(1, x)))


@computed_wide
def asin(b: GraphBuilder, x: Value) -> Value:
    return b.apply("atan2", x, _cathetus(b, x))


@computed_wide
def acos(b: GraphBuilder, x: Value) -> Value:
    return b.apply("atan2", _cathetus(b, x), x)


def atan(b: GraphBuilder, x: Value) -> Value:
    return b.apply("atan2", x, 1)


def _half_exp(b: GraphBuilder, x: Value) -> Value:
    """exp(x) / 2, also where exp(x) itself overflows."""
    root = b.apply("exp", b.mul(x, 0.5))
    return b.mul(b.mul(root, 0.5), root)


@computed_wide
def sinh(b: GraphBuilder, x: Value) -> Value:
    size = b.apply("abs", x)
    grown = b.apply("expm1", size)
    small = b.mul(b.add(grown, b.div(grown, b.add(grown, 1))), 0.5)
    return b.apply("copysign", b.select(b.apply("lt", size, 40), small, _half_exp(b, size)), x)


@computed_wide
def cosh(b: GraphBuilder, x: Value) -> Value:
    half = _half_exp(b, b.apply("abs", x))
    return b.add(half, b.div(0.25, half))


def _log_of_double_if_huge(b: GraphBuilder, x: Value, excess: Value) -> Value:
    """log(1 + excess), where 1 + excess tends to 2 * x but overflows on the way."""
    huge = b.apply("lt", _HUGE, x)
    logarithm = b.apply("log1p", b.select(huge, b.sub(x, 1), excess))
    return b.select(huge, b.add(logarithm, math.log(2)), logarithm)


@computed_wide
def asinh(b: GraphBuilder, x: Value) -> Value:
    size, square = b.apply("abs", x), b.mul(x, x)
    excess = b.add(size, b.div(square, b.add(1, b.apply("sqrt", b.add(square, 1)))))
    return b.apply("copysign", _log_of_double_if_huge(b, size, excess), x)


@computed_wide
def acosh(b: GraphBuilder, x: Value) -> Value:
    above = b.sub(x, 1)
    root = b.mul(b.apply("sqrt", above), b.apply("sqrt", b.add(x, 1)))
    return _log_of_double_if_huge(b, x, b.add(above, root))


@computed_wide
def atanh(b: GraphBuilder, x: Value) -> Value:
    size = b.apply("abs", x)
    doubled = b.apply("log1p", b.div(b.add(size, size), b.sub(1, size)))
    return b.apply("copysign", b.mul(doubled, 0.5), x)
