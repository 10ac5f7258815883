"""Windows that slide over every axis, with any function."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Final

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing, padding
from eyas.compiler.graph.composites.general_reductions import (
    is_identity,
    reducing_combiners_of,
    with_initial,
)
from eyas.compiler.graph.composites.general_scatter import scatter_with
from eyas.compiler.graph.composites.scalar_function import ScalarFunction
from eyas.compiler.graph.control_flow import FreshName
from eyas.compiler.graph.ops import Window
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape
from eyas.format.dtypes import DType

# Up to this many taps, one elementwise chain over slices beats a fold over a gather.
_MAX_UNROLLED_TAPS: Final = 16


def _positions(window: Window, shape: Shape) -> Shape:
    return tuple(dims.maximum(n, 0) if isinstance(n, int) else n for n in window.positions(shape))


def _unpadded(window: Window) -> Window:
    none = (0,) * len(window.sizes)
    return replace(window, low=none, high=none)


def reduce_windows_with(
    b: GraphBuilder,
    function: ScalarFunction,
    sources: Sequence[Value],
    initial: Sequence[Value],
    window: Window,
) -> list[Value]:
    """The padding holds the initial values, and may be negative."""
    shape = _positions(window, sources[0].shape)
    if 0 in shape:
        return [b.broadcast_to(start, shape) for start in initial]
    if combiners := reducing_combiners_of(function):
        return list(map(partial(_pool, b, window), combiners, sources, initial, strict=False))
    pairs = zip(sources, initial, strict=True)
    padded = [padding.pad_or_crop(b, x, window.low, window.high, start) for x, start in pairs]
    return _fold_windows(b, function, padded, initial, _unpadded(window))


def _pool(b: GraphBuilder, window: Window, combiner: str, x: Value, initial: Value) -> Value:
    shape = window.positions(x.shape)
    padding_is_neutral = combiner in ("min", "max") or is_identity(combiner, initial)
    if not padding_is_neutral or any(dims.bounds(n)[1] < 0 for n in window.low + window.high):
        x, window = padding.pad_or_crop(b, x, window.low, window.high, initial), _unpadded(window)
    moves = list(zip(window.sizes, window.strides, window.low, window.high, strict=True))
    axes = [axis for axis, move in enumerate(moves) if move != (1, 1, 0, 0)]
    if not axes:
        return with_initial(b, combiner, x, initial)
    first, end = axes[0], axes[-1] + 1
    size = x.shape[first]
    if len(axes) == 1 and window.dilations[first] == 1:
        if moves[first] == (size, 1, size - 1, 0):
            return with_initial(b, combiner, b.scan(combiner, x, first), initial)
        if moves[first] == (size, 1, 0, size - 1):
            totals = b.scan(combiner, indexing.reverse(b, x, axes), first)
            return with_initial(b, combiner, indexing.reverse(b, totals, axes), initial)
    layout = dims.product(x.shape[:first]), *x.shape[first:end], dims.product(x.shape[end:])
    spatial = Window(*(values[first:end] for values in vars(window).values()))
    pooled = b.reduce_window(combiner, b.reshape(x, layout), spatial)
    return with_initial(b, combiner, b.reshape(pooled, shape), initial)


def _fold_windows(
    b: GraphBuilder,
    function: ScalarFunction,
    sources: Sequence[Value],
    initial: Sequence[Value],
    window: Window,
) -> list[Value]:
    """The window has no padding."""
    shape, count = window.positions(sources[0].shape), dims.product(window.sizes)
    if isinstance(count, int) and count <= _MAX_UNROLLED_TAPS:
        totals = list(initial)
        for tap in itertools.product(*(range(dims.bounds(size)[0]) for size in window.sizes)):
            starts = window.source_index((0,) * len(shape), tap)
            elements = [b.slice(x, starts, shape, window.strides) for x in sources]
            totals = function.apply(b, [*totals, *elements])
        return totals
    rank = len(shape) + 1
    taps = indexing.unravel(b, indexing.positions(b, count, rank - 1, rank), window.sizes)
    places = _places(b, window, (*shape, count), taps)
    return function.fold(b, [b.gather(x, places) for x in sources], initial)


def _places(b: GraphBuilder, window: Window, shape: Shape, taps: Sequence[Value]) -> list[Value]:
    """The coordinates of a tap at each position of the window."""
    places = []
    for axis, tap in enumerate(taps):
        origin = b.sub(b.mul(b.iota(shape, axis), window.strides[axis]), window.low[axis])
        is_plain = window.sizes[axis] == 1
        places.append(origin if is_plain else b.add(origin, b.mul(tap, window.dilations[axis])))
    return places


def select_and_scatter(
    b: GraphBuilder,
    keeps: ScalarFunction,
    combine: ScalarFunction,
    operand: Sequence[Value],
    updates: Sequence[Value],
    initial: Sequence[Value],
    window: Window,
    fresh: FreshName,
) -> list[Value]:
    """Each window picks an element of the operand, and its update is combined in at that place.

    `keeps` tells whether the element picked so far beats the next. Padding is never picked.
    """
    shape = operand[0].shape
    targets = [b.broadcast_to(start, shape) for start in initial]
    if 0 in updates[0].shape or not shape:
        return targets if shape else combine.apply(b, [*initial, *updates])
    tap = _picked_taps(b, keeps, operand, window)
    if window.sizes == window.strides and set(window.low) == {0}:
        return _spread_to_tiles(b, combine, tap, updates, initial, window, shape)
    places = _places(
        b, window, tap.shape, indexing.unravel(b, b.convert(tap, DType.I64), window.sizes)
    )
    places[0] = b.select(b.apply("lt", tap, 0), -1, places[0])
    return scatter_with(b, combine, targets, places, updates, range(len(shape)), fresh)


def _picked_taps(
    b: GraphBuilder, keeps: ScalarFunction, operand: Sequence[Value], window: Window
) -> Value:
    """For each window, the row-major number of the tap, or -1 if it is all padding."""
    count = len(operand)

    def step(arguments: list[Value]) -> list[Value]:
        *best, picked, tap = arguments[: count + 2]
        *element, is_inside = arguments[count + 2 :]
        stays = b.apply("and", keeps.apply(b, [*best, *element])[0], b.apply("le", 0, picked))
        choose = partial(b.select, b.apply("and", is_inside, b.apply("not", stays)))
        return [*map(choose, [*element, tap], [*best, picked], strict=False), b.add(tap, 1)]

    dtypes = [part.dtype for part in operand]
    function = ScalarFunction(b, [*dtypes, DType.I32, DType.I32, *dtypes, DType.BOOL], step)
    inside = b.full(operand[0].shape, True, DType.BOOL)
    sources = [padding.pad_or_crop(b, x, window.low, window.high) for x in (*operand, inside)]
    initial = [
        *(b.scalar(0, dtype) for dtype in dtypes),
        *(b.scalar(n, DType.I32) for n in (-1, 0)),
    ]
    return _fold_windows(b, function, sources, initial, _unpadded(window))[count]


def _spread_to_tiles(
    b: GraphBuilder,
    combine: ScalarFunction,
    tap: Value,
    updates: Sequence[Value],
    initial: Sequence[Value],
    window: Window,
    shape: Shape,
) -> list[Value]:
    """Where windows tile the operand, each element asks its own window, and nothing scatters."""
    covered = tuple(map(dims.product, zip(tap.shape, window.sizes, strict=True)))
    numbers: list[Value] = []
    step: Dim = 1
    for axis in reversed(range(len(shape))):
        if (size := window.sizes[axis]) != 1:
            line = b.convert(indexing.positions(b, covered[axis], axis, len(shape)), DType.I32)
            numbers.append(b.mul(b.apply("rem", line, size), step))
            step *= size

    def tiled(x: Value) -> Value:
        return indexing.repeat(b, x, window.sizes, whole=False)

    is_picked = b.apply("eq", tiled(tap), reduce(b.add, numbers, b.scalar(0, DType.I32)))
    combined = combine.apply(b, [*initial, *updates])
    rest = tuple(size - part for size, part in zip(shape, covered, strict=True))
    return [
        padding.pad_or_crop(b, b.select(is_picked, tiled(x), start), window.low, rest, start)
        for x, start in zip(combined, initial, strict=True)
    ]
