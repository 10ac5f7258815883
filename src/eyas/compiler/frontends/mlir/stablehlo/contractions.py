"""Products and convolutions."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import imports
from eyas.compiler.frontends.mlir.stablehlo.indexing import axis_lists
from eyas.compiler.frontends.mlir.stablehlo.reductions import edge_padding, steps
from eyas.compiler.frontends.mlir.stablehlo.shapes import spread
from eyas.compiler.frontends.mlir.syntax.attributes import DialectAttribute
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import complex_numbers, indexing, padding
from eyas.compiler.graph.composites.complex_numbers import Number, partwise
from eyas.compiler.graph.composites.einsum import einsum
from eyas.compiler.graph.ops import Window
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import ANY, STR
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape
from eyas.format.dtypes import DType

_LAYOUT: Final = re.compile(r"\[([^\]]*+)\]")
_RAW_KEYS: Final = (
    *("input_batch_dimension", "input_spatial_dimensions", "input_feature_dimension"),
    "kernel_spatial_dimensions",
    *("kernel_input_feature_dimension", "kernel_output_feature_dimension"),
    *("output_batch_dimension", "output_spatial_dimensions", "output_feature_dimension"),
)


def _product(b: GraphBuilder, node: Node, multiply: Callable[[Value, Value], Value]) -> Number:
    """The sums are taken in the result's type, unless an operand's is wider."""
    lhs, rhs, result = node.number(0), node.number(1), node.result_type().dtype
    dtype = max(
        result, lhs.dtype, rhs.dtype, key=lambda t: (not t.is_integer and t.bits > 1, t.bits)
    )
    dtype = DType.I32 if dtype.bits < 8 and not dtype.is_float else dtype.computed_as
    operands = (complex_numbers.convert(b, x, dtype) for x in (lhs, rhs))
    return complex_numbers.convert(b, complex_numbers.bilinear(b, multiply, *operands), result)


@imports("stablehlo.dot")
def dot(b: GraphBuilder, node: Node) -> Number:
    return _product(b, node, partial(_dot, b, node, [(), (), (node.number(0).rank - 1,), (0,)]))


@imports("stablehlo.dot_general")
def dot_general(b: GraphBuilder, node: Node) -> Number:
    """A `precision` or an `algorithm` only permits less accuracy, so both are met."""
    keys = (
        f"{s}_{kind}_dimensions" for kind in ("batching", "contracting") for s in ("lhs", "rhs")
    )
    return _product(
        b, node, partial(_dot, b, node, axis_lists(node, "dot_dimension_numbers", *keys))
    )


def _dot(b: GraphBuilder, node: Node, axes: list[tuple[int, ...]], lhs: Value, rhs: Value) -> Value:
    lhs_batch, rhs_batch, lhs_summed, rhs_summed = axes
    node.checked_axes(lhs_batch + lhs_summed, lhs.rank)
    node.checked_axes(rhs_batch + rhs_summed, rhs.rank)

    def shared(left: Sequence[int], right: Sequence[int]) -> Shape:
        node.expect(len(left) == len(right), "both operands must list as many axes")
        return tuple(
            b.same_size(lhs.shape[i], rhs.shape[j]) for i, j in zip(left, right, strict=True)
        )

    batch, depth = shared(lhs_batch, rhs_batch), dims.product(shared(lhs_summed, rhs_summed))
    row_axes = [axis for axis in range(lhs.rank) if axis not in lhs_batch + lhs_summed]
    column_axes = [axis for axis in range(rhs.rank) if axis not in rhs_batch + rhs_summed]
    rows, columns = [lhs.shape[i] for i in row_axes], [rhs.shape[i] for i in column_axes]
    lhs = b.reshape(b.transpose(lhs, (*lhs_batch, *row_axes, *lhs_summed)), (*batch, *rows, depth))
    rhs = b.transpose(rhs, (*rhs_batch, *rhs_summed, *column_axes))
    product = b.contract(lhs, b.reshape(rhs, (*batch, depth, dims.product(columns))))
    return b.reshape(product, (*batch, *rows, *columns))


@imports("stablehlo.einsum")
def binary_einsum(b: GraphBuilder, node: Node) -> Number:
    equation = node.attribute("einsum_config", STR)
    return _product(b, node, lambda lhs, rhs: einsum(b, equation, [lhs, rhs]))


@imports("stablehlo.unary_einsum", partwise=True)
def unary_einsum(b: GraphBuilder, node: Node) -> Value:
    return einsum(b, node.attribute("einsum_config", STR), [node.tensor(0)])


def _layouts(node: Node, rank: int) -> list[tuple[int, ...]]:
    """The axes of the input, the kernel and the output, each in the core op's order."""
    attribute = node.attribute("dimension_numbers", ANY)
    if not isinstance(attribute, DialectAttribute) or "->" not in attribute.body:
        lists = axis_lists(node, "dimension_numbers", *_RAW_KEYS)
        layouts = [sum(lists[i : i + 3], ()) for i in (0, 3, 6)]
    else:
        spatial = [str(i) for i in range(rank - 2)]
        orders = ["b", *spatial, "f"], [*spatial, "i", "o"], ["b", *spatial, "f"]
        texts = _LAYOUT.findall(attribute.body)
        words = [[word.strip() for word in text.split(",")] for text in texts]
        fits = list(map(sorted, words)) == list(map(sorted, orders))
        node.expect(fits, f"the layouts do not fit operands of rank {rank}")
        layouts = [tuple(map(w.index, order)) for w, order in zip(words, orders, strict=True)]
    node.expect({len(axes) for axes in layouts} == {rank}, f"each layout needs {rank} axes")
    return [node.checked_axes(axes, rank) for axes in layouts]


