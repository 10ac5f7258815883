"""Convolutions. ONNX puts channels first."""

from dataclasses import replace
from functools import reduce

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.ops import window_attributes
from eyas.compiler.frontends.onnx.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import (
    convolution,
    indexing,
    interpolation,
    linear,
    transposed_convolution,
    windows,
)
from eyas.compiler.graph.composites.indexing import along_axis
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.graph.ops import Window
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape


def checked_filter(node: Node, x: Value, index: int = 1) -> Value:
    filter = node.input(index, rank=x.rank)
    if not node.has("kernel_shape"):
        return filter
    return node.shaped_input(
        index, filter.shape[:2] + window_attributes.kernel_shape(node, x.rank - 2)
    )


def add_bias(b: GraphBuilder, node: Node, index: int, y: Value, axis: int = 1) -> Value:
    if not node.has_input(index):
        return y
    axis = node.checked_axis(axis, y.rank)
    return b.add(y, along_axis(b, node.shaped_input(index, (y.shape[axis],)), axis, y.rank))


@imports("Conv", since_opset=1)
def conv(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0, min_rank=3)
    return add_bias(b, node, 2, convolve(b, node, x, checked_filter(node, x)))


def convolve(b: GraphBuilder, node: Node, x: Value, filter: Value) -> Value:
    window = window_attributes.padded_window(node, filter.shape[2:], x.shape[2:])
    return convolution.convolve(b, x, filter, window, node.integer("group", least=1))


@imports("ConvTranspose", since_opset=1)
def conv_transpose(b: GraphBuilder, node: Node) -> Value:
    x, groups = node.input(0, min_rank=3), node.integer("group", least=1)
    filter = checked_filter(node, x)
    window = _transposed_window(node, filter.shape[2:], x.shape[2:])
    return add_bias(b, node, 2, convolution.convolve_transposed(b, x, filter, window, groups))


def _transposed_window(node: Node, sizes: Shape, extents: Shape) -> Window:
    """The window, with what is cropped from the full result as its padding."""
    window, rank = window_attributes.explicit_window(node, sizes), len(sizes)
    mode = window_attributes.automatic_padding(node)
    extra: Shape = node.integers("output_padding", (0,) * rank, count=rank, least=0)
    wanted: Shape = node.integers("output_shape", (), least=0)
    # Some exporters list the batch and the channels too.
    node.expect(len(wanted) in (0, rank, rank + 2), f"'output_shape' must have {rank} values")
    if not wanted and mode.startswith("SAME"):
        wanted = tuple(n * stride for n, stride in zip(extents, window.strides, strict=True))
    if wanted:
        full = transposed_convolution.full_extents(extents, window)
        totals = [f + e - w for f, e, w in zip(full, extra, wanted[-rank:], strict=True)]
        cropped = tuple(dims.maximum(total, 0) for total in totals)
        window = windows.with_total_padding(window, cropped, extra_at_end=mode == "SAME_UPPER")
        # A result that is larger than the full one grows at its end.
        extra = tuple(e + c - t for e, c, t in zip(extra, cropped, totals, strict=True))
    return replace(window, high=tuple(h - e for h, e in zip(window.high, extra, strict=True)))


@imports("Col2Im", since_opset=18)
def columns_to_image(b: GraphBuilder, node: Node) -> Value:
    x, extents = node.input(0, rank=3), node.sizes(1)
    node.expect(len(extents) > 0, "the image must have an axis")
    window = window_attributes.explicit_window(node, node.sizes(2, len(extents)))
    return convolution.columns_to_image(b, x, extents, window)


@imports("DeformConv", since_opset=19)
def deformable_conv(b: GraphBuilder, node: Node) -> Value:
    x = widened(b, node.input(0, min_rank=3))
    filter, (batch, channels, *extents) = widened(b, checked_filter(node, x)), x.shape
    window, rank = window_attributes.explicit_window(node, filter.shape[2:]), len(extents)
    counts, taps = window.positions(tuple(extents)), dims.product(window.sizes)
    groups, fields = node.integer("group", least=1), node.integer("offset_group", least=1)
    field_width = windows.group_size(b, channels, fields)
    # The samples are [batch, positions..., taps..., offset groups, their channels].
    shape = (batch, *counts, *window.sizes, fields, field_width)

    def per_sample(index: int, components: int) -> Value:
        values = node.shaped_input(index, (batch, fields * taps * components, *counts))
        values = b.reshape(widened(b, values), (batch, fields, taps, components, *counts))
        values = b.transpose(values, (0, *range(4, values.rank), 2, 1, 3))
        return b.reshape(values, (*shape[:-1], components))

    offsets, last = per_sample(2, rank), len(shape) - 1
    coordinates = [
        b.add(b.convert(regular, x.dtype), b.slice_axis(offsets, last, axis, 1))
        for axis, regular in enumerate(windows.tap_coordinates(b, window, counts, len(shape)))
    ]
    channel = indexing.ravel(b, [b.iota(shape, last - 1), b.iota(shape, last)], shape[-2:])
    leading, kernel = [b.iota(shape, 0), channel], interpolation.Kernel()
    samples = reduce(
        b.add, interpolation.weighted_neighbours(b, x, leading, coordinates, kernel, "zeros")
    )
    if node.has_input(4):
        samples = b.mul(samples, per_sample(4, 1))

    depth, width = (
        windows.group_size(b, channels, groups),
        windows.group_size(b, filter.shape[0], groups),
    )
    pixels = dims.product(counts)
    samples = b.transpose(b.reshape(samples, (batch, pixels, taps, groups, depth)), (0, 3, 4, 2, 1))
    columns = b.reshape(samples, (batch, groups, depth * taps, pixels))
    y = linear.matmul(b, b.reshape(filter, (groups, width, depth * taps)), columns)
    y = b.convert(b.reshape(y, (batch, groups * width, *counts)), node.input(0).dtype)
    return add_bias(b, node, 3, y)
