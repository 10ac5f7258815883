"""Sums and products without rounding error: the result, and what rounding took from it."""

from eyas.compiler.targets.kernel.machine import Machine
from eyas.compiler.targets.kernel.math.floats import bits_of, from_bits
from eyas.compiler.targets.kernel.values import F32, F64, Val

type Pair = tuple[Val, Val]


def exact_sum(large: Val, small: Val) -> Pair:
    """Exact if `large` is zero or the greater in size, or if the sum needs no rounding."""
    total = large + small
    return total, (large - total) + small


def exact_product(machine: Machine, x: Val, y: Val) -> Pair:
    """Of two f64. Without a fused multiply-add, it is good to about 100 bits."""
    product = x * y
    if machine.has_fma:
        return product, x.builder.intrinsic("fma", x, y, -product)
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    return product, x_high * y_high - product + x_high * y_low + x_low * y_high + x_low * y_low


def fused_multiply_add(machine: Machine, x: Val, y: Val, z: Val) -> Val:
    b = x.builder
    if machine.has_fma:
        return b.intrinsic("fma", x, y, z)
    if x.ty.bits == 64:
        product, low = exact_product(machine, x, y)
        total, error = _exact_sum_of_any(product, z)
        rest = error + low
        # Next to an infinity it is NaN, and a zero must not change the sign of another.
        return b.select(b.compare("one", rest, 0), total + rest, total)
    x, y, z = (b.cast("fpext", value, F64) for value in (x, y, z))
    total, error = _exact_sum_of_any(x * y, z)
    # An inexact sum is made odd, so that it never passes for a tie.
    bits = bits_of(total)
    odd = (bits + ((bits ^ bits_of(error)) >> 63)) | 1
    return b.cast("fptrunc", from_bits(b.select(b.compare("one", error, 0), odd, bits), total), F32)


def _exact_sum_of_any(x: Val, y: Val) -> Pair:
    total = x + y
    rest = total - x
    return total, (x - (total - rest)) + (y - rest)


def _halves(x: Val) -> Pair:
    # A mask cannot overflow, as the usual split by multiplication can.
    high = from_bits(bits_of(x) & -(1 << 27), x)
    return high, x - high
