"""sin, cos and tan. Each writes |x| as n pi / 2 + r, with r within pi / 4 of zero."""

import math
from collections.abc import Callable
from typing import Final

from eyas.compiler.targets.kernel.machine import Machine
from eyas.compiler.targets.kernel.math import coefficients
from eyas.compiler.targets.kernel.math.floats import (
    absolute,
    bits_of,
    from_bits,
    nan_where,
    polynomial,
    rounder,
    significand_and_exponent,
    times_sign,
)
from eyas.compiler.targets.kernel.math.pairs import Pair, exact_product, exact_sum
from eyas.compiler.targets.kernel.math.slow_paths import lane_by_lane
from eyas.compiler.targets.kernel.values import F32, F64, I32, I64, Ty, Val

# Below this, n times each short piece of pi / 2 is exact.
_HUGE: Final = 2.0**20
_I128: Final = Ty("i", 128)

# Gives the function of |x| from the low bits of n, and r.
type _Finish = Callable[[Val, Pair], Val]


def sin(machine: Machine, x: Val) -> Val:
    return times_sign(_periodic(machine, "sin", _sine, absolute(x)), x)


def cos(machine: Machine, x: Val) -> Val:
    return _periodic(machine, "cos", lambda n, r: _sine(n + 1, r), absolute(x))


def tan(machine: Machine, x: Val) -> Val:
    return times_sign(_periodic(machine, "tan", _tangent, absolute(x)), x)


def _periodic(machine: Machine, name: str, finish: _Finish, size: Val) -> Val:
    b = size.builder

    def finish_narrowed(n: Val, r: Pair) -> Val:
        if size.ty.bits == 64:
            return finish(n, r)
        high = n.builder.cast("fptrunc", r[0], F32)
        low = n.builder.cast("fptrunc", r[0] - n.builder.cast("fpext", high, F64), F32)
        return finish(n.builder.cast("trunc", n, I32), (high, low))

    def of_huge(x: Val) -> Val:
        reduced = _reduce_huge(machine, x.builder.cast("fpext", x, F64))
        return nan_where(x.eq(math.inf), finish_narrowed(*reduced))

    usual = finish_narrowed(*_reduce(size))
    result, is_huge = b.variable(usual), size >= _HUGE
    with b.when(b.any(is_huge)):
        result.set(b.select(is_huge, lane_by_lane(f"huge_{name}", of_huge, size), usual))
    return result.get()


def _reduce(size: Val) -> tuple[Val, Pair]:
    """By Cody and Waite's method, in f64."""
    b = size.builder
    x = b.cast("fpext", size, F64)
    shifted = b.fma(x, 2 / math.pi, rounder(x))
    n = shifted - rounder(x)
    first, second, third, fourth = coefficients.HALF_PI_PIECES
    r = b.fma(n, -first, x)
    if size.ty.bits == 32:
        return bits_of(shifted), (b.fma(n, -(second + third), r), b.const(x.ty, 0))
    r, low = exact_sum(r, n * -second)
    r, lower = exact_sum(r, n * -third)
    return bits_of(shifted), exact_sum(r, b.fma(n, -fourth, low + lower))


def _reduce_huge(machine: Machine, x: Val) -> tuple[Val, Pair]:
    """By Payne and Hanek's method: only 192 digits of 2 / pi matter to any one f64."""
    b = x.builder
    significand, exponent = significand_and_exponent(x)
    # Earlier digits would add multiples of 4 to n. The bound is for lanes that are not huge.
    start = b.max(exponent - (1075 + 2 - 64), 0)
    table = b.offset(b.table("two_over_pi", I64, coefficients.TWO_OVER_PI_WORDS), start >> 6, I64)
    words = [b.load(I64, b.offset(table, i, I64)) for i in range(4)]
    first, second, third = (
        b.cast("zext", significand, _I128)
        * b.cast("zext", b.intrinsic("fshl", words[i], words[i + 1], start), _I128)
        for i in range(3)
    )
    turns = (first << 64) + second + b.binary("lshr", third, 64)  # With 126 bits after the point.
    n = b.cast("trunc", (turns + (1 << 125)) >> 126, I64)

    def digits(shift: int) -> Val:
        """42 bits of the signed fraction that rounding to n leaves."""
        field = b.cast("trunc", (turns << 2) >> shift, I64)
        field = field if shift + 42 == 128 else field & ((1 << 42) - 1)
        return b.cast("sitofp", field, F64) * 2.0 ** (shift - 128)

    fraction, low = exact_sum(digits(86), digits(44))
    fraction, low = exact_sum(fraction, low + digits(2))
    half_pi, half_pi_low = coefficients.HALF_PI[64]
    r, r_low = exact_product(machine, fraction, b.const(F64, half_pi))
    return n, exact_sum(r, r_low + b.fma(low, half_pi, fraction * half_pi_low))


def _sine_and_cosine(r: Pair) -> tuple[Pair, Pair]:
    high, low = r
    b, z = high.builder, high * high
    sine = exact_sum(high, b.fma(high * z, polynomial(z, coefficients.SIN[z.ty.bits]), low))
    curve = polynomial(z, (-0.5, *coefficients.COS[z.ty.bits]))
    return sine, exact_sum(b.const(z.ty, 1), b.fma(z, curve, -(high * low)))


def _negated_by_bit(x: Val, n: Val, bit: int) -> Val:
    return times_sign(x, from_bits(n << (n.ty.bits - 1 - bit), x))


def _sine(n: Val, r: Pair) -> Val:
    (sine, _), (cosine, _) = _sine_and_cosine(r)
    return _negated_by_bit(n.builder.select((n & 1).eq(0), sine, cosine), n, 1)


def _tangent(n: Val, r: Pair) -> Val:
    b, is_even = n.builder, (n & 1).eq(0)
    parts = list(zip(*_sine_and_cosine(r), strict=True))
    above, above_low = (b.select(is_even, sine, cosine) for sine, cosine in parts)
    below, below_low = (b.select(is_even, cosine, sine) for sine, cosine in parts)
    quotient = above / below
    return _negated_by_bit(quotient + b.fma(-quotient, below_low, above_low) / below, n, 0)
