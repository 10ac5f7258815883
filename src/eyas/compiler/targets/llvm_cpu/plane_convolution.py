"""Convolution of channels-first images, with positions along the lanes."""

from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import unflatten
from eyas.compiler.targets.kernel.epilogue import store_through_epilogue
from eyas.compiler.targets.kernel.indexing import SCALAR, Lanes, ceil_divide
from eyas.compiler.targets.kernel.values import F32, I64, Val
from eyas.compiler.targets.llvm_cpu.description import INTERLEAVE, CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import (
    Axis,
    Context,
    Schedule,
    Span,
    Workgroup,
    balanced_tile,
)

_MOST_FEATURES: Final = 6
_MOST_POSITIONS: Final = 256
_MOST_ROWS: Final = 32


class PlaneConvolution(Schedule):
    """Workgroups are [image and group, rows, positions]. Each copies its source, with the padding.

    A tile is a few features by a few vectors of one row.
    """

    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, op: ops.ConvolvePlanes) -> None:
        super().__init__(kernel, cpu)
        self._op = op
        features, self._channels, *self._sizes = op.filter.tensor.static_shape
        self._features = features // op.groups
        self._together = -(-self._features // max(-(-self._features // _MOST_FEATURES), 1))
        self._widest = cpu.lanes * (INTERLEAVE if self._together <= 3 else 2)
        longest = min(dims.bounds(op.positions[1])[1], _MOST_POSITIONS)
        self._line = self._reach(1, longest + cpu.lanes) // cpu.lanes * cpu.lanes + 2 * cpu.lanes
        fitting = cpu.l2_bytes // 4 // (max(self._channels, 1) * self._line * F32.element_bytes)
        self._most_rows = min(
            max((fitting - self._reach(0, 1)) // op.strides[0] + 1, 2), _MOST_ROWS
        )
        self._plane = self._reach(0, self._most_rows) * self._line + 2 * cpu.lanes
        self._copy = self.scratch.take(self._channels * self._plane * F32.element_bytes)

    def _reach[Count: (int, Val)](self, axis: int, count: Count) -> Count:
        """How much of the source so many positions read."""
        op = self._op
        return (count - 1) * op.strides[axis] + (self._sizes[axis] - 1) * op.dilations[axis] + 1

    @property
    def cost(self) -> Dim:
        return super().cost - self._op.cost // 2

    def grid(self, c: Context) -> list[Axis]:
        b, op = c.b, self._op
        planes, rows, width = map(c.ix.value, (op.source.shape[0] * op.groups, *op.positions))
        parts = b.max(ceil_divide(width, _MOST_POSITIONS), 1)
        along = Axis(width, balanced_tile(width, parts, self._widest))
        wanted = ceil_divide(c.threads * 2, b.max(planes * along.count, 1))
        bands = b.max(ceil_divide(rows, self._most_rows), wanted)
        return [Axis(planes, b.const(I64, 1)), Axis(rows, balanced_tile(rows, bands, 1)), along]

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        b, ix, op = c.b, c.ix, self._op
        (number, _), rows, positions = workgroup.spans
        images = op.source.shape[0]
        image, group = unflatten(ix.index(number, images * op.groups), (images, op.groups))
        self._copy_source(c, image, group, rows, positions)
        top, left = ix.name(rows[0]), ix.name(positions[0])

        def compute(position: Dim, lanes: Lanes) -> None:
            totals = [b.variable(b.const(F32.vector(lanes.count), 0)) for _ in features]
            with ix.loops((self._channels, self._sizes[0])) as (channel, i):
                line = (row - top) * op.strides[0] + i * op.dilations[0]
                start = (
                    channel * self._plane + line * self._line + (position - left) * op.strides[1]
                )
                for j in range(self._sizes[1]):
                    at = start + j * op.dilations[1]
                    element = ix.load(c.scratch(self._copy), at, F32, lanes.unmasked, fixed=False)
                    for feature, total in zip(features, totals, strict=True):
                        weight = c.evaluate(op.filter, (feature, channel, i, j), SCALAR)
                        total.set(b.fma(element, weight, total.get()))
            for feature, total in zip(features, totals, strict=True):
                index = image, feature, row, position
                store_through_epilogue(c, self.kernel, op, index, lanes, total.get())

        with b.loop(0, self._features, self._together) as at:
            # The last tile overlaps the one before it.
            first = ix.index(
                b.min(at, self._features - self._together), self._features - self._together + 1
            )
            features = [group * self._features + first + i for i in range(self._together)]
            with ix.loop(op.positions[0], rows) as row:
                ix.for_vectors(op.positions[1], self.cpu.lanes, compute, positions, self._widest)

    def _copy_source(self, c: Context, image: Dim, group: Dim, rows: Span, positions: Span) -> None:
        b, ix, op, count = c.b, c.ix, self._op, self.cpu.lanes
        top, left = (
            span[0] * op.strides[i] - ix.value(op.low[i])
            for i, span in enumerate((rows, positions))
        )
        # Lanes past the last position read zeros too, rather than denormals.
        length = self._reach(1, positions[1] - positions[0] + count)
        start = b.min(b.max(-left, 0), length)
        stop = b.max(b.min(ix.value(op.extents[1]) - left, length), start)
        column, inside = ix.name(left + start), ix.name(stop - start)

        def clear(first: Val, stop: Val) -> None:
            with b.loop(first, stop, count) as i:
                b.store(b.const(F32.vector(count), 0), b.offset(line, i, F32))

        def copy(i: Dim, lanes: Lanes) -> None:
            pixel = c.address_of(op.source, (image, group * self._channels + channel, y, column))
            element = ix.load(pixel, i, F32, lanes, fixed=True)
            ix.store(element, b.offset(line, start, F32), i, lanes.unmasked)

        def copy_row() -> None:
            clear(b.const(I64, 0), start)
            clear(stop, length)
            ix.for_vectors(inside, count, copy)

        with ix.loop(self._channels) as channel, b.loop(0, self._reach(0, rows[1] - rows[0])) as i:
            y = ix.name(top + i)
            plane = ix.address(c.scratch(self._copy), channel * self._plane, F32)
            line = b.offset(plane, i * self._line, F32)
            is_inside = ix.holds([y, op.extents[0] - 1 - y])
            b.branch(is_inside, copy_row, lambda: clear(b.const(I64, 0), length))
