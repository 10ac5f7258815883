"""Makes one wide product of those that share their left operand, as queries, keys and values do."""

import itertools
from collections import defaultdict
from typing import Final

import numpy as np

from eyas.compiler.graph import folding, ops
from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.ops.views import resolve_views
from eyas.compiler.graph.passes.narrow_products import through_view
from eyas.compiler.graph.passes.prepare_anchors import borders_softmax
from eyas.compiler.ir import dims, location
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Op, Value
from eyas.compiler.ir.indices import flatten, index_over
from eyas.compiler.ir.rewrite import remove_dead_ops
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array, DType

# Each part then starts at a whole vector, of any type.
_COLUMN_MULTIPLE: Final = 16
_LEAST_SCALE: Final = 2.0**-8


def merge_products(function: Function) -> None:
    """For targets on which a dispatch costs much. Expects constants to be folded.

    The scale of attention moves from the operands to the scores first, which rounds differently.
    """
    for op in list(function.walk()):
        if isinstance(op, ops.Contract) and borders_softmax(op, before=False):
            _scale_scores(op)
    remove_dead_ops(function)
    siblings: dict[object, list[ops.Contract]] = defaultdict(list)
    for op in function.walk():
        if isinstance(op, ops.Contract) and _has_plain_weights(op):
            siblings[op.block, op.lhs, op.rhs.dtype, op.result.dtype].append(op)
    for group in siblings.values():
        if len(group) > 1:
            _merge(group)
    remove_dead_ops(function)


def _scale_scores(op: ops.Contract) -> None:
    assert op.block is not None
    b = GraphBuilder(op.block, op, op.location)
    (lhs, left), (rhs, right) = (_unscaled(b, operand) for operand in op.operands)
    if left * right != 1:
        op.replace([b.mul(b.emit(ops.Contract, [lhs, rhs], op.result.tensor), left * right)])


def _unscaled(b: GraphBuilder, value: Value) -> tuple[Value, float]:
    op = value.producer
    if isinstance(op, ops.View):
        source, scale = _unscaled(b, op.source)
        return (value if source is op.source else through_view(b, op, source)), scale
    if isinstance(op, ops.ELEMENTWISE_CLASSES["mul"]) and value.dtype.is_float:
        factor = folding.splat_of(op.inputs[1])
        if factor is not None and _LEAST_SCALE <= factor <= 1:
            return op.inputs[0], factor
    return value, 1


def _has_plain_weights(op: ops.Contract) -> bool:
    if op.rhs.rank != 2 or op.attributes or not isinstance(op.rhs.producer, ops.Constant):
        return False
    return op.result.dtype.is_float and op.rhs.shape[-1] % _COLUMN_MULTIPLE == 0


def _merge(group: list[ops.Contract]) -> None:
    """Conversions and biases merge too. Any other epilogue would become a dispatch of its own."""
    parts = [op.result for op in group]
    # Each is the type to convert to, or the bias to add.
    epilogue: list[DType | Array] = []
    while step := _next_step(parts):
        epilogue.append(step[0])
        parts = step[1]
    if any(isinstance(user, ops.Pointwise) for part in parts for user in part.users):
        return
    first = group[0]
    assert first.block is not None
    b = GraphBuilder(first.block, first, location.fuse([op.location for op in group]))
    matrices = [w.value.array for op in group if isinstance(w := op.rhs.producer, ops.Constant)]
    weights = b.constant(np.concatenate(matrices, -1))
    shape = replaced(first.result.shape, -1, weights.shape[-1])
    whole = b.emit(ops.Contract, [first.lhs, weights], TensorType(shape, first.result.dtype))
    for x in epilogue:
        whole = b.convert(whole, x) if isinstance(x, DType) else b.add(whole, b.constant(x))
    widths = [_width(part) for part in parts]
    starts = itertools.accumulate(widths[:-1], initial=0)
    slices = [b.slice_axis(whole, whole.rank - 1, *x) for x in zip(starts, widths, strict=True)]
    for part, replacement in zip(parts, slices, strict=True):
        assert part.producer is not None
        part.producer.replace([replacement])


def _next_step(parts: list[Value]) -> tuple[DType | Array, list[Value]] | None:
    """What can be done to all parts at once, and what they then are."""
    users = [part.users[0] if part.user_count == 1 else None for part in parts]
    converted = [user.result for user in users if isinstance(user, ops.Convert)]
    if len(converted) == len(parts) and len({value.dtype for value in converted}) == 1:
        return converted[0].dtype, converted
    columns, sums = [], []
    for part, user in zip(parts, users, strict=True):
        bias = _bias(part, user)
        # Adding a positive zero would change a negative one.
        added = np.full((), -0.0, part.dtype.numpy) if bias is None else bias
        columns.append(np.broadcast_to(added, _width(part)))
        sums.append(part if user is None or bias is None else user.result)
    return None if sums == parts else (np.concatenate(columns), sums)


def _width(part: Value) -> int:
    return dims.estimate(part.shape[-1])


def _bias(part: Value, user: Op | None) -> Array | None:
    """What `user` adds to each column of `part`, if that is constant."""
    if not isinstance(user, ops.ELEMENTWISE_CLASSES["add"]):
        return None
    index = index_over(part.shape, "i")
    base, place = resolve_views(user.inputs[user.inputs[0] is part], index)
    if not isinstance(base.producer, ops.Constant):
        return None
    row = base.producer.value.array.reshape(-1)
    is_per_column = flatten(place, base.shape) == index[-1] and len(row) == part.shape[-1]
    return row if is_per_column or len(row) == 1 else None
