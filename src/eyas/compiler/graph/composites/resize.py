"""Resampling one axis at given coordinates. A resize does so for each axis in turn."""

from functools import reduce

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.indexing import along_axis, is_inside, positions, take_clamped
from eyas.compiler.graph.composites.interpolation import Kernel, Tap, neighbours, to_index
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim


def resample(
    b: GraphBuilder, x: Value, axis: int, coordinates: Value, kernel: Kernel, *, renormalize: bool
) -> Value:
    """Past the ends the edge repeats, or with `renormalize`, only the inside counts."""
    taps = neighbours(b, coordinates, kernel)
    if renormalize:
        taps = [_inside_only(b, tap, x.shape[axis]) for tap in taps]
        total = reduce(b.add, (tap.weight for tap in taps))
        taps = [Tap(tap.position, b.div(tap.weight, total)) for tap in taps]
    return reduce(b.add, (_weighted(b, x, axis, tap) for tap in taps))


def resample_stretched(
    b: GraphBuilder,
    x: Value,
    axis: int,
    coordinates: Value,
    kernel: Kernel,
    scale: Value,
    reach: Dim,
    *,
    renormalize: bool,
) -> Value:
    """Antialiasing: the kernel is widened by 1 / scale, and spans `reach` elements to each side."""
    centres = b.insert_unit_dims(coordinates, [1])
    offsets = b.sub(positions(b, 2 * reach, 1, 2), reach - 1)
    index = b.add(to_index(b, b.apply("floor", centres)), offsets)
    distance = b.mul(b.sub(b.convert(index, centres.dtype), centres), scale)
    tap = Tap(index, kernel.weight(b, distance))
    tap = _inside_only(b, tap, x.shape[axis]) if renormalize else tap
    tap = Tap(index, b.div(tap.weight, b.reduce("add", tap.weight, [1], keep=True)))
    return b.reduce("add", _weighted(b, x, axis, tap), [axis + 1])


def _inside_only(b: GraphBuilder, tap: Tap, size: Dim) -> Tap:
    return Tap(tap.position, b.select(is_inside(b, [tap.position], (size,)), tap.weight, 0))


def _weighted(b: GraphBuilder, x: Value, axis: int, tap: Tap) -> Value:
    elements = take_clamped(b, x, tap.position, axis)
    return b.mul(elements, along_axis(b, b.convert(tap.weight, x.dtype), axis, elements.rank))
