"""Elementwise mathematics, comparisons and logic, with PyTorch's type promotion."""

import math
from collections.abc import Callable
from typing import Final

from eyas.compiler.frontends.pytorch.node import Item, Node, tensor
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import arithmetic, gamma_functions, special_functions
from eyas.compiler.graph.composites.complex_functions import modulus
from eyas.compiler.graph.composites.complex_numbers import Complex
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType


def _stem(node: Node) -> str:
    return node.name.partition(".")[0]


def _overloads(*stems: str) -> list[str]:
    return [f"{stem}.{overload}" for stem in stems for overload in ("Tensor", "Scalar")]


_RENAMED: Final = {"sigmoid": "logistic", "round": "round_even", "bitwise_not": "not"}
_COMPOSITES: Final[dict[str, Callable[[GraphBuilder, Value], Value]]] = {
    "acos": arithmetic.acos,
    "acosh": arithmetic.acosh,
    "asin": arithmetic.asin,
    "asinh": arithmetic.asinh,
    "atan": arithmetic.atan,
    "atanh": arithmetic.atanh,
    "cosh": arithmetic.cosh,
    "sinh": arithmetic.sinh,
    "digamma": gamma_functions.digamma_with_infinities,
    "erfc": special_functions.erfc,
    "erfinv": special_functions.erf_inv,
    "lgamma": gamma_functions.log_gamma,
    "rsqrt": special_functions.reciprocal_root,
    "angle": lambda b, x: b.select(b.apply("lt", x, 0), math.pi, b.minimum(b.apply("abs", x), 0)),
    "exp2": arithmetic.exp2,
    "log2": arithmetic.logarithm,
    "log10": lambda b, x: b.div(b.apply("log", x), math.log(10)),
    "reciprocal": lambda b, x: b.div(1, x),
    "square": lambda b, x: b.mul(x, x),
}


@imports("abs", "neg", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "cos", "tan")
@imports("sigmoid", "bitwise_not")
def unary(b: GraphBuilder, node: Node, x: Value) -> Value:
    return b.apply(_RENAMED.get(node.name, node.name), *node.operands(x))


@imports(*_COMPOSITES)
def composite(b: GraphBuilder, node: Node, x: Value) -> Value:
    return _COMPOSITES[node.name](b, *node.operands(x))


@imports("floor", "ceil", "trunc", "round")
def rounded(b: GraphBuilder, node: Node, x: Value) -> Value:
    return b.apply(_RENAMED.get(node.name, node.name), x) if x.dtype.is_float else x


@imports("sign")
def sign(b: GraphBuilder, node: Node, x: Value) -> Value:
    if x.dtype is DType.BOOL:
        return x
    return b.select(arithmetic.is_nan(b, x), 0, arithmetic.sign(b, x))


@imports(*_overloads("add", "sub", "rsub"))
def add(b: GraphBuilder, node: Node, x: Item, y: Item, alpha: Item) -> Value:
    x, y = node.operands(*((y, x) if _stem(node) == "rsub" else (x, y)))
    if alpha != 1:
        y = multiply(b, node, y, alpha)
    if node.dtype is DType.BOOL:
        return b.apply("or", x, y)
    return b.add(x, y) if _stem(node) == "add" else b.sub(x, y)


@imports(*_overloads("mul"))
def multiply(b: GraphBuilder, node: Node, x: Item, y: Item) -> Value:
    return b.apply("and" if node.dtype is DType.BOOL else "mul", *node.operands(x, y))


@imports(*_overloads("div"), "div.Tensor_mode", "div.Scalar_mode")
def divide(b: GraphBuilder, node: Node, x: Item, y: Item, rounding: str | None = None) -> Value:
    if rounding == "floor":
        return floor_divide(b, node, x, y)
    quotient = b.div(*node.operands(x, y))
    if rounding and quotient.dtype.is_float:
        return b.apply("trunc", b.convert(quotient, node.dtype))
    return quotient


@imports("floor_divide", "floor_divide.Scalar")
def floor_divide(b: GraphBuilder, node: Node, x: Item, y: Item) -> Value:
    return arithmetic.floor_divide(b, *node.operands(x, y))


@imports(*_overloads("remainder"), "remainder.Scalar_Tensor")
def remainder(b: GraphBuilder, node: Node, x: Item, y: Item) -> Value:
    return arithmetic.floor_remainder(b, *node.operands(x, y))


_BINARY: Final = {
    "fmod": "rem",
    "maximum": "max",
    "minimum": "min",
    "bitwise_left_shift": "shift_left",
    "bitwise_right_shift": "shift_right",
    "__lshift__": "shift_left",
    "__rshift__": "shift_right",
}


