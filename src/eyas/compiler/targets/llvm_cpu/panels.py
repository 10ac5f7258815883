"""What surrounds the micro-kernels: row tables, panels packed at run time, and finished tiles."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.graph.scalar_ops import LONG_CHAIN
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim, Symbol
from eyas.compiler.ir.indices import flatten
from eyas.compiler.targets.kernel.accesses import Accesses
from eyas.compiler.targets.kernel.epilogue import prefetch_epilogue, store_through_epilogue
from eyas.compiler.targets.kernel.indexing import Lanes, lane_stride
from eyas.compiler.targets.kernel.products import Product
from eyas.compiler.targets.kernel.values import I64, PTR, Val
from eyas.compiler.targets.llvm_cpu.description import LINE_BYTES
from eyas.compiler.targets.llvm_cpu.launch import Context, Span
from eyas.compiler.targets.llvm_cpu.tiles import Multiplier, Sums, Tile
from eyas.compiler.targets.llvm_cpu.transposes import TileTransposer

# How many vectors go through a long epilogue side by side.
_CHAINS: Final = 6


def epilogue_cost(kernel: KernelFunction) -> int:
    return sum(dims.estimate(op.element_cost) for op in kernel.body.ops(ops.Pointwise))


def is_long_epilogue(kernel: KernelFunction) -> bool:
    """Whether several vectors should go through it side by side."""
    is_long = LONG_CHAIN <= epilogue_cost(kernel) <= 8 * LONG_CHAIN
    return is_long and not kernel.body.ops(ops.Reduce)


def rows_at_once(kernel: KernelFunction, tile: Tile) -> int:
    return max(_CHAINS // tile.vectors, 1) if is_long_epilogue(kernel) else 1


@dataclass(frozen=True)
class TiledProduct:
    """One batch of a product, within a worker."""

    c: Context
    product: Product
    tile: Tile
    batch: Dim

    @property
    def multiplier(self) -> Multiplier:
        return Multiplier(self.c.b, self.tile, self.product.rows, self.product.columns)

    def fill_table(self, table: Val, rows: Span, zeros: Val | None = None) -> None:
        """Point at each tap of each row. A tap in the padding gets `zeros`."""
        b, ix, product = self.c.b, self.c.ix, self.product
        with ix.loop(product.rows, rows) as row, ix.loops(product.tap_shape) as tap:
            index, tests = product.lhs_row(self.batch, row, tap)
            address = self.c.address_of(product.lhs, index)
            if zeros is not None:
                address = b.select(ix.holds(tests), address, zeros)
            position = (ix.value(row) - rows[0]) * ix.value(product.taps)
            position += ix.value(flatten(tap, product.tap_shape))
            b.store(address, b.offset(table, position, PTR))

    def pack(self, panel: Val, depths: Span, first_column: Val) -> None:
        """Evaluate part of the rhs into [tap, depth, tile columns].

        `panel` needs room for one more vector's worth of depth. The depths start at a multiple of
        the lane count.
        """
        c, product, tile = self.c, self.product, self.tile
        b, ix, vector = c.b, c.ix, tile.vector
        columns = first_column, b.min(first_column + tile.columns, ix.value(product.columns))

        def place(k: Dim, column: Val) -> Val:
            line = ix.value(tap) * (depths[1] - depths[0]) + (ix.value(k) - depths[0])
            return b.offset(
                b.offset(panel, line * tile.columns, vector), column - columns[0], vector
            )

        def element(k: Dim, column: Dim, lanes: Lanes) -> Val:
            """One step of the depth."""
            parts = []
            for i in range(product.interleave):
                index = product.rhs_index(self.batch, tap, k * product.interleave + i, column)
                part = c.scalars.convert(
                    c.evaluate(product.rhs, index, lanes), product.rhs.dtype, tile.rhs
                )
                parts.append(b.splat(part, lanes.count))
            if len(parts) == 1:
                return parts[0]
            fields = (
                b.resize(p, vector.element, signed=False) << i * p.ty.bits
                for i, p in enumerate(parts)
            )
            return functools.reduce(Val.__or__, fields)

        def copy_vector(column: Dim, lanes: Lanes) -> None:
            # Each row is another stream, which no hardware prefetcher follows.
            with (
                ix.loop(product.depth, depths) as k,
                ix.looking_ahead(tile.columns * tile.element_bytes),
            ):
                b.store(element(k, column, lanes), place(k, ix.value(column)))

        def transpose_tile(k: Dim, lanes: Lanes) -> None:
            transposer.transpose(
                b.min(columns[1] - first, vector.lanes),
                lambda i: element(k, ix.name(first + i, product.columns), lanes),
                place(k, first),
                b.const(I64, tile.columns),
            )

        with ix.loop(product.taps) as tap:
            if self.runs_along_depth():
                transposer = TileTransposer(b, vector)
                with b.loop(*columns, vector.lanes) as first:
                    ix.for_vectors(product.depth, vector.lanes, transpose_tile, depths)
            else:
                widest = tile.columns if tile.vectors.bit_count() == 1 else 0
                ix.for_vectors(product.columns, vector.lanes, copy_vector, columns, widest)

    def runs_along_depth(self) -> bool:
        product, lanes = self.product, self.tile.vector.lanes
        k, column = Symbol("#k", product.depth), Symbol("#column", product.columns)
        offsets = Accesses(product.rhs, product.rhs_index(self.batch, 0, k.dim, column.dim)).offsets

        def scattered(symbol: Symbol) -> int:
            return sum(lane_stride(offset, symbol, lanes) not in (0, 1) for offset in offsets)

        return scattered(k) < scattered(column)

    def prefetch(self, kernel: KernelFunction, first_row: Val, first_column: Val) -> None:
        """Fetch what a tile's epilogue will touch, while its sums are being made."""
        c, product, tile = self.c, self.product, self.tile
        for row in range(tile.rows):
            for offset in range(0, tile.columns, LINE_BYTES // tile.element_bytes):
                row_index = c.ix.index(first_row, product.rows) + row
                column = c.ix.index(first_column, product.columns) + offset
                index = product.result_index(self.batch, row_index, column)
                prefetch_epilogue(c, kernel, product.op, index)

    def finish_in_registers(
        self, kernel: KernelFunction, sums: Sums, first_row: Val, first_column: Val
    ) -> None:
        """As `finish`, for a whole tile."""
        ix, product, lanes = self.c.ix, self.product, self.tile.vector.lanes
        row = ix.index(first_row, product.rows)
        columns = [
            ix.lanes_from(first_column + j * lanes, product.columns, lanes)
            for j in range(self.tile.vectors)
        ]
        for (i, j), total in sums.items():
            index = product.result_index(self.batch, row + i, columns[j][0])
            store_through_epilogue(self.c, kernel, product.op, index, columns[j][1], total)

    def finish_row(
        self,
        kernel: KernelFunction,
        sums: Val,
        row: Val,
        columns: Span | None = None,
        factors: Callable[[Val], Val] | None = None,
    ) -> None:
        """As `finish`, for `columns` of one row, by default all."""
        b, ix, product, vector = self.c.b, self.c.ix, self.product, self.tile.vector

        def store(column: Dim, lanes: Lanes) -> None:
            offset = ix.value(column) - (columns[0] if columns else 0)
            total = b.load(vector, b.offset(sums, offset, vector))
            if factors is not None:
                total *= factors(b.const(I64, 0))
            index = product.result_index(self.batch, ix.index(row, product.rows), column)
            store_through_epilogue(self.c, kernel, product.op, index, lanes, total)

        ix.for_vectors(product.columns, vector.lanes, store, columns)

    def finish(
        self,
        kernel: KernelFunction,
        sums: Val,
        first_row: Val,
        height: Val,
        first_column: Val,
        factors: Callable[[Val], Val] | None = None,
    ) -> None:
        """Take a tile of `sums` through the epilogue. `factors` scales each of its rows first."""
        c, product, tile = self.c, self.product, self.tile
        b, ix, vector = c.b, c.ix, tile.vector
        all_columns = ix.value(product.columns)

        def store(row: Val, column: Dim, lanes: Lanes) -> None:
            line = b.offset(sums, row * tile.columns, vector)
            total = b.load(
                vector.vector(lanes.count), b.offset(line, ix.value(column) - first_column, vector)
            )
            if factors is not None:
                total *= factors(row)
            index = product.result_index(
                self.batch, ix.index(first_row + row, product.rows), column
            )
            store_through_epilogue(c, kernel, product.op, index, lanes, total)

        def whole_panel() -> None:
            together = rows_at_once(kernel, tile)
            with b.loop(0, height, together) as first, b.scopes.interleaved():
                # Past the end, the last row is stored again.
                for row in (first, *(b.min(first + i, height - 1) for i in range(1, together))):
                    for offset in range(0, tile.columns, vector.lanes):
                        store(
                            row,
                            *ix.lanes_from(first_column + offset, product.columns, vector.lanes),
                        )

        def last_panel() -> None:
            def store_column(column: Dim, lanes: Lanes) -> None:
                with b.loop(0, height) as row:
                    store(row, column, lanes)

            ix.for_vectors(product.columns, vector.lanes, store_column, (first_column, all_columns))

        if product.columns % tile.columns == 0:
            whole_panel()
        elif dims.bounds(product.columns)[1] < tile.columns:
            last_panel()
        else:
            b.branch(first_column + tile.columns <= all_columns, whole_panel, last_panel)
