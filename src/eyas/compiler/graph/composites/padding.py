"""Extending a tensor past its edges."""

from collections.abc import Iterable

from eyas.compiler.graph.builder import GraphBuilder, Operand, replaced
from eyas.compiler.graph.composites.arithmetic import clamp, floor_remainder
from eyas.compiler.graph.composites.indexing import Bind, positions, take_clamped
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape


def pad_or_crop(b: GraphBuilder, x: Value, low: Shape, high: Shape, fill: Operand = 0) -> Value:
    """Pad with a constant. A negative amount removes elements."""
    shape = tuple(map(sum, zip(low, x.shape, high, strict=True)))
    padded = b.pad(x, _positive(low), _positive(high), fill)
    return b.slice(padded, _positive(-amount for amount in low), shape, (1,) * x.rank)


def resized_axis(b: GraphBuilder, x: Value, axis: int, size: Dim, fill: Operand = 0) -> Value:
    """Pad or crop the end of one axis to `size`."""
    none = (0,) * x.rank
    return pad_or_crop(b, x, none, replaced(none, axis, size - x.shape[axis]), fill)


def _positive(amounts: Iterable[Dim]) -> Shape:
    return tuple(dims.maximum(amount, 0) for amount in amounts)


def folded_index(b: GraphBuilder, index: Value, size: Value, mode: str) -> Value:
    """Where an index falls when an axis is extended by one of NumPy's padding modes.

    They are "edge", "wrap", "reflect" and "symmetric".
    """
    if mode == "edge":
        return clamp(b, index, 0, b.sub(size, 1))
    if mode == "wrap":
        return floor_remainder(b, index, size)
    mirror = b.sub(b.mul(size, 2), 2 if mode == "reflect" else 1)
    period = b.maximum(mirror, 1) if mode == "reflect" else b.mul(size, 2)
    index = floor_remainder(b, index, period)
    return b.minimum(index, b.sub(mirror, index))


def pad_from_inside(
    b: GraphBuilder, x: Value, axis: int, low: Value, high: Value, bind: Bind, mode: str
) -> Value:
    """Pad one axis with its own elements, after cropping it by the amounts that are negative."""
    count = bind(b.add(b.add(low, high), x.shape[axis]))
    kept = b.add(b.add(b.minimum(low, 0), b.minimum(high, 0)), x.shape[axis])
    index = folded_index(b, b.sub(positions(b, count), b.maximum(low, 0)), kept, mode)
    return take_clamped(b, x, b.sub(index, b.minimum(low, 0)), axis)


def dilate(b: GraphBuilder, x: Value, axis: int, step: Dim, fill: Operand = 0) -> Value:
    """Put `step - 1` of `fill` between neighbours along an axis that is not empty."""
    if step == 1:
        return x
    spaced = resized_axis(b, b.insert_unit_dims(x, [axis + 1]), axis + 1, step, fill)
    joined = b.reshape(spaced, replaced(x.shape, axis, x.shape[axis] * step))
    return b.slice_axis(joined, axis, 0, (x.shape[axis] - 1) * step + 1)
