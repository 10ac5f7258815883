"""Attention of a few rows over many keys, as in a step of a language model.

Its time is that of reading the keys and values, and there may be fewer heads than threads. So it
runs in stages, each shared out in its own way, with the scores in memory that all threads see.
"""

from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.kernel.products import product_of
from eyas.compiler.targets.kernel.values import I64, Val
from eyas.compiler.targets.llvm_cpu.chains import Chain
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.few_rows import MOST_ROWS, multiply_rows
from eyas.compiler.targets.llvm_cpu.launch import Axis, Context, Schedule, Workgroup

# The keys of a workgroup. It is fixed, so that sums do not depend on the number of threads.
_KEYS: Final = 128
# With more batches than this, whole ones keep the threads busy.
_MOST_BATCHES: Final = 64
# An element from memory takes as long as this many operations.
_READ_COST: Final = 8


def decoding_stages(
    kernel: KernelFunction, cpu: CpuDescription, first: Op, second: Op
) -> list[Schedule]:
    """None at all, if this kernel is not of that kind."""
    product = product_of(first)
    if not isinstance(product.rows, int) or not 0 < product.rows <= MOST_ROWS:
        return []
    is_long = dims.estimate(product.columns, typical_size=1024) > 2 * _KEYS
    if not is_long or dims.estimate(product.batch, typical_size=1) > _MOST_BATCHES:
        return []
    return [stage(kernel, cpu, first, second) for stage in (_Score, _Transform, _Mix, _Finish)]


class _Stage(Chain):
    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, first: Op, second: Op) -> None:
        super().__init__(kernel, cpu, first, second)
        self.rows, size = range(dims.estimate(self.first.rows)), self.element.element_bytes
        all_rows = self.first.batch * self.first.rows
        self.parts = dims.ceildiv(self.first.columns, _KEYS)
        self.width = dims.round_up(self.second.columns, self.tiles[self.second].vector.lanes)
        self._scores = self.scratch.take(all_rows * self.stride * size)
        self._sums = self.scratch.take(all_rows * dims.maximum(self.parts, 1) * self.width * size)

    def grid(self, c: Context) -> list[Axis]:
        return [self.axis(c, self.first.batch), self.axis(c, self.first.columns, _KEYS)]

    def axis(self, c: Context, extent: Dim, tile: int = 1) -> Axis:
        return Axis(c.ix.value(extent), c.b.const(I64, tile))

    def batch(self, c: Context, workgroup: Workgroup) -> Dim:
        return c.ix.index(workgroup.spans[0][0], self.first.batch)

    def scores(self, c: Context, batch: Dim, row: Val | int) -> Val:
        first = c.ix.value(batch * self.first.rows)
        return self.line(c, c.shared_scratch(self._scores), first + row)

    def sums(self, c: Context, batch: Dim, row: Val | int, part: Val | int) -> Val:
        """The parts of a row are far apart, as different threads write them."""
        parts = c.ix.value(batch * dims.maximum(self.parts, 1)) + part
        offset = (parts * len(self.rows) + row) * c.ix.value(self.width)
        return c.b.offset(c.shared_scratch(self._sums), offset, self.element)


class _Score(_Stage):
    @property
    def cost(self) -> Dim:
        return self.first.rhs.tensor.count * _READ_COST

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        first, batch = self.first, self.batch(c, workgroup)
        queries = [c.address_of(first.lhs, first.lhs_row(batch, row, ())[0]) for row in self.rows]
        scores = [self.scores(c, batch, row) for row in self.rows]
        multiply_rows(self.tiled(c, batch)[0], queries, scores, columns=workgroup.spans[1])


class _Transform(_Stage):
    @property
    def cost(self) -> Dim:
        return 16 * self.first.op.result.tensor.count

    def grid(self, c: Context) -> list[Axis]:
        return [self.axis(c, self.first.batch), self.axis(c, self.first.rows)]

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        batch, rows = self.batch(c, workgroup), workgroup.spans[1]
        self.transform_rows(c, batch, rows, self.scores(c, batch, rows[0]))


class _Mix(_Stage):
    @property
    def cost(self) -> Dim:
        return self.second.rhs.tensor.count * _READ_COST

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        batch, keys = self.batch(c, workgroup), workgroup.spans[1]
        scores = [self.scores(c, batch, row) for row in self.rows]
        sums = [self.sums(c, batch, row, c.b.binary("udiv", keys[0], _KEYS)) for row in self.rows]
        multiply_rows(self.tiled(c, batch)[1], scores, sums, depths=keys)


class _Finish(_Transform):
    @property
    def cost(self) -> Dim:
        return (self.parts + 8) * self.root.tensor.count

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        b, batch, row = c.b, self.batch(c, workgroup), workgroup.spans[1][0]
        second, sums = self.tiled(c, batch)[1], self.sums(c, batch, row, 0)
        vector = second.tile.vector
        with b.loop(0, c.ix.value(self.width), vector.lanes) as column:
            total = b.variable(b.const(vector, 0))
            with b.loop(0, c.ix.value(self.parts)) as part:
                place = b.offset(self.sums(c, batch, row, part), column, vector)
                total.set(total.get() + b.load(vector, place))
            b.store(total.get(), b.offset(sums, column, vector))
        second.finish_row(
            self.kernel, sums, row, None, self.row_factors(c, self.scores(c, batch, row))
        )
