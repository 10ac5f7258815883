"""exp and its kin. Each writes its argument as n ln(2) + r, with r within ln(2) / 2 of zero."""

import math
from typing import Final

from eyas.compiler.targets.kernel.math import coefficients
from eyas.compiler.targets.kernel.math.floats import (
    absolute,
    at_least,
    at_most,
    bits_of,
    clamp,
    exponent_bias,
    from_bits,
    limits,
    mantissa_bits,
    polynomial,
    rounder,
    times_sign,
)
from eyas.compiler.targets.kernel.values import Val

_LN2: Final = math.log(2)


def _split(x: Val, bias: int) -> tuple[Val, Val]:
    """An integer whose low bits are n + bias, and r."""
    b = x.builder
    shifted = b.fma(x, 1 / _LN2, rounder(x) + bias)
    n = shifted - (rounder(x) + bias)
    high, low = coefficients.LN2[x.ty.bits]
    return bits_of(shifted), b.fma(n, -low, b.fma(n, -high, x))


def power_of_two(biased: Val, like: Val) -> Val:
    return from_bits(biased << mantissa_bits(like), like)


def _exp_near_zero(r: Val) -> Val:
    return polynomial(r, (1, *coefficients.EXP[r.ty.bits]))


def expm1_near_zero(r: Val) -> Val:
    return r.builder.fma(r * r, polynomial(r, coefficients.EXPM1[r.ty.bits]), r)


def _overflow(x: Val) -> float:
    """A little more than where exp becomes infinite."""
    return (exponent_bias(x) + 1.25) * _LN2


def _underflow(x: Val) -> float:
    """A little less than where exp becomes zero."""
    return -(exponent_bias(x) + mantissa_bits(x) + 0.25) * _LN2


def _saturation(x: Val) -> float:
    """From here on, exp(-x) vanishes next to 1."""
    return (mantissa_bits(x) + 4) * _LN2


def exp(x: Val, correction: Val | None = None) -> Val:
    """Of `x` plus a `correction` that is far less than 1."""
    biased, r = _split(clamp(x, _underflow(x), _overflow(x)), 2 * exponent_bias(x))
    near_one = _exp_near_zero(r if correction is None else r + correction)
    # In two steps, as 2^n itself is out of range at both ends.
    half = biased >> 1
    return near_one * power_of_two(half, x) * power_of_two(biased - half, x)


def exp_nonpositive(x: Val) -> Val:
    # At the bound, the exponent field of 2^n is zero, and so the result is.
    biased, r = _split(at_least(x, -exponent_bias(x) * _LN2), exponent_bias(x))
    return _exp_near_zero(r) * power_of_two(biased, x)


def expm1(x: Val) -> Val:
    b = x.builder
    # Half of 2^n, which is still finite where the result is.
    biased, r = _split(clamp(x, -_saturation(x), _overflow(x)), exponent_bias(x) - 1)
    half = power_of_two(biased, x)
    result = b.fma(half, expm1_near_zero(r), half - 0.5)
    return b.select(absolute(x) < float(limits(x).eps) / 4, x, result + result)


def logistic(x: Val) -> Val:
    """c / (c + c exp(-x)), where a small c keeps the divisor finite down to denormal results."""
    shift = 2 * mantissa_bits(x)
    biased, r = _split(-clamp(x, _underflow(x), _saturation(x)), exponent_bias(x) - shift)
    scale, c = power_of_two(biased, x), 2.0**-shift
    return c / x.builder.fma(scale, expm1_near_zero(r), scale + c)


def tanh(x: Val) -> Val:
    """h / (h + 1), where h = expm1(2 |x|) / 2. The quotient damps the error of a large h."""
    b = x.builder
    size = at_most(absolute(x), _saturation(x) / 2)
    magic = rounder(x) + exponent_bias(x)
    shifted = b.fma(size, 2 / _LN2, magic)
    # Half of the usual r. The same damping makes one term of ln(2) enough.
    r = b.fma(shifted - magic, -_LN2 / 2, size)
    doubled = [c * 2 ** (i + 1) for i, c in enumerate(coefficients.EXPM1[x.ty.bits])]
    scale = power_of_two(bits_of(shifted), x)
    h = b.fma(scale, b.fma(r * r, polynomial(r, doubled), r), b.fma(scale, 0.5, -0.5))
    return times_sign(h / (h + 1), x)
