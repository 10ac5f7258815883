"""Pools. The number of spatial axes is in an op's name."""

import math
from functools import partial, reduce
from typing import NamedTuple

from eyas.compiler.frontends.pytorch.node import Node
from eyas.compiler.frontends.pytorch.ops.convolution import (
    Steps,
    batched_like,
    per_axis,
    window_of,
    with_batch,
)
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import arithmetic, indexing, reductions, windows
from eyas.compiler.graph.ops import Window
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape


def for_each_rank(pattern: str) -> list[str]:
    return [pattern.format(rank) for rank in (1, 2, 3)]


def spatial_rank(node: Node) -> int:
    return int(next(filter(str.isdigit, node.name)))


def pool_windows(
    node: Node, x: Value, sizes: Steps, strides: Steps, padding: Shape, dilations: Steps, ceil: bool
) -> tuple[Window, Window]:
    """As declared, and with room for a last position that overhangs."""
    rank = spatial_rank(node)
    window = window_of(node, per_axis(sizes, rank), strides or sizes, padding, dilations)
    return window, windows.with_partial_windows(window, x.shape[-rank:]) if ceil else window


def _to_core(b: GraphBuilder, node: Node, x: Value) -> Value:
    return windows.channels_last(b, with_batch(b, x, spatial_rank(node) + 2))


@imports(*for_each_rank("max_pool{}d"), *for_each_rank("max_pool{}d_with_indices"))
def max_pool(
    b: GraphBuilder,
    node: Node,
    x: Value,
    sizes: Steps,
    strides: Steps,
    padding: Shape,
    dilations: Steps,
    ceil: bool,
) -> Value | list[Value]:
    _, window = pool_windows(node, x, sizes, strides, padding, dilations, ceil)
    source = _to_core(b, node, x)
    results = [b.reduce_window("max", source, window)]
    if node.name.endswith("indices"):
        results.append(windows.max_pool_positions(b, source, window, results[0]))
    results = [batched_like(b, windows.channels_first(b, y), x) for y in results]
    return results if len(results) > 1 else results[0]


@imports(*for_each_rank("avg_pool{}d"))
def average_pool(
    b: GraphBuilder,
    node: Node,
    x: Value,
    sizes: Steps,
    strides: Steps,
    padding: Shape,
    ceil: bool,
    counts_padding: bool,
    divisor: int | None = None,
) -> Value:
    declared, window = pool_windows(node, x, sizes, strides, padding, (1,), ceil)
    source = _to_core(b, node, node.operands(x)[0])
    if divisor is None:
        y = windows.average_pool(b, source, window, declared if counts_padding else None)
    else:
        y = b.div(b.reduce_window("add", source, window), divisor)
    return batched_like(b, windows.channels_first(b, y), x)


class Bins(NamedTuple):
    """The elements of an adaptive pool's bins, as [leading..., bins..., elements of a bin...]."""

    coordinates: list[Value]
    used: Value  # Bins differ in size, and each has room for the largest.
    sizes: Value  # As [leading..., bins...].
    axes: range


def adaptive_bins(b: GraphBuilder, shape: Shape, counts: Shape) -> Bins:
    first, rank = len(shape) - len(counts), len(shape) + len(counts)
    coordinates = [indexing.positions(b, shape[axis], axis, rank) for axis in range(first)]
    used, sizes = [], []
    for axis, count in enumerate(counts, first):
        extent, bin = shape[axis], indexing.positions(b, count, axis, rank)
        start = b.div(b.mul(bin, extent), count)
        end = b.div(b.add(b.mul(b.add(bin, 1), extent), count - 1), count)
        room = dims.ceildiv(extent, count) + 1
        coordinates.append(b.add(start, indexing.positions(b, room, axis + len(counts), rank)))
        used.append(b.apply("lt", coordinates[-1], end))
        sizes.append(b.sub(end, start))
    size = reduce(b.mul, sizes)
    size = b.reshape(size, size.shape[: len(shape)])
    return Bins(coordinates, reduce(partial(b.apply, "and"), used), size, range(len(shape), rank))


@imports(*for_each_rank("adaptive_avg_pool{}d"), "_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_average_pool(b: GraphBuilder, node: Node, x: Value, counts: Shape) -> Value:
    rank, (x,) = spatial_rank(node), node.operands(x)
    counts = per_axis(counts, rank)
    if set(counts) == {1}:
        return reductions.mean(b, x, range(x.rank - rank, x.rank), keep=True)
    pairs = list(zip(x.shape[-rank:], counts, strict=True))
    steps = [n for e, c in pairs if isinstance(n := e // c if c != 0 else 0, int) and n * c == e]
    if len(steps) == rank and min(steps) > 0:
        return average_pool(b, node, x, steps, steps, (0,), False, False)
    bins = adaptive_bins(b, x.shape, counts)
    totals = b.reduce("add", b.select(bins.used, b.gather(x, bins.coordinates), 0), bins.axes)
    return b.div(totals, b.convert(bins.sizes, x.dtype))


@imports(*for_each_rank("adaptive_max_pool{}d"))
def adaptive_max_pool(b: GraphBuilder, node: Node, x: Value, counts: Shape) -> list[Value]:
    rank = spatial_rank(node)
    bins = adaptive_bins(b, x.shape, per_axis(counts, rank))
    elements = b.select(bins.used, b.gather(x, bins.coordinates), -math.inf)
    maxima = b.reduce("max", elements, bins.axes)
    is_peak = b.apply("eq", elements, b.insert_unit_dims(maxima, bins.axes))
    is_peak = b.apply("or", is_peak, arithmetic.is_nan(b, elements))
    positions = indexing.ravel(b, bins.coordinates[-rank:], x.shape[-rank:])
    return [maxima, b.reduce("min", b.select(is_peak, positions, dims.MAX_SIZE), bins.axes)]
