"""Multiplies a few rows straight by the rhs, where packing it would cost more than it saves."""

from collections.abc import Sequence
from typing import Final

from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.kernel.builder import Variable
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.scalars import storage_type
from eyas.compiler.targets.kernel.values import I64, Val
from eyas.compiler.targets.llvm_cpu.launch import Span
from eyas.compiler.targets.llvm_cpu.panels import TiledProduct

MOST_ROWS: Final = 8
# If the columns take several passes, each is over this much depth, which stays in the first cache.
_DEPTH_STEP: Final = 16
_LOOKAHEAD_BYTES: Final = 512  # A whole page ahead is slower than no prefetch at all.


def multiply_rows(
    tiled: TiledProduct,
    rows: Sequence[Val],
    targets: Sequence[Val],
    *,
    depths: Span | None = None,
    columns: Span | None = None,
) -> None:
    """Sum over `depths` for each of `columns`, by default all. Whole vectors are written."""
    c, product, vector = tiled.c, tiled.product, tiled.tile.vector
    b, ix, element, dtype = c.b, c.ix, vector.element, tiled.tile.lhs
    depths = depths or (b.const(I64, 0), ix.value(product.depth))

    def add_products(totals: list[Variable], k: Dim, column: Dim, lanes: Lanes) -> None:
        with ix.looking_ahead(_LOOKAHEAD_BYTES):
            rhs = c.evaluate(product.rhs, product.rhs_index(tiled.batch, 0, k, column), lanes)
        for row, total in zip(rows, totals, strict=True):
            stored = ix.load(row, k, storage_type(dtype), lanes, fixed=False)
            new = b.fma(c.scalars.from_storage(stored, dtype), rhs, total.get())
            total.set(new if lanes.mask is None else b.select(lanes.mask, new, total.get()))

    if tiled.runs_along_depth():
        with ix.loop(product.columns, columns) as column:
            totals = [b.variable(b.const(vector, 0)) for _ in rows]
            ix.for_vectors(
                product.depth,
                vector.lanes,
                lambda k, on: add_products(totals, k, column, on),
                depths,
            )
            for total, target in zip(totals, targets, strict=True):
                b.store(b.fold_lanes(total.get(), Val.__add__), ix.address(target, column, element))
        return

    def clear(column: Dim, lanes: Lanes) -> None:
        for target in targets:
            ix.store(b.const(vector, 0), target, column, lanes.unmasked)

    def add_block(column: Dim, lanes: Lanes) -> None:
        old = (ix.load(target, column, element, lanes.unmasked, fixed=False) for target in targets)
        totals = [b.variable(b.splat(value, lanes.count)) for value in old]
        with ix.loop(product.depth, (first, b.min(first + _DEPTH_STEP, depths[1]))) as k:
            add_products(totals, k, column, lanes)
        for total, target in zip(totals, targets, strict=True):
            ix.store(total.get(), target, column, lanes.unmasked)

    fitting = min((tiled.tile.cpu.vector_registers - 4) // len(rows), 8)
    widest = vector.lanes << fitting.bit_length() - 1
    ix.for_vectors(product.columns, vector.lanes, clear, columns)
    with b.loop(*depths, _DEPTH_STEP) as first:
        ix.for_vectors(product.columns, vector.lanes, add_block, columns, widest)
