"""Ops that read an image at coordinates that come from data."""

import math
from functools import reduce
from typing import NamedTuple

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing, interpolation
from eyas.compiler.graph.composites.arithmetic import clamp
from eyas.compiler.graph.composites.interpolation import Kernel
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType


@imports("GridSample", since_opset=16)
def grid_sample(b: GraphBuilder, node: Node) -> Value:
    x, aligned = node.input(0, min_rank=3), node.flag("align_corners")
    counts = node.input(1, rank=x.rank).shape[1:-1]
    grid = widened(b, node.shaped_input(1, (x.shape[0], *counts, x.rank - 2)))
    mode = node.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic")
    outside = node.choice("padding_mode", "zeros", "border", "reflection")
    kernel = None if mode == "nearest" else Kernel(-0.75 if mode.endswith("cubic") else None)
    return interpolation.sample_grid(b, x, grid, kernel, outside, aligned=aligned)


@imports("AffineGrid", since_opset=20)
def affine_grid(b: GraphBuilder, node: Node) -> Value:
    sizes, aligned = node.sizes(1), node.flag("align_corners")
    node.expect(len(sizes) in (4, 5), f"the size must have 4 or 5 elements, not {len(sizes)}")
    batch, _, *extents = sizes
    rank = len(extents)
    theta = widened(b, node.shaped_input(0, (batch, rank, rank + 1)))
    theta = b.insert_unit_dims(theta, range(1, rank + 1))
    grid = indexing.element_at(b, theta, rank + 2, rank)
    for axis, size in enumerate(extents):
        doubled = b.convert(b.mul(indexing.positions(b, size, 1 + axis, rank + 2), 2), theta.dtype)
        scaled = (
            b.div(doubled, dims.maximum(size - 1, 1)) if aligned else b.div(b.add(doubled, 1), size)
        )
        column = indexing.element_at(b, theta, rank + 2, rank - 1 - axis)
        grid = b.add(grid, b.mul(b.sub(scaled, 1), column))
    return b.convert(grid, node.input(0).dtype)


@imports("RoiAlign", since_opset=10)
def roi_align(b: GraphBuilder, node: Node) -> Value:
    x = widened(b, node.input(0, rank=4))
    count = node.input(1, rank=2).shape[0]
    # The samples are [region, channel, bin row, bin column, sample row, sample column].
    images = b.checked_index(node.shaped_input(2, (count,)), x.shape[0], wraps=False)
    leading = [indexing.along_axis(b, images, 0, 6), indexing.positions(b, x.shape[1], 1, 6)]
    boxes = b.mul(widened(b, node.shaped_input(1, (count, 4))), node.number("spatial_scale"))
    rows, columns = (_roi_samples(b, node, boxes, axis, x.shape[2 + axis]) for axis in range(2))
    places = [rows.coordinates, columns.coordinates]
    terms = interpolation.weighted_neighbours(b, x, leading, places, Kernel(), "edge")
    average = node.choice("mode", "avg", "max") == "avg"
    # The standard's "max" takes the greatest weighted neighbour, not the greatest sample.
    samples = reduce(b.add if average else b.maximum, terms)
    samples = b.select(b.apply("and", rows.inside, columns.inside), samples, 0)
    samples = b.select(
        b.apply("and", rows.used, columns.used), samples, 0 if average else -math.inf
    )
    y = b.reduce("add" if average else "max", samples, [4, 5], keep=True)
    total = b.mul(rows.per_bin, columns.per_bin)
    y = b.select(b.apply("lt", 0, total), b.div(y, total) if average else y, 0)
    return b.convert(b.reshape(y, y.shape[:4]), node.input(0).dtype)


class _RoiSamples(NamedTuple):
    coordinates: Value
    inside: Value
    per_bin: Value
    # Regions may differ in their number of samples. Each has room for the most that any needs.
    used: Value


def _roi_samples(b: GraphBuilder, node: Node, boxes: Value, axis: int, size: Dim) -> _RoiSamples:
    modes = "output_half_pixel", "half_pixel"
    shifted = node.choice("coordinate_transformation_mode", *modes) == "half_pixel"
    bins = node.integer(("output_height", "output_width")[axis], least=1)
    start, end = (
        indexing.along_axis(b, indexing.element_at(b, boxes, 1, column - axis), 0, 6)
        for column in (1, 3)
    )
    extent = b.sub(end, start)
    bin_size = b.div(extent if shifted else b.maximum(extent, 1), bins)
    ratio = node.integer("sampling_ratio", least=0)
    per_bin = b.scalar(ratio, boxes.dtype) if ratio else b.maximum(b.apply("ceil", bin_size), 0)
    room = node.bind(b.maximum(b.reduce("max", per_bin, range(per_bin.rank)), 0))
    bin = b.convert(indexing.positions(b, bins, 2 + axis, 6), boxes.dtype)
    sample = b.convert(indexing.positions(b, room, 4 + axis, 6), boxes.dtype)
    offset = b.mul(b.add(bin, b.div(b.add(sample, 0.5), per_bin)), bin_size)
    place = b.add(b.sub(start, 0.5) if shifted else start, offset)
    inside = b.apply("and", b.apply("le", -1, place), b.apply("le", place, size))
    clamped = b.minimum(b.maximum(place, 0), size - 1)
    return _RoiSamples(clamped, inside, per_bin, b.apply("lt", sample, per_bin))


@imports("MaxRoiPool", since_opset=1)
def max_roi_pool(b: GraphBuilder, node: Node) -> Value:
    x, bin_counts = node.input(0, rank=4), node.integers("pooled_shape", count=2, least=1)
    regions = widened(b, node.shaped_input(1, (node.input(1, rank=2).shape[0], 5)))

    # The elements are [region, channel, bin row, bin column, row in the bin, column in the bin].
    def column(index: int) -> Value:
        return indexing.along_axis(b, indexing.element_at(b, regions, 1, index), 0, 6)

    def corner(index: int) -> Value:
        scaled = b.mul(column(index), node.number("spatial_scale"))
        return b.apply("trunc", b.add(scaled, b.apply("copysign", 0.5, scaled)))

    images = b.checked_index(b.convert(column(0), DType.I64), x.shape[0], wraps=False)
    coordinates, in_bin = [images, indexing.positions(b, x.shape[1], 1, 6)], []
    for axis, (bins, size) in enumerate(zip(bin_counts, x.shape[2:], strict=True)):
        start = corner(2 - axis)
        bin_size = b.div(b.maximum(b.add(b.sub(corner(4 - axis), start), 1), 1), bins)
        bin = b.convert(indexing.positions(b, bins, 2 + axis, 6), start.dtype)
        first, end = (
            b.convert(
                clamp(b, b.add(start, b.apply(rounding, b.mul(edge, bin_size))), 0, size), DType.I64
            )
            for rounding, edge in (("floor", bin), ("ceil", b.add(bin, 1)))
        )
        room = node.bind(b.maximum(b.reduce("max", b.sub(end, first), range(6)), 0))
        coordinates.append(b.add(first, indexing.positions(b, room, 4 + axis, 6)))
        in_bin.append(b.apply("lt", coordinates[-1], end))
    used = b.apply("and", *in_bin)
    maxima = b.reduce("max", b.select(used, b.gather(x, coordinates), -math.inf), [4, 5])
    return b.select(b.reduce("max", used, [4, 5]), maxima, 0)
