"""Convolution and pooling.

All take tensors with channels last, as the core ops do. A format with channels first wraps them in
`channels_last` and `channels_first`; the transposes between two such ops cancel later.
"""

from dataclasses import replace

from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.composites.arithmetic import is_nan
from eyas.compiler.graph.composites.indexing import is_inside, positions, ravel
from eyas.compiler.graph.composites.precision import computed_wide
from eyas.compiler.graph.composites.reductions import absolute_power, root
from eyas.compiler.graph.ops import Window
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape


def channels_last(b: GraphBuilder, x: Value) -> Value:
    return b.move_axis(x, 1, -1)


def channels_first(b: GraphBuilder, x: Value) -> Value:
    return b.move_axis(x, -1, 1)


def spans(window: Window) -> Shape:
    """How many elements lie from the first tap to the last, along each axis."""
    return tuple((n - 1) * step + 1 for n, step in zip(window.sizes, window.dilations, strict=True))


def with_total_padding(window: Window, totals: Shape, *, extra_at_end: bool) -> Window:
    """Split each axis's padding evenly between its ends."""
    smaller = tuple(total // 2 for total in totals)
    larger = tuple(total - half for total, half in zip(totals, smaller, strict=True))
    low, high = (smaller, larger) if extra_at_end else (larger, smaller)
    return replace(window, low=low, high=high)


def with_same_padding(window: Window, extents: Shape, *, extra_at_end: bool) -> Window:
    """Pad so that the window has ceil(extent / stride) positions."""
    totals = tuple(
        dims.maximum((dims.ceildiv(extent, stride) - 1) * stride + span - extent, 0)
        for extent, stride, span in zip(extents, window.strides, spans(window), strict=True)
    )
    return with_total_padding(window, totals, extra_at_end=extra_at_end)


def with_partial_windows(window: Window, extents: Shape) -> Window:
    """Pad for a last window that overhangs the end, unless it would start in the padding."""
    axes = zip(window.high, window.strides, spans(window), strict=True)
    rounded = replace(window, high=tuple(dims.minimum(h + s - 1, span - 1) for h, s, span in axes))
    return window if rounded.positions(extents) == window.positions(extents) else rounded


def convolve(b: GraphBuilder, x: Value, filter: Value, window: Window, groups: int) -> Value:
    """The core convolution, for operands whose sizes may agree only at run time."""
    *sizes, group_channels, features = filter.shape
    message = "the input has {0} channels, but the filter takes {1}"
    channels = b.same_size(x.shape[-1], group_channels * groups, message)
    group_channels = channels // groups
    x = b.reshape(x, replaced(x.shape, -1, group_channels * groups))
    filter = b.reshape(filter, (*sizes, group_channels, group_size(b, features, groups) * groups))
    return b.convolve(x, filter, window, groups)


def group_size(b: GraphBuilder, total: dims.Dim, groups: dims.Dim) -> dims.Dim:
    size = dims.floordiv(total, groups)
    b.require(
        size * groups - total, "{0} elements do not split into {1} equal parts", total, groups
    )
    return size


@computed_wide
def average_pool(b: GraphBuilder, x: Value, window: Window, counted: Window | None = None) -> Value:
    """The mean under the window. Padding is not counted, but for the padding of `counted`."""
    total = b.reduce_window("add", x, window)
    extents = x.shape[1:-1]
    if counted is not None:
        extents = tuple(map(sum, zip(counted.low, extents, counted.high, strict=True)))
        high = tuple(dims.maximum(a - c, 0) for a, c in zip(window.high, counted.high, strict=True))
        window = replace(window, low=(0,) * len(high), high=high)
    if {*window.low, *window.high} <= {0}:
        return b.div(total, dims.product(window.sizes))
    counts = b.reduce_window("add", b.full((1, *extents, 1), 1, x.dtype), window)
    # A last window that `window` drops is dropped from the counts too.
    counts = b.slice(counts, (0,) * x.rank, (1, *total.shape[1:-1], 1), (1,) * x.rank)
    return b.div(total, counts)


@computed_wide
def norm_pool(b: GraphBuilder, x: Value, window: Window, p: int) -> Value:
    return root(b, b.reduce_window("add", absolute_power(b, x, p), window), p)


def tap_coordinates(b: GraphBuilder, window: Window, counts: Shape, rank: int) -> list[Value]:
    """For each spatial axis, the element under each tap of the window, at each of its positions.

    They broadcast to [batch, positions..., taps..., and further axes up to `rank`].
    """
    coordinates = []
    for i, count in enumerate(counts):
        start = b.mul(positions(b, count, 1 + i, rank), window.strides[i])
        tap = b.mul(positions(b, window.sizes[i], 1 + len(counts) + i, rank), window.dilations[i])
        coordinates.append(b.add(start, b.sub(tap, window.low[i])))
    return coordinates


def max_pool_positions(b: GraphBuilder, x: Value, window: Window, maxima: Value) -> Value:
    """Where each maximum first occurs, as a row-major position among the spatial axes."""
    extents, counts = x.shape[1:-1], maxima.shape[1:-1]
    shape = (*maxima.shape[:-1], *window.sizes, x.shape[-1])
    tap_axes = range(1 + len(counts), len(shape) - 1)
    spatial = tap_coordinates(b, window, counts, len(shape))
    taps = b.gather(x, [b.iota(shape, 0), *spatial, b.iota(shape, len(shape) - 1)])
    hit = b.apply("or", b.apply("eq", taps, b.insert_unit_dims(maxima, tap_axes)), is_nan(b, taps))
    hit = b.apply("and", hit, is_inside(b, spatial, extents))
    return b.reduce("min", b.select(hit, ravel(b, spatial, extents), dims.MAX_SIZE), tap_axes)
