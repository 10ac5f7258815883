"""Leaves a channels-first tensor as it lies, where turning it would be most of the work."""

from __future__ import annotations

import itertools
from typing import Final

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir import dims
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Op, Value

# Lanes then run along a row, which must fill a few vectors.
_LEAST_WIDTH: Final = 16
# With more products for each result, turning the result costs little beside them.
_MOST_PRODUCTS: Final = 64
_MOST_TAPS: Final = 9


def keep_planes(function: Function) -> None:
    """For pools that no convolution comes before, and for a light convolution that is the only one.

    Runs before `choose_layouts`, which would make all around them channels last.
    """
    windows = [op for op in function.walk() if isinstance(op, ops.WindowOp)]
    after_convolution: set[Value] = set()
    for op in list(function.walk()):
        follows = not after_convolution.isdisjoint(op.operands)
        if follows or isinstance(op, ops.Convolve):
            after_convolution.update(op.results)
        if follows or not isinstance(op, ops.WindowOp) or (planes := _planes_under(op)) is None:
            continue
        assert op.block is not None
        b = GraphBuilder(op.block, op, op.location)
        if isinstance(op, ops.ReduceWindow):
            op.replace([b.move_axis(_pool(b, op, planes), 1, -1)])
        elif isinstance(op, ops.Convolve) and len(windows) == 1 and _is_light(op):
            op.replace([b.move_axis(_convolve(b, op, planes), 1, -1)])


def _planes_under(op: Op) -> Value | None:
    turn, rank = op.operands[0].producer, op.result.rank
    if not isinstance(turn, ops.Transpose) or turn.permutation != (0, *range(2, rank), 1):
        return None
    return turn.source if dims.estimate(op.result.shape[-2]) >= _LEAST_WIDTH else None


def _pool(b: GraphBuilder, op: ops.ReduceWindow, planes: Value) -> Value:
    batch, channels, *extents = planes.shape
    images = b.reshape(planes, (batch * channels, *extents, 1))
    pooled = b.reduce_window(op.combiner, images, op.window)
    return b.reshape(pooled, (batch, channels, *op.positions))


def _is_light(op: ops.Convolve) -> bool:
    is_plain = op.source.dtype is op.filter.dtype is op.result.dtype and op.groups == 1
    is_plain = is_plain and op.filter.tensor.is_static
    if not is_plain or dims.estimate(dims.product(op.window_sizes)) > _MOST_TAPS:
        return False
    return 0 < dims.estimate(op.element_cost) <= _MOST_PRODUCTS


def _convolve(b: GraphBuilder, op: ops.Convolve, planes: Value) -> Value:
    """For each row of the result, [features, taps x channels] by [taps x channels, positions]."""
    batch, channels, *_ = planes.shape
    padded = b.pad(planes, (0, 0, *op.low), (0, 0, *op.high))
    shifted = [
        b.slice(
            padded,
            (0, 0, *(t * step for t, step in zip(tap, op.dilations, strict=True))),
            (batch, channels, *op.positions),
            (1, 1, *op.strides),
        )
        for tap in itertools.product(*map(range, op.filter.tensor.static_shape[:-2]))
    ]
    patches = b.move_axis(b.concat(shifted, 1), 1, -2)
    weights = b.transpose(b.reshape(op.filter, (op.element_cost, op.filter.shape[-1])), (1, 0))
    rows = b.contract(b.broadcast_to(weights, (*patches.shape[:-2], *weights.shape)), patches)
    return b.move_axis(rows, -2, 1)
