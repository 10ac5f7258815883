"""The layouts of weights. Each depends only on the weights, so all their readers share one copy."""

from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.hal.layouts import PanelLayout
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.kernel.values import Val
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.tiles import choose_tile
from eyas.format.dtypes import DType

# The depth of a block, over all taps. A panel then fits the second cache several times.
_MAX_BLOCK_DEPTH: Final = 1024


def depth_block(taps: Dim, depth: Dim, multiple: int = 16) -> int:
    most = max(_MAX_BLOCK_DEPTH // dims.estimate(taps, typical_size=3), 32)
    if isinstance(depth, int):
        most = max(-(-depth // max(-(-depth // most), 1)), 1)
    return -(-most // multiple) * multiple


def panel_offset(layout: PanelLayout, batch: Val, k: Val, column: Val) -> Val:
    """In steps of one column, where the panel for a block of depth and its first column starts."""
    width = -(-layout.columns // layout.panel_columns) * layout.panel_columns
    depth = k.builder.min(layout.depth - k, layout.depth_block)
    return ((batch * layout.depth + k) * width + column * depth) * layout.taps


def is_packable(kernel: KernelFunction, value: Value) -> bool:
    return any(kernel.arguments[position] is value for position in kernel.weights)


def matrix_layouts(kernel: KernelFunction, cpu: CpuDescription) -> dict[Value, PanelLayout]:
    """Of quantised weights, and of tables that are also a product's weights."""

    def layout(matrix: Value, block: int | None = None) -> PanelLayout:
        depth, columns = matrix.tensor.static_shape
        width = choose_tile(cpu, DType.F32, DType.F32, columns).columns
        return PanelLayout(1, depth, 1, columns, block or depth, width)

    layouts = {v: layout(v) for op in kernel.body.ops(ops.Dequantize) for v in op.operands}
    for op in kernel.body.ops(ops.Gather):
        if op.shares_weights:
            layouts[op.source] = layout(op.source, depth_block(1, op.source.shape[0]))
    return {value: layout for value, layout in layouts.items() if is_packable(kernel, value)}
