"""Makes one wide product of those that share their left operand, as queries, keys and values do."""

from collections import defaultdict
from typing import Final

import numpy as np

from eyas.compiler.graph import folding, ops
from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.ops.views import resolve_views
from eyas.compiler.graph.passes.narrow_products import through_view
from eyas.compiler.graph.passes.prepare_anchors import borders_softmax
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Op, Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import flatten, index_over
from eyas.compiler.ir.rewrite import remove_dead_ops
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array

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
    first = group[0]
    assert first.block is not None
    b, parts = GraphBuilder(first.block, first, first.location), [op.result for op in group]
    weights = b.constant(np.concatenate([_constant(op.rhs) for op in group], -1))
    shape = replaced(first.result.shape, -1, weights.shape[-1])
    whole = b.emit(ops.Contract, [first.lhs, weights], TensorType(shape, first.result.dtype))
    while True:
        users = [part.users[0] if part.user_count == 1 else None for part in parts]
        biases = [_bias(part, user) for part, user in zip(parts, users, strict=True)]
        converted = [user.result for user in users if isinstance(user, ops.Convert)]
        if len(converted) == len(parts) and len({value.dtype for value in converted}) == 1:
            whole, parts = b.convert(whole, converted[0].dtype), converted
        elif any(bias is not None for bias in biases):
            columns = []
            for i, (user, bias) in enumerate(zip(users, biases, strict=True)):
                nothing = np.full((), -0.0, whole.dtype.numpy)
                width = parts[i].tensor.shape[-1]
                assert isinstance(width, int)
                columns.append(np.broadcast_to(nothing if bias is None else bias, width))
                parts[i] = parts[i] if user is None or bias is None else user.result
            whole = b.add(whole, b.constant(np.concatenate(columns)))
        else:
            break
    if any(isinstance(user, ops.Pointwise) for part in parts for user in part.users):
        return
    start: Dim = 0
    for part in parts:
        assert part.producer is not None
        part.producer.replace([b.slice_axis(whole, whole.rank - 1, start, part.shape[-1])])
        start += part.shape[-1]


def _constant(value: Value) -> Array:
    array = folding.constant_of(value)
    assert array is not None
    return array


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
