"""Contraction, row-wise ops, contraction, a block of rows at a time with the middle in cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.kernel.indexing import ceil_divide, floor_divide
from eyas.compiler.targets.kernel.products import Product
from eyas.compiler.targets.kernel.values import I1, I64, PTR, Val
from eyas.compiler.targets.llvm_cpu.chains import Chain
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.few_rows import multiply_rows
from eyas.compiler.targets.llvm_cpu.launch import (
    Axis,
    Context,
    Span,
    Workgroup,
    balanced_tile,
)
from eyas.compiler.targets.llvm_cpu.panels import TiledProduct
from eyas.compiler.targets.llvm_cpu.tiles import Panel
from eyas.format.abi import WORD_BYTES

_MAX_TILES: Final = 8
# A decoder has a row or two against a long cache, which is then read in place.
_FEW_ROWS: Final = 2


class Attention(Chain):
    """Workgroups are [batch, rows]. A thread packs both right-hand sides once for each batch."""

    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, first: Op, second: Op) -> None:
        super().__init__(kernel, cpu, first, second)
        size = self.element.element_bytes
        self._max_rows = _MAX_TILES * self.tiles[self.first].rows
        rows = dims.minimum(self._max_rows, self.first.rows)
        self._scores = self.scratch.take(rows * self.stride * size)
        self._table = self.scratch.take(rows * WORD_BYTES)
        last_tile = self.tiles[self.second]
        self._sums = self.scratch.take(
            (last_tile.rows * last_tile.columns + self.second.columns) * size
        )
        self._packed = {
            product: self.scratch.take(
                dims.round_up(product.columns, tile.columns) * self._lines(product) * size
            )
            for product, tile in self.tiles.items()
        }

    def _lines(self, product: Product) -> Dim:
        return dims.round_up(product.depth, self.tiles[product].vector.lanes)

    def grid(self, c: Context) -> list[Axis]:
        b, tile = c.b, self.tiles[self.first]
        batch, rows = c.ix.value(self.first.batch), c.ix.value(self.first.rows)
        row_bytes = c.ix.value(self.stride * tile.element_bytes * tile.rows)
        fitting = floor_divide(b.const(I64, self.cpu.l2_bytes // 4), row_bytes, signed=False)
        most = b.min(b.max(fitting, 4) * tile.rows, self._max_rows)
        blocks = b.max(ceil_divide(rows, most), ceil_divide(c.threads, b.max(batch, 1)))
        return [Axis(batch, b.const(I64, 1)), Axis(rows, balanced_tile(rows, blocks, tile.rows))]

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        b, ix = c.b, c.ix
        (batch_number, _), rows = workgroup.spans
        batch = ix.index(batch_number, self.first.batch)
        first, second = self.tiled(c, batch)
        table, scores, sums = map(c.scratch, (self._table, self._scores, self._sums))
        stride, all_rows = ix.value(self.stride), ix.value(first.product.rows)
        is_few = ix.holds([_FEW_ROWS - first.product.rows])

        def score_rows() -> None:
            with b.loop(0, rows[1] - rows[0]) as row:
                query = b.load(PTR, b.offset(table, row, PTR))
                multiply_rows(first, [query], [self.line(c, scores, row)])

        def score_tiles() -> None:
            with b.when(~workgroup.continues[0]):
                self._pack(first)
                self._pack(second)
            with self._panels(first) as (column, address):
                start = b.offset(scores, column, self.element)
                first.multiplier.multiply(
                    self._panel(first, rows, column, address),
                    all_rows,
                    lambda row: self.line(c, start, row),
                    stride,
                )

        def mix_rows() -> None:
            with b.loop(0, rows[1] - rows[0]) as row:
                line = self.line(c, scores, row)
                multiply_rows(second, [line], [sums])
                second.finish_row(self.kernel, sums, rows[0] + row, None, self.row_factors(c, line))

        def mix_tiles() -> None:
            with b.loop(0, rows[1] - rows[0]) as row:
                b.store(self.line(c, scores, row), b.offset(table, row, PTR))
            with self._panels(second) as (column, address):
                second.multiplier.multiply(
                    self._panel(second, rows, column, address),
                    all_rows,
                    lambda row: sums,
                    b.const(I64, second.tile.columns),
                    lambda row, count: second.finish(
                        self.kernel,
                        sums,
                        rows[0] + row,
                        count,
                        column,
                        self.row_factors(c, self.line(c, scores, row)),
                    ),
                )

        first.fill_table(table, rows)
        b.branch(is_few, score_rows, score_tiles)
        self.transform_rows(c, batch, rows, scores)
        b.branch(is_few, mix_rows, mix_tiles)

    def _pack(self, tiled: TiledProduct) -> None:
        c = tiled.c
        with self._panels(tiled) as (column, address):
            tiled.pack(address, (c.b.const(I64, 0), c.ix.value(tiled.product.depth)), column)

    @contextmanager
    def _panels(self, tiled: TiledProduct) -> Iterator[tuple[Val, Val]]:
        """A loop over the first column and the address of each panel."""
        c, product = tiled.c, tiled.product
        packed, lines = c.scratch(self._packed[product]), c.ix.value(self._lines(product))
        with c.b.loop(0, c.ix.value(product.columns), tiled.tile.columns) as column:
            yield column, c.b.offset(packed, column * lines, self.element)

    def _panel(self, tiled: TiledProduct, rows: Span, column: Val, address: Val) -> Panel:
        c, product = tiled.c, tiled.product
        panel_elements = c.ix.value(self._lines(product) * tiled.tile.columns)
        return Panel(
            table=c.scratch(self._table),
            rows=rows[1] - rows[0],
            taps=c.b.const(I64, 1),
            first_depth=c.b.const(I64, 0),
            accumulates=c.b.const(I1, 0),
            depth=c.ix.value(product.depth),
            address=address,
            columns=c.ix.value(product.columns) - column,
            upcoming=c.b.offset(address, panel_elements, self.element),
        )
