"""Takes a thread's finished sums through an epilogue."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.cuda.threads import Context
from eyas.compiler.targets.kernel.epilogue import run_epilogue
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.products import Product
from eyas.compiler.targets.kernel.values import Val

# Given a row, a column and the sums there, it computes what is to be stored. Its result stores it.
type Consumer = Callable[[Dim, Dim, Lanes, Val], Callable[[], None]]


class Sum(NamedTuple):
    """Neighbours in a row. They may lie outside the result, but never partly."""

    row: Dim
    column: Dim
    total: Val
    is_own: Val | None = None


def clamped(c: Context, position: Dim, extent: Dim, count: int = 1) -> tuple[Dim, Lanes, Val]:
    """The vector at `position`, or else the last one, and whether it is the former."""
    inside = c.ix.holds([extent - 1 - position])
    first = c.b.select(inside, c.ix.value(position), c.ix.value(extent - count))
    return *c.ix.lanes_from(first, extent, count), inside


def hand_out(c: Context, sums: Sequence[Sum], rows: Dim, columns: Dim, consume: Consumer) -> None:
    """No store or branch comes between the loads, so their latencies overlap."""
    stores = []
    for row, column, total, is_own in sums:
        row, _, has_row = clamped(c, row, rows)
        column, lanes, has_column = clamped(c, column, columns, total.lanes)
        inside = has_row & has_column
        stores.append(
            (inside if is_own is None else inside & is_own, consume(row, column, lanes, total))
        )
    for inside, store in stores:
        with c.b.when(inside):
            store()


def epilogue_consumer(c: Context, product: Product, batch: Dim) -> Consumer:
    def consume(row: Dim, column: Dim, lanes: Lanes, total: Val) -> Callable[[], None]:
        index = product.result_index(batch, row, column)
        return run_epilogue(c, c.kernel, product.op, index, lanes, total)

    return consume
