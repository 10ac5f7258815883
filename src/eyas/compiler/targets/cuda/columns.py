"""A long reduction across rows. Neighbouring threads take neighbouring results."""

from typing import Final

from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.indices import unflatten
from eyas.compiler.targets.cuda.description import WARP
from eyas.compiler.targets.cuda.stages import Stage
from eyas.compiler.targets.cuda.threads import Context, split
from eyas.compiler.targets.kernel.epilogue import store_through_epilogue
from eyas.compiler.targets.kernel.indexing import SCALAR
from eyas.format.abi import WORD_BYTES

# A thread does a shorter reduction alone.
_LEAST_LENGTH: Final = 32
_LONG: Final = 1024


def is_long_reduction(op: Op) -> bool:
    return isinstance(op, ops.Reduce) and dims.estimate(op.element_cost) >= _LEAST_LENGTH


def columns(op: ops.Reduce) -> Stage:
    """Each result has several threads, which take turns along the reduced axes."""
    results, length = op.result.tensor.count, op.element_cost
    threads = 1024 if dims.estimate(length) >= _LONG else 256
    width = min(WARP, 1 << max(dims.bounds(results)[1] - 1, 0).bit_length())
    slices = threads // width

    def emit(c: Context) -> None:
        b, ix = c.b, c.ix
        part, lane = split(c.thread, width)
        position = c.block * width + lane
        inside = position < ix.value(results)
        index = unflatten(ix.index(position, results), op.result.shape)
        total = b.variable(c.identity(op))
        with b.when(inside), b.loop(part, ix.value(length), slices) as k:
            reduced = unflatten(ix.index(k, length), op.reduced_shape)
            element = c.evaluate(op.source, op.source_index(index, reduced), SCALAR)
            total.set(c.combine(op, total.get(), element))
        for half in (slices >> level for level in range(1, slices.bit_length())):
            with b.when((part >= half) & (part < 2 * half)):
                c.post(total.get(), c.thread)
            c.barrier()
            with b.when(part < half):
                total.set(c.combine(op, total.get(), c.posted(total.ty, c.thread + half * width)))
        with b.when(inside & part.eq(0)):
            store_through_epilogue(c, c.kernel, op, index, SCALAR, total.get())

    return Stage("columns", threads, dims.ceildiv(results, width), emit, threads * WORD_BYTES)
