"""Depthwise convolution and pooling over small windows, with channels along the lanes."""

import functools
import itertools
from contextlib import ExitStack
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.flow.structure import has_contiguous_rows
from eyas.compiler.graph import ops
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import Index, unflatten
from eyas.compiler.targets.kernel.epilogue import prefetch_epilogue, store_through_epilogue
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.scalars import storage_type
from eyas.compiler.targets.kernel.values import I64, Val
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import Axis, Context, Schedule, Scratch, Span, Workgroup
from eyas.compiler.targets.llvm_cpu.panels import is_long_epilogue

_MAX_TAPS: Final = 64

# Neighbouring positions share loads of the input and of the filter.
_POSITIONS: Final = (4, 5, 6, 7)
# The blocks of a row that touch its ends each get code of their own, if they are this few.
_MAX_EDGE_BLOCKS: Final = 3


def suits_windows(op: Op, cpu: CpuDescription) -> bool:
    if not isinstance(op, ops.ReduceWindow | ops.Convolve) or not op.strides:
        return False
    fills_lanes = dims.estimate(op.source.shape[-1]) >= cpu.lanes // 2
    is_small = dims.bounds(dims.product(op.window_sizes))[1] <= _MAX_TAPS
    is_plain = op.source.dtype is op.source.dtype.computed_as
    return fills_lanes and is_small and is_plain and has_contiguous_rows(op.source)


