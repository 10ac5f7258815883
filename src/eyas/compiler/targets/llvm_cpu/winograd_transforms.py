"""The transforms of Winograd's method, on vectors of channels.

Two axes take two passes, the second in place. That way few streams of memory are open at once, and
nothing spills.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.hal.winograd import AxisMethod
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import Index, unflatten
from eyas.compiler.targets.kernel.epilogue import store_through_epilogue
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.values import F32, I64, Val
from eyas.compiler.targets.llvm_cpu.launch import Context, Span
from eyas.compiler.targets.llvm_cpu.winograd_plans import Plan
from eyas.format.dtypes import Array

# The channels whose half-transformed tile is in the first cache together.
RUN_BLOCK: Final = 128


def _weighted_sum(weights: Sequence[float], values: Sequence[Val]) -> Val:
    # A term that needs no multiplication goes first.
    (weight, total), *others = sorted(
        (term for term in zip(weights, values, strict=True) if term[0]), key=lambda t: t[0] != 1
    )
    total = total if weight == 1 else total * weight
    for weight, value in others:
        total = total + value if weight == 1 else total.builder.fma(value, weight, total)
    return total


def _at_pairs(matrix: Array, values: Sequence[Val]) -> list[Val]:
    """The rows for a point and its negative share their even and their odd terms."""
    results = []
    for row in matrix.tolist()[1:-1:2]:
        even, odd = (_weighted_sum(row[parity::2], values[parity::2]) for parity in (0, 1))
        results += [even + odd, even - odd]
    return results


def _transform_source(method: AxisMethod, values: Sequence[Val]) -> list[Val]:
    matrix = method.transforms.source
    first, last = (_weighted_sum(row, values) for row in matrix[[0, -1]].tolist())
    return [first, *_at_pairs(matrix, values), last]


def transform_taps(method: AxisMethod, scaled_taps: Sequence[Val]) -> list[Val]:
    """At all points but the first and the last, where the values are those taps themselves."""
    return _at_pairs(method.transforms.filter / method.tap_scales(), scaled_taps)


def _transform_result(method: AxisMethod, values: Sequence[Val]) -> list[Val]:
    """Even rows need only the sums for a point and its negative, and odd rows the differences."""
    pairs = list(zip(values[1:-1:2], values[2:-1:2], strict=True))
    results = []
    for number, row in enumerate(method.transforms.result.tolist()):
        paired = [a - b if number % 2 else a + b for a, b in pairs]
        weights = [row[0], *row[1:-1:2], row[-1]]
        results.append(_weighted_sum(weights, [values[0], *paired, values[-1]]))
    return results


@dataclass(frozen=True)
class PointPlanes:
    """Scratch memory with a plane of f32 for each point, `stride` elements apart."""

    c: Context
    plan: Plan
    group: Dim
    start: Val
    stride: int

    def moved(self, offset: Val) -> PointPlanes:
        return dataclasses.replace(self, start=self.c.b.offset(self.start, offset, F32))

    def at(self, outer: Dim, inner: Dim, offset: Dim = 0) -> Val:
        point = outer * self.plan.inner.method.points + inner
        return self.c.ix.address(self.start, point * self.stride + offset, F32)

    def load(self, outer: Dim, inner: Dim, offset: Dim, lanes: Lanes) -> Val:
        return self.c.b.load(F32.vector(lanes.count), self.at(outer, inner, offset))

    def store(self, value: Val, outer: Dim, inner: Dim, offset: Dim, lanes: Lanes) -> None:
        self.c.b.store(self.c.b.splat(value, lanes.count), self.at(outer, inner, offset))


def transform_sources(
    planes: PointPlanes, tile: Index, part: Dim, positions: Span, zeros: Val, lanes: int
) -> None:
    """Write one line in each plane: the pixels that `positions` of the direct axis read.

    Up to a vector more is written. `zeros` has `RUN_BLOCK` of them.
    """
    c, plan = planes.c, planes.plan
    b, ix, direct = c.b, c.ix, plan.direct
    first = positions[0] * direct.method.stride - ix.value(direct.low)
    stop = first + (positions[1] - positions[0] - 1) * direct.method.stride + direct.method.size
    left = b.min(b.max(first, 0), stop)
    right = b.max(b.min(stop, ix.value(direct.extent)), left)

    def clear(start: Val, stop: Val) -> None:
        with (
            b.loop(start * plan.channels, stop * plan.channels, lanes) as i,
            b.loop(0, plan.points) as point,
        ):
            line = b.offset(planes.start, point * planes.stride, F32)
            b.store(b.const(F32.vector(lanes), 0), b.offset(line, i, F32))

    is_padded = plan.has_direct_axis and (direct.low, plan.op.high[-1]) != (0, 0)
    if is_padded:
        clear(b.const(I64, 0), left - first)
        clear(right - first, stop - first)
    length = (right - left) * plan.channels
    extent = ix.name(length) if length.constant is None else int(length.constant)
    column, inside = ix.name(left), planes.moved((left - first) * plan.channels)
    with b.loop(0, length, RUN_BLOCK) as start:
        span = start, b.min(start + RUN_BLOCK, length)

        def for_run(body: Callable[[Dim, Lanes], None]) -> None:
            ix.for_vectors(extent, lanes, body, span)

        _transform_run(inside, tile, part, column, ix.name(start), zeros, for_run)


def _transform_run(
    planes: PointPlanes,
    tile: Index,
    part: Dim,
    column: Dim,
    start: Dim,
    zeros: Val,
    for_run: Callable[[Callable[[Dim, Lanes], None]], None],
) -> None:
    c, plan = planes.c, planes.plan
    ix, outer, inner = c.ix, plan.outer, plan.inner
    parts = unflatten(part, (outer.method.parts, inner.method.parts))
    outer_points, inner_points = range(outer.method.points), range(inner.method.points)

    def pointer(i: Dim, j: Dim) -> Val:
        y, x = outer.coordinate(tile[1], parts[0], i), inner.coordinate(tile[2], parts[1], j)
        inside = ix.holds([y, outer.extent - 1 - y, x, inner.extent - 1 - x])
        pixel = c.address_of(
            plan.op.source, plan.index(tile[0], y, x, column, planes.group * plan.channels)
        )
        return c.b.select(inside, ix.address(pixel, start, F32), zeros)

    def from_source(method: AxisMethod, points: list[tuple[Dim, Dim]]) -> None:
        def body(offset: Dim, lanes: Lanes) -> None:
            values = [ix.load(p, offset - start, F32, lanes, fixed=False) for p in pointers]
            for point, value in zip(points, _transform_source(method, values), strict=True):
                planes.store(value, *point, offset, lanes)

        pointers = [pointer(*point) for point in points]
        for_run(body)

    def in_place(offset: Dim, lanes: Lanes) -> None:
        values = [planes.load(row, j, offset, lanes) for j in inner_points]
        for j, value in enumerate(_transform_source(inner.method, values)):
            planes.store(value, row, j, offset, lanes)

    if outer.method.points == 1:
        from_source(inner.method, [(0, j) for j in inner_points])
        return
    with ix.loop(inner.method.points) as j:
        from_source(outer.method, [(i, j) for i in outer_points])
    with ix.loop(outer.method.points) as row:
        for_run(in_place)


def transform_results(
    planes: PointPlanes,
    kernel: KernelFunction,
    tile: Index,
    position: Dim,
    features: Span,
    lanes: int,
) -> None:
    """Take one line of each plane, which has the sums for `features`, through the epilogue."""
    c, plan = planes.c, planes.plan
    ix, outer, inner = c.ix, plan.outer, plan.inner
    first = ix.name(features[0], plan.features)

    def in_place(feature: Dim, lanes: Lanes) -> None:
        values = [planes.load(i, j, feature - first, lanes) for i in range(outer.method.points)]
        for i, value in enumerate(_transform_result(outer.method, values)):
            planes.store(value, i, j, feature - first, lanes)

    def finish(feature: Dim, lanes: Lanes) -> None:
        values = [planes.load(row, j, feature - first, lanes) for j in range(inner.method.points)]
        for number, value in enumerate(_transform_result(inner.method, values)):
            x = inner.position(tile[2], number)
            with c.b.when(ix.holds([inner.positions - 1 - x] * inner.overhangs)):
                index = plan.index(tile[0], y, x, position, planes.group * plan.features + feature)
                store_through_epilogue(c, kernel, plan.op, index, lanes, value)

    if outer.method.points > 1:
        with ix.loop(inner.method.points) as j:
            ix.for_vectors(plan.features, lanes, in_place, features)
    with ix.loop(outer.method.side) as row:
        y = outer.position(tile[1], row)
        with c.b.when(ix.holds([outer.positions - 1 - y] * outer.overhangs)):
            ix.for_vectors(plan.features, lanes, finish, features)
