"""The named ops of linalg. In the generic form they come with a body, which their name implies."""

from collections.abc import Callable, Sequence
from typing import Final

from eyas.compiler.frontends.mlir.items import Group, Item
from eyas.compiler.frontends.mlir.linalg import signless
from eyas.compiler.frontends.mlir.linalg.forms import expect_operands, read_assigned
from eyas.compiler.frontends.mlir.linalg.generic import (
    indexing_maps,
    read_ins_and_outs,
    read_result_types,
)
from eyas.compiler.frontends.mlir.linalg.loop_nest import loop_symbols, projection
from eyas.compiler.frontends.mlir.linalg.named_table import ROWS, Row, spatial_letters
from eyas.compiler.frontends.mlir.linalg.points import loop_indices, points_of
from eyas.compiler.frontends.mlir.linalg.scalar_functions import ARITIES, apply_function
from eyas.compiler.frontends.mlir.linalg.structured import compute
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.frontends.mlir.syntax.affine import AffineMap
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import normalization
from eyas.compiler.graph.composites.complex_numbers import Number
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType

_FUNCTION_OPS: Final = tuple(f"linalg.{name}" for name in ARITIES)
_CASTING_OPS: Final = ("linalg.elemwise_unary", "linalg.elemwise_binary")
_COPYING_OPS: Final = ("linalg.copy", "linalg.fill", "linalg.transpose", "linalg.broadcast")


@custom_form(
    *ROWS,
    *_FUNCTION_OPS,
    *_CASTING_OPS,
    *_COPYING_OPS,
    "linalg.elementwise",
    "linalg.fill_rng_2d",
    "linalg.softmax",
)
def read_named(p: Parser, op: SourceOp) -> None:
    if p.scanner.peek() == "<":
        op.attributes["kind"] = p.scanner.bracketed().strip()
    if p.accept_word("dimension"):
        p.scanner.expect("(")
        op.attributes["dimension"] = p.integer()
        p.scanner.expect(")")
    _read_attributes(p, op)
    read_ins_and_outs(p, op)
    _read_attributes(p, op)
    read_result_types(p, op)


def _read_attributes(p: Parser, op: SourceOp) -> None:
    for key in ("kind", "indexing_maps", "permutation", "dimensions"):
        if read_assigned(p, key):
            op.attributes[key] = p.attributes.read()
    p.attribute_dictionary(op)


def _compute(
    b: GraphBuilder,
    node: Node,
    maps: Sequence[AffineMap],
    function: Callable[[list[Number], Number], Number],
) -> Results:
    """For an op with one output. `function` takes the inputs' elements and the output's."""

    def body(elements: Sequence[Item]) -> list[Item]:
        *inputs, output = (x for x in elements if not isinstance(x, Group))
        return [function(inputs, output)]

    node.expect(len(node.op.results) == 1, "expected one result")
    stated = indexing_maps(node) if "indexing_maps" in node.op.attributes else maps
    return compute(b, node, stated, node.numbers(), body)


def _cast(b: GraphBuilder, node: Node, x: Number, dtype: DType, unsigned: bool = False) -> Number:
    default = "cast_unsigned" if unsigned else "cast_signed"
    kind = node.choice("cast", ("cast_signed", "cast_unsigned"), default)
    return signless.cast_number(b, x, dtype, is_unsigned=kind == "cast_unsigned")


@imports(*ROWS)
def reduction(b: GraphBuilder, node: Node) -> Results:
    row = ROWS[node.op.name]
    expect_operands(node, 5 if row.is_quantized else 3)

    def update(inputs: list[Number], total: Number) -> Number:
        x, y, *zero_points = inputs
        x = _cast(b, node, x, total.dtype, row.is_unsigned)
        if row.pooling:
            suffix = "_unsigned" if row.is_unsigned else ""
            return apply_function(b, row.pooling + suffix, [total, x])
        y = _cast(b, node, y, total.dtype, row.is_unsigned)
        if zero_points:
            x_zero, y_zero = (_cast(b, node, z, total.dtype) for z in zero_points)
            x, y = apply_function(b, "sub", [x, x_zero]), apply_function(b, "sub", [y, y_zero])
        return apply_function(b, "add", [total, apply_function(b, "mul", [x, y])])

    return _compute(b, node, _maps_of(node, row) if row.words else indexing_maps(node), update)


