"""Pooling of images with one channel, with positions along the lanes."""

import functools
from contextlib import ExitStack
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import unflatten
from eyas.compiler.targets.kernel.epilogue import store_through_epilogue
from eyas.compiler.targets.kernel.indexing import SCALAR, Lanes
from eyas.compiler.targets.kernel.scalars import storage_type
from eyas.compiler.targets.llvm_cpu.description import INTERLEAVE, CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import Axis, Context, Schedule, Workgroup

_MAX_REACH: Final = 32
# Shorter sums keep their order.
_LEAST_REORDERED: Final = 9
# Rows take turns in this many lines, so that a line's stores are done before it is read.
_LINES: Final = 8


def suits_planes(op: Op) -> bool:
    if not isinstance(op, ops.ReduceWindow) or op.source.shape[-1] != 1 or len(op.strides) < 2:
        return False
    along_row = op.sizes[-1] * op.dilations[-1], op.strides[-1], op.low[-1], op.high[-1]
    is_near = all(isinstance(size, int) and size <= _MAX_REACH for size in along_row)
    taps = dims.bounds(dims.product(op.sizes))[0]
    may_reorder = op.combiner in ("min", "max") or taps >= _LEAST_REORDERED
    is_plain = op.source.dtype.computed_as is op.source.dtype and op.source.dtype.bits >= 8
    return is_near and may_reorder and is_plain


class Planes(Schedule):
    """First down the window's rows into a padded line, then along that line."""

    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, op: Op) -> None:
        super().__init__(kernel, cpu)
        assert isinstance(op, ops.ReduceWindow)
        self._op, self._row_shape = op, op.result.shape[:-2]
        self._element = storage_type(op.source.dtype)
        # Whole vectors are read, also for the last positions.
        self._margin = dims.estimate(op.high[-1]) + (op.strides[-1] + 1) * cpu.lanes
        self._length = dims.round_up(op.low[-1] + op.source.shape[-2] + self._margin, cpu.lanes)
        self._lines = self.scratch.take(_LINES * self._length * self._element.element_bytes)

    def grid(self, c: Context) -> list[Axis]:
        return self.even_grid(c, [dims.product(self._row_shape)], [1])

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        b, ix, op, count = c.b, c.ix, self._op, self.cpu.lanes
        lines, rows = c.scratch(self._lines), dims.product(self._row_shape)
        with b.loop(0, ix.value(_LINES * self._length), count) as i:
            b.store(b.splat(c.identity(op), count), b.offset(lines, i, self._element))

        def down(column: Dim, lanes: Lanes) -> None:
            total = b.variable(b.splat(c.identity(op), lanes.count))
            with ExitStack() as nest:
                spans = c.tap_spans(op, (*outer, 0), SCALAR)[:-1]
                taps = tuple(nest.enter_context(ix.loop(*axis)) for axis in spans)
                place = op.window.source_index((*outer, 0), (*taps, 0))[:-1]
                element = c.evaluate(op.source, (image, *place, column, 0), lanes)
                total.set(c.combine(op, total.get(), element))
            whole = total.get()
            kept = whole if lanes.mask is None else b.select(lanes.mask, whole, c.identity(op))
            ix.store(kept, lines, line + op.low[-1] + column, lanes.unmasked)

        def along(position: Dim, lanes: Lanes) -> None:
            first, taps = line + position * op.strides[-1], range(dims.estimate(op.sizes[-1]))
            offsets = (first + tap * op.dilations[-1] for tap in taps)
            values = (
                ix.load(lines, at, self._element, lanes.unmasked, fixed=False) for at in offsets
            )
            total = functools.reduce(functools.partial(c.combine, op), values)
            store_through_epilogue(c, self.kernel, op, (image, *outer, position, 0), lanes, total)

        passes = (down, op.source.shape[-2], INTERLEAVE * count), (along, op.result.shape[-2], 0)
        with b.loop(*workgroup.spans[0], _LINES) as start:
            for body, extent, widest in passes:
                with b.loop(0, b.min(workgroup.spans[0][1] - start, _LINES)) as slot:
                    image, *outer = unflatten(ix.index(start + slot, rows), self._row_shape)
                    line = ix.index(slot, _LINES) * self._length
                    ix.for_vectors(extent, count, body, widest=widest)
