"""x to the power y, with the special cases of C's pow."""

import math

from eyas.compiler.targets.kernel.machine import Machine
from eyas.compiler.targets.kernel.math import floats
from eyas.compiler.targets.kernel.math.exponential import exp
from eyas.compiler.targets.kernel.math.integers import repeated_product
from eyas.compiler.targets.kernel.math.logarithm import log, precise_log
from eyas.compiler.targets.kernel.math.pairs import exact_product
from eyas.compiler.targets.kernel.math.slow_paths import out_of_line
from eyas.compiler.targets.kernel.values import F32, F64, Val


def power(machine: Machine, x: Val, y: Val) -> Val:
    if y.constant is not None and (cheap := _known_power(x, y.constant)) is not None:
        return cheap
    return out_of_line("pow", lambda x, y: _any_power(machine, x, y), x, y)


def _known_power(x: Val, y: float) -> Val | None:
    b = x.builder
    if abs(y) == 0.5:
        root = floats.absolute(floats.sqrt(b.select(x.eq(-math.inf), math.inf, x)))
        return root if y > 0 else 1 / root
    if not float(y).is_integer():
        return None
    # Each further product would add about half an ULP.
    if -1 <= y <= 4:
        return 1 / x if y < 0 else repeated_product(x, int(y))
    if x.ty.bits == 32 and abs(y) <= 64:
        product = repeated_product(b.cast("fpext", x, F64), abs(int(y)))
        return b.cast("fptrunc", 1 / product if y < 0 else product, F32)
    return None


def _any_power(machine: Machine, x: Val, y: Val) -> Val:
    b = x.builder
    size = floats.absolute(x)
    result = _positive_power(machine, size, y)
    is_whole = floats.round_even(machine, y).eq(y)
    is_odd = is_whole & floats.round_even(machine, y * 0.5).ne(y * 0.5)
    result = b.select(is_odd, floats.times_sign(result, x), result)
    result = floats.nan_where((x < 0) & (x > -math.inf) & ~is_whole, result)
    is_one = y.eq(0) | x.eq(1) | (size.eq(1) & floats.absolute(y).eq(math.inf))
    return b.select(is_one, 1, result)


def _positive_power(machine: Machine, x: Val, y: Val) -> Val:
    """exp(y log(x)), whose argument needs as many extra bits as the exponent field has."""
    b = x.builder
    if x.ty.bits == 32:
        wide_x, wide_y = (b.cast("fpext", value, F64) for value in (x, y))
        return b.cast("fptrunc", exp(wide_y * log(wide_x)), F32)
    high, low = precise_log(machine, x)
    high = b.select(x.eq(0), -math.inf, b.select(x < math.inf, high, x))
    product, product_low = exact_product(machine, y, high)
    correction = b.fma(y, low, product_low)
    # Out of range, the correction may be large or NaN.
    return exp(product, b.select(floats.absolute(product) < 1000, correction, 0))
