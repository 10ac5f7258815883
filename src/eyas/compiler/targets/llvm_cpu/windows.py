"""Depthwise convolution and pooling over small windows, with channels along the lanes."""

from __future__ import annotations

import itertools
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.flow.structure import has_contiguous_rows
from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import Index, unflatten
from eyas.compiler.targets.kernel.epilogue import store_through_epilogue
from eyas.compiler.targets.kernel.evaluator import inside_tests
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.scalars import storage_type
from eyas.compiler.targets.kernel.values import Val
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import Axis, Context, Schedule, Workgroup

_MAX_TAPS: Final = 64
# Neighbouring positions share loads of the input and of the filter.
_POSITIONS: Final = (4, 5, 6, 7)
_MAX_UNROLLED: Final = 150


def suits_windows(op: Op, cpu: CpuDescription) -> bool:
    if not isinstance(op, ops.ReduceWindow | ops.Convolve) or not op.strides:
        return False
    fills_lanes = dims.estimate(op.source.shape[-1]) >= cpu.lanes // 2
    is_small = dims.bounds(dims.product(op.window_sizes))[1] <= _MAX_TAPS
    is_plain = op.source.dtype is op.source.dtype.computed_as
    return fills_lanes and is_small and is_plain and has_contiguous_rows(op.source)


class Windows(Schedule):
    """Taps are unrolled. One in the padding points at a row that changes nothing."""

    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, anchor: Op) -> None:
        super().__init__(kernel, cpu)
        assert isinstance(anchor, ops.ReduceWindow | ops.Convolve)
        self._op = anchor
        *self._row_shape, self._width, self._channels = anchor.result.shape
        self._element = storage_type(anchor.source.dtype)
        self._count = cpu.lanes
        self._taps = list(
            itertools.product(*(range(dims.estimate(n)) for n in anchor.window_sizes))
        )
        self._positions = self._choose_positions()
        self._padding = self.scratch.take(
            dims.round_up(self._channels, self._count) * self._element.element_bytes
        )

    def _choose_positions(self) -> int:
        """As many as need the fewest loads for a row."""
        if self.kernel.body.ops(ops.CheckedIndex):
            return 1  # Positions past the end of a row would be checked too.
        if not isinstance(self._width, int):
            return _POSITIONS[0]
        width, size, stride = self._width, self._taps[-1][-1] + 1, self._op.strides[-1]
        counts = [
            n for n in _POSITIONS if n == _POSITIONS[0] or n * len(self._taps) <= _MAX_UNROLLED
        ]
        best = min(counts, key=lambda n: -(-width // n) * (n * min(stride, size) + 2 * size))
        return max(min(best, width), 1)

    def grid(self, c: Context) -> list[Axis]:
        return self.even_grid(c, [dims.product(self._row_shape), self._width], [1, self._positions])

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        b, ix, op = c.b, c.ix, self._op
        padding = c.scratch(self._padding)
        neutral = c.scalars.to_storage(b.splat(c.window_start(op), self._count), op.source.dtype)
        with b.when(~workgroup.continues[0]), b.loop(0, ix.value(self._channels), self._count) as i:
            b.store(neutral, b.offset(padding, i, self._element))
        rows = dims.product(self._row_shape)
        row_span, span = workgroup.spans
        with ix.loop(rows, row_span) as row, b.loop(*span, self._positions) as first:
            leading = unflatten(row, tuple(self._row_shape))
            self._emit_positions(c, leading, ix.name(first, self._width), padding)

    def _emit_positions(self, c: Context, leading: Index, first: Dim, padding: Val) -> None:
        b, ix, op = c.b, c.ix, self._op
        image, *outer = leading
        is_ragged = self._width % self._positions != 0
        # Positions past the end of a ragged row read the padding too.
        high = (*op.high[:-1], 1 if is_ragged else op.high[-1])
        pointers: dict[Index, Val] = {}

        def pointer(position: Dim, tap: tuple[int, ...]) -> Val:
            spatial = op.window.source_index((*outer, position), tap)
            if spatial not in pointers:
                inside = ix.holds(inside_tests(spatial, op.source.shape[1:-1], op.low, high))
                address = c.address_of(op.source, (image, *spatial, 0))
                pointers[spatial] = b.select(inside, address, padding)
            return pointers[spatial]

        def compute(channel: Dim, lanes: Lanes) -> None:
            totals = [c.window_start(op)] * self._positions
            for tap, i in steps:
                stored = ix.load(pointer(first + i, tap), channel, self._element, lanes, fixed=True)
                element = c.scalars.from_storage(stored, op.source.dtype)
                totals[i] = c.window_step(op, totals[i], element, (*tap, channel), lanes)
            # Those past the end land on the last position, which is then overwritten. With a branch
            # instead, LLVM would move each sum behind it, and spill all that they share.
            for i, total in reversed(list(enumerate(totals))):
                position = dims.minimum(first + i, self._width - 1) if is_ragged else first + i
                store_through_epilogue(
                    c, self.kernel, op, (*leading, position, channel), lanes, total
                )

        # Each element of the source is used up before the next is loaded.
        steps = sorted(
            itertools.product(self._taps, range(self._positions)),
            key=lambda s: (s[0][:-1], s[0][-1] * op.dilations[-1] + s[1] * op.strides[-1]),
        )
        ix.for_vectors(self._channels, self._count, compute)
