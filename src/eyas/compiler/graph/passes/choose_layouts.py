"""Keeps tensors in the layout that their producer gave them, for as long as possible."""

from collections.abc import Sequence

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.passes.channel_groups import ChannelGroups
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Op, Value
from eyas.compiler.ir.types import TensorType


def choose_layouts(function: Function) -> None:
    """Move transposes towards the outputs, past the ops that can work in any layout.

    Convolutions are channels last, so a channels-first model has a transpose on each side of each.
    Afterwards those meet in pairs, which `simplify` cancels. This is one sweep rather than a rule,
    because where two layouts meet, a rule would go back and forth between them.
    """
    channels_last: set[Value] = set()
    groups = ChannelGroups(channels_last)
    for op in list(function.walk()):
        if isinstance(op, ops.Convolve | ops.ReduceWindow):
            channels_last.add(op.result)
        if not isinstance(op, ops.GraphOp) or op.block is None:
            continue
        if (tokens := _tokens_under_image(op)) is not None:
            channels_last.add(tokens)
        b = GraphBuilder(op.block, op, op.location)
        if (ungrouped := groups.replacement(b, op)) is not None:
            op.replace([ungrouped])
            continue
        transpose = _transpose_to_sink(op, channels_last)
        if transpose is None:
            continue
        rebuilt = _in_source_layout(b, op, transpose.permutation)
        if rebuilt is not None:
            result, permutation = rebuilt
            if transpose.source in channels_last:
                channels_last.add(result)
            op.replace([b.transpose(result, permutation)])


def _tokens_under_image(op: Op) -> Value | None:
    """The [batch, tokens, channels] that `op` makes into [batch, channels, height, width]."""
    if not isinstance(op, ops.Reshape) or not isinstance(turn := op.source.producer, ops.Transpose):
        return None
    keeps_channels = op.result.rank > 3 and op.result.shape[:2] == op.source.shape[:2]
    return turn.source if turn.permutation == (0, 2, 1) and keeps_channels else None


def _transpose_to_sink(op: Op, channels_last: set[Value]) -> ops.Transpose | None:
    producers = [operand.producer for operand in op.operands]
    transposes = [inner for inner in producers if isinstance(inner, ops.Transpose)]
    for transpose in transposes:
        if transpose.source in channels_last:
            return transpose
    # Other layouts are not known to be better, so they only pass where no new transpose appears.
    others_are_free = all(isinstance(p, ops.Transpose | ops.Broadcast) for p in producers)
    if isinstance(op, ops.Pointwise) and others_are_free:
        return transposes[0] if len({t.permutation for t in transposes}) == 1 else None
    return None


def _inverse(permutation: Sequence[int]) -> list[int]:
    return sorted(range(len(permutation)), key=permutation.__getitem__)


def _in_source_layout(
    b: GraphBuilder, op: ops.GraphOp, permutation: tuple[int, ...]
) -> tuple[Value, Sequence[int]] | None:
    """`op` on untransposed operands, and the permutation that turns that into its result."""
    inverse = _inverse(permutation)

    def undo(value: Value) -> Value:
        inner = value.producer
        if isinstance(inner, ops.Transpose) and inner.permutation == permutation:
            return inner.source
        return b.transpose(value, inverse)

    def reorder[T](per_axis: Sequence[T]) -> tuple[T, ...]:
        return tuple(per_axis[axis] for axis in inverse)

    if isinstance(op, ops.Reduce):
        kept = [axis for i, axis in enumerate(permutation) if i not in op.axes]
        total = b.reduce(op.combiner, undo(op.source), (permutation[axis] for axis in op.axes))
        return total, [sorted(kept).index(axis) for axis in kept]
    if isinstance(op, ops.Transpose):
        return undo(op.source), [permutation[axis] for axis in op.permutation]
    if isinstance(op, ops.Reshape):
        return _reshaped(b, undo(op.source), permutation, op)
    if op.result.rank != len(permutation):
        return None
    if isinstance(op, ops.Pointwise):
        result_type = TensorType(reorder(op.result.shape), op.result.dtype)
        result = b.emit(type(op), [*map(undo, op.operands)], result_type, **op.attributes)
    elif isinstance(op, ops.Concat):
        result = b.concat([*map(undo, op.pieces)], permutation[op.axis])
    elif isinstance(op, ops.Pad):
        result = b.pad(undo(op.source), reorder(op.low), reorder(op.high), op.fill)
    elif isinstance(op, ops.Slice):
        starts, shape, strides = map(reorder, (op.starts, op.result.shape, op.strides))
        result = b.slice(undo(op.source), starts, shape, strides)
    elif isinstance(op, ops.Broadcast):
        result = b.broadcast_to(undo(op.source), reorder(op.result.shape))
    elif isinstance(op, ops.Gather) and op.source.rank == len(permutation):
        result = b.gather(undo(op.source), reorder([*map(undo, op.coordinates)]))
    else:
        return None
    return result, permutation


def _reshaped(
    b: GraphBuilder, source: Value, permutation: tuple[int, ...], op: ops.Reshape
) -> tuple[Value, Sequence[int]] | None:
    """If it leaves the batch and the channels alone, those may as well be first and last."""
    rank, shape = op.result.rank, op.result.shape
    if permutation != (0, source.rank - 1, *range(1, source.rank - 1)) or rank < 3:
        return None
    if shape[:2] != op.source.shape[:2]:
        return None
    return b.reshape(source, (shape[0], *shape[2:], shape[1])), (0, rank - 1, *range(1, rank - 1))
