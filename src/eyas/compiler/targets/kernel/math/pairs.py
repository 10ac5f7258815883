"""Sums and products without rounding error: the result, and what rounding took from it."""

from eyas.compiler.targets.kernel.machine import Machine
from eyas.compiler.targets.kernel.math.floats import bits_of, from_bits
from eyas.compiler.targets.kernel.values import Val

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


def _halves(x: Val) -> Pair:
    # A mask cannot overflow, as the usual split by multiplication can.
    high = from_bits(bits_of(x) & -(1 << 27), x)
    return high, x - high
