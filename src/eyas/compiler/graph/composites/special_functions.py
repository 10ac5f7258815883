"""Roots, error functions and Bessel functions. Their polynomials are fitted on first use."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Final

import numpy as np
from numpy.polynomial import chebyshev

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.precision import computed_wide
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType

# From Giles, "Approximating the erfinv function" (2010), lowest power first. XLA uses them too,
# so `jax.random.normal` draws the same numbers.
_ERF_INV_CENTRE: Final = (
    *(1.50140941, 0.246640727, -0.00417768164, -0.00125372503, 0.00021858087),
    *(-4.39150654e-06, -3.5233877e-06, 3.43273939e-07, 2.81022636e-08),
)
_ERF_INV_TAIL: Final = (
    *(2.83297682, 1.00167406, 0.00943887047, -0.0076224613, 0.00573950773),
    *(-0.00367342844, 0.00134934322, 0.000100950558, -0.000200214257),
)
# erfc is fitted in (x - c) / (x + c), which maps all positive x to (-1, 1).
_ERFC_CENTRE: Final = 3.0
# Beyond this erfc is 0 in every type.
_ERFC_END: Final = 30.0
_BESSEL_SPLIT: Final = 8.0


def polynomial(b: GraphBuilder, x: Value, coefficients: Sequence[float]) -> Value:
    """The lowest power comes first."""
    total = b.scalar(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = b.add(b.mul(total, x), coefficient)
    return total


@cache
def _fitted(function: Callable[[float], float], degree: int) -> tuple[float, ...]:
    """The polynomial that agrees with a function at the Chebyshev points of (-1, 1)."""
    count = degree + 1
    values = [function(math.cos(math.pi * (2 * j + 1) / (2 * count))) for j in range(count)]

    def term(k: int) -> float:
        # Whole turns are removed in integers, or the angles' rounding would show in f64.
        angles = (math.pi * (k * (2 * j + 1) % (4 * count)) / (2 * count) for j in range(count))
        total = math.fsum(v * math.cos(angle) for v, angle in zip(values, angles, strict=True))
        return total * (2 if k else 1) / count

    return tuple(map(float, chebyshev.cheb2poly([term(k) for k in range(count)])))


def is_finite(b: GraphBuilder, x: Value) -> Value:
    return b.apply("lt", b.apply("abs", b.convert(x, x.dtype.computed_as)), math.inf)


@computed_wide
def reciprocal_root(b: GraphBuilder, x: Value) -> Value:
    return b.div(1, b.apply("sqrt", x))


@computed_wide
def round_half_away(b: GraphBuilder, x: Value) -> Value:
    whole = b.apply("trunc", x)
    away = b.add(whole, b.apply("copysign", 1, x))
    return b.select(b.apply("le", 0.5, b.apply("abs", b.sub(x, whole))), away, whole)


@computed_wide
def cube_root(b: GraphBuilder, x: Value) -> Value:
    """One Newton step makes up for 1/3 not being a float."""
    size = b.apply("abs", x)
    guess = b.apply("pow", size, 1 / 3)
    step = b.mul(b.sub(b.div(size, b.mul(guess, guess)), guess), 1 / 3)
    return b.apply("copysign", b.select(is_finite(b, step), b.add(guess, step), guess), x)


def _scaled_erfc(t: float) -> float:
    """(1 + 2x) exp(x²) erfc(x), which stays between 1 and 1.3."""
    x = _ERFC_CENTRE * (1 + t) / (1 - t)
    if x < 1:
        return (1 + 2 * x) * math.exp(x * x) * math.erfc(x)
    fraction = x
    for k in range(1000, 0, -1):
        fraction = x + k / 2 / fraction
    return (1 + 2 * x) / (fraction * math.sqrt(math.pi))


@computed_wide
def erfc(b: GraphBuilder, x: Value) -> Value:
    size = b.minimum(b.apply("abs", x), _ERFC_END)
    t = b.div(b.sub(size, _ERFC_CENTRE), b.add(size, _ERFC_CENTRE))
    scaled = polynomial(b, t, _fitted(_scaled_erfc, 25 if x.dtype is DType.F64 else 10))
    # exp would magnify the rounding of x². The square of a short head is exact.
    head = b.mul(b.apply("trunc", b.mul(size, 128)), 1 / 128)
    rest = b.apply("exp", b.mul(b.sub(head, size), b.add(head, size)))
    ratio = b.div(b.mul(scaled, rest), b.add(b.mul(size, 2), 1))
    tail = b.mul(ratio, b.apply("exp", b.apply("neg", b.mul(head, head))))
    return b.select(b.apply("lt", x, 0), b.sub(2, tail), tail)


@computed_wide
def erf_inv(b: GraphBuilder, x: Value) -> Value:
    size = b.apply("abs", x)
    w = b.apply("neg", b.apply("log1p", b.mul(b.apply("neg", x), x)))
    centre = polynomial(b, b.sub(w, 2.5), _ERF_INV_CENTRE)
    tail = polynomial(b, b.sub(b.apply("sqrt", w), 3), _ERF_INV_TAIL)
    root = b.mul(b.select(b.apply("lt", w, 5), centre, tail), size)
    if x.dtype is DType.F64:
        # The polynomials end where f32 does. Further out, erfc's leading term gives the guess.
        far = b.apply("sqrt", b.sub(w, b.mul(b.apply("log", b.mul(w, math.pi / 4)), 0.5)))
        root = b.select(b.apply("lt", w, 16), root, far)
        for _ in range(3):
            root = _closer_to_erf_inv(b, size, root)
    return b.apply("copysign", b.select(b.apply("eq", size, 1), math.inf, root), x)


def _closer_to_erf_inv(b: GraphBuilder, x: Value, root: Value) -> Value:
    """One step of Halley's method."""
    near_zero, near_one = b.sub(b.apply("erf", root), x), b.sub(b.sub(1, x), erfc(b, root))
    excess = b.select(b.apply("lt", x, 0.5), near_zero, near_one)
    step = b.mul(b.mul(excess, math.sqrt(math.pi) / 2), b.apply("exp", b.mul(root, root)))
    return b.sub(root, b.div(step, b.add(1, b.mul(root, step))))


def _bessel_near(t: float) -> float:
    """exp(-x) I₁(x) / x, from its power series."""
    x = _BESSEL_SPLIT * (1 + t) / 2
    terms = ((x * x / 4) ** k / (math.factorial(k) * math.factorial(k + 1)) for k in range(40))
    return math.fsum(terms) * math.exp(-x) / 2


def _bessel_far(t: float) -> float:
    """exp(-x) I₁(x) sqrt(x), from its integral over a half turn."""
    x = 2 * _BESSEL_SPLIT / (1 + t)
    angles = (np.arange(2000) + 0.5) * (math.pi / 2000)
    return (
        math.fsum(np.exp(-2 * x * np.sin(angles / 2) ** 2) * np.cos(angles)) / 2000 * math.sqrt(x)
    )


def bessel_i1e(b: GraphBuilder, x: Value) -> Value:
    size = b.apply("abs", b.convert(x, DType.F64))
    near = polynomial(b, b.sub(b.mul(size, 2 / _BESSEL_SPLIT), 1), _fitted(_bessel_near, 26))
    far = polynomial(b, b.sub(b.div(2 * _BESSEL_SPLIT, size), 1), _fitted(_bessel_far, 20))
    is_near = b.apply("le", size, _BESSEL_SPLIT)
    result = b.select(is_near, b.mul(near, size), b.div(far, b.apply("sqrt", size)))
    return b.apply("copysign", b.convert(result, x.dtype), x)
