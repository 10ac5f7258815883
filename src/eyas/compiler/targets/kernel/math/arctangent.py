"""The angle of a point, with the special cases of C's atan2."""

import math

from eyas.compiler.targets.kernel.math import coefficients
from eyas.compiler.targets.kernel.math.floats import (
    absolute,
    bits_of,
    nan_where,
    polynomial,
    times_sign,
)
from eyas.compiler.targets.kernel.values import Val


def atan2(y: Val, x: Val) -> Val:
    b = y.builder
    rise, run = absolute(y), absolute(x)
    is_steep, is_left = rise > run, bits_of(x) < 0
    small, large = b.select(is_steep, run, rise), b.select(is_steep, rise, run)
    # Two infinities make a diagonal, and two zeros a horizontal.
    t = b.select(small.eq(math.inf), 1, b.select(large.eq(0), 0, small / large))
    z = t * t
    angle = b.fma(t * z, polynomial(z, coefficients.ATAN[y.ty.bits]), t)
    # The angle counts from the nearest axis, which is 0, 1 or 2 quarter turns away.
    turns = b.select(is_steep, 1, b.select(is_left, b.const(y.ty, 2), 0))
    high, low = coefficients.HALF_PI[y.ty.bits]
    angle = b.fma(turns, high, b.fma(turns, low, b.select(is_steep ^ is_left, -angle, angle)))
    return nan_where(b.compare("uno", x, y), times_sign(angle, y))
