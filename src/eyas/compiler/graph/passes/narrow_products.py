"""Multiplies narrow tensors as they are, where a model converts or dequantises them first."""

from dataclasses import dataclass
from typing import Final

from eyas.compiler.graph import folding, ops
from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.ops.contractions import is_product
from eyas.compiler.graph.ops.views import resolve_views
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import Dense
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.indices import index_over
from eyas.compiler.ir.rewrite import RuleSet, remove_dead_ops
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import DType

# Of differences between 8-bit numbers, this many products always fit a sum in i32.
_MAX_EXACT_DEPTH: Final = (1 << 31) // 383**2

_rules: Final = RuleSet(GraphBuilder)


def narrow_products(function: Function) -> None:
    """Use exact integer products for quantised operands, and keep narrow weights narrow.

    Scales move behind the sum, which may round differently. Runs before constants are folded,
    which would widen the weights.
    """
    _rules.apply(function)
    remove_dead_ops(function)


@dataclass(frozen=True)
class _Quantized:
    """`integers * scale`, both of the operand's shape."""

    integers: Value
    scale: Value | None


def through_view(b: GraphBuilder, view: ops.GraphOp, source: Value) -> Value:
    type = TensorType(view.result.shape, source.dtype)
    return b.emit(view.__class__, [source], type, **view.attributes)


def _small_integers(b: GraphBuilder, value: Value, *, offset: bool = True) -> Value | None:
    """`value` as i16, if it is made of 8-bit numbers, less a zero point if `offset` allows one."""
    op = value.producer
    if value.dtype.is_integer and value.dtype.bits <= 8:
        return b.convert(value, DType.I16)
    if isinstance(op, ops.Convert) and value.dtype.bits >= 16 and value.dtype is not DType.BF16:
        is_signed = value.dtype.is_float or value.dtype.integer_range[0] < 0
        return _small_integers(b, op.source, offset=offset) if is_signed else None
    if isinstance(op, ops.View):
        source = _small_integers(b, op.source, offset=offset)
        return source and through_view(b, op, source)
    if isinstance(op, ops.ELEMENTWISE_CLASSES["sub"]) and offset:
        x, zero_point = (_small_integers(b, operand, offset=False) for operand in op.inputs)
        return x and zero_point and b.sub(x, zero_point)
    if isinstance(op, ops.Constant) and op.value.compact.size <= 1 << 12:
        # The builder has converted small constants already.
        numbers = op.value.array.astype("float64")
        if (
            (numbers == numbers.round()) & (numbers >= -128 - 127 * offset) & (numbers < 256)
        ).all():
            return b.convert(value, DType.I16)
    return None


def _quantized(b: GraphBuilder, value: Value) -> _Quantized | None:
    op = value.producer
    if isinstance(op, ops.View):
        inner = _quantized(b, op.source)
        return inner and _Quantized(
            through_view(b, op, inner.integers), inner.scale and through_view(b, op, inner.scale)
        )
    if isinstance(op, ops.ELEMENTWISE_CLASSES["mul"]) and value.dtype is DType.F32:
        for x, scale in op.inputs, op.inputs[::-1]:
            if isinstance(scale.producer, ops.Broadcast) and (integers := _small_integers(b, x)):
                return _Quantized(integers, scale)
    # A float constant that happens to hold whole numbers does not make a model quantised.
    is_plain = isinstance(op, ops.Constant) and value.dtype.is_float
    integers = None if is_plain else _small_integers(b, value)
    return None if integers is None else _Quantized(integers, None)


def single_factor(b: GraphBuilder, scale: Value, *, per_column: bool) -> Value | None:
    """The scale as one number, or one for each column, if it does not vary otherwise."""
    index = index_over(scale.shape, "i")
    base, base_index = resolve_views(scale, index)
    varying = dims.symbols_of(base_index)
    if not varying:
        return b.reshape(b.slice(base, base_index, (1,) * base.rank, (1,) * base.rank), ())
    if not per_column or varying != dims.symbols_of(index[-1]):
        return None
    shape = replaced((1,) * scale.rank, -1, scale.shape[-1])
    return b.reshape(b.slice(scale, (0,) * scale.rank, shape, (1,) * scale.rank), shape[-1:])


def _product(b: GraphBuilder, op: ops.GraphOp, lhs: Value, rhs: Value, dtype: DType) -> Value:
    return b.emit(type(op), [lhs, rhs], TensorType(op.result.shape, dtype), **op.attributes)


def _is_plain_product(op: ops.GraphOp) -> bool:
    return is_product(op) and all(operand.dtype is op.result.dtype for operand in op.operands)


@_rules.on(ops.GraphOp)
def multiply_integers(b: GraphBuilder, op: ops.GraphOp) -> Value | None:
    dtype = op.result.dtype
    if not _is_plain_product(op) or dtype not in (DType.I32, DType.F32):
        return None
    if dtype is DType.F32 and dims.bounds(op.element_cost)[1] > _MAX_EXACT_DEPTH:
        return None
    rhs = _quantized(b, op.operands[1])
    if rhs is None or 0 in rhs.integers.shape:
        return None
    factors = [single_factor(b, rhs.scale, per_column=True)] if rhs.scale else []
    if None in factors:
        return None
    lhs = _quantized(b, op.operands[0])
    lhs_factors = [single_factor(b, lhs.scale, per_column=False)] if lhs and lhs.scale else []
    weights = _as_bytes(b, rhs.integers)
    if lhs is not None and None not in lhs_factors:
        factors += lhs_factors
        total = _product(b, op, lhs.integers, weights or rhs.integers, DType.I32)
        result = b.convert(total, dtype)
    elif weights is not None and dtype is DType.F32:
        result = _product(b, op, op.operands[0], weights, dtype)
    else:
        return None
    scales = [factor for factor in factors if factor is not None]
    return b.mul(result, b.mul(*scales) if len(scales) == 2 else scales[0]) if scales else result


def _as_bytes(b: GraphBuilder, integers: Value) -> Value | None:
    """Weights as an i8 constant, if they are constant and fit."""
    array = folding.evaluate_constant(integers)
    if (
        array is None
        or Dense(array).compact.size < array.size
        or array.min() < -128
        or array.max() > 127
    ):
        return None
    return b.constant(array, DType.I8)


@_rules.on(ops.GraphOp)
def widen_narrow_products(b: GraphBuilder, op: ops.GraphOp) -> Value | None:
    """Kernels sum in f32, f64, i32 or i64."""
    dtype = op.result.dtype
    if not isinstance(op, ops.Contract | ops.Convolve) or dtype.bits >= 32:
        return None
    wide = dtype.computed_as if dtype.is_float else DType.I32
    lhs, rhs = (b.convert(operand, wide) for operand in op.operands)
    return b.convert(_product(b, op, lhs, rhs, wide), dtype)


@_rules.on(ops.GraphOp)
def keep_half_weights(b: GraphBuilder, op: ops.GraphOp) -> Value | None:
    """They are widened in registers, at half the size in the file and in memory."""
    if not _is_plain_product(op) or op.result.dtype is not DType.F32:
        return None
    views, inner = [], op.operands[1].producer
    while isinstance(inner, ops.Transpose | ops.Reshape):
        views.append(inner)
        inner = inner.source.producer
    if not isinstance(inner, ops.Convert) or inner.source.dtype not in (DType.F16, DType.BF16):
        return None
    if not isinstance(inner.source.producer, ops.Constant):
        return None
    weights = inner.source
    for view in reversed(views):
        weights = through_view(b, view, weights)
    return _product(b, op, op.operands[0], weights, DType.F32)
