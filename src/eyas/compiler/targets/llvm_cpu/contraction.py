"""The schedule for matmul and convolution: cache blocks around the register tile."""

import math
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.graph.scalar_ops import LONG_CHAIN
from eyas.compiler.hal.layouts import PanelLayout
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.kernel.indexing import ceil_divide
from eyas.compiler.targets.kernel.products import product_of
from eyas.compiler.targets.kernel.values import I64, Val
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import (
    Axis,
    Context,
    Schedule,
    Span,
    Workgroup,
    balanced_tile,
)
from eyas.compiler.targets.llvm_cpu.panels import TiledProduct, epilogue_cost, rows_at_once
from eyas.compiler.targets.llvm_cpu.short_sums import ShortSums, suits_short_sums
from eyas.compiler.targets.llvm_cpu.streaming import add_row_products, stream_columns, stream_count
from eyas.compiler.targets.llvm_cpu.tiles import Panel, Sums, choose_tile
from eyas.compiler.targets.llvm_cpu.weights import depth_block, is_packable, panel_offset
from eyas.format.abi import WORD_BYTES

# Enough workgroups that a thread which finishes early finds some to steal.
_WORKGROUPS_PER_THREAD: Final = 8
# A cut between columns repeats no work, and evens out the threads' ends.
_FINER_COLUMNS: Final = 3
# The columns whose partial sums are kept between blocks of depth.
_MAX_BLOCK_COLUMNS: Final = 256
_LEAST_STREAMED_BYTES: Final = 1 << 16
_SHORT_DEPTH: Final = 512
# A smaller product does not repay the time to compile a tile of its own.
_LEAST_INLINED_COST: Final = 1 << 20


