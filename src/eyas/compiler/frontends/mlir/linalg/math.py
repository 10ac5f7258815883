"""The math dialect, on scalars and on tensors."""

import math
from functools import partial
from typing import Final

from eyas.compiler.frontends.mlir.linalg import forms
from eyas.compiler.frontends.mlir.linalg.arith import (
    Function,
    apply_to_operands,
    operands_of,
    scalar_op,
)
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import arithmetic, bits, special_functions
from eyas.compiler.graph.composites.precision import computed_wide, widened
from eyas.compiler.ir.core import Value


@computed_wide
def _multiply_add(b: GraphBuilder, x: Value, y: Value, z: Value) -> Value:
    """As two ops, so that a body with it is still seen to be a contraction."""
    return b.add(b.mul(x, widened(b, y)), widened(b, z))


def _count_trailing_zeros(b: GraphBuilder, x: Value) -> Value:
    return bits.population_count(b, b.apply("and", b.apply("not", x), b.sub(x, 1)))


def _is_normal(b: GraphBuilder, x: Value) -> Value:
    least = float(x.dtype.float_limits.smallest_normal)
    large = b.apply("le", least, b.apply("abs", x))
    return b.apply("and", large, special_functions.is_finite(b, x))


_SAME_NAME: Final = "ceil cos erf exp expm1 floor log log1p sin sqrt tan tanh trunc"
UNARY: Final[dict[str, Function]] = {
    **{name: scalar_op(name) for name in _SAME_NAME.split()},
    "absf": scalar_op("abs"),
    "acos": arithmetic.acos,
    "acosh": arithmetic.acosh,
    "asin": arithmetic.asin,
    "asinh": arithmetic.asinh,
    "atan": arithmetic.atan,
    "atanh": arithmetic.atanh,
    "cbrt": special_functions.cube_root,
    "cosh": arithmetic.cosh,
    "erfc": special_functions.erfc,
    "exp2": arithmetic.exp2,
    "log10": partial(arithmetic.logarithm, base=10),
    "log2": arithmetic.logarithm,
    "round": special_functions.round_half_away,
    "roundeven": scalar_op("round_even"),
    "rsqrt": special_functions.reciprocal_root,
    "sinh": arithmetic.sinh,
}
_PREDICATES: Final[dict[str, Function]] = {
    "isfinite": special_functions.is_finite,
    "isinf": lambda b, x: b.apply("eq", b.apply("abs", widened(b, x)), math.inf),
    "isnan": arithmetic.is_nan,
    "isnormal": _is_normal,
}
_ON_INTEGERS: Final[dict[str, tuple[int, Function]]] = {
    "absi": (1, scalar_op("abs")),
    "ctlz": (1, bits.count_leading_zeros),
    "ctpop": (1, bits.population_count),
    "cttz": (1, _count_trailing_zeros),
    "ipowi": (2, scalar_op("pow")),
}
_FUNCTIONS: Final[dict[str, tuple[int, Function]]] = {
    **{name: (1, function) for name, function in (UNARY | _PREDICATES).items()},
    **_ON_INTEGERS,
    "atan2": (2, scalar_op("atan2")),
    "clampf": (3, arithmetic.clamp),
    "copysign": (2, scalar_op("copysign")),
    "fma": (3, _multiply_add),
    "powf": (2, arithmetic.power),
}


@custom_form(*(f"math.{name}" for name in _FUNCTIONS), "math.sincos")
def read_function(p: Parser, op: SourceOp) -> None:
    name = op.name.removeprefix("math.")
    if name == "clampf":
        op.operands = [p.operand()]
        p.expect_word("to")
        op.operands += p.enclosed_operands("[", "]")
    (forms.read_predicate if name in _PREDICATES else forms.read_same_types)(p, op)
    if name == "sincos":
        op.set_result_types([op.results[0].type] * 2)


@imports(*(f"math.{name}" for name in _FUNCTIONS))
def function(b: GraphBuilder, node: Node) -> Value:
    name = node.op.name.removeprefix("math.")
    arity, definition = _FUNCTIONS[name]
    return apply_to_operands(b, node, definition, arity, floats=name not in _ON_INTEGERS)


@imports("math.sincos")
def sine_and_cosine(b: GraphBuilder, node: Node) -> Results:
    return [apply_to_operands(b, node, UNARY[name], 1, floats=True) for name in ("sin", "cos")]


@custom_form("math.fpowi")
def read_integer_power(p: Parser, op: SourceOp) -> None:
    forms.read_operands(p, op)
    op.set_result_types(p.operand_types(op.operands)[:1])


@imports("math.fpowi")
def integer_power(b: GraphBuilder, node: Node) -> Value:
    x, exponent = operands_of(node, 2, floats=True)
    return arithmetic.power(b, x, exponent)
