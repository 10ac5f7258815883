"""Python's arithmetic on symbolic numbers, where those come from, and assertions."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Final

import torch

from eyas.compiler.frontends.pytorch.node import Item, Node, tensor
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.frontends.pytorch.symbols import expression_of
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import arithmetic
from eyas.compiler.graph.scalar_ops import SCALAR_OPS
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Expr
from eyas.format.abi import DETAIL_COUNT
from eyas.format.dtypes import DType

ASSERTED: Final = "the program requires"
_STATED: Final = re.compile(r"Runtime assertion failed for expression (.*) on node '\w+'")
_SYMBOL: Final = re.compile(r"\b[su]\d+\b")

# By the names of Python's functions. A truth value is 0 or 1.
ON_INTEGERS: Final[dict[str, Callable[..., Dim]]] = {
    **{
        name: rule
        for name in ("add", "sub", "mul", "neg", "abs", "eq", "ne", "lt", "le")
        if (rule := SCALAR_OPS[name].on_sizes)
    },
    **dict.fromkeys(("pos", "floor", "ceil", "trunc", "round", "sym_int"), lambda a: a),
    **dict.fromkeys(("not_", "sym_not"), lambda a: 1 - a),
    "gt": lambda a, b: conditions.indicator(a - b - 1),
    "ge": lambda a, b: conditions.indicator(a - b),
    "floordiv": dims.floordiv,
    "mod": lambda a, b: a - b * dims.floordiv(a, b),
    "sym_max": dims.maximum,
    "sym_min": dims.minimum,
    "sym_ite": lambda c, a, b: b + c * (a - b),
}
_ON_FLOATS: Final[dict[str, Callable[..., Value]]] = {
    **dict.fromkeys(("pos", "sym_float", "sym_int"), lambda b, x: x),
    "gt": lambda b, x, y: b.apply("lt", y, x),
    "ge": lambda b, x, y: b.apply("le", y, x),
    "floordiv": arithmetic.floor_divide,
    "mod": arithmetic.floor_remainder,
    "sym_ite": lambda b, c, x, y: b.select(b.convert(c, DType.BOOL), x, y),
}
_SCALAR_OPS: Final = {
    "truediv": "div",
    "sym_max": "max",
    "sym_min": "min",
    "round": "round_even",
    "pow": "pow",
    "sqrt": "sqrt",
    "_sym_sqrt": "sqrt",
}


@imports(*(f"python::{name}" for name in {**ON_INTEGERS, **_ON_FLOATS, **_SCALAR_OPS}))
def compute(b: GraphBuilder, node: Node, *operands: Item) -> Item:
    name = node.name.removeprefix("python::")
    if name == "round" and len(operands) > 1:
        raise node.unsupported("rounding a symbolic number to some digits is not supported")
    integers = [n + 0 for n in operands if isinstance(n, int | Expr)]
    if len(integers) == len(operands):
        if name in ON_INTEGERS:
            return ON_INTEGERS[name](*integers)
        if name == "pow" and isinstance(integers[1], int) and integers[1] >= 0:
            return dims.product([integers[0]] * integers[1])
    floats = [tensor(b, operand, DType.F64) for operand in operands]
    if name in _ON_FLOATS:
        return _as_traced(b, node, _ON_FLOATS[name](b, *floats))
    return _as_traced(b, node, b.apply(_SCALAR_OPS.get(name, name), *floats))


@imports("python::and_", "python::or_")
def connect(b: GraphBuilder, node: Node, x: Dim, y: Dim) -> Item:
    if isinstance(node.traced, bool | torch.SymBool):
        return (dims.minimum if node.name == "python::and_" else dims.maximum)(x + 0, y + 0)
    name = node.name.removeprefix("python::").rstrip("_")
    return _as_traced(b, node, b.apply(name, b.sizes(x), b.sizes(y)))


@imports("python::sym_sum")
def total(b: GraphBuilder, node: Node, *terms: Any) -> Dim:
    return sum(terms[0] if isinstance(terms[0], Sequence) else terms)


@imports("item", "_local_scalar_dense")
def _as_traced(b: GraphBuilder, node: Node, x: Value) -> Item:
    """A tensor of one element, as the kind of number that the node gives."""
    if isinstance(node.traced, float | torch.SymFloat):
        return b.convert(b.reshape(x, ()), DType.F64)
    if x.dtype is DType.BOOL:
        return node.bind(x)
    expression = expression_of(node.traced)
    low = node.walker.symbols.ranges.get(str(expression), (None,))[0]
    is_size = (low is not None and low >= 0) or getattr(expression, "is_nonnegative", False)
    return node.bind(x, signed=not is_size)


@imports("sym_size.int")
@imports("sym_size.int", on_complex=True)
def size(b: GraphBuilder, node: Node, x: Value, dim: int) -> Dim:
    return x.shape[dim]


@imports("sym_numel")
def element_count(b: GraphBuilder, node: Node, x: Value) -> Dim:
    return x.tensor.count


@imports("python::getitem")
@imports("python::getitem", on_complex=True)
def result_at(b: GraphBuilder, node: Node, results: Sequence[Any], position: int) -> Any:
    return results[position]


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _require(b: GraphBuilder, holds: Dim, message: str) -> None:
    b.require(holds - 1, _escaped(message))


@imports("_assert_scalar")
def assert_number(b: GraphBuilder, node: Node, holds: Dim, message: str) -> None:
    stated = _STATED.fullmatch(message)
    meanings = node.walker.symbols.meanings
    names = [name for name in dict.fromkeys(_SYMBOL.findall(message)) if name in meanings]
    if stated is None or len(names) > DETAIL_COUNT:
        _require(b, holds, message)
        return
    spelled = _SYMBOL.sub(lambda name: str(meanings.get(name[0], name[0])), stated[1])
    found = ", ".join(f"{meanings[name]} is {{{i}}}" for i, name in enumerate(names))
    cause = f"{ASSERTED} {_escaped(spelled)}, but {found}".replace("$", "")
    b.require(holds - 1, cause, *(meanings[name] for name in names))


@imports("_assert_async", "_assert_async.msg")
def assert_tensor(
    b: GraphBuilder, node: Node, holds: Value, message: str = "an assertion does not hold"
) -> None:
    _require(b, node.bind(b.convert(holds, DType.BOOL)), message)


@imports("sym_constrain_range", "sym_constrain_range_for_size")
def assert_range(b: GraphBuilder, node: Node, n: Dim, low: int | None, high: int | None) -> None:
    if low is not None or node.name.endswith("size"):
        b.require(n - (low or 0), f"a value is {{0}}, but must be at least {low or 0}", n)
    if high is not None:
        b.require(high - n, f"a value is {{0}}, but must be at most {high}", n)


@imports("_assert_tensor_metadata")
@imports("_assert_tensor_metadata", on_complex=True)
def assert_type(b: GraphBuilder, node: Node, *arguments: object) -> None:
    """Types are fixed in a compiled module."""
