"""Elementary functions of complex tensors, on their principal branches.

The inverse functions follow Kahan, "Branch cuts for complex elementary functions" (1987).
"""

import math

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import arithmetic
from eyas.compiler.graph.composites.complex_numbers import (
    Complex,
    as_complex,
    divide,
    multiply,
    select,
)
from eyas.compiler.graph.composites.special_functions import cube_root as real_cube_root
from eyas.compiler.ir.core import Value

# Beyond this, tanh of the real part rounds to 1 in f64.
_TANH_SATURATES = 20.0


def _plus(b: GraphBuilder, z: Complex, number: float) -> Complex:
    return Complex(b.add(z.real, number), z.imag)


def _negated(b: GraphBuilder, z: Complex) -> Complex:
    return Complex(b.apply("neg", z.real), b.apply("neg", z.imag))


def _times_i(b: GraphBuilder, z: Complex) -> Complex:
    return Complex(b.apply("neg", z.imag), z.real)


def _over_i(b: GraphBuilder, z: Complex) -> Complex:
    return Complex(z.imag, b.apply("neg", z.real))


def _scaled(b: GraphBuilder, factor: Value, x: Value) -> Value:
    """A zero stays a zero even if the factor has overflowed."""
    return b.select(b.apply("eq", x, 0), x, b.mul(factor, x))


def _polar(b: GraphBuilder, radius: Value, angle: Value) -> Complex:
    return Complex(b.mul(radius, b.apply("cos", angle)), _scaled(b, radius, b.apply("sin", angle)))


def _phase(b: GraphBuilder, z: Complex) -> Value:
    return b.apply("atan2", z.imag, z.real)


def _larger_part_and_ratio(b: GraphBuilder, z: Complex) -> tuple[Value, Value]:
    x, y = b.apply("abs", z.real), b.apply("abs", z.imag)
    large = b.maximum(x, y)
    return large, b.select(b.apply("eq", x, y), 1, b.div(b.minimum(x, y), large))


def modulus(b: GraphBuilder, z: Complex) -> Value:
    large, ratio = _larger_part_and_ratio(b, z)
    size = b.mul(large, b.apply("sqrt", b.add(b.mul(ratio, ratio), 1)))
    infinite = (b.apply("eq", b.apply("abs", part), math.inf) for part in (z.real, z.imag))
    return b.select(b.apply("or", *infinite), math.inf, size)


def sign(b: GraphBuilder, z: Complex) -> Complex:
    size = modulus(b, z)
    return as_complex(b, divide(b, z, b.select(b.apply("eq", size, 0), 1, size)))


def exp(b: GraphBuilder, z: Complex) -> Complex:
    return _polar(b, b.apply("exp", z.real), z.imag)


def expm1(b: GraphBuilder, z: Complex) -> Complex:
    half_sine = b.apply("sin", b.mul(z.imag, 0.5))
    grown = b.mul(b.apply("expm1", z.real), b.apply("cos", z.imag))
    return Complex(b.sub(grown, b.mul(b.mul(half_sine, half_sine), 2)), exp(b, z).imag)


def log(b: GraphBuilder, z: Complex) -> Complex:
    large, ratio = _larger_part_and_ratio(b, z)
    rest = b.mul(b.apply("log1p", b.mul(ratio, ratio)), 0.5)
    return Complex(b.add(b.apply("log", large), rest), _phase(b, z))


def log1p(b: GraphBuilder, z: Complex) -> Complex:
    far = log(b, _plus(b, z, 1))
    excess = b.add(b.mul(z.real, b.add(z.real, 2)), b.mul(z.imag, z.imag))
    is_near = b.apply("lt", b.apply("abs", excess), 0.5)
    return Complex(b.select(is_near, b.mul(b.apply("log1p", excess), 0.5), far.real), far.imag)


def sqrt(b: GraphBuilder, z: Complex) -> Complex:
    height = b.apply("abs", z.imag)
    mean = b.add(b.mul(b.apply("abs", z.real), 0.5), b.mul(modulus(b, z), 0.5))
    large = b.apply("sqrt", mean)
    small = b.select(b.apply("eq", large, 0), 0, b.div(height, b.mul(large, 2)))
    small = b.select(b.apply("eq", height, math.inf), math.inf, small)
    is_left = b.apply("lt", z.real, 0)
    imag = b.apply("copysign", b.select(is_left, large, small), z.imag)
    return Complex(b.select(is_left, small, large), imag)


def _reciprocal(b: GraphBuilder, z: Complex) -> Complex:
    return as_complex(b, divide(b, b.full(z.shape, 1, z.real.dtype), z))


def reciprocal_root(b: GraphBuilder, z: Complex) -> Complex:
    return _reciprocal(b, sqrt(b, z))


