"""Constants, and the ops that move elements by fixed rules. Each has a twin for dynamic sizes."""

from collections.abc import Sequence

import numpy as np

from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import imports
from eyas.compiler.graph.builder import GraphBuilder, Operand
from eyas.compiler.graph.composites import complex_numbers, indexing, padding
from eyas.compiler.graph.composites.complex_numbers import Number, partwise
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape
from eyas.format.dtypes import DType


@imports("stablehlo.constant", "chlo.constant")
def constant(b: GraphBuilder, node: Node) -> Number:
    return node.walker.constant(node.array("value"))


@imports("chlo.constant_like")
def constant_like(b: GraphBuilder, node: Node) -> Number:
    x = node.number(0)
    value = complex_numbers.convert(b, b.constant(node.real("value"), DType.F64), x.dtype)
    return partwise(lambda part: b.broadcast_to(part, x.shape), value)


@imports("stablehlo.iota", "stablehlo.dynamic_iota")
def iota(b: GraphBuilder, node: Node) -> Number:
    shape = node.result_shape_from(0) if node.operands else node.static_result_shape()
    line = b.iota(shape, node.axis("iota_dimension", len(shape)))
    if node.walker.hides_constants:
        line = b.add(line, complex_numbers.parts(node.walker.constant(np.zeros((), np.int64)))[0])
    return complex_numbers.convert(b, line, node.result_type().dtype)


@imports("stablehlo.get_dimension_size")
def get_dimension_size(b: GraphBuilder, node: Node) -> Value:
    x = node.number(0)
    return b.sizes(x.shape[node.axis("dimension", x.rank)], DType.I32)


@imports("stablehlo.set_dimension_size", partwise=True)
def set_dimension_size(b: GraphBuilder, node: Node) -> Value:
    x = node.tensor(0)
    return b.slice_axis(x, node.axis("dimension", x.rank), 0, node.size(1))


def _target_shape(node: Node) -> Shape:
    return node.result_shape_from(1) if "dynamic" in node.op.name else node.static_result_shape()


@imports("stablehlo.reshape", "stablehlo.dynamic_reshape", partwise=True)
def reshape(b: GraphBuilder, node: Node) -> Value:
    x = node.tensor(0)
    if node.walker.elementwise:
        return x
    shape = _target_shape(node)
    b.same_size(x.tensor.count, dims.product(shape), "cannot reshape {0} elements into {1}")
    return b.reshape(x, shape)


def placed_on_axes(b: GraphBuilder, node: Node, x: Value, axes: Sequence[int], rank: int) -> Value:
    """Axis i of x becomes axis `axes[i]` of `rank` in all. The others have size 1."""
    node.expect(len(axes) == x.rank, f"expected an axis for each of the operand's {x.rank}")
    ordered = b.transpose(x, sorted(range(x.rank), key=axes.__getitem__))
    return b.insert_unit_dims(ordered, set(range(rank)) - set(axes))


@imports("stablehlo.broadcast_in_dim", "stablehlo.dynamic_broadcast_in_dim", partwise=True)
def broadcast_in_dim(b: GraphBuilder, node: Node) -> Value:
    x = node.tensor(0)
    if node.walker.elementwise:
        return x
    shape = _target_shape(node)
    placed = placed_on_axes(b, node, x, node.axes("broadcast_dimensions", len(shape)), len(shape))
    for old, new in zip(placed.shape, shape, strict=True):
        fits = old in (1, new) or not (isinstance(old, int) and isinstance(new, int))
        node.expect(fits, f"cannot broadcast size {old} to {new}")
    return b.broadcast_to(placed, shape)


@imports("stablehlo.broadcast", partwise=True)
def broadcast(b: GraphBuilder, node: Node) -> Value:
    x = node.tensor(0)
    return b.broadcast_to(x, (*node.integers("broadcast_sizes"), *x.shape))


@imports("stablehlo.transpose", partwise=True)
def transpose(b: GraphBuilder, node: Node) -> Value:
    x = node.tensor(0)
    if node.walker.elementwise:
        return x
    return b.transpose(x, node.integers("permutation", count=x.rank))


@imports("stablehlo.reverse", partwise=True)
def reverse(b: GraphBuilder, node: Node) -> Value:
    x = node.tensor(0)
    return indexing.reverse(b, x, node.axes("dimensions", x.rank))


@imports("stablehlo.concatenate", partwise=True)
def concatenate(b: GraphBuilder, node: Node) -> Value:
    return b.concat(node.tensors(), node.axis("dimension", node.tensor(0).rank))


def per_axis(node: Node, rank: int, first_operand: int, *names: str) -> list[Shape]:
    """Lists with one integer for each axis: these attributes, or else the operands from here on."""
    if len(node.operands) <= first_operand:
        return [node.integers(name, count=rank) for name in names]
    lists = [node.sizes(first_operand + i, signed=True) for i in range(len(names))]
    node.expect(all(len(sizes) == rank for sizes in lists), f"expected lists of {rank} integers")
    return lists


@imports("stablehlo.slice", "stablehlo.real_dynamic_slice", partwise=True)
def strided_slice(b: GraphBuilder, node: Node) -> Value:
    x = node.tensor(0)
    starts, limits, strides = per_axis(node, x.rank, 1, "start_indices", "limit_indices", "strides")
    for start, limit, stride, size in zip(starts, limits, strides, x.shape, strict=True):
        b.require(stride - 1, "the stride {0} is not positive", stride)
        inside = dims.minimum(start, limit - start, size - limit)
        b.require(inside, "{0}:{1} is not within an axis of size {2}", start, limit, size)
    spans = (limit - start for start, limit in zip(starts, limits, strict=True))
    return b.slice(x, starts, map(dims.ceildiv, spans, strides, strict=False), strides)


def spread(b: GraphBuilder, x: Value, steps: Shape, fill: Operand = 0) -> Value:
    """Neighbours along each axis end up its step apart, with `fill` between."""
    for axis, step in enumerate(steps):
        b.require(step - 1, "the dilation {0} is not positive", step)
        if x.shape[axis] not in (0, 1):
            x = padding.dilate(b, x, axis, step, fill)
    return x


@imports("stablehlo.pad", "stablehlo.dynamic_pad", partwise=True)
def pad(b: GraphBuilder, node: Node) -> Value:
    x, fill = node.tensor(0), node.tensor(1)
    names = "edge_padding_low", "edge_padding_high", "interior_padding"
    low, high, interior = per_axis(node, x.rank, 2, *names)
    steps = tuple(gap + 1 for gap in interior)
    return padding.pad_or_crop(b, spread(b, x, steps, fill), low, high, fill)