@imports("maximum", "minimum", "max.other", "min.other", "atan2", *_overloads("fmod", "copysign"))
@imports(*_overloads("bitwise_and", "bitwise_or", "bitwise_xor", "__and__", "__or__", "__xor__"))
@imports(*_overloads("__lshift__", "__rshift__"))
@imports("bitwise_left_shift.Tensor", "bitwise_left_shift.Tensor_Scalar")
@imports("bitwise_right_shift.Tensor", "bitwise_right_shift.Tensor_Scalar")
def binary(b: GraphBuilder, node: Node, x: Item, y: Item) -> Value:
    name = _BINARY.get(_stem(node), _stem(node).removeprefix("bitwise").strip("_"))
    return b.apply(name, *node.operands(x, y))


@imports("pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar")
def power(b: GraphBuilder, node: Node, x: Item, exponent: Item) -> Value:
    base, times = node.operands(x, exponent)
    if node.dtype is DType.BOOL:
        return b.apply("or", base, b.apply("not", times))
    if exponent in (0.5, -0.5):  # PyTorch takes roots, which differ from powers at -inf.
        return b.apply("sqrt", base) if exponent == 0.5 else b.div(1, b.apply("sqrt", base))
    return arithmetic.power(b, base, times)


@imports("clamp", "clamp.Tensor", "clamp_min", "clamp_min.Tensor", "hardtanh")
def clamp(
    b: GraphBuilder, node: Node, x: Item, low: Item | None, high: Item | None = None
) -> Value:
    limits = (None if limit is None else node.operands(limit)[0] for limit in (low, high))
    return arithmetic.clamp(b, node.operands(x)[0], *limits)


@imports("clamp_max", "clamp_max.Tensor")
def clamp_above(b: GraphBuilder, node: Node, x: Item, high: Item) -> Value:
    return clamp(b, node, x, None, high)


@imports(*_overloads("eq", "ne", "lt", "le", "gt", "ge"))
def compare(b: GraphBuilder, node: Node, x: Item, y: Item) -> Value:
    dtype, name = node.promoted_dtype(), _stem(node)
    x, y = tensor(b, x, dtype), tensor(b, y, dtype)
    return b.apply(name.replace("g", "l"), y, x) if name[0] == "g" else b.apply(name, x, y)


@imports("logical_and", "logical_or", "logical_xor", "logical_not")
def logical(b: GraphBuilder, node: Node, *operands: Value) -> Value:
    return b.apply(node.name.removeprefix("logical_"), *node.operands(*operands, dtype=DType.BOOL))


@imports("isnan")
def is_nan(b: GraphBuilder, node: Node, x: Value) -> Value:
    return arithmetic.is_nan(b, x)


@imports("isinf")
def is_infinite(b: GraphBuilder, node: Node, x: Value) -> Value:
    if not x.dtype.is_float:
        return b.full(x.shape, 0, DType.BOOL)
    return b.apply("eq", b.apply("abs", b.convert(x, x.dtype.computed_as)), math.inf)


@imports("where.self", "where.ScalarSelf", "where.ScalarOther", "where.Scalar")
def where(b: GraphBuilder, node: Node, condition: Value, x: Item, y: Item) -> Value:
    chosen = (tensor(b, item, node.dtype) for item in (x, y))
    return b.select(b.convert(condition, DType.BOOL), *chosen)


@imports(*_overloads("masked_fill"))
def masked_fill(b: GraphBuilder, node: Node, x: Value, mask: Value, fill: Item) -> Value:
    return where(b, node, mask, fill, x)


@imports("fmax", "fmin")
def extreme_of_numbers(b: GraphBuilder, node: Node, x: Value, y: Value) -> Value:
    x, y = node.operands(x, y)
    either = b.select(arithmetic.is_nan(b, y), x, b.apply(node.name[1:], x, y))
    return b.select(arithmetic.is_nan(b, x), y, either)


@imports("hypot")
def hypotenuse(b: GraphBuilder, node: Node, x: Value, y: Value) -> Value:
    return modulus(b, Complex(*b.broadcast_together(*node.operands(x, y))))


@imports("round.decimals")
def round_to_digits(b: GraphBuilder, node: Node, x: Value, digits: int) -> Value:
    scale, undo = ("mul", "div") if digits >= 0 else ("div", "mul")
    factor = 10.0 ** abs(digits)
    return b.apply(undo, b.apply("round_even", b.apply(scale, *node.operands(x), factor)), factor)