class Windows(Schedule):
    """A block of positions at a time. The taps along a row are unrolled, and padding is skipped."""

    def __init__(
        self,
        kernel: KernelFunction,
        cpu: CpuDescription,
        anchor: Op,
        scratch: Scratch | None = None,
    ) -> None:
        super().__init__(kernel, cpu)
        self.scratch = scratch or self.scratch
        assert isinstance(anchor, ops.ReduceWindow | ops.Convolve)
        self._op = anchor
        *self._row_shape, self._width, self._channels = anchor.result.shape
        self._element = storage_type(anchor.source.dtype)
        self._count = cpu.lanes
        self._size = dims.estimate(anchor.window_sizes[-1])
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
        width, size, stride = self._width, self._size, self._op.strides[-1]
        best = min(_POSITIONS, key=lambda n: -(-width // n) * (n * min(stride, size) + 2 * size))
        return max(min(best, width), 1)

    def grid(self, c: Context) -> list[Axis]:
        return self.even_grid(c, [dims.product(self._row_shape), self._width], [1, self._positions])

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        row_span, span = workgroup.spans
        self.fill_padding(c, workgroup)
        with c.ix.loop(dims.product(self._row_shape), row_span) as row:
            self.emit_row(c, unflatten(row, tuple(self._row_shape)), span, None)

    def emit_row(self, c: Context, row: Index, span: Span | None, channels: Span | None) -> None:
        """By default, all of its positions and channels."""
        b, ix, positions, edges = c.b, c.ix, self._positions, self._edge_blocks()
        block = functools.partial(self._emit_block, c, row, channels)
        start, stop = span or (b.const(I64, 0), ix.value(self._width))
        with b.loop(start, stop, positions) as at:
            first = ix.name(at, self._width)
            if channels is not None:
                self._prefetch(c, (*row[:-1], row[-1] + 1), first, channels)
            inner = functools.partial(block, first, positions, tested=False)
            is_inner = ix.holds(self._inner_tests(first))
            if edges is None:
                b.branch(is_inner, inner, functools.partial(inner, tested=True))
                return
            if len(edges) * positions < dims.estimate(self._width):
                with b.when(is_inner):
                    inner()
            for edge in edges:
                with b.when(at.eq(edge)):
                    block(edge, min(positions, dims.estimate(self._width) - edge), tested=False)

    def _prefetch(self, c: Context, row: Index, first: Dim, channels: Span) -> None:
        """A few channels of each pixel are no stream that the hardware would follow."""
        if dims.estimate(self.root.tensor.size_bytes) > 2 * self.cpu.l2_bytes:
            channel = c.ix.name(channels[0], self._channels)
            for i in range(self._positions):
                prefetch_epilogue(c, self.kernel, self._op, (*row, first + i, channel))

    def _column(self, position: Dim, tap: int) -> Dim:
        op = self._op
        return position * op.strides[-1] + tap * op.dilations[-1] - op.low[-1]

    def _inner_tests(self, first: Dim) -> list[Dim]:
        """Hold if the block is whole, and touches no padding along the row."""
        last = first + self._positions - 1
        reach = self._op.source.shape[-2] - 1 - self._column(last, self._size - 1)
        return [self._column(first, 0), reach, self._width - 1 - last]

    def _edge_blocks(self) -> list[int] | None:
        """The first position of each block that is not an inner one, if they are known and few."""
        op = self._op
        if dims.symbols_of((self._width, op.source.shape[-2], op.low[-1])):
            return None
        starts = range(0, dims.estimate(self._width), self._positions)
        ends = sorted({*starts[: _MAX_EDGE_BLOCKS + 1], *starts[-_MAX_EDGE_BLOCKS - 1 :]})
        edges = [at for at in ends if min(map(dims.estimate, self._inner_tests(at))) < 0]
        return edges if len(edges) <= _MAX_EDGE_BLOCKS else None

    def fill_padding(self, c: Context, workgroup: Workgroup) -> None:
        """With channels that change nothing, for the taps that only a call can place."""
        if self._edge_blocks() is not None:
            return
        b, op = c.b, self._op
        neutral = c.scalars.to_storage(b.splat(c.window_start(op), self._count), op.source.dtype)
        with (
            b.when(~workgroup.continues[0]),
            b.loop(0, c.ix.value(self._channels), self._count) as i,
        ):
            b.store(neutral, b.offset(c.scratch(self._padding), i, self._element))

    def _emit_block(
        self,
        c: Context,
        leading: Index,
        channels: Span | None,
        first: Dim,
        count: int,
        tested: bool,
    ) -> None:
        b, ix, op, width = c.b, c.ix, self._op, self._op.source.shape[-2]
        image, *outer = leading
        # Each element of the source is used up before the next is loaded.
        steps = sorted(
            itertools.product(range(count), range(self._size)),
            key=lambda step: step[0] * op.strides[-1] + step[1] * op.dilations[-1],
        )

        def element(row: Index, column: Dim, channel: Dim, lanes: Lanes) -> Val:
            if not tested:
                return c.evaluate(op.source, (image, *row, column, channel), lanes)
            address = c.address_of(op.source, (image, *row, column, 0))
            inside = ix.holds([column, width - 1 - column])
            start = b.select(inside, address, c.scratch(self._padding))
            stored = ix.load(start, channel, self._element, lanes, fixed=False)
            return c.scalars.from_storage(stored, op.source.dtype)

        def compute(channel: Dim, lanes: Lanes) -> None:
            totals = [b.variable(b.splat(c.window_start(op), lanes.count)) for _ in range(count)]
            with ExitStack() as nest:
                spans = c.tap_spans(op, (*outer, first), lanes)[:-1]
                taps = tuple(nest.enter_context(ix.loop(*axis)) for axis in spans)
                row = op.window.source_index((*outer, 0), (*taps, 0))[:-1]
                load = functools.cache(lambda column: element(row, column, channel, lanes))
                for i, tap in steps:
                    column = self._column(first + i, tap)
                    if conditions.decide(conditions.both(column, width - 1 - column)) is not False:
                        place = (*taps, tap, channel)
                        totals[i].set(
                            c.window_step(op, totals[i].get(), load(column), place, lanes)
                        )
            # Those past the end land on the last position, which is then overwritten. With a branch
            # instead, LLVM would move each sum behind it, and spill all that they share.
            finished = [(i, total.get()) for i, total in reversed(list(enumerate(totals)))]
            together = count if is_long_epilogue(self.kernel) else 1
            for start in range(0, count, together):
                with b.scopes.interleaved():
                    for i, total in finished[start : start + together]:
                        position = dims.minimum(first + i, self._width - 1) if tested else first + i
                        index = (*leading, position, channel)
                        store_through_epilogue(c, self.kernel, op, index, lanes, total)

        ix.for_vectors(self._channels, self._count, compute, channels)
