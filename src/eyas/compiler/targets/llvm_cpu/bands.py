"""A convolution and the window op after it, on one band of rows and a few channels at a time."""

from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.graph.ops.contractions import is_product
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import Index, flatten
from eyas.compiler.targets.kernel.epilogue import epilogue_of
from eyas.compiler.targets.kernel.indexing import Lanes, ceil_divide, floor_divide
from eyas.compiler.targets.kernel.values import F32, I64, Val
from eyas.compiler.targets.llvm_cpu.contraction import Contraction
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import Axis, Context, Schedule, Workgroup, balanced_tile
from eyas.compiler.targets.llvm_cpu.weights import is_packable
from eyas.compiler.targets.llvm_cpu.windows import Windows, suits_windows
from eyas.compiler.targets.llvm_cpu.winograd_plans import choose_plan
from eyas.format.dtypes import DType

# With a longer one, the product's time hides that of a trip through memory.
_MOST_DEPTH: Final = 384
# Neighbouring bands both compute the rows that they share. A band is this many times as tall.
_LEAST_BAND_TO_OVERLAP: Final = 6


def suits_bands(producer: KernelFunction, consumer: KernelFunction, cpu: CpuDescription) -> bool:
    anchors = [
        [op for op in k.body.ops(ops.GraphOp) if not _is_plain(op)] for k in (producer, consumer)
    ]
    if [len(found) for found in anchors] != [1, 1]:
        return False
    (product,), (window,) = anchors
    return (
        isinstance(product, ops.Convolve)
        and (product.groups, product.result.rank, product.result.dtype) == (1, 4, DType.F32)
        and is_packable(producer, product.filter)
        and 0 < dims.estimate(product.element_cost) <= _MOST_DEPTH
        and choose_plan(producer, product) is None
        and all(isinstance(op, ops.Pointwise) for op in epilogue_of(producer, product)[1:])
        and not is_product(window)
        and suits_windows(window, cpu)
        and window.operands[0].dtype is DType.F32
        and isinstance(window, ops.WindowOp)
        and not dims.symbols_of(window.window_sizes)
    )


def _is_plain(op: Op) -> bool:
    return isinstance(op, ops.Pointwise | ops.View | ops.Constant)


class Bands(Schedule):
    """Workgroups are [image, rows of the result, channels]."""

    def __init__(
        self, kernel: KernelFunction, cpu: CpuDescription, product: Op, window: ops.WindowOp
    ) -> None:
        super().__init__(kernel, cpu)
        self._op, (_, height, width, _) = window, window.source.shape
        self._reach = (dims.estimate(window.window_sizes[0]) - 1) * window.dilations[0] + 1
        least = self._reach + max(self._reach - window.strides[0], 0) * _LEAST_BAND_TO_OVERLAP
        self._width = Contraction(kernel, cpu, product).tile.columns
        fitting = cpu.l2_bytes // 4 // dims.maximum(width * self._width * F32.element_bytes, 1)
        self._most_rows = dims.minimum(dims.maximum(fitting, least), height)
        self._product = Contraction(kernel, cpu, product, max_rows=self._most_rows * width)
        self.scratch, self.layouts = self._product.scratch, self._product.layouts
        self._windows = Windows(kernel, cpu, window, self.scratch)
        self._band = self.scratch.take(self._most_rows * width * self._width * F32.element_bytes)

    @property
    def cost(self) -> Dim:
        return self._product.cost

    def grid(self, c: Context) -> list[Axis]:
        b, op = c.b, self._op
        images, rows, _, channels = map(c.ix.value, op.result.shape)
        most_rows = c.ix.value(self._most_rows)
        fitting = floor_divide(b.max(most_rows - self._reach, 0), b.const(I64, op.strides[0])) + 1
        fitting = b.select(most_rows >= c.ix.value(op.source.shape[1]), b.max(rows, 1), fitting)
        across = Axis(channels, b.const(I64, self._width))
        wanted = ceil_divide(c.threads, b.max(images * across.count, 1))
        bands = b.max(ceil_divide(rows, fitting), wanted)
        return [Axis(images, b.const(I64, 1)), Axis(rows, balanced_tile(rows, bands, 1)), across]

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        b, ix, op = c.b, c.ix, self._op
        (number, _), rows, channels = workgroup.spans
        images, height, width, all_channels = op.source.shape
        top, bottom = (row * op.strides[0] - ix.value(op.low[0]) for row in (rows[0], rows[1] - 1))
        top, bottom = (b.min(b.max(y, 0), ix.value(height)) for y in (top, bottom + self._reach))
        first, stop = ((number * ix.value(height) + y) * ix.value(width) for y in (top, bottom))
        origin = ix.name(first) * self._width + ix.name(channels[0], all_channels)

        def offset(index: Index) -> Dim:
            return flatten(index[:-1], op.source.shape[:-1]) * self._width + index[-1] - origin

        def read(index: Index, lanes: Lanes) -> Val:
            return ix.load(band, offset(index), F32, lanes.unmasked, fixed=False)

        band = c.buffers[op.source] = c.scratch(self._band)
        c.offsets[op.source] = offset
        zero = b.const(I64, 0)
        self._product.emit_tiles(
            c, Workgroup([(zero, zero + 1), (first, stop), channels], workgroup.continues)
        )
        c.sources[op.source] = read
        self._windows.fill_padding(c, workgroup)
        with ix.loop(op.positions[0], rows) as row:
            self._windows.emit_row(c, (ix.index(number, images), row), None, channels)
