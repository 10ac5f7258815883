"""Local rewrites towards a canonical graph."""

import dataclasses
import itertools
import math
from typing import Final

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.folding import splat_of
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.rewrite import RuleSet, merge_common_ops, remove_dead_ops
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import DType, as_bytes

simplifications: Final = RuleSet(GraphBuilder)


def simplify(function: Function) -> None:
    """Merge chains of views, compute under broadcasts rather than over them, and drop identities.

    Expects size checks to be explicit already.
    """
    simplifications.apply(function)
    merge_common_ops(function)
    remove_dead_ops(function)


@simplifications.on(ops.GraphOp)
def drop_empty_computations(b: GraphBuilder, op: ops.GraphOp) -> Value | None:
    """A tensor without elements depends on nothing."""
    if 0 not in op.result.shape or splat_of(op.result) is not None:
        return None
    return b.full(op.result.shape, 0, op.result.dtype)


@simplifications.on(ops.Constant)
def shrink_repeated_constants(b: GraphBuilder, op: ops.Constant) -> Value | None:
    """A constant that repeats itself is a broadcast, which costs no memory."""
    compact = op.value.compact
    if compact.size > 1 and compact.item(0) == compact.item(1) == compact.item(-1):
        elements = as_bytes(compact).reshape(compact.size, -1)
        if (elements == elements[0]).all():
            compact = compact[(slice(1),) * compact.ndim]
    if compact.shape == op.result.shape:
        return None
    return b.broadcast_to(b.constant(compact), op.result.shape)


@simplifications.on(ops.View)
def view_splats_directly(b: GraphBuilder, op: ops.View) -> Value | None:
    """Any view of one repeated value is a broadcast of that value."""
    inner = op.source.producer
    if not isinstance(inner, ops.Broadcast) or inner.source.tensor.count != 1:
        return None
    return b.broadcast_to(b.reshape(inner.source, (1,) * op.result.rank), op.result.shape)


@simplifications.on(ops.Reshape)
def merge_reshapes(b: GraphBuilder, outer: ops.Reshape) -> Value | None:
    inner = outer.source.producer
    if isinstance(inner, ops.Reshape):
        return b.reshape(inner.source, outer.result.shape)
    return outer.source if outer.source.type == outer.result.type else None


@simplifications.on(ops.Transpose)
def merge_transposes(b: GraphBuilder, outer: ops.Transpose) -> Value | None:
    """Two transposes in a row are one transpose of the original tensor."""
    inner = outer.source.producer
    if not isinstance(inner, ops.Transpose):
        return None
    return b.transpose(inner.source, (inner.permutation[axis] for axis in outer.permutation))


@simplifications.on(ops.Transpose)
def reshape_instead_of_moving_unit_axes(b: GraphBuilder, op: ops.Transpose) -> Value | None:
    moved = [axis for axis in op.permutation if op.source.shape[axis] != 1]
    return b.reshape(op.source, op.result.shape) if moved == sorted(moved) else None


@simplifications.on(ops.Transpose)
def transpose_before_broadcasting(b: GraphBuilder, op: ops.Transpose) -> Value | None:
    inner = op.source.producer
    if isinstance(inner, ops.Iota):
        return b.iota(op.result.shape, op.permutation.index(inner.axis))
    if not isinstance(inner, ops.Broadcast):
        return None
    return b.broadcast_to(b.transpose(inner.source, op.permutation), op.result.shape)


@simplifications.on(ops.Broadcast)
def merge_broadcasts(b: GraphBuilder, outer: ops.Broadcast) -> Value | None:
    inner = outer.source.producer
    if isinstance(inner, ops.Broadcast):
        return b.broadcast_to(inner.source, outer.result.shape)
    return None if outer.repeated_axes() else b.reshape(outer.source, outer.result.shape)


@simplifications.on(ops.Slice)
def merge_slices(b: GraphBuilder, outer: ops.Slice) -> Value | None:
    inner = outer.source.producer
    if not isinstance(inner, ops.Slice):
        return None
    strides = (x * y for x, y in zip(outer.strides, inner.strides, strict=True))
    return b.slice(inner.source, inner.source_index(outer.starts), outer.result.shape, strides)


@simplifications.on(ops.Concat)
def drop_empty_pieces(b: GraphBuilder, op: ops.Concat) -> Value | None:
    pieces = [piece for piece in op.pieces if piece.shape[op.axis] != 0]
    return b.concat(pieces, op.axis) if 0 < len(pieces) < len(op.pieces) else None


@simplifications.on(ops.Pointwise)
def compute_before_broadcasting(b: GraphBuilder, op: ops.Pointwise) -> Value | None:
    """Along an axis on which every operand repeats, one element is enough."""
    producers = [operand.producer for operand in op.operands]
    sources = [inner.source for inner in producers if isinstance(inner, ops.Broadcast)]
    if len(sources) < len(producers):
        return None
    shape = tuple(
        1 if all(source.shape[axis] == 1 for source in sources) else size
        for axis, size in enumerate(op.result.shape)
    )
    if shape == op.result.shape:
        return None
    operands = [b.broadcast_to(source, shape) for source in sources]
    small = b.emit(type(op), operands, TensorType(shape, op.result.dtype), **op.attributes)
    return b.broadcast_to(small, op.result.shape)


