"""Chooses the tile of a product, and how many blocks share its depth, by an estimate of its time.

With static sizes the compiler picks from many tiles. Otherwise a few are compiled, and each call
evaluates their estimates.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from eyas.compiler.ir import dims
from eyas.compiler.ir.conditions import indicator
from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.cuda.description import LANES, GpuDescription
from eyas.compiler.targets.cuda.matrix_tiles import MatrixTile
from eyas.compiler.targets.cuda.operands import depth_of
from eyas.compiler.targets.cuda.tiles import Tile
from eyas.compiler.targets.kernel.products import Product
from eyas.format.cuda_image import Generation
from eyas.format.dtypes import DType

type AnyTile = Tile | MatrixTile

_F32, _F16 = DType.F32, DType.F16
# Those with a name serve dynamic sizes.
FMA_TILES: Final = {
    Tile(_F32, 16, 32, 128, 4, 4, slices=8, buffers=3): "",
    Tile(_F32, 32, 32, 64, 4, 4, slices=4, buffers=4): "small",
    Tile(_F32, 32, 64, 64, 8, 8, slices=8, buffers=3): "",
    Tile(_F32, 40, 64, 64, 10, 8, slices=8, buffers=3): "",
    Tile(_F32, 56, 32, 64, 7, 4, slices=4, buffers=4): "",
    Tile(_F32, 64, 32, 64, 8, 8, slices=8, buffers=3): "",
    Tile(_F32, 64, 64, 32, 8, 8, slices=4, buffers=3): "medium",
    Tile(_F32, 128, 64, 16, 8, 8, slices=1, buffers=4, resident=3): "large",
}
WARP_TILES: Final = {
    MatrixTile(_F16, 16, 64, 128, 1, 2, buffers=4, resident=2): "thin",
    MatrixTile(_F16, 64, 64, 64, 2, 2, buffers=3, resident=4): "medium",
    MatrixTile(_F16, 128, 64, 32, 2, 2, buffers=4, resident=3): "",
    MatrixTile(_F16, 128, 128, 32, 2, 2, buffers=4, resident=2): "large",
}
WARPGROUP_TILES: Final = {
    MatrixTile(_F16, 64, 64, 64, 4, 1, 4, resident=3, by_warpgroups=True, lag=1): "medium_own",
    MatrixTile(_F16, 128, 64, 64, 8, 1, 4, resident=2, by_warpgroups=True, lag=1): "",
    MatrixTile(_F16, 128, 128, 64, 8, 1, 3, resident=2, by_warpgroups=True): "large_own",
    MatrixTile(_F16, 128, 256, 64, 8, 1, 4, by_warpgroups=True, lag=1): "",
}
_FEW_ROWS: Final = 4
_MOST_SPLITS: Final = 32
_LEAST_SPLIT_DEPTH: Final = 128
_LARGEST_SPLIT_TILE: Final = 64 * 64
_HOPPER_SHARED_BYTES: Final = 227 << 10


@dataclass(frozen=True)
class Plan:
    name: str
    tile: AnyTile
    splits: Dim = 1
    # Of the partial sums that go through scratch memory.
    most_split_results: Dim = 0
    conditions: tuple[Dim, ...] = ()
    generation: Generation = Generation.ALL


def tile_grid(product: Product, tile: AnyTile) -> tuple[Dim, ...]:
    down = dims.ceildiv(product.rows, tile.rows)
    return product.batch, down, dims.ceildiv(product.columns, tile.columns)


def takes_tensor_cores(product: Product, gpu: GpuDescription) -> bool:
    return product.lhs.dtype is product.rhs.dtype and product.lhs.dtype in gpu.matrix_types


def choose_plans(product: Product, gpu: GpuDescription, *, rhs_along_depth: bool) -> list[Plan]:
    """For any sizes, the conditions of exactly one plan of a generation hold."""

    def among(tiles: dict[Tile, str] | dict[MatrixTile, str], dtype: DType) -> list[Plan]:
        fitted = {_fitted(tile, dtype, gpu, rhs_along_depth): name for tile, name in tiles.items()}
        most_bytes = _HOPPER_SHARED_BYTES if tiles is WARPGROUP_TILES else gpu.shared_bytes
        fitting = {t: n for t, n in fitted.items() if t.shared_bytes(rhs_along_depth) <= most_bytes}
        return _cheapest(product, gpu, fitting)

    def only_for(generation: Generation, plans: Sequence[Plan]) -> list[Plan]:
        return [dataclasses.replace(plan, generation=generation) for plan in plans]

    if takes_tensor_cores(product, gpu):
        dtype = product.lhs.dtype
        portable = among(WARP_TILES, dtype)
        if not gpu.has_warpgroups or dtype.bits != 16:
            return portable
        own = among(WARPGROUP_TILES, dtype)
        return [*only_for(Generation.OWN, own), *only_for(Generation.LATER, portable)]
    dtype = product.op.result.dtype
    # The sums of a larger tile of 64-bit elements would not fit the registers.
    tiles = {t: name for t, name in FMA_TILES.items() if dtype.bits == 32 or name == "small"}
    plans, rows = among(tiles, dtype), product.rows
    if dims.estimate(rows, typical_size=1) > _FEW_ROWS:
        return plans
    height = max(min(dims.bounds(rows)[1], _FEW_ROWS), 1)
    tile = Tile(dtype, height, 32, 1024 // dtype.size_bytes, height, LANES, slices=32, buffers=0)
    few = _with_enough_blocks(product, gpu, "vector", tile, least_depth=2 * tile.depth)
    return [
        _provided(few, _FEW_ROWS - rows),
        *(_provided(plan, rows - _FEW_ROWS - 1) for plan in plans),
    ]


def _provided(plan: Plan, *conditions: Dim) -> Plan:
    return dataclasses.replace(plan, conditions=(*plan.conditions, *conditions))


def _fitted(tile: AnyTile, dtype: DType, gpu: GpuDescription, rhs_along_depth: bool) -> AnyTile:
    """Wider elements take shorter steps, and less shared memory takes fewer buffers."""
    depth = tile.depth * tile.dtype.size_bytes // dtype.size_bytes
    tile = dataclasses.replace(tile, dtype=dtype, depth=depth)
    if isinstance(tile, MatrixTile) and tile.by_warpgroups:
        return tile
    while tile.buffers > 2 and (
        tile.shared_bytes(rhs_along_depth) > gpu.shared_bytes or not gpu.copies_in_background
    ):
        tile = dataclasses.replace(tile, buffers=tile.buffers - 1)
    return tile


def _cheapest(product: Product, gpu: GpuDescription, tiles: dict[AnyTile, str]) -> list[Plan]:
    sizes = product.batch, product.rows, product.columns, depth_of(product)
    if all(isinstance(size, int) for size in sizes):
        most = min(max(dims.estimate(sizes[-1]) // _LEAST_SPLIT_DEPTH, 1), _MOST_SPLITS)
        results = product.op.result.tensor.count
        plans = [
            Plan(name or f"tile{tile.rows}x{tile.columns}", tile, n, n * results)
            for tile, name in tiles.items()
            for n in range(1, most + 1)
        ]
        return [min(plans, key=lambda plan: dims.estimate(cycles(product, gpu, plan)))]
    most_rows, most_columns = (dims.bounds(size)[1] for size in (product.rows, product.columns))
    named = [(name, tile) for tile, name in tiles.items() if name]
    # A tile that is more than half empty loses to a smaller one.
    plans = [
        _with_enough_blocks(product, gpu, name, tile, 4 * _LEAST_SPLIT_DEPTH)
        if tile.rows * tile.columns <= _LARGEST_SPLIT_TILE
        else Plan(name, tile)
        for number, (name, tile) in enumerate(named)
        if not number or (2 * most_rows > tile.rows and 2 * most_columns > tile.columns)
    ]
    times = [cycles(product, gpu, plan) for plan in plans]
    # Of equals, the first one wins.
    return [
        _provided(plan, *(other - times[i] - (j < i) for j, other in enumerate(times) if j != i))
        for i, plan in enumerate(plans)
    ]


def _with_enough_blocks(
    product: Product, gpu: GpuDescription, name: str, tile: AnyTile, least_depth: int
) -> Plan:
    most_blocks = 2 * gpu.multiprocessors
    wanted = dims.floordiv(most_blocks, dims.product(tile_grid(product, tile)))
    splits = dims.maximum(dims.minimum(wanted, depth_of(product) // least_depth), 1)
    return Plan(name, tile, splits, most_blocks * tile.rows * tile.columns)


def cycles(product: Product, gpu: GpuDescription, plan: Plan) -> Dim:
    """Of the busiest multiprocessor. Blocks that are there together hide each other's waits."""
    tile, splits = plan.tile, plan.splits
    blocks = dims.product(tile_grid(product, tile)) * splits
    turns = dims.ceildiv(blocks, gpu.multiprocessors)
    steps = dims.ceildiv(dims.ceildiv(depth_of(product), tile.depth), splits)
    area, loaded_bytes = (
        tile.rows * tile.columns,
        (tile.rows + tile.columns) * tile.depth * tile.dtype.size_bytes,
    )
    if isinstance(tile, MatrixTile):
        rate = (2048 if tile.by_warpgroups else 1024) * 2 // tile.dtype.size_bytes
        step, finish = area * tile.depth // rate + loaded_bytes // 160, area // 12
    else:
        reads = (tile.thread_rows + tile.thread_columns) / (tile.thread_rows * tile.thread_columns)
        step = round(area * tile.depth / 128 * (1 + reads)) + loaded_bytes // 160
        finish = area * (tile.slices + 1) // 16
    together = min(tile.resident, _HOPPER_SHARED_BYTES // tile.shared_bytes(False))
    waits = dims.ceildiv(turns, together) * (1500 + 100 * steps)
    adding = indicator(splits - 2) * (3000 + splits * product.op.result.tensor.count // 400)
    return turns * (steps * step + finish) + waits + adding