def cube_root(b: GraphBuilder, z: Complex) -> Complex:
    return _polar(b, real_cube_root(b, modulus(b, z)), b.div(_phase(b, z), 3))


def power(b: GraphBuilder, z: Complex, w: Complex) -> Complex:
    size, phase = modulus(b, z), _phase(b, z)
    radius = b.mul(
        b.apply("pow", size, w.real), b.apply("exp", b.mul(b.apply("neg", phase), w.imag))
    )
    angle = b.add(b.mul(w.real, phase), _scaled(b, b.apply("log", size), w.imag))
    vanishes = b.apply("eq", radius, 0)
    return as_complex(b, select(b, vanishes, as_complex(b, radius), _polar(b, radius, angle)))


def logistic(b: GraphBuilder, z: Complex) -> Complex:
    return _reciprocal(b, _plus(b, exp(b, _negated(b, z)), 1))


def sinh(b: GraphBuilder, z: Complex) -> Complex:
    real = b.mul(arithmetic.sinh(b, z.real), b.apply("cos", z.imag))
    return Complex(real, _scaled(b, arithmetic.cosh(b, z.real), b.apply("sin", z.imag)))


def cosh(b: GraphBuilder, z: Complex) -> Complex:
    real = b.mul(arithmetic.cosh(b, z.real), b.apply("cos", z.imag))
    return Complex(real, _scaled(b, arithmetic.sinh(b, z.real), b.apply("sin", z.imag)))


def tanh(b: GraphBuilder, z: Complex) -> Complex:
    x = arithmetic.clamp(b, z.real, -_TANH_SATURATES, _TANH_SATURATES)
    odd, cosine = arithmetic.sinh(b, x), b.apply("cos", z.imag)
    divisor = b.add(b.mul(odd, odd), b.mul(cosine, cosine))
    decay = b.apply("exp", b.mul(b.apply("abs", b.sub(z.real, x)), -2))
    imag = b.mul(b.div(b.mul(b.apply("sin", z.imag), cosine), divisor), decay)
    return Complex(b.div(b.mul(odd, arithmetic.cosh(b, x)), divisor), imag)


def sin(b: GraphBuilder, z: Complex) -> Complex:
    return _over_i(b, sinh(b, _times_i(b, z)))


def cos(b: GraphBuilder, z: Complex) -> Complex:
    return cosh(b, _times_i(b, z))


def tan(b: GraphBuilder, z: Complex) -> Complex:
    return _over_i(b, tanh(b, _times_i(b, z)))


def _roots_around(b: GraphBuilder, z: Complex) -> tuple[Complex, Complex]:
    """sqrt(1 - z) and sqrt(1 + z)."""
    return sqrt(b, _plus(b, _negated(b, z), 1)), sqrt(b, _plus(b, z, 1))


def asin(b: GraphBuilder, z: Complex) -> Complex:
    p, q = _roots_around(b, z)
    real = b.apply("atan2", z.real, b.sub(b.mul(p.real, q.real), b.mul(p.imag, q.imag)))
    return Complex(real, arithmetic.asinh(b, b.sub(b.mul(p.real, q.imag), b.mul(p.imag, q.real))))


def acos(b: GraphBuilder, z: Complex) -> Complex:
    p, q = _roots_around(b, z)
    return Complex(b.mul(b.apply("atan2", p.real, q.real), 2), b.apply("neg", asin(b, z).imag))


def asinh(b: GraphBuilder, z: Complex) -> Complex:
    return _over_i(b, asin(b, _times_i(b, z)))


def acosh(b: GraphBuilder, z: Complex) -> Complex:
    angle = acos(b, z)
    return Complex(b.apply("abs", angle.imag), b.apply("copysign", angle.real, z.imag))


def atanh(b: GraphBuilder, z: Complex) -> Complex:
    x, square = b.apply("abs", z.real), b.mul(z.imag, z.imag)
    gap = b.sub(1, x)
    real = b.mul(b.apply("log1p", b.div(b.mul(x, 4), b.add(b.mul(gap, gap), square))), 0.25)
    imag = b.apply("atan2", b.mul(z.imag, 2), b.sub(b.mul(gap, b.add(1, x)), square))
    return Complex(b.apply("copysign", real, z.real), b.mul(imag, 0.5))


def atan(b: GraphBuilder, z: Complex) -> Complex:
    return _over_i(b, atanh(b, _times_i(b, z)))


def atan2(b: GraphBuilder, y: Complex, x: Complex) -> Complex:
    """-i log((x + iy) / sqrt(x² + y²))."""
    point = Complex(b.sub(x.real, y.imag), b.add(x.imag, y.real))
    mirror = Complex(b.add(x.real, y.imag), b.sub(x.imag, y.real))
    radius = sqrt(b, as_complex(b, multiply(b, point, mirror)))
    return _over_i(b, log(b, as_complex(b, divide(b, point, radius))))
