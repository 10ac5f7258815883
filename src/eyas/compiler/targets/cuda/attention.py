"""Contraction, row-wise ops, contraction, in one launch. A block takes a few rows all the way.

Their scores stay in shared memory. Rows too long for that go through scratch memory, of which a
bounded number of blocks each have a part, so memory never grows with the square of the length.
"""

import functools
from collections.abc import Callable
from typing import Final

from eyas.compiler.flow.structure import row_reductions
from eyas.compiler.ir import dims
from eyas.compiler.ir.conditions import indicator
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import Index
from eyas.compiler.targets.cuda.description import LANES, WARP, GpuDescription
from eyas.compiler.targets.cuda.operands import (
    Operand,
    depth_of,
    element_of,
    left_operand,
    rhs_runs_along_depth,
    right_operand,
)
from eyas.compiler.targets.cuda.rows import RowProgram
from eyas.compiler.targets.cuda.stages import Stage
from eyas.compiler.targets.cuda.sums import Consumer, epilogue_consumer
from eyas.compiler.targets.cuda.threads import Context, split
from eyas.compiler.targets.cuda.tiles import Tile, TileProduct
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.products import Product
from eyas.compiler.targets.kernel.values import Val

# Few rows give a batch of one enough blocks: 12 heads of 128 tokens make 96.
_ROWS: Final = 16
_THREADS: Final = 256
_TEAM: Final = _THREADS // _ROWS
_BLOCKS_PER_MULTIPROCESSOR: Final = 4


def attention(first: Product, second: Product, gpu: GpuDescription) -> list[Stage]:
    schedule = _Attention(first, second)
    grid = first.batch, dims.ceildiv(first.rows, _ROWS)
    blocks, scores_bytes = dims.product(grid), schedule.scores_bytes
    fits = gpu.shared_bytes - schedule.tile_bytes - scores_bytes
    resident = dims.minimum(blocks, _BLOCKS_PER_MULTIPROCESSOR * gpu.multiprocessors)

    def in_shared(c: Context) -> None:
        schedule.emit(c, c.shared(schedule.tile_bytes), *c.block_in(grid))

    def in_scratch(c: Context) -> None:
        scores = c.b.offset(c.scratch, c.block * c.ix.value(scores_bytes))
        with c.b.loop(c.block, c.ix.value(blocks), c.ix.value(resident)) as number:
            schedule.emit(c, scores, *split(number, c.ix.value(grid[1])))

    shared_bytes = schedule.tile_bytes + scores_bytes
    scratch_bytes = indicator(-1 - fits) * resident * scores_bytes
    return [
        Stage("attend", _THREADS, blocks, in_shared, shared_bytes, conditions=(fits,)),
        Stage(
            "attend_long",
            _THREADS,
            resident,
            in_scratch,
            schedule.tile_bytes,
            scratch_bytes,
            conditions=(-1 - fits,),
        ),
    ]


def _tile_for(product: Product) -> Tile:
    dtype = product.op.result.dtype
    columns = 32 if dims.known_at_most(product.columns, 32) else 64
    slices = _THREADS * LANES * LANES // (_ROWS * columns)
    depth = slices * 32 // dtype.size_bytes
    return Tile(dtype, _ROWS, columns, depth, LANES, LANES, slices, buffers=3)


class _Attention:
    def __init__(self, first: Product, second: Product) -> None:
        self._first, self._second, self._element = first, second, element_of(first)
        self._tiles = {product: _tile_for(product) for product in (first, second)}
        self.tile_bytes = max(
            tile.shared_bytes(rhs_runs_along_depth(product))
            for product, tile in self._tiles.items()
        )
        # The two teams of a warp work in different banks.
        self._stride = dims.round_up(first.columns, WARP) + _TEAM
        assert _TEAM % LANES == 0
        self.scores_bytes = _ROWS * self._stride * self._element.element_bytes

    def emit(self, c: Context, scores: Val, batch_number: Val, row_block: Val) -> None:
        b, ix, first, second = c.b, c.ix, self._first, self._second
        batch = ix.index(batch_number, first.batch)
        first_row = ix.index(row_block, dims.ceildiv(first.rows, _ROWS)) * _ROWS

        def line(row: Dim) -> Val:
            return b.offset(scores, ix.value((row - first_row) * self._stride), self._element)

        def keep(row: Dim, column: Dim, lanes: Lanes, total: Val) -> Callable[[], None]:
            return functools.partial(ix.store, total, line(row), column, lanes)

        def kept(row: Dim, column: Dim, lanes: Lanes) -> Val:
            return ix.load(line(row), column, self._element, lanes, fixed=False)

        def multiply(product: Product, lhs: Operand, consume: Consumer) -> None:
            tile, rhs = self._tiles[product], right_operand(c, product, batch)
            with ix.loop(dims.ceildiv(product.columns, tile.columns)) as across:
                tiled = TileProduct(c, tile, lhs, rhs, first_row, across * tile.columns)
                tiled.multiply(ix.value(0), ix.value(dims.ceildiv(depth_of(product), tile.depth)))
                tiled.finish(consume)
                c.barrier()

        multiply(first, left_operand(c, first, batch), keep)

        own_row, rows = ix.value(first_row) + split(c.thread, _TEAM)[0], ix.value(first.rows)
        is_wanted, row = own_row < rows, ix.index(b.min(own_row, rows - 1), first.rows)

        def read_score(index: Index, lanes: Lanes) -> Val:
            return kept(row, index[-1], lanes)

        def write_weight(column: Dim, index: Index, lanes: Lanes) -> None:
            keep(row, column, lanes, c.evaluate(second.lhs, index, lanes))()

        c.sources[first.op.result] = read_score
        program = RowProgram(row_reductions(c.kernel), second.lhs, _TEAM)
        program.emit(c, batch * first.rows + row, is_wanted, write_weight, in_place=True)
        c.barrier()

        keys, dtype = first.columns, second.op.result.dtype
        weights = Operand(first.rows, keys, True, keys, dtype, compute=kept)
        multiply(second, weights, epilogue_consumer(c, second, batch))
