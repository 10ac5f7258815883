"""What the schedules for attention share: two products, and the row-wise ops between them."""

from collections.abc import Callable

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.flow.structure import row_reductions
from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Op, Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import Index
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.products import product_of
from eyas.compiler.targets.kernel.scalars import storage_type
from eyas.compiler.targets.kernel.values import Val
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import Context, Schedule, Span
from eyas.compiler.targets.llvm_cpu.panels import TiledProduct
from eyas.compiler.targets.llvm_cpu.rows import RowProgram, Writer
from eyas.compiler.targets.llvm_cpu.tiles import choose_tile


class Chain(Schedule):
    """A row of scores ends in a vector of its own, whose first lane scales the row's results."""

    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, first: Op, second: Op) -> None:
        super().__init__(kernel, cpu)
        self.first, self.second = product_of(first), product_of(second)
        self.first.expect_contiguous_rows()
        self.element = storage_type(first.result.dtype)
        wide = first.result.dtype  # The scores and the packed panels have it.
        self.tiles = {
            p: choose_tile(cpu, lhs, wide, p.columns)
            for p, lhs in ((self.first, self.first.lhs.dtype), (self.second, wide))
        }
        lanes, reductions = self.tiles[self.first].vector.lanes, row_reductions(kernel)
        self._factor = _softmax_factor(self.second.lhs, reductions[-1])
        result = self._factor or self.second.lhs
        self._program = RowProgram(reductions, result, self.scratch, lanes)
        self._factor_offset = dims.round_up(self.first.columns, 2 * lanes)
        # An odd number of vectors, so that the rows of a tile fall into different cache sets.
        self.stride = self._factor_offset + lanes

    def tiled(self, c: Context, batch: Dim) -> list[TiledProduct]:
        return [TiledProduct(c, product, tile, batch) for product, tile in self.tiles.items()]

    def line(self, c: Context, scores: Val, row: Val | int) -> Val:
        return c.b.offset(scores, c.ix.value(self.stride) * row, self.element)

    def transform_rows(self, c: Context, batch: Dim, rows: Span, scores: Val) -> None:
        """Turn `scores`, which are those of `rows`, into the second product's lhs, in place."""
        ix, first, line = c.ix, self.first, scores

        def enter(row: Val) -> Dim:
            nonlocal line
            line = self.line(c, scores, row - rows[0])
            return batch * first.rows + ix.name(row, first.rows)

        def read(index: Index, lanes: Lanes) -> Val:
            return ix.load(line, index[-1], self.element, lanes.unmasked, fixed=False)

        def write(value: Value, offset: Dim = 0) -> Writer:
            return lambda column, index, lanes: ix.store(
                c.evaluate(value, index, lanes), line, offset + column, lanes.unmasked
            )

        c.sources[first.op.result] = read
        if self._factor is None:
            self._program.emit(c, rows, enter, write(self.second.lhs))
        else:
            weights = row_reductions(self.kernel)[-1].source
            self._program.emit(
                c, rows, enter, write(self._factor, self._factor_offset), write(weights)
            )

    def row_factors(self, c: Context, scores: Val) -> Callable[[Val], Val] | None:
        """For each row from that of `scores` on, what its sums are still to be multiplied by."""
        if self._factor is None:
            return None
        factors = c.ix.address(scores, self._factor_offset, self.element)
        b, has_keys = c.b, c.ix.holds([self.first.columns - 1])  # Else the factor is 1 / 0.
        return lambda row: b.select(has_keys, b.load(self.element, self.line(c, factors, row)), 1)


def _softmax_factor(lhs: Value, last: ops.Reduce) -> Value | None:
    """What a softmax's weights are multiplied by, if that can wait until after the product."""
    while isinstance(lhs.producer, ops.Reshape):
        lhs = lhs.producer.source
    op, weights = lhs.producer, last.source
    if not isinstance(op, ops.ELEMENTWISE_CLASSES["mul"]) or op.operands[0] is not weights:
        return None
    repeated = op.operands[1].producer
    is_bounded = isinstance(weights.producer, ops.ELEMENTWISE_CLASSES["exp_nonpositive"])
    if not is_bounded or not isinstance(repeated, ops.Broadcast):
        return None
    return repeated.source if repeated.source.shape == (*weights.shape[:-1], 1) else None
