"""Gives an image of few channels whole vectors, for targets that load only aligned ones."""

from typing import Final

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.ir.builtin import Function

_LANES: Final = 4
_FEW_CHANNELS: Final = 16


def pad_channels(function: Function) -> None:
    """Only where the windows do not start at whole vectors already, as patches do."""
    for op in list(function.walk()):
        if not isinstance(op, ops.Convolve) or op.groups > 1 or op.is_depthwise or not op.strides:
            continue
        channels, width = op.source.shape[-1], op.window_sizes[-1]
        if not isinstance(channels, int) or not 1 < channels < _FEW_CHANNELS:
            continue
        runs = (channels * pixels for pixels in (width, op.strides[-1], op.source.shape[-2]))
        if (
            op.source.dtype.is_float
            and width != 1
            and any(run % _LANES != 0 for run in (*runs, channels * op.low[-1]))
        ):
            assert op.block is not None
            b, none = GraphBuilder(op.block, op, op.location), (0,) * op.source.rank
            source = b.pad(op.source, none, replaced(none, -1, -channels % _LANES))
            filter = b.pad(op.filter, none, replaced(none, -2, -channels % _LANES))
            op.replace([b.convolve_like(op, source, filter, op.window)])
