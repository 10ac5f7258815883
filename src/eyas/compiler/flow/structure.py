"""The structure that fusion looks for, and that code generators then find again in a kernel."""

from collections.abc import Callable, Container
from typing import Final

from eyas.compiler.graph import ops
from eyas.compiler.graph.ops.views import resolve_views
from eyas.compiler.ir import dims
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Block, Op, Value
from eyas.compiler.ir.dims import Dim, Shape
from eyas.compiler.ir.indices import Index, flatten, index_over
from eyas.format.dtypes import Kind

# Up to this length a row is summed in order, with a row to each lane, rather than across lanes.
_SHORT_ROW: Final = 8


def is_rematerialized(op: Op | None) -> bool:
    """Whether the op is so cheap that every dispatch that needs it gets a copy."""
    if isinstance(op, ops.Constant):
        return op.value.is_splat
    return isinstance(op, ops.View | ops.Iota | ops.Sizes | ops.Dequantize)


def is_row_reduction(op: Op) -> bool:
    """Whether the op reduces runs of neighbouring elements, long enough to fill a vector."""
    if not isinstance(op, ops.Reduce) or dims.bounds(op.element_cost)[1] <= _SHORT_ROW:
        return False
    shape = op.source.shape
    first = min(axis for axis in op.axes if shape[axis] != 1)
    return all(axis in op.axes or shape[axis] == 1 for axis in range(first, len(shape)))


def row_rank(shape: Shape, rows: Dim) -> int | None:
    """How many leading axes together number the `rows` rows, if some do."""
    return next((n for n in range(len(shape) + 1) if dims.product(shape[:n]) == rows), None)


def pointwise_order(value: Value, is_known: Callable[[Value], bool]) -> list[Value]:
    """What `value` is made of through pointwise ops, each after its operands, and `value` last.

    Such chains can be too long to recurse on.
    """
    order: dict[Value, None] = {}
    pending = [value]
    while pending:
        op = (top := pending[-1]).producer
        is_open = isinstance(op, ops.Pointwise) and top not in order and not is_known(top)
        operands = [v for v in op.operands if v not in order] if op and is_open else []
        if operands:
            pending += reversed(operands)
        else:
            order[pending.pop()] = None
    return list(order)


def has_contiguous_rows(value: Value, stored: Container[Value] = ()) -> bool:
    """Whether the last axis is a run in memory, once the tensor under the views is stored."""
    index = index_over(value.shape, "i")
    base, base_index = resolve_views(value, index, stored)
    if is_rematerialized(base.producer) and base not in stored:
        return False
    last = dims.as_symbol(index[-1])
    return last is None or dims.linear_coefficient(flatten(base_index, base.shape), last) == 1


def overwritable_operand(body: Block, result: Value) -> Value | None:
    """What a dispatch reads whose memory it may be given for its result, which saves it a copy."""
    op = result.producer
    if not isinstance(op, ops.Scatter) or op.block is not body:
        return None
    source = op.target.producer
    is_outside = source is None or source.block is not body
    uses = sum(user.operands.count(op.target) for user in op.target.users if user.block is body)
    return op.target if is_outside and uses == 1 else None


def overwritable_argument(kernel: Function) -> int | None:
    target = overwritable_operand(kernel.body, kernel.returned[0])
    return None if target is None else kernel.arguments.index(target)


def elementwise_arguments(kernel: Function) -> list[int]:
    """Those of which each element goes only into the element of the result at its offset."""
    (root,) = kernel.returned
    keeps_offsets = {root}
    for op in reversed(kernel.body.ops(ops.GraphOp)):
        if isinstance(op, ops.Pointwise | ops.Reshape) and op.result in keeps_offsets:
            keeps_offsets.update(
                operand
                for operand in op.operands
                if all(
                    isinstance(user, ops.Pointwise | ops.Reshape) and user.result in keeps_offsets
                    for user in operand.users
                )
            )
    return [
        position
        for position, value in enumerate(kernel.arguments)
        if value in keeps_offsets and value.dtype.size_bytes == root.dtype.size_bytes
    ]


def carried_index(op: Op, known: dict[Value, Index]) -> Index | None:
    """Where the element at the `known` indices goes in the result of `op`, if to just one place.

    Starting from an anchor's index, this follows one accumulator through an epilogue.
    """
    indices = {known[operand] for operand in op.operands if operand in known}
    if len(indices) != 1:
        return None
    (index,) = indices
    if isinstance(op, ops.View):
        return op.result_index(index)
    return index if isinstance(op, ops.Pointwise) else None


def row_reductions(kernel: Function) -> list[ops.Reduce]:
    return [op for op in kernel.body.ops(ops.Reduce) if is_row_reduction(op)]


def iota_coordinates(op: ops.Scatter, index: Index) -> list[Dim | None]:
    """Each coordinate of the update at `index`, or None if it comes from data."""
    places = [resolve_views(coordinate, index) for coordinate in op.coordinates]
    return [
        i[base.producer.axis] if isinstance(base.producer, ops.Iota) else None for base, i in places
    ]


def passed_axes(op: ops.Scatter) -> list[int]:
    """The axes of the updates that are coordinates too. Updates that differ on one cannot meet."""
    index = index_over(op.updates.shape, "u")
    iotas = iota_coordinates(op, index)
    return [axis for axis, i in enumerate(index) if i != 0 and i in iotas]


def before_last_reshapes(value: Value) -> Value:
    """A last reshape changes no offset, and the shape before it needs no divisions."""
    while isinstance(value.producer, ops.Reshape) or (
        isinstance(value.producer, ops.Reinterpret) and value.dtype.kind is Kind.COMPLEX
    ):
        value = value.producer.operands[0]
    return value
