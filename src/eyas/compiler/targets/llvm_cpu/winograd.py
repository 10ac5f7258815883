"""The schedule for a convolution by Winograd's method, whose transformed tiles stay in cache."""

from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.hal.layouts import WinogradLayout
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import unflatten
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.indexing import ceil_divide, floor_divide
from eyas.compiler.targets.kernel.values import F32, I64, PTR, Val
from eyas.compiler.targets.llvm_cpu.description import LINE_BYTES, CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import (
    Axis,
    Context,
    Schedule,
    Span,
    Workgroup,
    balanced_tile,
)
from eyas.compiler.targets.llvm_cpu.tiles import Multiplier, Panel, choose_tile
from eyas.compiler.targets.llvm_cpu.weights import depth_block, panel_offset
from eyas.compiler.targets.llvm_cpu.winograd_plans import Plan
from eyas.compiler.targets.llvm_cpu.winograd_transforms import (
    RUN_BLOCK,
    PointPlanes,
    transform_results,
    transform_sources,
    transform_taps,
)
from eyas.format.abi import WORD_BYTES
from eyas.format.dtypes import DType

_SIZE: Final = F32.element_bytes
_LINE: Final = LINE_BYTES // _SIZE
_BLOCK_COLUMNS: Final = 64
_WORKGROUPS_PER_THREAD: Final = 4


