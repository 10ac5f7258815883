"""Lets convolutions take fewer multiplications."""

from eyas.compiler.graph import ops
from eyas.compiler.ir.builtin import Function
from eyas.format.dtypes import DType


def use_winograd(function: Function) -> None:
    """Allow Winograd's method where a filter is a constant. Each back end decides if it pays.

    Expects constants to be folded. The relative error of such a layer is about 1e-6.
    """
    for op in function.walk():
        if (
            isinstance(op, ops.Convolve)
            and isinstance(op.filter.producer, ops.Constant)
            and op.source.dtype is op.filter.dtype is DType.F32
            and not op.is_depthwise
            and set(op.window_sizes) - {1}
        ):
            op.allows_winograd = True
