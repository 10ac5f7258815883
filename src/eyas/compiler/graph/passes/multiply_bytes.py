"""Lets integer products take four bytes in a step, by moving the zero point behind the sum."""

import numpy as np

from eyas.compiler.graph import folding, ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.ops.contractions import SMALL_WEIGHT, is_product
from eyas.compiler.graph.passes.narrow_products import single_factor, through_view
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.rewrite import remove_dead_ops
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import DType


def multiply_bytes(function: Function, dot_lhs: DType | None) -> None:
    """Expects the products of i16 and constant i8 that `narrow_products` leaves.

    `dot_lhs` is the type of byte that the targets multiply exactly with any weight. Without one,
    only weights of 7 bits qualify, which quantisers often keep to.
    """
    for op in list(function.walk()):
        if isinstance(op, ops.GraphOp) and is_product(op) and op.operands[0].dtype is DType.I16:
            assert op.block is not None
            if product := _product_of_bytes(GraphBuilder(op.block, op, op.location), op, dot_lhs):
                op.replace([product])
    remove_dead_ops(function)


def _product_of_bytes(b: GraphBuilder, op: ops.GraphOp, dot_lhs: DType | None) -> Value | None:
    lhs, weights = op.operands
    array = folding.constant_of(weights) if weights.dtype is DType.I8 else None
    if array is None or not array.size or (isinstance(op, ops.Contract) and array.ndim > 2):
        return None
    attributes, byte = dict(op.attributes), dot_lhs or DType.U8
    if dot_lhs is None:
        if array.min() < -SMALL_WEIGHT or array.max() > SMALL_WEIGHT:
            return None
        attributes["small_weights"] = True
    if (parts := _less_zero_point(b, lhs, byte)) is None:
        return None
    x, zero_point = parts
    if isinstance(op, ops.Convolve) and {*op.low, *op.high} - {0}:
        # The padding is the zero point, so that must be known to be a byte.
        least, most = byte.integer_range
        if folding.splat_of(zero_point) not in range(least, most + 1):
            return None
        x = b.pad(x, (0, *op.low, 0), (0, *op.high, 0), b.convert(zero_point, byte))
        attributes |= dict.fromkeys(("low", "high"), (0,) * len(op.low))
    total = b.emit(type(op), [x, weights], TensorType((), DType.I32), **attributes)
    sums = array.sum(tuple(range(array.ndim - 1)), np.int32)
    return b.sub(b.reshape(total, op.result.shape), b.mul(zero_point, b.constant(sums)))


def _less_zero_point(b: GraphBuilder, integers: Value, byte: DType) -> tuple[Value, Value] | None:
    """The integers as bytes, less one i32."""
    op = integers.producer
    if integers.dtype is byte:
        return integers, b.constant(0, DType.I32)
    if integers.dtype in (DType.I8, DType.U8):
        shift = 128 if byte is DType.U8 else -128
        return b.apply("xor", b.bitcast(integers, byte), shift), b.constant(shift, DType.I32)
    if isinstance(op, ops.Convert) and integers.dtype is DType.I16:
        return _less_zero_point(b, op.source, byte)
    if isinstance(op, ops.View) and (inner := _less_zero_point(b, op.source, byte)):
        return through_view(b, op, inner[0]), inner[1]
    if isinstance(op, ops.ELEMENTWISE_CLASSES["sub"]):
        inner = _less_zero_point(b, op.inputs[0], byte)
        zero_point = single_factor(b, op.inputs[1], per_column=False)
        if inner and zero_point:
            return inner[0], b.add(inner[1], b.convert(zero_point, DType.I32))
    return None