@simplifications.on(ops.Elementwise)
def drop_identities(b: GraphBuilder, op: ops.Elementwise) -> Value | None:
    """Adding a float +0.0 is not one of them: it changes -0.0."""
    name = op.scalar.name
    if name == "select":
        condition = splat_of(op.inputs[0])
        return None if condition is None else op.inputs[1 if condition else 2]
    neutral = {"mul": 1.0, "div": 1.0, "add": -0.0, "sub": 0.0}.get(name)
    if neutral is None:
        return None
    for position in (1, 0) if name in ("mul", "add") else (1,):
        found = splat_of(op.inputs[position])
        if found is not None and found == neutral:
            same_sign = math.copysign(1, found) == math.copysign(1, neutral)
            if same_sign or not op.result.dtype.is_float:
                return op.inputs[1 - position]
    return None


@simplifications.on(ops.ELEMENTWISE_CLASSES["div"])
def multiply_by_reciprocal(b: GraphBuilder, op: ops.Elementwise) -> Value | None:
    """By a power of two, which is exact, or by a repeated square root, which may round otherwise.

    The reciprocal of a square root cannot overflow. Other divisions stay exact, since a model may
    round their result.
    """
    x, divisor = op.inputs
    if x.dtype is not x.dtype.computed_as or not x.dtype.is_float:
        return None
    constant, inner = splat_of(divisor), divisor.producer
    if constant is not None:
        fraction, exponent = math.frexp(constant)
        return b.mul(x, 1 / constant) if abs(fraction) == 0.5 and abs(exponent) < 100 else None
    if isinstance(inner, ops.Broadcast) and isinstance(
        inner.source.producer, ops.ELEMENTWISE_CLASSES["sqrt"]
    ):
        return b.mul(x, b.broadcast_to(b.div(1, inner.source), x.shape))
    return None


def _operands_of(value: Value, name: str) -> tuple[Value, ...]:
    op = value.producer
    return op.inputs if isinstance(op, ops.ELEMENTWISE_CLASSES[name]) else ()


def _beside(value: Value, name: str, constant: float) -> Value | None:
    """The x of `x <name> constant`, to within the rounding of an f32 constant."""
    operands = _operands_of(value, name)
    for x, other in (operands, operands[::-1])[: 1 if name == "div" else 2] if operands else ():
        if math.isclose(splat_of(other) or 0, constant, rel_tol=1e-7):
            return x
    return None


@simplifications.on(ops.ELEMENTWISE_CLASSES["mul"])
def recognize_gelu(b: GraphBuilder, op: ops.Elementwise) -> Value | None:
    """x / 2 * (1 + erf(x / sqrt(2))), with its factors in any order, has a cheaper kernel."""
    if op.result.dtype is not DType.F32:
        return None
    for outer, inner in op.inputs, op.inputs[::-1]:
        factors = (outer, *_operands_of(inner, "mul"))
        for x, half, cumulative in itertools.permutations(factors, 3):
            erf = _beside(cumulative, "add", 1) if splat_of(half) == 0.5 else None
            for scaled in _operands_of(erf, "erf") if erf else ():
                if x in (_beside(scaled, "mul", 0.5**0.5), _beside(scaled, "div", 2**0.5)):
                    return b.apply("gelu", x)
    return None


@simplifications.on(ops.Contract)
def swap_transposed_operands(b: GraphBuilder, op: ops.Contract) -> Value | None:
    """Kernels want the depth last in the lhs. If only the rhs has it last, they trade places."""
    lhs, rhs, last = op.lhs.producer, op.rhs.producer, op.rhs.rank - 1
    if not (isinstance(lhs, ops.Transpose) and isinstance(rhs, ops.Transpose)):
        return None
    if lhs.source.rank != rhs.source.rank or op.lhs.dtype is not op.rhs.dtype:
        return None
    if lhs.permutation[-1] == last or rhs.permutation[-2] != last:
        return None
    turned = [b.move_axis(operand, -1, -2) for operand in (op.rhs, op.lhs)]
    swapped = TensorType((*op.batch_shape, *op.result.shape[:-3:-1]), op.result.dtype)
    return b.move_axis(b.emit(ops.Contract, turned, swapped), -1, -2)


@simplifications.on(ops.Convolve)
def absorb_zero_padding(b: GraphBuilder, op: ops.Convolve) -> Value | None:
    pad = op.source.producer
    if not isinstance(pad, ops.Pad) or splat_of(pad.fill) != 0:
        return None
    if {pad.low[0], pad.high[0], pad.low[-1], pad.high[-1]} != {0}:
        return None
    window = dataclasses.replace(
        op.window,
        low=tuple(x + y for x, y in zip(op.low, pad.low[1:-1], strict=True)),
        high=tuple(x + y for x, y in zip(op.high, pad.high[1:-1], strict=True)),
    )
    return b.convolve_like(op, pad.source, op.filter, window)
