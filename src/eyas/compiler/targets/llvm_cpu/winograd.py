"""The transforms on either side of a Winograd convolution.

Each goes down the columns of a tile into a small buffer, then along its rows. That way few streams
of memory are open at once, and nothing spills.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.graph.ops.winograd import transforms
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim, Shape
from eyas.compiler.ir.indices import Index, unflatten
from eyas.compiler.targets.kernel.epilogue import store_through_epilogue
from eyas.compiler.targets.kernel.evaluator import inside_tests
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.values import F32, Val
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import Axis, Context, Schedule, Span, Workgroup
from eyas.format.dtypes import Array

# The channels whose half-transformed tile is in the first cache together.
_CHANNEL_BLOCK: Final = 128
# A line more than a block, so that the rows of the buffer fall into different cache sets.
_BUFFER_STRIDE: Final = _CHANNEL_BLOCK + 16


def _weighted_sum(weights: Sequence[float], values: Sequence[Val]) -> Val:
    # A term that needs no multiplication goes first.
    (weight, total), *others = sorted(
        (term for term in zip(weights, values, strict=True) if term[0]), key=lambda t: t[0] != 1
    )
    total = total if weight == 1 else total * weight
    for weight, value in others:
        total = total + value if weight == 1 else total.builder.fma(value, weight, total)
    return total


def _transform_source(matrix: Array, values: Sequence[Val]) -> list[Val]:
    """The rows for a point and its negative share their even and their odd terms."""
    rows = matrix.tolist()
    results = [_weighted_sum(rows[0], values)]
    for row in rows[1:-1:2]:
        even, odd = (_weighted_sum(row[parity::2], values[parity::2]) for parity in (0, 1))
        results += [even + odd, even - odd]
    return [*results, _weighted_sum(rows[-1], values)]


def _transform_result(matrix: Array, values: Sequence[Val]) -> list[Val]:
    """Even rows need only the sums for a point and its negative, and odd rows the differences."""
    pairs = list(zip(values[1:-1:2], values[2:-1:2], strict=True))
    results = []
    for number, row in enumerate(matrix.tolist()):
        paired = [a - b if number % 2 else a + b for a, b in pairs]
        weights = [row[0], *row[1:-1:2], row[-1]]
        results.append(_weighted_sum(weights, [values[0], *paired, values[-1]]))
    return results


class _TileTransform(Schedule):
    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, tiled: Shape) -> None:
        super().__init__(kernel, cpu)
        self._points = dims.estimate(tiled[0])
        self._tile_shape, self._channels = tiled[2:-1], tiled[-1]
        self._vector = F32.vector(cpu.lanes)
        self._buffer = self.scratch.take(self._points**2 * _BUFFER_STRIDE * F32.element_bytes)

    def grid(self, c: Context) -> list[Axis]:
        extents = [dims.product(self._tile_shape), self._channels]
        return self.even_grid(c, extents, [1, _CHANNEL_BLOCK])

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        tiles, channels = workgroup.spans
        with (
            c.ix.loop(dims.product(self._tile_shape), tiles) as tile,
            c.b.loop(*channels, _CHANNEL_BLOCK) as first,
        ):
            span = first, c.b.min(first + _CHANNEL_BLOCK, channels[1])
            self._emit_tile(c, unflatten(tile, self._tile_shape), span)

    def _emit_tile(self, c: Context, tile: Index, channels: Span) -> None:
        raise NotImplementedError

    def _held(self, c: Context, row: Dim, column: Dim, channel: Dim) -> Val:
        offset = (row * self._points + column) * _BUFFER_STRIDE + channel
        return c.ix.address(c.scratch(self._buffer), offset, F32)

    def _keep_column(self, c: Context, values: list[Val], column: Dim, channel: Dim) -> None:
        for row, value in enumerate(values):
            c.b.store(c.b.splat(value, self._vector.lanes), self._held(c, row, column, channel))

    def _kept_row(self, c: Context, row: Dim, channel: Dim) -> list[Val]:
        places = (self._held(c, row, column, channel) for column in range(self._points))
        return [c.b.load(self._vector, place) for place in places]


class SourceTransform(_TileTransform):
    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, op: ops.WinogradSource) -> None:
        super().__init__(kernel, cpu, op.result.shape)
        self._op = op
        self._zeros = self.scratch.take(_CHANNEL_BLOCK * F32.element_bytes)

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        with c.b.loop(0, _CHANNEL_BLOCK, self._vector.lanes) as i:
            c.b.store(c.b.const(self._vector, 0), c.b.offset(c.scratch(self._zeros), i, F32))
        super().emit(c, workgroup)

    def _emit_tile(self, c: Context, tile: Index, channels: Span) -> None:
        op, ix, matrix = self._op, c.ix, transforms(self._op.side).source
        first = ix.name(channels[0], self._channels)

        def pointer(row: int) -> Val:
            spatial = op.window.source_index(tile[1:], (row, column))
            inside = ix.holds(inside_tests(spatial, op.source.shape[1:-1], op.low, op.high))
            address = c.address_of(op.source, (tile[0], *spatial, first))
            return c.b.select(inside, address, c.scratch(self._zeros))

        def down(channel: Dim, lanes: Lanes) -> None:
            values = [ix.load(p, channel - first, F32, lanes, fixed=False) for p in pointers]
            self._keep_column(c, _transform_source(matrix, values), column, channel - first)

        def along(channel: Dim, lanes: Lanes) -> None:
            values = _transform_source(matrix, self._kept_row(c, row, channel - first))
            for j, value in enumerate(values):
                store_through_epilogue(c, self.kernel, op, (row, j, *tile, channel), lanes, value)

        with ix.loop(self._points) as column:
            pointers = [pointer(row) for row in range(self._points)]
            ix.for_vectors(self._channels, self._vector.lanes, down, channels)
        with ix.loop(self._points) as row:
            ix.for_vectors(self._channels, self._vector.lanes, along, channels)


class ResultTransform(_TileTransform):
    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, op: ops.WinogradResult) -> None:
        super().__init__(kernel, cpu, op.source.shape)
        self._op = op

    def _emit_tile(self, c: Context, tile: Index, channels: Span) -> None:
        op, ix, side = self._op, c.ix, self._op.side
        matrix, first = transforms(side).result, ix.name(channels[0], self._channels)
        image, top, left = tile[0], tile[1] * side, tile[2] * side
        _, height, width, _ = op.result.shape

        def down(channel: Dim, lanes: Lanes) -> None:
            places = ((i, column, *tile, channel) for i in range(self._points))
            values = [c.evaluate(op.source, place, lanes) for place in places]
            self._keep_column(c, _transform_result(matrix, values), column, channel - first)

        def along(channel: Dim, lanes: Lanes) -> None:
            values = _transform_result(matrix, self._kept_row(c, row, channel - first))
            for j, value in enumerate(values):
                with c.b.when(ix.holds([] if width % side == 0 else [width - 1 - left - j])):
                    index = image, top + row, left + j, channel
                    store_through_epilogue(c, self.kernel, op, index, lanes, value)

        with ix.loop(self._points) as column:
            ix.for_vectors(self._channels, self._vector.lanes, down, channels)
        with ix.loop(dims.minimum(side, height - top)) as row:
            ix.for_vectors(self._channels, self._vector.lanes, along, channels)
