"""Recognises convolution and pooling by their indices, whatever the order of the axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eyas.compiler.frontends.mlir.linalg.loop_nest import Access, Linear, LoopNest
from eyas.compiler.frontends.mlir.linalg.rearrangement import with_one_transpose
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.windows import spans
from eyas.compiler.graph.ops import Window
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value


class _Axis(NamedTuple):
    """Indexed by `loop * stride + tap * dilation + offset`. Without a tap it is just the loop."""

    axis: int
    loop: int
    tap: int | None = None
    stride: int = 1
    dilation: int = 1
    offset: int = 0


@dataclass(frozen=True)
class _Image:
    """A tensor as [batch, spatial..., channels], and the loops that its positions stand for."""

    tensor: Value
    window: Window
    position_loops: list[int]


def pooled(
    b: GraphBuilder, nest: LoopNest, combiner: str, access: Access, loops: Sequence[int]
) -> Value | None:
    axes = _axes(nest, access, loops)
    if axes is None or {axis.tap for axis in axes} - {None} != {*loops}:
        return None
    channels = [axis for axis in axes if axis.tap is None][-1:]
    image = _image(b, nest, access.tensor, axes, channels)
    total = b.reduce_window(combiner, image.tensor, image.window)
    return _spread(b, nest, total, [*image.position_loops, *(axis.loop for axis in channels)])


def convolved(
    b: GraphBuilder, nest: LoopNest, access: Access, filter: Value, loops: Sequence[int]
) -> Value | None:
    """`filter` has an axis for each loop, at full size along those that are summed."""
    axes = _axes(nest, access, loops)
    if axes is None or any(x.tap is not None and filter.shape[x.loop] != 1 for x in axes):
        return None
    taps = [axis.tap for axis in axes if axis.tap is not None]
    summed = [axis for axis in axes if axis.loop in loops]
    shared = [axis for axis in axes if axis.loop not in loops and filter.shape[axis.loop] != 1]
    channels, groups = ([axis.loop for axis in group] for group in (summed, shared))
    group_count = dims.product(nest.sizes_of(groups))
    if {*taps, *channels} != {*loops} or not isinstance(group_count, int):
        return None
    others = (i for i, size in enumerate(filter.shape) if size != 1)
    features = [*groups, *(i for i in others if i not in loops and i not in groups)]
    image = _image(b, nest, access.tensor, axes, [*shared, *summed])
    depth, width = (dims.product(nest.sizes_of(group)) for group in (channels, features))
    filter = nest.collected(filter, [*taps, *channels, *features])
    filter = b.reshape(filter, (*image.window.sizes, depth, width))
    total = b.convolve(image.tensor, filter, image.window, group_count)
    return _spread(b, nest, total, [*image.position_loops, *features])


def _axes(nest: LoopNest, access: Access, loops: Sequence[int]) -> list[_Axis] | None:
    """The axes that some loop moves along, if no loop moves along two."""
    axes = [_axis(i, index, loops) for i, index in enumerate(access.index) if index.steps]
    moving = [loop for index in access.index for loop in index.steps]
    return None if None in axes or len({*moving}) < len(moving) else list(filter(None, axes))


def _axis(axis: int, index: Linear, loops: Sequence[int]) -> _Axis | None:
    loop, *taps = sorted(index.steps, key=lambda loop: loop in loops)
    if not taps:
        return _Axis(axis, loop)
    if len(taps) > 1 or loop in loops or taps[0] not in loops or min(index.steps.values()) < 0:
        return None
    return _Axis(axis, loop, taps[0], index.steps[loop], index.steps[taps[0]], index.offset)


def _image(
    b: GraphBuilder, nest: LoopNest, x: Value, axes: Sequence[_Axis], channels: Sequence[_Axis]
) -> _Image:
    """Axes before the first that has taps are the batch. Later ones have windows of size 1."""
    positions = [axis for axis in axes if axis not in channels]
    with_taps = (i for i, axis in enumerate(positions) if axis.tap is not None)
    first = next(with_taps, max(len(positions) - 2, 0))
    batch, spatial = positions[:first], positions[first:]
    none = (0,) * len(spatial)
    window = Window(
        nest.sizes_of([axis.tap for axis in spatial]),
        tuple(axis.stride for axis in spatial),
        tuple(axis.dilation for axis in spatial),
        none,
        none,
    )
    counts = window.positions(tuple(x.shape[axis.axis] for axis in spatial))
    for axis, span, count in zip(spatial, spans(window), counts, strict=True):
        if axis.offset or count != nest.shape[axis.loop]:
            extent = (nest.shape[axis.loop] - 1) * axis.stride + span
            x = b.slice_axis(x, axis.axis, axis.offset, extent)
    groups = [batch, *([axis] for axis in spatial), channels]
    shape = [dims.product(x.shape[axis.axis] for axis in group) for group in groups]
    order = [axis.axis for group in groups for axis in group]
    x = b.transpose(x, [*(unit for unit in range(x.rank) if unit not in order), *order])
    x = with_one_transpose(b, b.reshape(x, shape))
    return _Image(x, window, [axis.loop for axis in positions])


def _spread(b: GraphBuilder, nest: LoopNest, total: Value, loops: Sequence[int]) -> Value:
    return nest.spread(b.reshape(total, nest.sizes_of(loops)), loops)
