"""Matmul and implicit-GEMM convolution. The sizes of a call pick one tile, and split its depth."""

import dataclasses
import functools
from collections.abc import Callable

from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import flatten, unflatten
from eyas.compiler.targets.cuda.matrix_tiles import MatrixProduct, MatrixTile
from eyas.compiler.targets.cuda.operands import (
    depth_of,
    element_of,
    left_operand,
    rhs_runs_along_depth,
    right_operand,
)
from eyas.compiler.targets.cuda.plans import Plan, tile_grid
from eyas.compiler.targets.cuda.stages import Stage, map_stage
from eyas.compiler.targets.cuda.sums import epilogue_consumer
from eyas.compiler.targets.cuda.threads import Context, lanes_for
from eyas.compiler.targets.cuda.tiles import TileProduct
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.products import Product
from eyas.compiler.targets.kernel.values import Val


def contraction(product: Product, plan: Plan, *, is_packed: bool) -> list[Stage]:
    """Where several blocks share the depth of a tile, a second stage adds up their parts."""
    tile, splits, element = plan.tile, plan.splits, element_of(product)
    shape, steps = (
        (product.batch, product.rows, product.columns),
        dims.ceildiv(depth_of(product), tile.depth),
    )
    grid, results = (splits, *tile_grid(product, tile)), dims.product(shape)

    def multiply(c: Context) -> None:
        b, ix = c.b, c.ix
        part, batch, down, across = map(ix.index, c.block_in(grid), grid, strict=True)
        operands = (
            left_operand(c, product, batch),
            right_operand(c, product, batch, is_packed=is_packed),
        )
        corner = down * tile.rows, across * tile.columns
        tiled = (
            MatrixProduct(c, tile, *operands, *corner)
            if isinstance(tile, MatrixTile)
            else TileProduct(c, tile, *operands, *corner)
        )
        share = dims.ceildiv(steps, splits)
        tiled.multiply(ix.value(part * share), ix.value(dims.minimum((part + 1) * share, steps)))

        def keep(row: Dim, column: Dim, lanes: Lanes, total: Val) -> Callable[[], None]:
            offset = flatten((part, batch, row, column), (splits, *shape))
            return functools.partial(ix.store, total, c.scratch, offset, lanes)

        b.branch(
            ix.value(splits).eq(1),
            lambda: tiled.finish(epilogue_consumer(c, product, batch)),
            lambda: tiled.finish(keep),
        )

    def add_up(c: Context, position: Dim, lanes: Lanes) -> None:
        def partial(part: Dim) -> Val:
            return c.ix.load(c.scratch, part * results + position, element, lanes, fixed=True)

        if isinstance(splits, int):  # The loads then go out together.
            total = functools.reduce(Val.__add__, map(partial, range(splits)))
        else:
            running = c.b.variable(c.b.const(element.vector(lanes.count), 0))
            with c.ix.loop(splits) as part:
                running.set(running.get() + partial(part))
            total = running.get()
        batch, row, column = unflatten(position, shape)
        epilogue_consumer(c, product, batch)(row, column, lanes, total)()

    first = Stage(
        plan.name,
        tile.threads,
        dims.product(grid),
        multiply,
        tile.shared_bytes(rhs_runs_along_depth(product, is_packed=is_packed)),
        conditions=plan.conditions,
        resident=tile.resident,
        generation=plan.generation,
    )
    second = dataclasses.replace(
        map_stage(f"{plan.name}_sum", results, lanes_for(product.columns), add_up),
        scratch_bytes=plan.most_split_results * element.element_bytes,
        conditions=(*plan.conditions, splits - 2),
        generation=plan.generation,
    )
    return [first, second]
