"""Ops that cut a tensor up or pad it."""

from collections.abc import Sequence

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import Results, imports
from eyas.compiler.graph.builder import GraphBuilder, Operand
from eyas.compiler.graph.composites import padding
from eyas.compiler.graph.composites.indexing import from_end_if_negative, moderated
from eyas.compiler.graph.composites.windows import group_size
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape
from eyas.format.dtypes import DType


@imports("Slice", since_opset=1)
def slice_by_attributes(b: GraphBuilder, node: Node) -> Value:
    x, starts = node.input(0), node.integers("starts")
    ends = node.integers("ends", count=len(starts))
    axes = node.integers("axes", range(len(starts)), count=len(starts))
    return _slice(b, x, node.checked_axes(axes, x.rank), starts, ends, (1,) * len(starts))


@imports("Slice", since_opset=10)
def slice_(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    listed = node.constant_integers(3) if node.has_input(3) else None
    starts = node.sizes(1, None if listed is None else len(listed), signed=True)
    axes = node.checked_axes(range(len(starts)) if listed is None else listed, x.rank)
    ends = node.sizes(2, len(axes), signed=True)
    steps = node.sizes(4, len(axes), signed=True) if node.has_input(4) else (1,) * len(axes)
    return _slice(b, x, axes, starts, ends, steps)


def _slice(
    b: GraphBuilder, x: Value, axes: Sequence[int], starts: Shape, ends: Shape, steps: Shape
) -> Value:
    firsts: list[Dim] = [0] * x.rank
    strides: list[Dim] = [1] * x.rank
    counts = list(x.shape)
    for axis, *limits in zip(axes, starts, ends, steps, strict=True):
        size = x.shape[axis]
        start, end, step = map(moderated, limits)
        b.require(dims.maximum(step, -step) - 1, "a step must not be 0")
        backwards = conditions.indicator(-1 - step)
        highest = size - backwards
        first = dims.clamp(from_end_if_negative(start, size), 0, highest)
        end = dims.clamp(from_end_if_negative(end, size), -backwards, highest)
        direction = 1 - 2 * backwards
        count = dims.ceildiv((end - first) * direction, dims.maximum(step, -step))
        firsts[axis], counts[axis], strides[axis] = first, dims.maximum(count, 0), step
    return b.slice(x, firsts, counts, strides)


@imports("Split", since_opset=2)
def split(b: GraphBuilder, node: Node) -> Results:
    x, parts = node.input(0), len(node.proto.output)
    axis = node.axis(x.rank)
    size = x.shape[axis]
    counts: Shape
    if node.has_input(1) or node.has("split"):
        node.expect(not node.has("num_outputs"), "it has both sizes and 'num_outputs'")
        by_input = node.has_input(1)
        counts = node.sizes(1, parts) if by_input else node.integers("split", count=parts, least=0)
        b.same_size(sum(counts), size, "the parts add up to {0}, but the axis has size {1}")
    elif node.has("num_outputs"):
        node.expect(node.integer("num_outputs") == parts, f"'num_outputs' must be {parts}")
        full = dims.ceildiv(size, parts)
        counts = (*(full,) * (parts - 1), size - full * (parts - 1))
    else:
        counts = (group_size(b, size, parts),) * parts
    return [b.slice_axis(x, axis, sum(counts[:i]), count) for i, count in enumerate(counts)]


@imports("Pad", since_opset=2)
def pad_by_attributes(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    pads = node.integers("pads", count=2 * x.rank)
    return _pad(b, node, range(x.rank), pads, node.number("value"))


@imports("Pad", since_opset=11)
def pad(b: GraphBuilder, node: Node) -> Value:
    rank = node.input(0).rank
    axes = node.checked_axes(node.constant_integers(3) if node.has_input(3) else range(rank), rank)
    filled = node.has_input(2) and node.input(2).tensor.count != 0
    fill = node.scalar_input(2) if filled else 0
    return _pad(b, node, axes, node.elements(1, 2 * len(axes)), fill)


def _pad(
    b: GraphBuilder, node: Node, axes: Sequence[int], pads: Sequence[Dim | Value], fill: Operand
) -> Value:
    x, mode = node.input(0), node.choice("mode", "constant", "reflect", "edge", "wrap")
    sides = pads[: len(axes)], pads[len(axes) :]
    if mode == "constant":
        low, high = (
            tuple(
                moderated(node.bind(side[axes.index(axis)], signed=True)) if axis in axes else 0
                for axis in range(x.rank)
            )
            for side in sides
        )
        return padding.pad_or_crop(b, x, low, high, fill)
    for axis, *amounts in zip(axes, *sides, strict=True):
        if amounts != [0, 0]:
            before, after = (b.scalar(amount, DType.I64) for amount in amounts)
            x = padding.pad_from_inside(b, x, axis, before, after, node.bind, mode)
    return x


@imports("CenterCropPad", since_opset=18)
def center_crop_pad(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    axes = node.checked_axes(node.integers("axes", range(x.rank)), x.rank)
    low: list[Dim] = [0] * x.rank
    high: list[Dim] = [0] * x.rank
    for axis, size in zip(axes, node.sizes(1, len(axes)), strict=True):
        growth = size - x.shape[axis]
        low[axis] = dims.maximum(growth, 0) // 2 - dims.maximum(-growth, 0) // 2
        high[axis] = growth - low[axis]
    return padding.pad_or_crop(b, x, tuple(low), tuple(high))
