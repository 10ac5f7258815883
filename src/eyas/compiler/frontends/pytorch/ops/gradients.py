"""The backward ops of Core ATen that PyTorch has no decomposition for."""

from collections.abc import Sequence
from dataclasses import replace

from eyas.compiler.frontends.pytorch.node import Node
from eyas.compiler.frontends.pytorch.ops import pooling
from eyas.compiler.frontends.pytorch.ops.convolution import Steps, window_of, with_batch
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import convolution, indexing, transposed_convolution, windows
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.graph.ops import Window
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape


def _spread(b: GraphBuilder, shape: Shape, places: Sequence[Value], shares: Value) -> Value:
    *places, shares = b.broadcast_together(*places, widened(b, shares))
    return b.scatter(b.full(shape, 0, shares.dtype), places, shares, "add")


@imports("_adaptive_avg_pool2d_backward")
def adaptive_average_pool(b: GraphBuilder, node: Node, gradient: Value, x: Value) -> Value:
    bins, gradient = pooling.adaptive_bins(b, x.shape, gradient.shape[-2:]), widened(b, gradient)
    shares = b.insert_unit_dims(b.div(gradient, b.convert(bins.sizes, gradient.dtype)), bins.axes)
    return _spread(b, x.shape, bins.coordinates, b.select(bins.used, shares, 0))


@imports("avg_pool2d_backward")
def average_pool(
    b: GraphBuilder,
    node: Node,
    gradient: Value,
    x: Value,
    sizes: Steps,
    strides: Steps,
    padding: Shape,
    ceil: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Value:
    ones = b.full((1, *x.shape[-2:]), 1, x.dtype)
    mean, total = (
        pooling.average_pool(b, node, ones, sizes, strides, padding, ceil, counts_padding, n)
        for n in (divisor, 1)
    )
    planes, counts = dims.product(x.shape[:-2]), gradient.shape[-2:]
    shares = b.reshape(b.mul(widened(b, gradient), b.div(mean, total)), (planes, *counts, 1, 1))
    _, window = pooling.pool_windows(node, x, sizes, strides, padding, (1,), ceil)
    places = [indexing.positions(b, planes, 0, 5), *windows.tap_coordinates(b, window, counts, 5)]
    return b.reshape(_spread(b, (planes, *x.shape[-2:]), places, shares), x.shape)


@imports("max_pool2d_with_indices_backward")
def max_pool(b: GraphBuilder, node: Node, gradient: Value, x: Value, *rest: Value) -> Value:
    positions = rest[-1]
    leading = [b.iota(positions.shape, axis) for axis in range(x.rank - 2)]
    return _spread(b, x.shape, [*leading, *indexing.unravel(b, positions, x.shape[-2:])], gradient)


@imports("convolution_backward")
def convolve(
    b: GraphBuilder,
    node: Node,
    gradient: Value,
    x: Value,
    filter: Value,
    bias_shape: object,
    strides: Steps,
    padding: Shape,
    dilations: Steps,
    is_transposed: bool,
    extra: Shape,
    groups: int,
    wanted: Sequence[bool],
) -> list[Value | None]:
    window = window_of(node, filter.shape[2:], strides, padding, dilations)
    gradient, images = with_batch(b, gradient, filter.rank), with_batch(b, x, filter.rank)
    wide, narrow = (gradient, images) if is_transposed else (images, gradient)
    # The padding at the end that leaves no element of the wide side over.
    full = transposed_convolution.full_extents(narrow.shape[2:], window)
    ends = zip(full, window.low, wide.shape[2:], strict=True)
    fitted = replace(window, high=tuple(size - low - extent for size, low, extent in ends))
    if is_transposed:
        padded = replace(fitted, high=tuple(dims.maximum(n, 0) for n in fitted.high))
        of_x = _cropped(b, convolution.convolve(b, gradient, filter, padded, groups), images.shape)
    else:
        of_x = convolution.convolve_transposed(b, gradient, filter, fitted, groups)
    of_bias = b.reduce("add", widened(b, gradient), [0, *range(2, gradient.rank)])
    results = b.reshape(of_x, x.shape), _of_filter(b, wide, narrow, window, groups), of_bias
    return [y if is_wanted else None for y, is_wanted in zip(results, wanted, strict=True)]


def _cropped(b: GraphBuilder, x: Value, shape: Shape) -> Value:
    return b.slice(x, (0,) * x.rank, shape, (1,) * x.rank)


def _of_filter(b: GraphBuilder, wide: Value, narrow: Value, window: Window, groups: int) -> Value:
    """A convolution over the batch, in which the strides and the dilations trade places."""
    batch, channels, *extents = wide.shape
    depth = windows.group_size(b, channels, groups)
    images = b.reshape(wide, (batch, groups, depth, *extents))
    images = b.transpose(images, (2, 1, 0, *range(3, images.rank)))
    images = b.reshape(images, (depth, groups * batch, *extents))
    traded = Window(narrow.shape[2:], window.dilations, window.strides, window.low, window.high)
    y = convolution.convolve(b, images, b.move_axis(narrow, 1, 0), traded, groups)
    return _cropped(b, b.move_axis(y, 1, 0), (narrow.shape[1], depth, *window.sizes))
