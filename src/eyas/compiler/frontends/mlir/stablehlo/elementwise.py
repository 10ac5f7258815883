"""The elementwise ops of StableHLO and CHLO."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import imports
from eyas.compiler.frontends.mlir.stablehlo.counters import wrapping
from eyas.compiler.frontends.mlir.stablehlo.forms import read_plain
from eyas.compiler.frontends.mlir.stablehlo.shapes import placed_on_axes
from eyas.compiler.frontends.mlir.syntax.parser import custom_form
from eyas.compiler.graph import folding
from eyas.compiler.graph.builder import GraphBuilder, broadcast_shapes
from eyas.compiler.graph.composites import (
    arithmetic,
    bits,
    complex_functions,
    complex_numbers,
    gamma_functions,
    special_functions,
)
from eyas.compiler.graph.composites.complex_numbers import Complex, Number, parts, partwise
from eyas.compiler.graph.scalar_ops import BITS, FLOATS, INTEGERS, NUMBERS, ORDERED
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import DType, Kind

type Function = Callable[..., Number]


@dataclass(frozen=True)
class _Rule:
    """Each function takes the builder, then the operands. A string names a scalar op."""

    arity: int
    kinds: frozenset[Kind]
    on_reals: Function | str
    on_complex: Function | None = None
    on_booleans: str | None = None


def _in_double(function: Function) -> Function:
    """The formulas for complex functions cancel, so they are worked out in f64 and rounded once."""

    def wrapper(b: GraphBuilder, *operands: Complex) -> Number:
        wide = function(b, *(complex_numbers.convert(b, z, DType.C128) for z in operands))
        return partwise(lambda part: b.convert(part, operands[0].real.dtype), wide)

    return wrapper


def _transcendental(on_reals: Function | str, on_complex: Function | None = None) -> _Rule:
    return _Rule(1, FLOATS, on_reals, on_complex and _in_double(on_complex))


def _on_parts(name: str) -> Function:
    return lambda b, *operands: partwise(partial(b.apply, name), *operands)


def _complex_less(b: GraphBuilder, x: Complex, y: Complex, name: str = "lt") -> Value:
    """Complex numbers are ordered by their real parts, then by their imaginary parts."""
    tie = b.apply("and", b.apply("eq", x.real, y.real), b.apply(name, x.imag, y.imag))
    return b.apply("or", b.apply("lt", x.real, y.real), tie)


def _complex_maximum(b: GraphBuilder, x: Complex, y: Complex) -> Number:
    return complex_numbers.select(b, _complex_less(b, y, x), x, y)


def _complex_minimum(b: GraphBuilder, x: Complex, y: Complex) -> Number:
    return complex_numbers.select(b, _complex_less(b, x, y), x, y)


def _complex_exp2(b: GraphBuilder, z: Complex) -> Number:
    return complex_functions.exp(b, Complex(b.mul(z.real, math.log(2)), b.mul(z.imag, math.log(2))))


def _complex_log2(b: GraphBuilder, z: Complex) -> Number:
    return partwise(lambda part: b.div(part, math.log(2)), complex_functions.log(b, z))


def _power(b: GraphBuilder, x: Value, exponent: Value) -> Value:
    return arithmetic.power(b, x, exponent) if x.dtype.is_float else b.apply("pow", x, exponent)


def _square(b: GraphBuilder, x: Number) -> Number:
    return complex_numbers.multiply(b, x, x)


def _equals(number: float, b: GraphBuilder, x: Value) -> Value:
    return b.apply("eq", b.convert(x, x.dtype.computed_as), number)


_STABLEHLO: Final = {
    "abs": _Rule(1, NUMBERS, "abs", _in_double(complex_functions.modulus)),
    "add": _Rule(2, ORDERED, "add", _on_parts("add"), "or"),
    "and": _Rule(2, BITS, "and"),
    "atan2": _Rule(2, FLOATS, "atan2", _in_double(complex_functions.atan2)),
    "cbrt": _transcendental(special_functions.cube_root, complex_functions.cube_root),
    "ceil": _Rule(1, FLOATS, "ceil"),
    "complex": _Rule(2, FLOATS, lambda b, x, y: Complex(*b.broadcast_together(x, y))),
    "cosine": _transcendental("cos", complex_functions.cos),
    "count_leading_zeros": _Rule(1, INTEGERS, bits.count_leading_zeros),
    "divide": _Rule(2, NUMBERS, "div", _in_double(complex_numbers.divide)),
    "exp2": _transcendental(arithmetic.exp2, _complex_exp2),
    "exponential": _transcendental("exp", complex_functions.exp),
    "exponential_minus_one": _transcendental("expm1", complex_functions.expm1),
    "floor": _Rule(1, FLOATS, "floor"),
    "fma": _Rule(3, FLOATS, "fma"),
    "imag": _Rule(1, FLOATS, lambda b, x: b.full(x.shape, 0, x.dtype), lambda b, z: z.imag),
    "is_finite": _Rule(1, FLOATS, special_functions.is_finite),
    "log": _transcendental("log", complex_functions.log),
    "log2": _transcendental(arithmetic.logarithm, _complex_log2),
    "log_plus_one": _transcendental("log1p", complex_functions.log1p),
    "logistic": _transcendental("logistic", complex_functions.logistic),
    "maximum": _Rule(2, ORDERED, "max", _complex_maximum),
    "minimum": _Rule(2, ORDERED, "min", _complex_minimum),
    "multiply": _Rule(2, ORDERED, "mul", complex_numbers.multiply, "and"),
    "negate": _Rule(1, NUMBERS, "neg", _on_parts("neg")),
    "not": _Rule(1, BITS, "not"),
    "or": _Rule(2, BITS, "or"),
    "popcnt": _Rule(1, INTEGERS, bits.population_count),
    "power": _Rule(2, NUMBERS, _power, _in_double(complex_functions.power)),
    "real": _Rule(1, FLOATS, lambda b, x: x, lambda b, z: z.real),
    "remainder": _Rule(2, NUMBERS, "rem"),
    "round_nearest_afz": _Rule(1, FLOATS, special_functions.round_half_away),
    "round_nearest_even": _Rule(1, FLOATS, "round_even"),
    "rsqrt": _transcendental(special_functions.reciprocal_root, complex_functions.reciprocal_root),
    "shift_left": _Rule(2, INTEGERS, "shift_left"),
    "shift_right_arithmetic": _Rule(2, INTEGERS, partial(bits.shift_right, arithmetic=True)),
    "shift_right_logical": _Rule(2, INTEGERS, partial(bits.shift_right, arithmetic=False)),
    "sign": _Rule(1, NUMBERS, arithmetic.sign, _in_double(complex_functions.sign)),
    "sine": _transcendental("sin", complex_functions.sin),
    "sqrt": _transcendental("sqrt", complex_functions.sqrt),
    "subtract": _Rule(2, NUMBERS, "sub", _on_parts("sub")),
    "tan": _transcendental("tan", complex_functions.tan),
    "tanh": _transcendental("tanh", complex_functions.tanh),
    "xor": _Rule(2, BITS, "xor"),
}
_CHLO: Final = {
    "acos": _transcendental(arithmetic.acos, complex_functions.acos),
    "acosh": _transcendental(arithmetic.acosh, complex_functions.acosh),
    "asin": _transcendental(arithmetic.asin, complex_functions.asin),
    "asinh": _transcendental(arithmetic.asinh, complex_functions.asinh),
    "atan": _transcendental(arithmetic.atan, complex_functions.atan),
    "atanh": _transcendental(arithmetic.atanh, complex_functions.atanh),
    "bessel_i1e": _transcendental(special_functions.bessel_i1e),
    "conj": _Rule(1, FLOATS, complex_numbers.conjugate, complex_numbers.conjugate),
    "cosh": _transcendental(arithmetic.cosh, complex_functions.cosh),
    "digamma": _transcendental(gamma_functions.digamma),
    "erf": _transcendental("erf"),
    "erf_inv": _transcendental(special_functions.erf_inv),
    "erfc": _transcendental(special_functions.erfc),
    "is_inf": _Rule(1, FLOATS, lambda b, x: _equals(math.inf, b, b.apply("abs", x))),
    "is_neg_inf": _Rule(1, FLOATS, partial(_equals, -math.inf)),
    "is_pos_inf": _Rule(1, FLOATS, partial(_equals, math.inf)),
    "lgamma": _transcendental(gamma_functions.log_gamma),
    "mulhi": _Rule(2, INTEGERS, bits.multiply_high),
    "next_after": _Rule(2, FLOATS, bits.next_after),
    "polygamma": _Rule(2, FLOATS, gamma_functions.polygamma),
    "sinh": _transcendental(arithmetic.sinh, complex_functions.sinh),
    "square": _Rule(1, NUMBERS, _square, _square),
    "tan": _STABLEHLO["tan"],
    "zeta": _Rule(2, FLOATS, gamma_functions.zeta),
}
_RULES: Final = {
    **{f"stablehlo.{name}": rule for name, rule in _STABLEHLO.items()},
    **{f"chlo.{name}": rule for name, rule in _CHLO.items()},
    **{f"chlo.broadcast_{n}": rule for n, rule in (_STABLEHLO | _CHLO).items() if rule.arity == 2},
}
_OTHERS: Final = ("select", "clamp", "convert", "bitcast_convert")

custom_form(*_RULES, *(f"stablehlo.{name}" for name in _OTHERS))(read_plain)
custom_form("chlo.broadcast_compare", "chlo.broadcast_select")(read_plain)


def _aligned(b: GraphBuilder, node: Node, count: int, scalars: Sequence[int] = ()) -> list[Number]:
    """The operands, with one shape. Those at the places in `scalars` may also have rank 0."""
    node.expect(len(node.operands) == count, f"expected {count} operand(s)")
    operands = node.numbers()
    if node.walker.elementwise:
        return operands
    if node.op.name.startswith("chlo.broadcast_"):
        return _broadcast(b, node, operands)
    shaped = [i for i, x in enumerate(operands) if x.rank or i not in scalars]
    shape = operands[shaped[0]].shape
    if all(operands[i].shape == shape for i in shaped):
        return operands
    for i in shaped:
        node.expect(operands[i].rank == len(shape), "the operands must have one shape")
        shape = tuple(map(b.same_size, shape, operands[i].shape, strict=False))
    return [partwise(lambda part: b.reshape(part, shape), x) if x.rank else x for x in operands]


def _broadcast(b: GraphBuilder, node: Node, operands: list[Number]) -> list[Number]:
    rank = max(x.rank for x in operands)
    if "broadcast_dimensions" in node.op.attributes:
        axes = node.axes("broadcast_dimensions", rank)
        place = partial(placed_on_axes, b, node, axes=axes, rank=rank)
        operands = [partwise(place, x) if 0 < x.rank < rank else x for x in operands]
    shape = broadcast_shapes(*(x.shape for x in operands))
    return [partwise(lambda part: b.broadcast_to(part, shape), x) for x in operands]


def _common_dtype(node: Node, operands: Sequence[Number]) -> DType:
    dtype = operands[0].dtype
    node.expect(all(x.dtype is dtype for x in operands), "the operands must have one element type")
    return dtype


def _applied(b: GraphBuilder, node: Node, rule: _Rule, operands: Sequence[Number]) -> Number:
    dtype = _common_dtype(node, operands)
    if dtype.kind is Kind.COMPLEX and rule.on_complex:
        return rule.on_complex(b, *operands)
    node.expect(dtype.kind in rule.kinds, f"it does not take {dtype}")
    function = rule.on_booleans if dtype is DType.BOOL and rule.on_booleans else rule.on_reals
    if not isinstance(function, str):
        return function(b, *operands)
    return wrapping(node.walker, function, [parts(x)[0] for x in operands])


@imports(*_RULES)
def elementwise(b: GraphBuilder, node: Node) -> Number:
    rule = _RULES[node.op.name]
    return _applied(b, node, rule, _aligned(b, node, rule.arity))


@imports("@cpu_lgamma_ffi")
def jax_log_gamma(b: GraphBuilder, node: Node) -> Number:
    return _applied(b, node, _CHLO["lgamma"], _aligned(b, node, 1))


@imports("@cpu_digamma_ffi")
def jax_digamma(b: GraphBuilder, node: Node) -> Number:
    rule = _transcendental(gamma_functions.digamma_with_infinities)
    return _applied(b, node, rule, _aligned(b, node, 1))


@imports("stablehlo.clamp")
def clamp(b: GraphBuilder, node: Node) -> Number:
    low, x, high = _aligned(b, node, 3, scalars=(0, 2))
    raised = _applied(b, node, _STABLEHLO["maximum"], [x, low])
    return _applied(b, node, _STABLEHLO["minimum"], [raised, high])


@imports("stablehlo.select", "chlo.broadcast_select")
def select(b: GraphBuilder, node: Node) -> Number:
    condition, *choices = _aligned(b, node, 3, scalars=(0,))
    _common_dtype(node, choices)
    node.expect(condition.dtype is DType.BOOL, "the condition must have the element type i1")
    # JAX wraps each index in a select, which must not hide that a loop's counter is a size.
    if (known := folding.splat_of(parts(condition)[0])) is not None:
        return choices[0 if known else 1]
    return complex_numbers.select(b, parts(condition)[0], *choices)


@imports("stablehlo.compare", "chlo.broadcast_compare")
def compare(b: GraphBuilder, node: Node) -> Value:
    direction = node.choice("comparison_direction", ("EQ", "NE", "LT", "LE", "GT", "GE"))
    orders = ("NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED")
    operands = _aligned(b, node, 2)
    _common_dtype(node, operands)
    if node.choice("compare_type", orders, "NOTYPE") == "TOTALORDER":
        operands = [partwise(partial(bits.total_order_key, b), x) for x in operands]
    x, y = reversed(operands) if direction[0] == "G" else operands
    name = direction.lower().replace("g", "l")
    if isinstance(x, Complex) and isinstance(y, Complex):
        if name[0] == "l":
            return _complex_less(b, x, y, name)
        verdicts = b.apply(name, x.real, y.real), b.apply(name, x.imag, y.imag)
        return b.apply("and" if name == "eq" else "or", *verdicts)
    return b.apply(name, *parts(x), *parts(y))


@imports("stablehlo.convert")
def convert(b: GraphBuilder, node: Node) -> Number:
    x, dtype = node.number(0), node.result_type().dtype
    if isinstance(x, Value) and (x.dtype, dtype) == (DType.I64, DType.I32):
        return wrapping(node.walker, "convert", [x], TensorType(x.shape, dtype))
    return complex_numbers.convert(b, x, dtype)


@imports("stablehlo.bitcast_convert")
def bitcast_convert(b: GraphBuilder, node: Node) -> Number:
    x, dtype = node.number(0), node.result_type().dtype
    if x.dtype is dtype:
        return x
    parts_needed = dtype.bits // x.dtype.bits
    fits = parts_needed < 2 or x.shape[-1:] == (parts_needed,)
    node.expect(fits, f"the last axis must have size {parts_needed}")
    both_or_neither = isinstance(x, Complex) == (dtype.kind is Kind.COMPLEX)
    node.expect(both_or_neither, "a real and a complex tensor cannot be taken for each other")
    if isinstance(x, Value):
        return bits.reinterpret(b, x, dtype)
    pairs = complex_numbers.to_pairs(b, x)
    return complex_numbers.from_pairs(b, b.bitcast(pairs, complex_numbers.PART_TYPES[dtype]))


@imports("stablehlo.reduce_precision")
def reduce_precision(b: GraphBuilder, node: Node) -> Value:
    x, exponent, mantissa = (
        node.tensor(0),
        node.integer("exponent_bits"),
        node.integer("mantissa_bits"),
    )
    node.expect(x.dtype.is_float, f"it does not take {x.dtype}")
    node.expect(exponent > 0 and mantissa >= 0, f"there is no format e{exponent}m{mantissa}")
    # The narrowest types lack infinities or have other biases, so they go through f32.
    wide = b.convert(x, DType.F32) if x.dtype.bits < 16 else x
    return b.convert(bits.reduce_precision(b, wide, exponent, mantissa), x.dtype)
