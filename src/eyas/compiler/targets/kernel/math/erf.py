"""The error function, and GELU. Both take erfc as the exponential of a polynomial."""

import math
from collections.abc import Callable

from eyas.compiler.targets.kernel.math import coefficients
from eyas.compiler.targets.kernel.math.exponential import (
    exp_nonpositive,
    expm1_near_zero,
    power_of_two,
)
from eyas.compiler.targets.kernel.math.floats import (
    absolute,
    at_most,
    bits_of,
    exponent_bias,
    polynomial,
    rounder,
    times_sign,
)
from eyas.compiler.targets.kernel.values import Val


def erf(x: Val) -> Val:
    return times_sign((_erf_f32 if x.ty.bits == 32 else _erf_f64)(absolute(x)), x)


def _erf_f32(size: Val) -> Val:
    """-expm1(-y), which holds its precision near zero, so that one formula serves everywhere."""
    b = size.builder
    size = at_most(size, 4)
    y = b.fma(size, polynomial(size, coefficients.ERF_EXPONENT[32]), size)
    magic = rounder(y) + exponent_bias(y)
    shifted = b.fma(y, -1 / math.log(2), magic)
    # One term of ln(2) is enough: the error grows with n, but 2^n scales it down.
    r = b.fma(shifted - magic, -math.log(2), -y)
    scale = power_of_two(bits_of(shifted), y)
    return b.fma(-scale, expm1_near_zero(r), 1 - scale)


def _erf_f64(size: Val) -> Val:
    b = size.builder
    size = at_most(size, 6)
    small = b.fma(size, polynomial(size * size, coefficients.ERF_SMALL[64]), size)
    large = 1 - exp_nonpositive(polynomial(size - 1, coefficients.LOG_ERFC[64]))
    return b.select(size < 1, small, large)


def gelu(x: Val) -> Val:
    """x / 2 + |x| erf(|x| / sqrt(2)) / 2. Cheaper than erf: only its absolute error counts here."""
    b = x.builder
    if x.ty.bits == 64:
        return x * b.fma(erf(x * math.sqrt(0.5)), 0.5, 0.5)
    size, slope = _gelu_exponent(x)
    magic = rounder(x) + exponent_bias(x) - 1  # Less one, for half of erfc.
    shifted = b.fma(size, slope, magic)
    fraction = b.fma(size, slope, magic - shifted)
    in_base_two = [c * math.log(2) ** i for i, c in enumerate((1, *coefficients.EXP[32]))]
    scale = power_of_two(bits_of(shifted), x)
    less_half_erf = b.fma(polynomial(fraction, in_base_two), scale, -0.5)
    return b.fma(-absolute(x), less_half_erf, x * 0.5)


def gelu_by_exp2(x: Val, exp2: Callable[[Val], Val]) -> Val:
    """Of f32, on a machine that has an instruction for powers of two."""
    b, (size, slope) = x.builder, _gelu_exponent(x)
    return b.fma(-absolute(x), exp2(b.fma(size, slope, -1)) - 0.5, x * 0.5)


def _gelu_exponent(x: Val) -> tuple[Val, Val]:
    """Two factors of log2(erfc(|x| / sqrt(2)))."""
    size = at_most(absolute(x), 5.75)
    return size, polynomial(size, coefficients.GELU_EXPONENT[32])
