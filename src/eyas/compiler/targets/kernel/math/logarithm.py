"""Logarithms. With x = 2^k (1 + f) and s = f / (2 + f), log(x) = k ln(2) + 2 atanh(s)."""

import math
from fractions import Fraction

from eyas.compiler.targets.kernel.machine import Machine
from eyas.compiler.targets.kernel.math import coefficients
from eyas.compiler.targets.kernel.math.floats import (
    absolute,
    bits_of,
    from_bits,
    limits,
    mantissa_bits,
    nan_where,
    pattern,
    polynomial,
    rounder,
)
from eyas.compiler.targets.kernel.math.pairs import Pair, exact_product, exact_sum
from eyas.compiler.targets.kernel.values import Val


def _split_normal(x: Val) -> tuple[Val, Val]:
    """k and f, where 1 + f is within a factor of sqrt(2) of 1."""
    b, width = x.builder, mantissa_bits(x)
    # The bias keeps the shift logical and the conversion an addition, as AVX2 needs for 64 bits.
    bias = pattern(1, x) >> width
    biased = b.binary("lshr", bits_of(x) + (pattern(1, x) - pattern(math.sqrt(0.5), x)), width)
    k = from_bits(biased | pattern(rounder(x), x), x) - (rounder(x) + bias)
    return k, from_bits(bits_of(x) - (biased << width) + pattern(1, x), x) - 1


def _split(x: Val) -> tuple[Val, Val]:
    b, width = x.builder, mantissa_bits(x)
    is_denormal = x < float(limits(x).smallest_normal)
    k, f = _split_normal(b.select(is_denormal, x * 2.0**width, x))
    return k - b.select(is_denormal, b.const(x.ty, width), 0), f


def _assemble(k: Val, f: Val, correction: Val | None = None) -> Val:
    b = k.builder
    high, low = coefficients.LN2[k.ty.bits]
    s = f / (f + 2)
    z = s * s
    # 2 s = f - s f, which leaves the leading term free of rounding error.
    excess = b.fma(z, polynomial(z, [2 * c for c in coefficients.ATANH[k.ty.bits]]), -f)
    small = k * low if correction is None else b.fma(k, low, correction)
    return b.fma(k, high, b.fma(s, excess, small) + f)


def _with_special_cases(x: Val, result: Val) -> Val:
    b = x.builder
    return nan_where(x < 0, b.select(x.eq(0), -math.inf, b.select(x < math.inf, result, x)))


def log(x: Val) -> Val:
    return _with_special_cases(x, _assemble(*_split(x)))


def log1p(x: Val) -> Val:
    total = x + 1
    result = _assemble(*_split_normal(total), (x - (total - 1)) / total)
    is_tiny = absolute(x) < float(limits(x).eps) / 4
    return x.builder.select(is_tiny, x, _with_special_cases(total, result))


def precise_log(machine: Machine, x: Val) -> Pair:
    """Of a positive and finite f64, to about 64 bits."""
    b = x.builder
    k, f = _split(x)
    divisor, divisor_low = exact_sum(b.const(x.ty, 2), f)
    s = f / divisor
    back, back_low = exact_product(machine, s, divisor)
    s_low = (f - back - back_low - s * divisor_low) / divisor

    z, z_low = exact_product(machine, s, s)
    cube, cube_low = exact_product(machine, z, s)
    third, third_low = exact_product(machine, cube, b.const(x.ty, 1 / 3))
    third_low += b.fma(z_low, s, cube_low) * (1 / 3) + cube * float(
        Fraction(1, 3) - Fraction(1 / 3)
    )
    series = cube * z * polynomial(z, coefficients.ATANH_PRECISE[64])
    atanh, atanh_low = exact_sum(s, third)
    # s_low counts with the derivative of atanh, 1 / (1 - z).
    atanh_low += b.fma(s_low, polynomial(z, (1, 1, 1)), third_low) + series

    high, low = coefficients.LN2[64]
    total, total_low = exact_sum(k * high, atanh * 2)
    return exact_sum(total, b.fma(k, low, b.fma(atanh_low, 2, total_low)))