def _plane_stride(elements: int) -> int:
    """An odd number of lines, so that the planes fall into different cache sets."""
    return (-(-elements // _LINE) | 1) * _LINE


class Winograd(Schedule):
    """Workgroups are [group, tiles, positions on the direct axis, features].

    Each point has its own product, of which a row is one position of one tile. Threads that share
    the features of a block each transform it: reading it from another's cache costs as much.
    """

    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, plan: Plan) -> None:
        super().__init__(kernel, cpu)
        self._plan, self._tiles = plan, dims.product(plan.tile_shape)
        self._tile = tile = choose_tile(cpu, DType.F32, DType.F32, plan.features)
        self._max_rows = rows = self._choose_max_rows()
        panels = min(max(_BLOCK_COLUMNS // tile.columns, 1), -(-plan.features // tile.columns))
        self._columns = panels * tile.columns

        self._depth_block = depth_block(plan.parts, plan.depth)
        if plan.expands:
            # The panels that are made together fit the first cache.
            made_bytes = (plan.inner.method.points - 2) * tile.columns * _SIZE
            self._depth_block = max(min(cpu.l1_bytes // made_bytes, 128) // 16, 1) * 16
            self._expanded = self.scratch.take(self._depth_block * made_bytes)
        self._layout = self.layouts[plan.op.filter] = WinogradLayout(
            taps=plan.inner.method.taps if plan.expands else plan.parts,
            depth=plan.depth,
            groups=plan.op.groups,
            columns=plan.features,
            depth_block=self._depth_block,
            panel_columns=tile.columns,
            outer=plan.outer.method,
            inner=plan.inner.method,
            expands=plan.expands,
        )

        pixels = max(plan.direct.method.stride, plan.direct.method.size)
        self._source_stride = _plane_stride(
            rows * plan.parts * (pixels * plan.channels + 2 * _LINE)
        )
        self._sum_stride = _plane_stride(rows * self._columns)
        self._sources = self.scratch.take(plan.points * self._source_stride * _SIZE)
        self._sums = self.scratch.take(plan.points * self._sum_stride * _SIZE)
        self._table = self.scratch.take(rows * plan.parts * WORD_BYTES)
        self._zeros = self.scratch.take(RUN_BLOCK * _SIZE)

    def _choose_max_rows(self) -> int:
        """As many as the second cache holds, and enough to repay reading the weights again."""
        plan, height = self._plan, self._tile.rows
        sources = plan.parts * plan.channels * plan.direct.method.stride
        row_bytes = plan.points * (sources + min(plan.features, _BLOCK_COLUMNS)) * _SIZE
        least = 9 if plan.stored_weights * _SIZE > 2 * self.cpu.l2_bytes else 4
        count = min(max(self.cpu.l2_bytes // 2 // row_bytes // height, least), 16)
        all_rows = max(dims.bounds(self._tiles * plan.direct.positions)[1], 1)
        return min(count, -(-all_rows // height)) * height

    @property
    def cost(self) -> Dim:
        return super().cost - self._plan.op.cost // 4 * 3 + 2 * self._plan.op.filter.tensor.count

    def grid(self, c: Context) -> list[Axis]:
        b, plan, height = c.b, self._plan, self._tile.rows

        def cut(extent: Val) -> Val:
            return balanced_tile(extent, b.max(ceil_divide(extent, self._max_rows), 1), height)

        tiles, positions = c.ix.value(self._tiles), c.ix.value(plan.direct.positions)
        along = Axis(positions, b.max(b.min(cut(positions), positions), 1))
        fitting = floor_divide(b.const(I64, self._max_rows), along.tile, signed=False)
        across = Axis(tiles, fitting if plan.has_direct_axis else cut(tiles))
        blocks = b.max(across.count * along.count * plan.op.groups, 1)
        features = b.const(I64, plan.features)
        wanted = ceil_divide(c.threads * _WORKGROUPS_PER_THREAD, blocks)
        columns = b.min(balanced_tile(features, wanted, self._tile.columns), self._columns)
        return [
            Axis(b.const(I64, plan.op.groups), b.const(I64, 1)),
            across,
            along,
            Axis(features, columns),
        ]

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        b, ix, plan = c.b, c.ix, self._plan
        (number, _), tiles, positions, features = workgroup.spans
        group = ix.index(number, plan.op.groups)
        width = positions[1] - positions[0]
        with b.when(~workgroup.continues[2]):
            self._transform_sources(c, group, tiles, positions)
        self._multiply(c, number, (tiles[1] - tiles[0]) * width, features)
        sums = PointPlanes(c, plan, group, c.scratch(self._sums), self._sum_stride)
        with ix.loop(self._tiles, tiles) as tile, ix.loop(plan.direct.positions, positions) as at:
            row = (ix.value(tile) - tiles[0]) * width + (ix.value(at) - positions[0])
            place = unflatten(tile, plan.tile_shape), at, features
            transform_results(
                sums.moved(row * self._columns), self.kernel, *place, self._tile.vector.lanes
            )

    def _transform_sources(self, c: Context, group: Dim, tiles: Span, positions: Span) -> None:
        """Make a line for each part of each tile, and point the table at the first point's."""
        b, ix, plan, lanes = c.b, c.ix, self._plan, self._tile.vector.lanes
        zeros, direct = c.scratch(self._zeros), plan.direct.method
        with b.loop(0, RUN_BLOCK, lanes) as i:
            b.store(b.const(self._tile.vector, 0), b.offset(zeros, i, F32))
        width = positions[1] - positions[0]
        pixels = (width - 1) * direct.stride + direct.size
        line_stride = (ceil_divide(pixels * plan.channels, _LINE) + 1) * _LINE
        planes = PointPlanes(c, plan, group, c.scratch(self._sources), self._source_stride)
        with ix.loop(self._tiles, tiles) as tile, ix.loop(plan.parts) as part:
            number = ix.value(tile) - tiles[0]
            line = planes.moved((number * plan.parts + ix.value(part)) * line_stride)
            transform_sources(line, unflatten(tile, plan.tile_shape), part, positions, zeros, lanes)
            with b.loop(0, width) as at:
                entry = (number * width + at) * plan.parts + ix.value(part)
                start = b.offset(line.start, at * (direct.stride * plan.channels), F32)
                b.store(start, b.offset(c.scratch(self._table), entry, PTR))

    def _multiply(self, c: Context, group: Val, rows: Val, features: Span) -> None:
        b, plan, tile, block = c.b, self._plan, self._tile, self._depth_block
        batches, sharing = plan.batches, plan.points // plan.batches
        # Never just one row, whose kernel would sum in an order of its own.
        multiplier = Multiplier(b, tile, dims.symbol("#rows") + 2, plan.features, plan.expands)

        def multiply(point: Val, address: Val, upcoming: Val) -> None:
            panel = Panel(
                table=c.scratch(self._table),
                rows=rows,
                taps=b.const(I64, plan.parts),
                first_depth=point * self._source_stride + k,
                accumulates=k > 0,
                depth=depth,
                address=address,
                columns=plan.features - column,
                upcoming=upcoming,
                upcoming_fraction=self._layout.taps / (plan.parts * sharing),
            )
            offset = point * self._sum_stride + (column - features[0])
            start, stride = (
                b.offset(c.scratch(self._sums), offset, F32),
                b.const(I64, self._columns),
            )
            multiplier.multiply(panel, rows, lambda row: b.offset(start, row * stride, F32), stride)

        def expand_and_multiply(taps: Val, upcoming: Val) -> None:
            made, size = c.scratch(self._expanded), depth * tile.columns
            self._expand(b, made, taps, size)
            with b.loop(0, sharing) as j:
                address = b.select(
                    j.eq(0), taps, b.offset(made, (j - 1) * (block * tile.columns), F32)
                )
                last_tap = b.offset(taps, size * (self._layout.taps - 1), F32)
                share = b.binary("udiv", j * size * self._layout.taps, sharing)
                address = b.select(j.eq(sharing - 1), last_tap, address)
                multiply(batch * sharing + j, address, b.offset(upcoming, share, F32))

        with (
            b.loop(0, batches) as batch,
            b.loop(0, plan.depth, block) as k,
            b.loop(*features, tile.columns) as column,
        ):
            depth = b.min(plan.depth - k, block) if plan.depth % block else b.const(I64, block)
            stored = group * batches + batch
            upcoming = self._upcoming(c, stored, group * batches, k, column, features)
            if plan.expands:
                expand_and_multiply(self._stored(c, stored, k, column), upcoming)
            else:
                multiply(batch, self._stored(c, stored, k, column), upcoming)

    def _stored(self, c: Context, batch: Val, k: Val, column: Val) -> Val:
        offset = panel_offset(self._layout, batch, k, column)
        return c.b.offset(c.buffers[self._plan.op.filter], offset, F32)

    def _upcoming(
        self, c: Context, batch: Val, first_batch: Val, k: Val, column: Val, features: Span
    ) -> Val:
        """The next panel of this workgroup, or else the first of the one that probably follows."""
        b, next_column, next_k = c.b, column + self._tile.columns, k + self._depth_block
        ends_block = next_column >= features[1]
        ends_batch = ends_block & (next_k >= self._plan.depth)
        ends_all = ends_batch & (batch + 1 >= first_batch + self._plan.batches)
        following = b.select(features[1] < self._plan.features, features[1], 0)
        return self._stored(
            c,
            b.select(ends_all, first_batch, b.select(ends_batch, batch + 1, batch)),
            b.select(ends_batch, 0, b.select(ends_block, next_k, k)),
            b.select(ends_all, following, b.select(ends_block, features[0], next_column)),
        )

    def _expand(self, b: KernelBuilder, target: Val, taps: Val, size: Val) -> None:
        """From the panels of the inner axis's taps, make those of the points between its ends."""
        method, vector = self._plan.inner.method, self._tile.vector
        stride = self._depth_block * self._tile.columns
        with b.loop(0, size, vector.lanes) as i:
            panels = (b.offset(taps, size * tap, F32) for tap in range(method.taps))
            values = [b.load(vector, b.offset(panel, i, F32)) for panel in panels]
            for j, value in enumerate(transform_taps(method, values)):
                b.store(value, b.offset(b.offset(target, i, F32), j * stride, F32))
