"""Leaves a channels-first tensor as it lies, where turning it would be most of the work."""

from typing import Final

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.passes.simplify import simplify
from eyas.compiler.ir import dims
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Op, Value
from eyas.format.dtypes import DType

# Lanes then run along a row, which must fill a few vectors.
_LEAST_WIDTH: Final = 16
# With more products for each result, turning the result costs little beside them.
_MOST_PRODUCTS: Final = 256
# With so few channels or features in a group, lanes along the channels would be mostly empty.
_FEW: Final = 8
_MOST_CHANNELS: Final = 256
_MOST_REACH: Final = 32


def keep_planes(function: Function) -> None:
    """For convolutions if all are light, and for pools that no other convolution comes before.

    Runs before `choose_layouts`, which would make all around them channels last.
    """
    convolutions = [op for op in function.walk() if isinstance(op, ops.Convolve)]
    are_light = all(_is_light(op, is_alone=len(convolutions) == 1) for op in convolutions)
    after_convolution: set[Value] = set()
    has_changed = False
    for op in list(function.walk()):
        follows = not after_convolution.isdisjoint(op.operands)
        if follows or (isinstance(op, ops.Convolve) and not are_light):
            after_convolution.update(op.results)
        elif isinstance(op, ops.WindowOp) and (planes := _planes_under(op)) is not None:
            assert op.block is not None
            b = GraphBuilder(op.block, op, op.location)
            if isinstance(op, ops.ReduceWindow):
                op.replace([b.move_axis(_pool(b, op, planes), 1, -1)])
            elif isinstance(op, ops.Convolve):
                op.replace([b.move_axis(_convolve(b, op, planes), 1, -1)])
            has_changed = True
    if has_changed:
        simplify(function)  # Each new transpose undoes the model's own.


def _planes_under(op: Op) -> Value | None:
    turn, rank = op.operands[0].producer, op.result.rank
    if not isinstance(turn, ops.Transpose) or turn.permutation != (0, *range(2, rank), 1):
        return None
    return turn.source if _has_long_rows(op) else None


def _has_long_rows(op: Op) -> bool:
    return op.result.rank > 2 and dims.estimate(op.result.shape[-2]) >= _LEAST_WIDTH


def _pool(b: GraphBuilder, op: ops.ReduceWindow, planes: Value) -> Value:
    batch, channels, *extents = planes.shape
    images = b.reshape(planes, (batch * channels, *extents, 1))
    pooled = b.reduce_window(op.combiner, images, op.window)
    return b.reshape(pooled, (batch, channels, *op.positions))


def _is_light(op: ops.Convolve, *, is_alone: bool) -> bool:
    """Among several, two transposes serve them all, so only narrow groups count."""
    is_plain = op.source.dtype is op.filter.dtype is DType.F32 and op.filter.tensor.is_static
    if not is_plain or op.source.rank > 4 or 0 in op.filter.shape:
        return False
    follows_another = isinstance(op.source.producer, ops.Convolve) and _has_long_rows(op)
    if not follows_another and _planes_under(op) is None:
        return False
    *sizes, channels, features = op.filter.tensor.static_shape
    reaches = (size * step for size, step in zip(sizes, op.dilations, strict=True))
    if max(op.strides) > 2 or max(reaches) > _MOST_REACH or channels > _MOST_CHANNELS:
        return False
    is_narrow = min(channels, features // op.groups) < _FEW
    # Winograd's method gains more than this, where it has whole channels to work with.
    is_short = dims.estimate(op.element_cost) <= _MOST_PRODUCTS // (
        1 if op.groups > 1 or set(sizes) == {1} else 4
    )
    return is_narrow or (is_alone and is_short)


def _convolve(b: GraphBuilder, op: ops.Convolve, planes: Value) -> Value:
    rank = op.filter.rank
    filter = b.transpose(op.filter, (rank - 1, rank - 2, *range(rank - 2)))
    ones, zeros = (1,) * (4 - rank), (0,) * (4 - rank)
    result = b.emit(
        ops.ConvolvePlanes,
        [b.reshape(x, (*x.shape[:2], *ones, *x.shape[2:])) for x in (planes, filter)],
        groups=op.groups,
        strides=ones + op.strides,
        dilations=ones + op.dilations,
        low=zeros + op.low,
        high=zeros + op.high,
    )
    return b.reshape(result, (planes.shape[0], filter.shape[0], *op.positions))
