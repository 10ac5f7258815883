"""The gamma function's relatives, in f64.

Each shifts its argument up with the function's recurrence, then sums its asymptotic series.
"""

import math
from functools import partial, reduce
from typing import Final

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.special_functions import polynomial
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType

# B₂, B₄, and so on.
_BERNOULLI: Final = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_SHIFT: Final = 10


def _reflected(b: GraphBuilder, x: Value) -> tuple[Value, Value, Value]:
    """Whether x is below 1/2, the greater of x and 1 - x, and pi times x's offset from a whole."""
    reflects = b.apply("lt", x, 0.5)
    angle = b.mul(b.sub(x, b.apply("round_even", x)), math.pi)
    return reflects, b.select(reflects, b.sub(1, x), x), angle


def _is_pole(b: GraphBuilder, x: Value) -> Value:
    return b.apply("and", b.apply("le", x, 0), b.apply("eq", x, b.apply("floor", x)))


def log_gamma(b: GraphBuilder, x: Value) -> Value:
    wide = b.convert(x, DType.F64)
    reflects, y, angle = _reflected(b, wide)
    shifts = b.apply("lt", y, _SHIFT)
    z = b.select(shifts, b.add(y, _SHIFT), y)
    product = b.select(shifts, reduce(b.mul, (b.add(y, k) for k in range(_SHIFT))), 1)
    terms = [number / (2 * k * (2 * k - 1)) for k, number in enumerate(_BERNOULLI, 1)]
    series = b.div(polynomial(b, b.div(1, b.mul(z, z)), terms), z)
    leading = b.mul(b.sub(z, 0.5), b.sub(b.apply("log", z), 1))
    constant = (math.log(2 * math.pi) - 1) / 2
    result = b.add(b.sub(leading, b.apply("log", product)), b.add(series, constant))
    result = b.select(b.apply("or", b.apply("eq", y, 1), b.apply("eq", y, 2)), 0, result)
    log_sine = b.apply("log", b.apply("abs", b.apply("sin", angle)))
    result = b.select(reflects, b.sub(b.sub(math.log(math.pi), log_sine), result), result)
    return b.convert(b.select(b.apply("eq", y, math.inf), math.inf, result), x.dtype)


def digamma(b: GraphBuilder, x: Value) -> Value:
    wide = b.convert(x, DType.F64)
    reflects, y, angle = _reflected(b, wide)
    z = b.add(y, _SHIFT)
    terms = [0, *(number / (2 * k) for k, number in enumerate(_BERNOULLI, 1))]
    series = b.add(b.div(0.5, z), polynomial(b, b.div(1, b.mul(z, z)), terms))
    passed = reduce(b.add, (b.div(1, b.add(y, k)) for k in reversed(range(_SHIFT))), series)
    result = b.sub(b.apply("log", z), passed)
    result = b.select(reflects, b.sub(result, b.div(math.pi, b.apply("tan", angle))), result)
    return b.convert(b.select(_is_pole(b, wide), math.nan, result), x.dtype)


def _hurwitz_zeta(b: GraphBuilder, s: Value, q: Value) -> Value:
    power, both = partial(b.apply, "pow"), partial(b.apply, "and")
    exponent, z = b.apply("neg", s), b.add(q, _SHIFT)
    rest, factor = b.add(b.div(z, b.sub(s, 1)), 0.5), b.div(s, z)
    for k, number in enumerate(_BERNOULLI, 1):
        rest = b.add(rest, b.mul(factor, number / math.factorial(2 * k)))
        factor = b.mul(factor, b.div(b.mul(b.add(s, 2 * k - 1), b.add(s, 2 * k)), b.mul(z, z)))
    terms = (power(b.add(q, k), exponent) for k in reversed(range(_SHIFT)))
    total = reduce(b.add, terms, b.mul(rest, power(z, exponent)))
    is_even = b.apply("eq", b.apply("rem", s, 2), 0)
    total = b.select(
        _is_pole(b, q), b.select(is_even, b.scalar(math.inf, s.dtype), math.nan), total
    )
    no_value = both(b.apply("le", q, 0), b.apply("ne", s, b.apply("floor", s)))
    total = b.select(b.apply("or", no_value, b.apply("lt", s, 1)), math.nan, total)
    return b.select(b.apply("eq", s, 1), math.inf, total)


def zeta(b: GraphBuilder, s: Value, q: Value) -> Value:
    """The sum of (q + k) ** -s over k = 0, 1, 2..."""
    return b.convert(_hurwitz_zeta(b, b.convert(s, DType.F64), b.convert(q, DType.F64)), s.dtype)


def polygamma(b: GraphBuilder, n: Value, x: Value) -> Value:
    order, wide = b.convert(n, DType.F64), b.convert(x, DType.F64)
    following = b.add(order, 1)
    sign = b.sub(b.mul(b.apply("rem", order, 2), 2), 1)
    factorial = b.apply("exp", log_gamma(b, following))
    result = b.mul(b.mul(sign, factorial), _hurwitz_zeta(b, following, wide))
    result = b.select(b.apply("eq", order, 0), digamma(b, wide), result)
    is_natural = b.apply("eq", order, b.apply("floor", b.apply("abs", order)))
    return b.convert(b.select(is_natural, result, math.nan), x.dtype)


def digamma_with_infinities(b: GraphBuilder, x: Value) -> Value:
    """At the zeros, as JAX and PyTorch have it. CHLO has NaN there."""
    return b.select(b.apply("eq", x, 0), b.div(-1, x), digamma(b, x))
