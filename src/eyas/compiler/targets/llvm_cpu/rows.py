"""Reductions and elementwise ops over the same rows, a row at a time: softmax and the norms."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.flow.structure import row_rank, row_reductions
from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import Index, flatten, unflatten
from eyas.compiler.targets.kernel.builder import Variable
from eyas.compiler.targets.kernel.indexing import SCALAR, Lanes
from eyas.compiler.targets.kernel.scalars import register_type, storage_type
from eyas.compiler.targets.kernel.values import Val
from eyas.compiler.targets.llvm_cpu.description import INTERLEAVE, CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import Axis, Context, Schedule, Scratch, Span, Workgroup
from eyas.format.dtypes import DType

# A value that costs more than this is kept in a row buffer for the later passes that need it.
_RECOMPUTE_COST: Final = 2
# Each pass runs over a few rows, so that one row's last steps overlap the next one's first.
_GROUP_ELEMENTS: Final = 2048
_MAX_GROUP: Final = 16

type Writer = Callable[[Dim, Index, Lanes], None]


class RowProgram:
    """One pass over the row for each reduction, then one for the result."""

    def __init__(
        self, reductions: Sequence[ops.Reduce], result: Value, scratch: Scratch, lanes: int
    ) -> None:
        self._reductions, self._result, self._count = reductions, result, lanes
        self.rows = reductions[0].result.tensor.count
        self.columns = reductions[0].element_cost
        self._stride = dims.round_up(self.columns, lanes)
        self._group = dims.clamp(_GROUP_ELEMENTS // dims.maximum(self._stride, 1), 1, _MAX_GROUP)
        self._scratch = scratch
        # Where each kept value is, and which pass computes it.
        self._offsets: dict[Value, Dim] = {}
        self._first_pass: dict[Value, int] = {}
        for number, value in enumerate([*(op.source for op in reductions), result]):
            self._plan(value, number)

    def _plan(self, root: Value, number: int) -> None:
        """Note what pass `number` computes, and keep what it would repeat."""
        pending, seen = [root], set()
        while pending:
            value = pending.pop()
            op = value.producer
            if value in seen or not isinstance(op, ops.Pointwise | ops.Reshape):
                continue
            seen.add(value)
            is_repeated = self._first_pass.setdefault(value, number) < number
            if not is_repeated or self._cost(value) <= _RECOMPUTE_COST:
                pending += () if value in self._offsets else op.operands
            elif value not in self._offsets:
                elements = dims.maximum(self._stride, _GROUP_ELEMENTS)
                self._offsets[value] = self._scratch.take(elements * _kept_type(value).size_bytes)

    def _cost(self, root: Value) -> int:
        """Of computing `root` again, as far as is needed to compare it with the limit."""
        total, pending = 0, [root]
        while pending and total <= _RECOMPUTE_COST:
            op = (value := pending.pop()).producer
            if isinstance(op, ops.Broadcast) and op.source.shape[-1:] == (1,):
                continue
            if isinstance(op, ops.Pointwise | ops.View) and value not in self._offsets:
                total += dims.estimate(op.element_cost)
                pending += op.operands
            else:
                total += 1 + isinstance(op, ops.Gather | ops.Concat | ops.Pad)
        return total

    def index(self, value: Value, row: Dim, column: Dim) -> Index:
        leading = row_rank(value.shape, self.rows)
        assert leading is not None, f"{value} is not made of rows"
        return (*unflatten(row, value.shape[:leading]), *unflatten(column, value.shape[leading:]))

    def emit(
        self,
        c: Context,
        span: Span,
        enter: Callable[[Val], Dim],
        write: Writer,
        write_last_source: Writer | None = None,
    ) -> None:
        """For each number in `span`, `enter` gives the row. It is called again for each pass.

        `write` is then given each column of the result, with its index and lanes. So is
        `write_last_source`, for the source of the last reduction, during that pass.
        """
        b, result, group = c.b, self._result, c.ix.value(self._group)
        types = {op.result: register_type(op.result.dtype) for op in self._reductions}
        totals = {value: b.alloca(ty, _MAX_GROUP) for value, ty in types.items()}

        @contextmanager
        def each_row(number: int) -> Iterator[tuple[Dim, Val]]:
            with b.loop(0, b.min(span[1] - first, group)) as slot:
                row = enter(first + slot)
                for op in self._reductions[:number]:
                    total = b.load(
                        types[op.result], b.offset(totals[op.result], slot, types[op.result])
                    )
                    c.sources[op.result] = functools.partial(_always, total)
                for value in self._offsets:
                    if self._first_pass[value] < number:
                        c.sources[value] = functools.partial(self._read_kept, c, value, row, slot)
                yield row, slot

        with b.loop(*span, group) as first:
            for number, op in enumerate(self._reductions):
                with each_row(number) as (row, slot):
                    total = self._reduce(
                        c,
                        op,
                        number,
                        row,
                        slot,
                        write_last_source if op is self._reductions[-1] else None,
                    )
                    b.store(total, b.offset(totals[op.result], slot, total.ty))
            with each_row(len(self._reductions)) as (row, _):
                if result.tensor.count == self.rows:
                    write(0, self.index(result, row, 0), SCALAR)
                else:
                    c.ix.for_vectors(
                        self.columns,
                        self._count,
                        lambda column, lanes: write(column, self.index(result, row, column), lanes),
                        widest=INTERLEAVE * self._count,
                    )

    def _kept_row(self, c: Context, value: Value, slot: Val) -> Val:
        element = storage_type(_kept_type(value))
        return c.b.offset(c.scratch(self._offsets[value]), slot * c.ix.value(self._stride), element)

    def _read_kept(
        self, c: Context, value: Value, row: Dim, slot: Val, index: Index, lanes: Lanes
    ) -> Val:
        column, dtype = flatten(index, value.shape) - row * self.columns, _kept_type(value)
        if lanes.symbol is None or column != lanes.symbol.dim:
            return c.compute(value, index, lanes)  # Another view of it, which may leave the row.
        buffer = self._kept_row(c, value, slot)
        stored = c.ix.load(buffer, column, storage_type(dtype), lanes.unmasked, fixed=False)
        return c.scalars.from_storage(stored, dtype)

    def _reduce(
        self, c: Context, op: ops.Reduce, number: int, row: Dim, slot: Val, write: Writer | None
    ) -> Val:
        b, identity, widest = c.b, c.identity(op), INTERLEAVE * self._count
        combine = functools.partial(c.combine, op)
        totals: dict[int, Variable] = {}
        for count in (
            (self._count, widest) if dims.estimate(self.columns) >= widest else [self._count]
        ):
            totals[count] = b.variable(b.splat(identity, count))

        def accumulate(column: Dim, lanes: Lanes) -> None:
            element = c.evaluate(op.source, self.index(op.source, row, column), lanes)
            for value in self._offsets:
                if self._first_pass[value] == number:
                    kept = c.evaluate(value, self.index(value, row, column), lanes)
                    stored = c.scalars.to_storage(kept, _kept_type(value))
                    c.ix.store(stored, self._kept_row(c, value, slot), column, lanes.unmasked)
            if write is not None:
                write(column, self.index(op.source, row, column), lanes)
            if lanes.mask is not None:
                element = b.select(lanes.mask, element, identity)
            totals[lanes.count].set(combine(totals[lanes.count].get(), element))

        c.ix.for_vectors(self.columns, self._count, accumulate, widest=widest)
        folded = (b.fold_lanes(total.get(), combine, self._count) for total in totals.values())
        return b.fold_lanes(functools.reduce(combine, folded), combine)


def _always(value: Val, index: Index, lanes: Lanes) -> Val:
    return value


def _kept_type(value: Value) -> DType:
    return value.dtype.computed_as


class Rows(Schedule):
    def __init__(self, kernel: KernelFunction, cpu: CpuDescription) -> None:
        super().__init__(kernel, cpu)
        lanes = cpu.lanes
        self._program = RowProgram(row_reductions(kernel), self.root, self.scratch, lanes)

    @property
    def cost(self) -> Dim:
        return super().cost + 4 * self._program.rows * self._program.columns

    def grid(self, c: Context) -> list[Axis]:
        return self.even_grid(c, [self._program.rows], [1])

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        self._program.emit(
            c,
            workgroup.spans[0],
            lambda row: c.ix.index(row, self._program.rows),
            lambda _, index, lanes: c.store(self.root, index, lanes),
        )
