"""Restates contractions and reductions in the forms that kernels are fast for."""

import dataclasses
from typing import Final

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.folding import splat_of
from eyas.compiler.graph.ops.contractions import interleave_of, is_product
from eyas.compiler.graph.ops.quantized import is_weights
from eyas.compiler.graph.ops.views import resolve_views
from eyas.compiler.graph.scalar_ops import identity
from eyas.compiler.ir import dims
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.indices import index_over
from eyas.compiler.ir.rewrite import RuleSet
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import DType

# With fewer channels than this, the loop over them is too short to pay for its set-up.
_FEW_CHANNELS: Final = 16
_FEW_FEATURES: Final = 8
# A reduction to few results is split into parts of this many elements, for threads to share.
_PART_ELEMENTS: Final = 1 << 13
_FEW_RESULTS: Final = 4
_PART_DEPTH: Final = 256
_FEW_PRODUCTS: Final = 1 << 12
_MOST_SHARED: Final = 128
_SOFTMAX_DISTANCE: Final = 10
_GREATEST_SCALE: Final = 1 << 16

_rules: Final = RuleSet(GraphBuilder)


def prepare_anchors(function: Function) -> None:
    """Runs last in the graph layer, because `simplify` would undo some of it."""
    _rules.apply(function)


@_rules.on(ops.Contract)
def share_repeated_batches(b: GraphBuilder, op: ops.Contract) -> Value | None:
    """Batches with one rhs, as the query heads of one key head have, are rows of one product."""
    axis = len(op.batch_shape) - 1
    size = op.rhs.shape[axis]
    if axis < 0 or not isinstance(size, int) or not isinstance(op.rhs.producer, ops.View):
        return None

    def repeats(count: int) -> bool:
        outer, inner = index_over((size // count, count), "batch")
        index = replaced(index_over(op.rhs.shape, "i"), axis, outer * count + inner)
        return dims.symbols_of(resolve_views(op.rhs, index)[1]).isdisjoint(dims.symbols_of(inner))

    counts = (n for n in range(min(size, _MOST_SHARED), 1, -1) if size % n == 0)
    if (count := next(filter(repeats, counts), None)) is None:
        return None
    lhs = b.reshape(op.lhs, (*op.batch_shape[:-1], size // count, count, *op.lhs.shape[axis + 1 :]))
    rhs = b.slice_axis(op.rhs, axis, 0, size // count, count)
    product = b.emit(ops.Contract, [lhs, rhs], TensorType((), op.result.dtype))
    return b.reshape(product, op.result.shape)


@_rules.on(ops.Contract)
def reduce_instead_of_packing(b: GraphBuilder, op: ops.Contract) -> Value | None:
    """With one column, or one row and a variable rhs, no element of a tile is used twice."""
    one_row = dims.product(op.row_shape) == 1 and not is_weights(op.rhs)
    if op.rhs.shape[-1] != 1 and (not one_row or borders_softmax(op)):
        return None
    row_axes = range(len(op.batch_shape), op.lhs.rank - 1)
    lhs, rhs = (b.convert(operand, op.result.dtype) for operand in op.operands)
    products = b.mul(b.insert_unit_dims(lhs, [lhs.rank]), b.insert_unit_dims(rhs, row_axes))
    return b.reduce("add", products, [op.lhs.rank - 1])


def borders_softmax(op: ops.Contract, *, before: bool = True, after: bool = True) -> bool:
    """Whether a softmax is near on those sides. Then the op is a part of attention."""
    weights = ops.ELEMENTWISE_CLASSES["exp_nonpositive"]
    earlier, later = [op.lhs.producer] * before, [*op.result.users] * after
    for _ in range(_SOFTMAX_DISTANCE):
        if any(isinstance(near, weights) for near in (*earlier, *later)):
            return True
        passed = ops.Pointwise | ops.Reshape
        earlier = [v.producer for x in earlier if isinstance(x, passed) for v in x.operands]
        later = [user for x in later if isinstance(x, passed) for user in x.result.users]
        earlier, later = [*dict.fromkeys(earlier)], [*dict.fromkeys(later)]
    return False


@_rules.on(ops.ELEMENTWISE_CLASSES["div"])
def scale_scores_by_reciprocal(b: GraphBuilder, op: ops.Elementwise) -> Value | None:
    """A division takes as long as the exponential after it. This may round otherwise."""
    scores, divisor = op.inputs[0].producer, splat_of(op.inputs[1])
    if not isinstance(scores, ops.Contract) or op.result.dtype is not DType.F32:
        return None
    if divisor is None or not 1 <= divisor <= _GREATEST_SCALE:
        return None
    return b.mul(scores.result, 1 / divisor) if borders_softmax(scores, before=False) else None


@_rules.on(ops.Contract)
def split_long_depths(b: GraphBuilder, op: ops.Contract) -> Value | None:
    """With few results, threads can share only the depth. Its parts become batches."""
    depth = op.lhs.shape[-1]
    if (
        op.batch_shape
        or is_weights(op.rhs)
        or not isinstance(depth, int)
        or depth < 4 * _PART_DEPTH
    ):
        return None
    if (
        dims.bounds(op.result.tensor.count)[1] > _FEW_PRODUCTS
        or op.lhs.dtype is not op.result.dtype
    ):
        return None
    parts, last = depth // _PART_DEPTH, op.lhs.rank - 1
    whole = parts * _PART_DEPTH

    def piece(start: int, count: int) -> tuple[Value, Value]:
        return b.slice_axis(op.lhs, last, start, count), b.slice_axis(op.rhs, 0, start, count)

    lhs, rhs = piece(0, whole)
    lhs = b.move_axis(b.reshape(lhs, (*op.row_shape, parts, _PART_DEPTH)), last, 0)
    rhs = b.convert(b.reshape(rhs, (parts, _PART_DEPTH, rhs.shape[1])), lhs.dtype)
    total = b.reduce("add", b.contract(lhs, rhs), [0])
    if whole == depth:
        return total
    return b.add(total, b.emit(ops.Contract, piece(whole, depth - whole), op.result.tensor))


@_rules.on(ops.GraphOp)
def pad_depth_to_whole_steps(b: GraphBuilder, op: ops.GraphOp) -> Value | None:
    """Kernels multiply narrow integers several at a time."""
    if not is_product(op) or (step := interleave_of(op.operands[0].dtype)) == 1:
        return None
    lhs, rhs = op.operands
    depth, groups = rhs.shape[-2], op.groups if isinstance(op, ops.Convolve) else 1
    if (extra := dims.round_up(depth, step) - depth) == 0:
        return None
    grouped = b.reshape(lhs, (*lhs.shape[:-1], groups, depth))
    grouped = b.pad(grouped, (0,) * grouped.rank, replaced((0,) * grouped.rank, -1, extra))
    lhs = b.reshape(grouped, (*lhs.shape[:-1], groups * (depth + extra)))
    rhs = b.pad(rhs, (0,) * rhs.rank, replaced((0,) * rhs.rank, -2, extra))
    rhs = b.reshape(rhs, replaced(rhs.shape, -2, depth + extra))
    return b.emit(type(op), [lhs, rhs], op.result.tensor, **op.attributes)


@_rules.on(ops.Convolve)
def spread_small_groups(b: GraphBuilder, op: ops.Convolve) -> Value | None:
    """Groups too narrow for a vector become a depthwise convolution with one more axis.

    Along that axis lie a group's channels, each repeated for every feature that reads it.
    """
    *sizes, channels, features = op.filter.shape
    width = features // op.groups
    if (
        op.groups == 1
        or op.is_depthwise
        or dims.bounds(dims.maximum(width, channels))[1] >= _FEW_FEATURES
    ):
        return None
    if 0 in (channels, features):
        return None
    *leading, _ = op.source.shape
    x, filter = (b.convert(operand, op.result.dtype) for operand in op.operands)
    x = b.move_axis(b.reshape(x, (*leading, op.groups, 1, channels)), -1, 1)
    x = b.reshape(b.broadcast_to(x, replaced(x.shape, -1, width)), (*x.shape[:-2], features))
    filter = b.reshape(b.move_axis(filter, -2, 0), (channels, *sizes, 1, features))
    window = ops.Window(
        (channels, *sizes), (1, *op.strides), (1, *op.dilations), (0, *op.low), (0, *op.high)
    )
    return b.reshape(b.convolve(x, filter, window, dims.estimate(features)), op.result.shape)


@_rules.on(ops.Convolve)
def pad_rows_of_few_channels(b: GraphBuilder, op: ops.Convolve) -> Value | None:
    """Once a row needs no padding, all its taps are one run in memory."""
    channels = op.source.shape[-1]
    if op.groups > 1 or dims.bounds(channels)[1] >= _FEW_CHANNELS or op.source.rank < 3:
        return None
    if (op.low[-1], op.high[-1]) == (0, 0) or op.dilations[-1] != 1:
        return None
    outer = (0,) * (op.source.rank - 2)
    padded = b.pad(op.source, (*outer, op.low[-1], 0), (*outer, op.high[-1], 0))
    window = dataclasses.replace(op.window, low=(*op.low[:-1], 0), high=(*op.high[:-1], 0))
    return b.convolve_like(op, padded, op.filter, window)


@_rules.on(ops.Sort)
def reduce_to_find_the_first(b: GraphBuilder, op: ops.Sort) -> Value | None:
    """The greatest key, then its first position: two passes over a row, both on vectors."""
    keys, axis = op.keys, op.keys.rank - 1
    if op.count != 1 or not op.descending:
        return None
    is_first = b.apply("eq", keys, b.reduce("max", keys, [axis], keep=True))
    is_first = b.apply("or", is_first, b.apply("ne", keys, keys))
    index_type = DType.I32 if dims.bounds(keys.shape[-1])[1] < 1 << 31 else DType.I64
    positions = b.convert(b.iota(keys.shape, axis), index_type)
    candidates = b.select(is_first, positions, index_type.integer_range[1])
    return b.convert(b.reduce("min", candidates, [axis], keep=True), DType.I64)


@_rules.on(ops.Reduce)
def reduce_rows_of_pixels_first(b: GraphBuilder, op: ops.Reduce) -> Value | None:
    """Each vector of channels would otherwise make a pass of its own through the whole image."""
    source, axes = op.source, [axis for axis in op.axes if op.source.shape[axis] != 1]
    if len(axes) < 2 or source.rank - 1 in op.axes or source.shape[-1] == 1:
        return None
    if dims.estimate(dims.product(source.shape[axes[0] :])) <= 4 * _PART_ELEMENTS:
        return None
    if source.dtype is not source.dtype.computed_as:
        return None  # The partial sums would be rounded.
    rows = b.reduce(op.combiner, source, axes[1:], keep=True)
    return b.reduce(op.combiner, rows, op.axes)


@_rules.on(ops.Reduce)
def split_long_reductions(b: GraphBuilder, op: ops.Reduce) -> Value | None:
    """Two levels let threads share the work, and keep a long float sum accurate."""
    kept, count = op.result.shape, dims.product(op.source.shape[axis] for axis in op.axes)
    if not op.result.tensor.is_static or dims.estimate(dims.product(kept)) > _FEW_RESULTS:
        return None
    if op.axes != tuple(range(len(kept), op.source.rank)) or op.attributes.get("is_split"):
        return None
    if dims.estimate(count, typical_size=512) <= 4 * _PART_ELEMENTS:
        return None
    # Evenly sized parts, so that a short tensor is not padded to a long one.
    parts = dims.maximum(dims.ceildiv(count, _PART_ELEMENTS), 1)
    length = dims.round_up(dims.ceildiv(count, parts), 64)
    flat = b.reshape(op.source, (*kept, count))
    fill, none = identity(op.combiner, flat.dtype), (0,) * len(kept)
    padded = b.pad(flat, (*none, 0), (*none, parts * length - count), fill)
    total = b.reshape(padded, (*kept, parts, length))
    for axis in (len(kept) + 1, len(kept)):
        total = b.emit(ops.Reduce, [total], combiner=op.combiner, axes=(axis,), is_split=True)
    return total
