"""Running totals along an axis: a thread for each column, or a block for each long row."""

from typing import Final

from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import Index, unflatten
from eyas.compiler.targets.cuda.description import WARP
from eyas.compiler.targets.cuda.stages import Stage, map_stage
from eyas.compiler.targets.cuda.threads import Context, split
from eyas.compiler.targets.kernel.indexing import SCALAR, Lanes
from eyas.format.abi import WORD_BYTES

_WARPS: Final = 8
# A thread takes a row of up to this many elements alone.
_SHORT_ROW: Final = 16


def scan(op: ops.Scan) -> Stage:
    shape, axis = op.source.shape, op.axis
    length, others = shape[axis], (*shape[:axis], *shape[axis + 1 :])

    def index_at(line: Dim, k: Dim) -> Index:
        index = unflatten(line, others)
        return (*index[:axis], k, *index[axis:])

    def by_thread(c: Context, line: Dim, lanes: Lanes) -> None:
        total = c.b.variable(c.identity(op))
        with c.ix.loop(length) as k:
            index = index_at(line, k)
            total.set(c.combine(op, total.get(), c.evaluate(op.source, index, lanes)))
            c.store(c.root, index, lanes, total.get())

    def by_block(c: Context) -> None:
        b, ix, identity = c.b, c.ix, c.identity(op)
        line, (warp, lane) = ix.index(c.block, dims.product(others)), split(c.thread, WARP)
        carried = b.variable(identity)
        with b.loop(0, ix.value(length), c.threads) as first:
            k = first + c.thread
            inside, index = k < ix.value(length), index_at(line, ix.name(k, length))
            total = b.choose(
                identity.ty, inside, lambda: c.evaluate(op.source, index, SCALAR), lambda: identity
            )
            for distance in (1 << bit for bit in range(WARP.bit_length() - 1)):
                lower = c.shuffle_up(total, distance)
                total = b.select(lane >= distance, c.combine(op, lower, total), total)
            with b.when(lane.eq(WARP - 1)):
                c.post(total, warp)
            c.barrier()
            before = running = carried.get()
            for other in range(_WARPS):
                running = c.combine(op, running, c.posted(identity.ty, other))
                before = b.select(warp > other, running, before)
            carried.set(running)
            with b.when(inside):
                c.store(c.root, index, SCALAR, c.combine(op, before, total))
            c.barrier()

    if dims.product(shape[axis + 1 :]) != 1 or dims.known_at_most(length, _SHORT_ROW):
        return map_stage("scan", dims.product(others), 1, by_thread)
    return Stage("scan_rows", _WARPS * WARP, dims.product(others), by_block, _WARPS * WORD_BYTES)