def _maps_of(node: Node, row: Row) -> list[AffineMap]:
    first, second, output = (word.strip("-") for word in row.words.split())
    spatial = spatial_letters(first) if row.is_window else ""
    second = "".join(letter.upper() if letter in spatial else letter for letter in second)
    letters = list(dict.fromkeys(output + second + first))
    symbols = loop_symbols(len(letters))
    loops: dict[str, Dim] = {c: symbol.dim for c, symbol in zip(letters, symbols, strict=True)}
    strides, dilations = (
        node.integers(name, [1] * len(spatial), len(spatial)) for name in ("strides", "dilations")
    )
    node.expect(all(n > 0 for n in strides + dilations), "strides and dilations must be positive")
    windowed = loops | {
        c: loops[c] * stride + loops[c.upper()] * dilation
        for c, stride, dilation in zip(spatial, strides, dilations, strict=True)
    }
    words = [second, *([""] * 2 if row.is_quantized else []), output]
    indices = [[windowed[c] for c in first], *([loops[c] for c in word] for word in words)]
    return [AffineMap(symbols, (), tuple(index)) for index in indices]


def _pointwise_maps(node: Node) -> list[AffineMap]:
    """A scalar input is repeated."""
    rank = len(node.result_type().shape)
    return [projection(rank, range(rank if x.rank else 0)) for x in node.numbers()]


@imports(*_FUNCTION_OPS, *_CASTING_OPS, "linalg.elementwise")
def elementwise(b: GraphBuilder, node: Node) -> Results:
    name, casts = node.op.name.removeprefix("linalg."), node.op.name in _CASTING_OPS
    if casts:
        name = node.choice("fun", list(ARITIES), "exp" if name.endswith("unary") else "add")
    elif name == "elementwise":
        name = node.choice("kind", list(ARITIES))
    expect_operands(node, ARITIES[name] + 1)

    def function(inputs: list[Number], output: Number) -> Number:
        operands = [_cast(b, node, x, output.dtype) if casts else x for x in inputs]
        return apply_function(b, name, operands)

    return _compute(b, node, _pointwise_maps(node), function)


@imports(*_COPYING_OPS)
def copy(b: GraphBuilder, node: Node) -> Results:
    expect_operands(node, 2)
    maps, rank = _pointwise_maps(node), node.number(1).rank
    if node.op.name == "linalg.transpose":
        order = node.axes("permutation", rank)
        node.expect(len(order) == rank, f"the permutation must have {rank} element(s)")
        maps[0] = projection(rank, [order.index(axis) for axis in range(rank)])
    elif node.op.name == "linalg.broadcast":
        added = node.axes("dimensions", rank)
        maps[0] = projection(rank, [axis for axis in range(rank) if axis not in added])
    return _compute(b, node, maps, lambda inputs, output: _cast(b, node, inputs[0], output.dtype))


@imports("linalg.fill_rng_2d")
def fill_randomly(b: GraphBuilder, node: Node) -> Results:
    """Two rounds of C's sample `rand`, mapped from the range of i32 to [low, high]."""
    expect_operands(node, 4)
    low, high, seed, _ = node.tensors()

    def function(_: list[Number], output: Number) -> Number:
        state = seed
        for index in loop_indices(b, points_of(node).shape):
            state = b.add(b.mul(b.add(b.convert(index, DType.I32), state), 1103515245), 12345)
        scale = b.mul(b.sub(high, low), 2.3283064e-10)
        number = b.add(b.mul(b.add(b.convert(state, DType.F64), 2147483647), scale), low)
        return signless.cast(b, number, output.dtype)

    return _compute(b, node, _pointwise_maps(node), function)


@imports("linalg.softmax")
def softmax(b: GraphBuilder, node: Node) -> Value:
    x = node.tensor(0)
    return normalization.softmax(b, x, [node.axis("dimension", x.rank)])
