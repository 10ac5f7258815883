"""The layout of f32 and f64, and the float ops that take only a few instructions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eyas.compiler.targets.kernel.machine import Machine
from eyas.compiler.targets.kernel.values import Arg, Val


def limits(x: Val) -> np.finfo[Any]:
    return np.finfo(np.dtype(f"f{x.ty.element_bytes}"))


def mantissa_bits(x: Val) -> int:
    return int(limits(x).nmant)


def exponent_bias(x: Val) -> int:
    return int(limits(x).maxexp) - 1


def bits_of(x: Val) -> Val:
    return x.builder.bitcast(x, x.ty.as_integer)


def from_bits(bits: Val, like: Val) -> Val:
    return bits.builder.bitcast(bits, like.ty.element)


def pattern(number: float, like: Val) -> int:
    """The bits of a number in the type of `like`."""
    return int(np.array(number, limits(like).dtype).view(f"i{like.ty.element_bytes}"))


def significand_and_exponent(x: Val) -> tuple[Val, Val]:
    """Integers m and e, where e is at least 1, such that an f64's size is m * 2^(e - 1075)."""
    bits = bits_of(absolute(x))
    exponent = x.builder.max(bits >> 52, 1)
    return bits - ((exponent - 1) << 52), exponent


def rounder(x: Val) -> float:
    """Adding this rounds a small float to an integer, which lands in the sum's lowest bits."""
    return 1.5 * 2.0 ** mantissa_bits(x)


def polynomial(x: Val, coefficients: Sequence[float]) -> Val:
    """By Horner's rule. The lowest power comes first."""
    result = x.builder.const(x.ty, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = x.builder.fma(result, x, coefficient)
    return result


def is_nan(x: Val) -> Val:
    return x.builder.compare("uno", x, x)


def absolute(x: Val) -> Val:
    return x.builder.intrinsic("fabs", x)


def sqrt(x: Val) -> Val:
    return x.builder.intrinsic("sqrt", x)


def copysign(magnitude: Val, sign: Val) -> Val:
    return magnitude.builder.intrinsic("copysign", magnitude, sign)


def times_sign(x: Val, sign: Val) -> Val:
    """`x`, negated where the sign bit of `sign` is set. One instruction less than `copysign`."""
    return from_bits(bits_of(x) ^ (bits_of(sign) & pattern(-0.0, sign)), x)


def nan_where(condition: Val, x: Val) -> Val:
    # All ones is a NaN, so that this is an `or` with the mask and not a blend.
    return from_bits(x.builder.select(condition, -1, bits_of(x)), x)


def at_most(x: Val, bound: Arg) -> Val:
    """A NaN in `x` stays and one in `bound` is ignored, just as x86's one instruction has it."""
    return x.builder.select(x.builder.compare("olt", bound, x), bound, x)


def at_least(x: Val, bound: Arg) -> Val:
    return x.builder.select(x.builder.compare("ogt", bound, x), bound, x)


def clamp(x: Val, low: float, high: float) -> Val:
    return at_most(at_least(x, low), high)


def extremum(x: Val, y: Val, *, greatest: bool) -> Val:
    """The minimum or maximum, or NaN if either is."""
    if x.constant is not None:
        x, y = y, x
    result = at_least(x, y) if greatest else at_most(x, y)
    if y.constant is not None and not np.isnan(y.constant):
        return result
    return nan_where(is_nan(y), result)


def round_even(machine: Machine, x: Val) -> Val:
    if machine.has_rounding:
        return x.builder.intrinsic("roundeven", x)
    whole = 2.0 ** mantissa_bits(x)  # From here on, every float is an integer.
    size = absolute(x)
    return x.builder.select(size < whole, times_sign(size + whole - whole, x), x)


def floor(machine: Machine, x: Val) -> Val:
    if machine.has_rounding:
        return x.builder.intrinsic("floor", x)
    nearest = round_even(machine, x)
    return nearest - x.builder.select(nearest > x, x.builder.const(x.ty, 1), 0)


def ceil(machine: Machine, x: Val) -> Val:
    return x.builder.intrinsic("ceil", x) if machine.has_rounding else -floor(machine, -x)


def trunc(machine: Machine, x: Val) -> Val:
    if machine.has_rounding:
        return x.builder.intrinsic("trunc", x)
    return times_sign(floor(machine, absolute(x)), x)