class Contraction(Schedule):
    """Workgroups are [batch, rows, columns]. Within one: depth blocks, panels, then tiles.

    The groups of a convolution are its batches. They go inside the rows, and share their table.
    """

    # Up to this many rows each stream the weights by themselves.
    streamed_rows = 1

    def __init__(
        self,
        kernel: KernelFunction,
        cpu: CpuDescription,
        anchor: Op,
        depth_multiple: int = 1,
        max_rows: Dim | None = None,
    ) -> None:
        """With `max_rows`, another schedule gives out the workgroups and keeps the results."""
        super().__init__(kernel, cpu)
        self._product = product = product_of(anchor)
        product.expect_contiguous_rows()
        self._is_packed = is_packable(kernel, product.rhs)
        keeps_type = self._is_packed or product.interleave == 4
        stored = product.rhs.dtype if keeps_type else product.lhs.dtype.computed_as
        is_small = anchor.attributes.get("small_weights") is True
        self.tile = tile = choose_tile(
            cpu, product.lhs.dtype, stored, product.columns, small_weights=is_small
        )
        self._depth_block = depth_block(product.taps, product.depth, math.lcm(16, depth_multiple))
        self._is_blocked = not dims.known_at_most(product.depth, self._depth_block)
        self._is_part = max_rows is not None
        self._max_rows = self._choose_max_rows()
        self.writes_once = rows_at_once(kernel, tile) == 1

        rows, size = (
            dims.minimum(self._max_rows, product.rows) if max_rows is None else max_rows,
            tile.element_bytes,
        )
        self._table = self.scratch.take(rows * product.taps * WORD_BYTES)
        kept = rows * self._max_columns if self._is_blocked else tile.rows * tile.columns
        self._sums = self.scratch.take(dims.maximum(kept, tile.rows * tile.columns) * size)
        self._short_sums = None
        if self._is_packed and suits_short_sums(product, tile):
            self._short_sums = ShortSums(self.scratch, tile, product, rows, self._depth_block)
        if product.is_padded:
            self._zeros = self.scratch.take(product.groups * product.depth * size)
        if self._is_packed:
            taps, depth, columns = map(
                dims.estimate, (product.taps, product.depth, product.columns)
            )
            self.layouts[product.rhs] = PanelLayout(
                taps,
                depth,
                product.groups,
                columns,
                self._depth_block,
                tile.columns,
                product.interleave,
            )
        else:
            lines = product.taps * self._depth_block + tile.vector.lanes
            self._panel = self.scratch.take(lines * tile.columns * size)

    @property
    def _max_columns(self) -> int:
        return max(_MAX_BLOCK_COLUMNS // self.tile.columns, 1) * self.tile.columns

    def _choose_max_rows(self) -> int:
        product, tile = self._product, self.tile
        taps = dims.estimate(product.taps, typical_size=3)
        rhs_bytes = dims.estimate(product.taps * product.depth * product.columns, 1 << 12)
        rhs_bytes *= tile.rhs_step_bytes
        # Neighbouring rows of a convolution share most of their taps.
        row_bytes = self._depth_block * tile.element_bytes * min(taps, 2) + taps * WORD_BYTES
        if self._is_packed and rhs_bytes <= self.cpu.l2_bytes // 2:
            # All weights stay near, so take few rows and write them out whole.
            rows = min(max(self.cpu.l1_bytes // 2 // row_bytes, 4 * tile.rows), 16 * tile.rows)
        else:
            rows = min(self.cpu.l2_bytes // 2 // row_bytes, 64 * tile.rows)
        return max(rows // tile.rows, 1) * tile.rows

    def _keeps_tiles_in_registers(self) -> bool:
        """With a short depth, a call and a pass through memory are much of a tile's time."""
        product, plain = self._product, ops.Pointwise | ops.View | ops.Constant
        return (
            dims.bounds(product.taps * product.depth)[1] <= _SHORT_DEPTH
            and not (self._is_blocked or self._short_sums)
            and dims.estimate(product.op.cost) >= _LEAST_INLINED_COST
            and dims.estimate(product.rows) >= 2 * self.tile.rows
            and epilogue_cost(self.kernel) < LONG_CHAIN
            and all(
                isinstance(op, plain) or op is product.op or self._is_part
                for op in self.kernel.body.ops(ops.GraphOp)
            )
        )

    @property
    def cost(self) -> Dim:
        # A core does more multiply-adds in a tile than other operations in the same time.
        return super().cost - self._product.op.cost // 2 + 2 * self._product.rhs.tensor.count

    def grid(self, c: Context) -> list[Axis]:
        b, product, tile = c.b, self._product, self.tile
        batch, rows, columns = map(c.ix.value, (product.batch, product.rows, product.columns))
        wanted = b.select(c.threads > 1, c.threads * _WORKGROUPS_PER_THREAD, 1)
        wanted = ceil_divide(wanted, b.max(batch, 1))
        panels = b.max(ceil_divide(columns, tile.columns), 1)
        # Cut columns before rows: each block of rows reads all the weights again.
        row_blocks = ceil_divide(wanted, panels * 2)
        if not self._is_packed:  # And packs them again, so it is only for a thread with no work.
            row_blocks = b.min(row_blocks, ceil_divide(c.threads, b.max(batch, 1) * panels))
        row_blocks = b.max(ceil_divide(rows, self._max_rows), row_blocks)
        row_axis = Axis(rows, balanced_tile(rows, row_blocks, tile.rows))
        column_blocks = ceil_divide(wanted * _FINER_COLUMNS, b.max(row_axis.count, 1))
        if self._is_blocked:
            column_blocks = b.max(column_blocks, ceil_divide(columns, self._max_columns))
        column_axis = Axis(columns, balanced_tile(columns, column_blocks, tile.columns))
        if self._streams():
            width = stream_count(tile, dims.estimate(product.columns)) * tile.columns
            streamed = balanced_tile(columns, wanted, width)
            column_axis = Axis(columns, b.select(self._is_streamed(c), streamed, column_axis.tile))
        axes = [Axis(batch, b.const(I64, 1)), row_axis]
        return [*(reversed(axes) if product.groups > 1 else axes), column_axis]

    def _streams(self) -> bool:
        product = self._product
        is_large = dims.estimate(product.rhs.tensor.size_bytes) >= _LEAST_STREAMED_BYTES
        return (
            self._is_packed
            and is_large
            and (product.taps, product.groups) == (1, 1)
            and not product.is_padded
            and product.lhs.dtype.computed_as is product.lhs.dtype
        )

    def _is_streamed(self, c: Context) -> Val:
        return c.ix.holds([self.streamed_rows - self._product.rows if self._streams() else -1])

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        c.b.branch(
            self._is_streamed(c),
            lambda: self._emit_streams(c, workgroup),
            lambda: self.emit_tiles(c, workgroup),
        )

    def _emit_streams(self, c: Context, workgroup: Workgroup) -> None:
        b, ix, product, tile = c.b, c.ix, self._product, self.tile
        (batch, _), rows, columns = workgroup.spans
        tiled = TiledProduct(c, product, tile, ix.index(batch, product.batch))
        sums, all_columns = c.scratch(self._sums), dims.estimate(product.columns)
        width = stream_count(tile, all_columns) * tile.columns
        with b.loop(*columns, width) as first, ix.loop(product.rows, rows) as row:
            for offset in range(0, width, tile.vector.lanes):
                b.store(b.const(tile.vector, 0), b.offset(sums, offset, tile.vector))
            start = product.lhs_row(tiled.batch, row, (0,) * len(product.tap_shape))[0]
            lhs = c.address_of(product.lhs, start)
            self.stream(c, sums, lhs, batch, stream_columns(first, tile, all_columns))
            span = first, b.min(first + width, columns[1])
            tiled.finish_row(self.kernel, sums, ix.value(row), span)

    def stream(self, c: Context, sums: Val, row: Val, batch: Val, columns: list[Val]) -> None:
        """Add to `sums` the products of a row with the panels that start at `columns`."""
        b, all_depth = c.b, c.ix.value(self._product.depth)
        with b.loop(0, all_depth, self._depth_block) as k:
            panels = [self._packed_panel(c, batch, k, column) for column in columns]
            depth = b.min(all_depth - k, self._depth_block)
            add_row_products(self.tile, sums, b.offset(row, k, self.tile.vector), depth, panels)

    def emit_tiles(self, c: Context, workgroup: Workgroup) -> None:
        b, ix, product, tile = c.b, c.ix, self._product, self.tile
        (batch, _), rows, columns = workgroup.spans
        is_grouped = product.groups > 1
        if is_grouped:
            rows, (batch, _), columns = workgroup.spans
        tiled = TiledProduct(c, product, tile, ix.index(batch, product.batch))
        table, sums, row_count = c.scratch(self._table), c.scratch(self._sums), rows[1] - rows[0]
        all_depth, taps = ix.value(product.depth), ix.value(product.taps)
        with b.when(~workgroup.continues[0 if is_grouped else 1]):
            tiled.fill_table(table, rows, self._zero_row(c) if product.is_padded else None)
            if self._short_sums:
                self._short_sums.measure_rows(c, table, row_count, taps, all_depth)

        def target(row: Val) -> Val:
            if not self._is_blocked:
                return sums
            return b.offset(
                sums, (column - columns[0]) * row_count + row * tile.columns, tile.vector
            )

        def finish(row: Val, height: Val) -> None:
            with b.when(k + self._depth_block >= all_depth):
                tiled.finish(self.kernel, target(row), rows[0] + row, height, column)

        def finish_in_registers(row: Val, totals: Sums) -> None:
            tiled.finish_in_registers(self.kernel, totals, rows[0] + row, column)

        def prefetch(row: Val) -> None:
            with b.when(k + self._depth_block >= all_depth):
                tiled.prefetch(self.kernel, rows[0] + row, column)

        is_large = dims.estimate(self.root.tensor.size_bytes) > self.cpu.l2_bytes // 4
        # An empty sum still has an epilogue.
        with b.loop(0, b.max(all_depth, 1), self._depth_block) as k:
            depth = b.min(all_depth - k, self._depth_block)
            with b.loop(*columns, tile.columns) as column:
                if self._is_packed:
                    address = self._packed_panel(c, batch, k, column)
                    upcoming = self._upcoming_panel(c, batch, k, column, rows, columns)
                else:
                    address = c.scratch(self._panel)
                    upcoming = self.fill_panel(tiled, address, (k, k + depth), column)
                wanted = ix.value(product.columns) - column
                first = batch * all_depth + k if is_grouped else k
                panel = Panel(
                    table, row_count, taps, first, k > 0, depth, address, wanted, upcoming
                )
                tiled.multiplier.multiply(
                    panel,
                    ix.value(product.rows),
                    target,
                    b.const(I64, tile.columns),
                    finish,
                    prefetch if is_large and not self._is_part else None,
                    finish_in_registers if self._keeps_tiles_in_registers() else None,
                    self._short_sums.measure_panel(c, panel) if self._short_sums else None,
                )

    def fill_panel(self, tiled: TiledProduct, panel: Val, depths: Span, column: Val) -> Val:
        """Make a panel that is not stored. Gives the memory to fetch for the next one."""
        tiled.pack(panel, depths, column)
        return panel

    def _zero_row(self, c: Context) -> Val:
        zeros, vector = c.scratch(self._zeros), self.tile.vector
        with c.b.loop(0, c.ix.value(self._product.groups * self._product.depth), vector.lanes) as k:
            c.b.store(c.b.const(vector, 0), c.b.offset(zeros, k, vector))
        return zeros

    def _packed_panel(self, c: Context, batch: Val, k: Val, column: Val) -> Val:
        product = self._product
        offset = panel_offset(self.layouts[product.rhs], batch, k, column)
        return c.b.offset(c.buffers[product.rhs], offset * self.tile.rhs_step_bytes)

    def _upcoming_panel(
        self, c: Context, batch: Val, k: Val, column: Val, rows: Span, columns: Span
    ) -> Val:
        """The next panel of this workgroup, or else the first of the one that probably follows."""
        b, all_depth = c.b, c.ix.value(self._product.depth)
        following = column + self.tile.columns
        ends_block = following >= columns[1]
        has_next_block = k + self._depth_block < all_depth
        next_k = b.select(ends_block, b.select(has_next_block, k + self._depth_block, 0), k)
        ends_row = following >= c.ix.value(self._product.columns)
        ends_batch = ends_row & ~has_next_block & (rows[1] >= c.ix.value(self._product.rows))
        wrapped, batch = b.select(ends_row, 0, following), b.select(ends_batch, batch + 1, batch)
        next_column = b.select(ends_block & has_next_block, columns[0], wrapped)
        return self._packed_panel(c, batch, next_k, next_column)
