"""The exact remainder of two floats, as C's fmod."""

import math

from eyas.compiler.targets.kernel.math import floats
from eyas.compiler.targets.kernel.math.slow_paths import lane_by_lane
from eyas.compiler.targets.kernel.values import F64, Val


def remainder(x: Val, y: Val) -> Val:
    return lane_by_lane("rem", _long_division, x, y)


def _long_division(narrow_x: Val, narrow_y: Val) -> Val:
    b = narrow_x.builder
    x, y = (b.cast("fpext", floats.absolute(value), F64) for value in (narrow_x, narrow_y))
    dividend, x_exponent = floats.significand_and_exponent(x)
    divisor, y_exponent = floats.significand_and_exponent(y)
    rest, places = b.variable(dividend), b.variable(b.max(x_exponent - y_exponent, 0))
    with b.forever():
        step = b.min(places.get(), 11)  # What 64 bits leave next to a significand.
        rest.set(b.binary("urem", rest.get() << step, b.max(divisor, 1)))
        places.set(places.get() - step)
        b.break_if(places.get().eq(0))
    size = b.cast("sitofp", rest.get(), F64) * 2.0**-52 * floats.from_bits(y_exponent << 52, y)
    size = b.cast("fptrunc", b.select(x < y, x, size), narrow_x.ty)
    return floats.nan_where(~((x < math.inf) & (y > 0)), floats.times_sign(size, narrow_x))
