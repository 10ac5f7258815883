"""Matmul and implicit-GEMM convolution. The sizes of a call pick one tile, and split its depth."""

from __future__ import annotations

import dataclasses
from typing import Final

from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import flatten, unflatten
from eyas.compiler.targets.cuda.description import GpuDescription
from eyas.compiler.targets.cuda.operands import (
    depth_of,
    element_of,
    left_operand,
    rhs_runs_along_depth,
    right_operand,
)
from eyas.compiler.targets.cuda.stages import Stage, map_stage
from eyas.compiler.targets.cuda.threads import Context, lanes_for
from eyas.compiler.targets.cuda.tiles import Tile, TileProduct
from eyas.compiler.targets.kernel.epilogue import store_through_epilogue
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.products import Product
from eyas.compiler.targets.kernel.values import Val

_LARGE: Final = Tile(rows=128, columns=64, depth=16, thread_rows=8, thread_columns=8, slices=1)
_MEDIUM: Final = Tile(rows=64, columns=64, depth=32, thread_rows=8, thread_columns=4, slices=2)
_SMALL: Final = Tile(rows=32, columns=32, depth=64, thread_rows=4, thread_columns=4, slices=4)
_FEW_ROWS: Final = 4
# A tile is taken if it gives each multiprocessor this many blocks.
_WANTED_WAVES: Final = {"large": (_LARGE, 2), "medium": (_MEDIUM, 1)}
# A split costs another launch, which only a long sum makes up for.
_LEAST_SPLIT_DEPTH: Final = 512


def contraction(product: Product, gpu: GpuDescription) -> list[Stage]:
    stages: list[Stage] = []
    # Under which none of the tiles so far is taken.
    otherwise: tuple[Dim, ...] = ()

    def offer(name: str, tile: Tile, condition: Dim, *, may_split: bool) -> None:
        nonlocal otherwise
        for stage in _tiled(name, product, tile.for_element(element_of(product)), gpu, may_split):
            tests = (*otherwise, condition, *stage.conditions)
            stages.append(dataclasses.replace(stage, conditions=tests))
        otherwise += (-1 - condition,)

    if dims.estimate(product.rows, typical_size=1) <= _FEW_ROWS:
        rows = max(min(dims.bounds(product.rows)[1], _FEW_ROWS), 1)
        tile = Tile(rows, 32, 256, thread_rows=rows, thread_columns=4, slices=32, is_staged=False)
        offer("vector", tile, _FEW_ROWS - product.rows, may_split=True)
    # The sums of a larger tile of 64-bit elements would not fit the registers.
    for name, (tile, waves) in _WANTED_WAVES.items() if element_of(product).bits == 32 else ():
        if dims.bounds(product.columns)[1] > tile.columns // 2:
            blocks = dims.product(_tile_grid(product, tile))
            is_full = dims.minimum(
                blocks - waves * gpu.multiprocessors, product.rows - tile.rows // 2 - 1
            )
            offer(name, tile, is_full, may_split=False)
    offer("small", _SMALL, 0, may_split=True)
    return stages


def _tile_grid(product: Product, tile: Tile) -> tuple[Dim, ...]:
    down, across = (
        dims.ceildiv(product.rows, tile.rows),
        dims.ceildiv(product.columns, tile.columns),
    )
    return product.batch, down, across


def _tiled(
    name: str, product: Product, tile: Tile, gpu: GpuDescription, may_split: bool
) -> list[Stage]:
    """With few tiles, several blocks share the depth of each, and a second stage adds them up."""
    element, depth, tiles = element_of(product), depth_of(product), _tile_grid(product, tile)
    most_blocks, shape = 2 * gpu.multiprocessors, (product.batch, product.rows, product.columns)
    splits: Dim = 1
    if may_split:
        wanted = dims.floordiv(most_blocks, dims.product(tiles))
        splits = dims.maximum(dims.minimum(wanted, depth // _LEAST_SPLIT_DEPTH), 1)
    grid, results = (splits, *tiles), dims.product(shape)

    def store(c: Context, batch: Dim, row: Dim, column: Dim, lanes: Lanes, total: Val) -> None:
        index = product.result_index(batch, row, column)
        store_through_epilogue(c, c.kernel, product.op, index, lanes, total)

    def multiply(c: Context) -> None:
        b, ix = c.b, c.ix
        part, batch_number, down, across = c.block_in(grid)
        batch = ix.index(batch_number, product.batch)
        operands = left_operand(c, product, batch), right_operand(c, product, batch)
        tiled = TileProduct(c, tile, *operands, down * tile.rows, across * tile.columns)
        if splits == 1:
            tiled.multiply(ix.value(0), ix.value(depth))
        else:
            share = ix.value(dims.round_up(dims.ceildiv(depth, splits), tile.depth))
            tiled.multiply(part * share, b.min((part + 1) * share, ix.value(depth)))

        def consume(row: Dim, column: Dim, lanes: Lanes, total: Val) -> None:
            offset = flatten((ix.name(part, splits), batch, row, column), (splits, *shape))
            b.branch(
                ix.value(splits).eq(1),
                lambda: store(c, batch, row, column, lanes, total),
                lambda: ix.store(total, c.scratch, offset, lanes),
            )

        tiled.finish(consume)

    def add_up(c: Context, position: Dim, lanes: Lanes) -> None:
        total = c.b.variable(c.b.const(element.vector(lanes.count), 0))
        with c.ix.loop(splits) as part:
            partial = c.ix.load(c.scratch, part * results + position, element, lanes, fixed=True)
            total.set(total.get() + partial)
        batch, row, column = unflatten(position, shape)
        store(c, batch, row, column, lanes, total.get())

    shared_bytes = tile.shared_bytes(element, rhs_runs_along_depth(product))
    second = dataclasses.replace(
        map_stage(f"{name}_sum", results, lanes_for(product.columns), add_up),
        scratch_bytes=most_blocks * tile.rows * tile.columns * element.element_bytes,
        conditions=(splits - 2,),
    )
    return [Stage(name, tile.threads, dims.product(grid), multiply, shared_bytes), second]
