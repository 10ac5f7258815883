"""Elementwise arithmetic, comparisons and logic."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Final

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import arithmetic, normalization
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType

# The ops that are one scalar op, each with the first opset in which that holds.
_SCALAR_OPS: Final = {
    "Abs": (6, "abs"),
    "Add": (7, "add"),
    "And": (7, "and"),
    "BitwiseAnd": (18, "and"),
    "BitwiseNot": (18, "not"),
    "BitwiseOr": (18, "or"),
    "BitwiseXor": (18, "xor"),
    "Ceil": (6, "ceil"),
    "Cos": (7, "cos"),
    "Div": (7, "div"),
    "Equal": (7, "eq"),
    "Exp": (6, "exp"),
    "Expm1": (29, "expm1"),
    "Floor": (6, "floor"),
    "Less": (7, "lt"),
    "LessOrEqual": (12, "le"),
    "Log1p": (29, "log1p"),
    "Mul": (7, "mul"),
    "Neg": (6, "neg"),
    "Not": (1, "not"),
    "Or": (7, "or"),
    "Round": (11, "round_even"),
    "Sigmoid": (6, "logistic"),
    "Sin": (7, "sin"),
    "Sqrt": (6, "sqrt"),
    "Sub": (7, "sub"),
    "Tan": (7, "tan"),
    "Tanh": (6, "tanh"),
    "Where": (9, "select"),
    "Xor": (7, "xor"),
}
_COMPOSITES: Final[dict[str, tuple[int, Callable[[GraphBuilder, Value], Value]]]] = {
    "Acos": (7, arithmetic.acos),
    "Acosh": (9, arithmetic.acosh),
    "Asin": (7, arithmetic.asin),
    "Asinh": (9, arithmetic.asinh),
    "Atan": (7, arithmetic.atan),
    "Atanh": (9, arithmetic.atanh),
    "Cosh": (9, arithmetic.cosh),
    "IsNaN": (9, arithmetic.is_nan),
    "Log": (6, normalization.log),
    "Sign": (9, arithmetic.sign),
    "Sinh": (9, arithmetic.sinh),
}


def scalar_op(b: GraphBuilder, node: Node) -> Value:
    return b.apply(_SCALAR_OPS[node.op_type][1], *node.inputs)


def composite(b: GraphBuilder, node: Node) -> Value:
    return _COMPOSITES[node.op_type][1](b, node.input(0))


for _table, _importer in (_SCALAR_OPS, scalar_op), (_COMPOSITES, composite):
    for _op_type, (_since_opset, _) in _table.items():
        imports(_op_type, since_opset=_since_opset)(_importer)


@imports("Greater", since_opset=7)
def greater(b: GraphBuilder, node: Node) -> Value:
    return b.apply("lt", node.input(1), node.input(0))


@imports("GreaterOrEqual", since_opset=12)
def greater_or_equal(b: GraphBuilder, node: Node) -> Value:
    return b.apply("le", node.input(1), node.input(0))


@imports("Erf", since_opset=9)
def erf(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    return b.convert(b.apply("erf", x if x.dtype.is_float else b.convert(x, DType.F64)), x.dtype)


@imports("Reciprocal", since_opset=6)
def reciprocal(b: GraphBuilder, node: Node) -> Value:
    return b.div(1, node.input(0))


@imports("Pow", since_opset=7)
def power(b: GraphBuilder, node: Node) -> Value:
    return arithmetic.power(b, node.input(0), node.input(1))


@imports("Mod", since_opset=10)
def mod(b: GraphBuilder, node: Node) -> Value:
    x, y = node.inputs
    return b.apply("rem", x, y) if node.flag("fmod") else arithmetic.floor_remainder(b, x, y)


@imports("BitShift", since_opset=11)
def bit_shift(b: GraphBuilder, node: Node) -> Value:
    return b.apply(f"shift_{node.choice('direction', 'LEFT', 'RIGHT').lower()}", *node.inputs)


@imports("Max", "Min", since_opset=6)
def extreme(b: GraphBuilder, node: Node) -> Value:
    return reduce(b.maximum if node.op_type == "Max" else b.minimum, node.inputs)


@imports("Sum", "Mean", since_opset=6)
def total(b: GraphBuilder, node: Node) -> Value:
    terms = [widened(b, x) for x in node.inputs]
    result = reduce(b.add, terms)
    if node.op_type == "Mean":
        result = b.div(result, len(terms))
    return b.convert(result, node.input(0).dtype)


@imports("Clip", since_opset=6)
def clip_to_attributes(b: GraphBuilder, node: Node) -> Value:
    return arithmetic.clamp(b, node.input(0), node.number("min"), node.number("max"))


@imports("Clip", since_opset=11)
def clip(b: GraphBuilder, node: Node) -> Value:
    low, high = (node.scalar_input(i) if node.has_input(i) else None for i in (1, 2))
    return arithmetic.clamp(b, node.input(0), low, high)


@imports("IsInf", since_opset=10)
def is_inf(b: GraphBuilder, node: Node) -> Value:
    x = widened(b, node.input(0))
    positive, negative = node.flag("detect_positive"), node.flag("detect_negative")
    if positive and negative:
        return b.apply("eq", b.apply("abs", x), math.inf)
    if positive or negative:
        return b.apply("eq", x, math.inf if positive else -math.inf)
    return b.full(x.shape, False, DType.BOOL)