@imports("stablehlo.convolution", "stablehlo.dynamic_conv")
def convolution(b: GraphBuilder, node: Node) -> Number:
    rank = node.number(0).rank
    node.expect(rank == node.number(1).rank >= 2, "the operands must have one rank, of 2 or more")
    input_axes, kernel_axes, output_axes = _layouts(node, rank)

    def multiply(x: Value, kernel: Value) -> Value:
        return _convolve(b, node, b.transpose(x, input_axes), b.transpose(kernel, kernel_axes))

    order = [output_axes.index(axis) for axis in range(rank)]
    return partwise(lambda y: b.transpose(y, order), _product(b, node, multiply))


def _convolve(b: GraphBuilder, node: Node, x: Value, kernel: Value) -> Value:
    count = x.rank - 2
    amounts = node.sizes(2, signed=True) if len(node.operands) > 2 else edge_padding(node, count)
    node.expect(len(amounts) == 2 * count, f"the padding must have {count} pairs")
    flips = node.integers("window_reversal", ()) and node.integers("window_reversal", count=count)
    kernel = indexing.reverse(b, kernel, [axis for axis, flip in enumerate(flips) if flip])
    x, groups = _grouped(b, node, spread(b, x, (1, *steps(node, "lhs_dilation", count), 1)), kernel)
    crops = [dims.minimum(amount, 0) for amount in amounts]
    strides, dilations = steps(node, "window_strides", count), steps(node, "rhs_dilation", count)
    window = Window(kernel.shape[:-2], strides, dilations, amounts[::2], amounts[1::2])
    places = (
        dims.maximum(n, 0) if isinstance(n, int) else n for n in window.positions(x.shape[1:-1])
    )
    shape = (x.shape[0], *places, kernel.shape[-1])
    if 0 in (*shape, *x.shape, *kernel.shape):
        return b.full(shape, 0, x.dtype)
    if set(crops) - {0}:
        x = padding.pad_or_crop(b, x, (0, *window.low, 0), (0, *window.high, 0))
        window = Window(window.sizes, strides, dilations, (0,) * count, (0,) * count)
    return b.convolve(x, kernel, window, groups)


def _grouped(b: GraphBuilder, node: Node, x: Value, kernel: Value) -> tuple[Value, int]:
    """Groups of the batch become groups of channels."""
    groups, batch_groups = (node.integer(f"{kind}_group_count", 1) for kind in ("feature", "batch"))
    node.expect(min(groups, batch_groups) == 1, "one group count must be 1, the other positive")
    message = "the input has {0} channels, but the kernel takes {1}"
    b.same_size(x.shape[-1], kernel.shape[-2] * groups, message)
    batch, spatial = x.shape[0] // batch_groups, x.shape[1:-1]
    if batch_groups > 1:
        b.same_size(x.shape[0], batch * batch_groups, "a batch of {0} does not split into groups")
        x = b.move_axis(b.reshape(x, (batch_groups, batch, *x.shape[1:])), 0, -2)
    groups *= batch_groups
    return b.reshape(x, (batch, *spatial, kernel.shape[-2] * groups)), groups
