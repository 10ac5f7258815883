"""Gives 16-bit operands to products as they are, for targets that have instructions for that."""

from collections.abc import Collection

import numpy as np

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.ops.contractions import is_product
from eyas.compiler.graph.passes.narrow_products import through_view
from eyas.compiler.graph.passes.prepare_anchors import borders_softmax
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.rewrite import merge_common_ops, remove_dead_ops
from eyas.format.dtypes import DType


def multiply_halves(function: Function, halves: Collection[DType]) -> None:
    """Expects the products in f32 that `narrow_products` leaves. The sums stay f32.

    The products are the same, except in attention whose values and result have 16 bits. There the
    weights of the softmax are rounded to that type too.
    """
    for op in list(function.walk()):
        if isinstance(op, ops.GraphOp) and is_product(op) and op.operands[0].dtype is DType.F32:
            assert op.block is not None
            b = GraphBuilder(op.block, op, op.location)
            for half in halves:
                if operands := _narrow_operands(b, op, half):
                    op.replace([b.emit(type(op), operands, op.result.tensor, **op.attributes)])
                    break
    merge_common_ops(function)
    remove_dead_ops(function)


def _narrow_operands(b: GraphBuilder, op: ops.GraphOp, half: DType) -> list[Value] | None:
    lhs, rhs = op.operands
    left, right = _before_widening(b, lhs, half), _before_widening(b, rhs, half)
    if left is None and right is not None and right.dtype is not rhs.dtype:
        is_attention = isinstance(op, ops.Contract) and borders_softmax(op, after=False)
        left = b.convert(lhs, half) if is_attention and _is_only_rounded(op.result, half) else None
    if left is not None and right is None and rhs.dtype is DType.F32:
        right = _exact_constant(b, rhs, half)
    return None if left is None or right is None else [left, right]


def _before_widening(b: GraphBuilder, value: Value, half: DType) -> Value | None:
    op = value.producer
    if value.dtype is half:
        return value
    if isinstance(op, ops.Convert):
        return op.source if op.source.dtype is half else None
    if isinstance(op, ops.View):
        source = _before_widening(b, op.source, half)
        return source and through_view(b, op, source)
    return None


def _exact_constant(b: GraphBuilder, value: Value, half: DType) -> Value | None:
    """Small weights have been widened already."""
    if not isinstance(value.producer, ops.Constant):
        return None
    array = value.producer.value.array
    with np.errstate(over="ignore"):
        narrow = array.astype(half.numpy)
    return b.constant(narrow) if np.array_equal(narrow.astype(array.dtype), array) else None


def _is_only_rounded(value: Value, half: DType) -> bool:
    return all(
        _is_only_rounded(user.result, half)
        if isinstance(user, ops.View)
        else isinstance(user, ops.Convert) and user.result.dtype is half
        for user in value.users
    )
