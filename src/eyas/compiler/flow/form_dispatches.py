"""Decides which tensors are stored in memory. The ops between them fuse into dispatches."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Final

from eyas.compiler.flow.anchors import grow_anchors
from eyas.compiler.flow.ops import DispatchRegion, Yield
from eyas.compiler.flow.structure import has_contiguous_rows, is_rematerialized
from eyas.compiler.graph import ops, state
from eyas.compiler.graph.ops.contractions import is_product
from eyas.compiler.ir import dims, location
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Block, Builder, Op, Value
from eyas.compiler.ir.rewrite import remove_dead_ops
from eyas.format.dtypes import Kind

# Bounds the chain of producers in a kernel. Kernels recurse on all but pointwise ops, so those
# others count for more.
_MAX_DEPTH: Final = 400
_RECURSION_DEPTH: Final = 8
# Computing such an op twice costs less than storing it. Without this, two chains that feed each
# other, as in a cipher, would be stored at every step.
_CHEAP: Final = 2
# A right-hand side is packed once for many rows, so a scale or a bias is nearly free there.
_PACKING_BUDGET: Final = 3


def form_dispatches(function: Function) -> None:
    """Wrap all tensor computation in `flow.region` ops, each with one result.

    A dispatch is an anchor with its epilogue, plus the producers that it alone reads, once.
    Afterwards each value that a block hands on is the result of a dispatch of its own.
    """
    remove_dead_ops(function)
    hosts = [op for op in function.walk() if isinstance(op, Function | ops.ControlOp)]
    blocks = [region for op in hosts for region in op.regions]
    for block in reversed(blocks):
        _separate_results(block)
    for block in blocks[1:]:
        _copy_views_into(block)
    remove_dead_ops(function)
    for block in blocks:
        stored = _choose_stored(block)
        for op in block:
            if isinstance(op, ops.GraphOp) and op.result in stored:
                wrap_in_region(op)
    remove_dead_ops(function)


def _separate_results(block: Block) -> None:
    """Copy what a terminator, a loop or state takes, unless a dispatch can write it there."""
    updates = block.ops(state.Update)
    # State goes first, so that a cache which is also returned stays in place.
    takers = [*block.ops(ops.Loop), *updates, block.last]
    taken: set[Value] = set()
    for op in filter(None, takers):
        operands = []
        for position, value in enumerate(op.operands):
            producer = value.producer
            is_own = isinstance(producer, ops.GraphOp) and producer.block is block
            is_shared = value in taken or (isinstance(op, ops.Loop) and value.user_count > 1)
            stays = isinstance(op, ops.Yield) and block.arguments[position:][:1] == [value]
            if not stays and (not is_own or is_shared or isinstance(producer, ops.Constant)):
                b = Builder(block, op, producer.location if producer else op.location)
                value = b.create(ops.Reshape, [value], [value.type]).result
            taken.add(value)
            operands.append(value)
        op.set_operands(operands)
    for update in updates:
        block.insert(update, block.last)


def _copy_views_into(block: Block) -> None:
    """Give a nested block its own copies of the free ops that it uses, so they need not be stored.

    A transpose is left outside: storing it once beats reading across memory in each iteration.
    """
    pending: list[Op] = [op for op in block if isinstance(op, ops.GraphOp)]
    while pending:
        op = pending.pop()
        copies: dict[Value, Value] = {}
        for value in dict.fromkeys(op.operands):
            outer = value.producer
            is_free = is_rematerialized(outer) and not isinstance(outer, ops.Transpose)
            if outer is not None and outer.block is not block and is_free:
                copy = block.insert(outer.clone(), op)
                copies[value] = copy.result
                pending.append(copy)
        op.set_operands([copies.get(value, value) for value in op.operands])


@dataclass(frozen=True)
class _Read:
    """One way in which a dispatch reads a tensor."""

    # Equal for reads that take the same element at the same moment.
    path: Hashable
    # What a producer may cost to be computed in place: unlimited if each element is read once.
    budget: float = math.inf
    depth: int = 0


_MUST_STORE: Final = _Read(None, depth=2 * _MAX_DEPTH)


def _choose_stored(block: Block) -> set[Value]:
    roots = {op: group[-1] for group in grow_anchors(block) for op in group}
    stored = {root.result for root in roots.values()}
    reads: dict[Value, list[_Read]] = defaultdict(list)
    for op in reversed(block.ops()):
        if not isinstance(op, ops.GraphOp):
            for inner in op.walk():
                for operand in inner.operands:
                    reads[operand].append(_MUST_STORE)
            continue
        own = reads.pop(op.result, [])
        if isinstance(op, ops.Constant):
            continue
        if op not in roots and not _fits_in_readers(op, own):
            stored.add(op.result)
            own = [_Read(op)]
        for operand, read in _reads_by(op, own, roots.get(op)):
            reads[operand].append(read)
    for op in block:
        # These kernels reach their first operand through a pointer to each row.
        reads_rows = isinstance(op, ops.Contract | ops.WindowOp)
        if reads_rows and not has_contiguous_rows(op.operands[0], stored):
            stored.add(op.operands[0])
    return stored


def _fits_in_readers(op: ops.GraphOp, reads: list[_Read]) -> bool:
    # A broadcast near the limit is still better repeated than stored.
    limit = _MAX_DEPTH + 4 * _RECURSION_DEPTH * is_rematerialized(op)
    if any(read.depth >= limit for read in reads):
        return False
    if isinstance(op, ops.Transpose):
        # Under a broadcast of the last axis no loop could turn whole tiles, so do that first.
        broadcasts = (user for user in op.result.users if isinstance(user, ops.Broadcast))
        return not any(op.result.rank - 1 in user.repeated_axes() for user in broadcasts)
    if is_rematerialized(op):
        return True
    if op.result.dtype.kind is Kind.COMPLEX:
        return False
    cost = dims.estimate(op.element_cost)
    # A narrow float rounds where it is stored, so two copies of one could differ.
    is_repeatable = isinstance(op, ops.Pointwise) and op.result.dtype is op.result.dtype.computed_as
    most_paths = 2 if is_repeatable and cost <= _CHEAP else 1
    return len({read.path for read in reads}) <= most_paths and all(
        cost <= read.budget for read in reads
    )


def _reads_by(op: ops.GraphOp, own: list[_Read], root: Op | None) -> Iterator[tuple[Value, _Read]]:
    """How the operands of `op` are read, given how its result is."""
    if isinstance(op, ops.Contract | ops.WindowOp):
        for position, operand in enumerate(op.operands):
            yield operand, _Read(op, _PACKING_BUDGET if position and is_product(op) else 0)
    elif isinstance(op, ops.Reinterpret):
        # Only memory can be seen as another type: the operand's, or for a complex one the result's.
        yield op.source, _Read(op) if op.result.dtype.kind is Kind.COMPLEX else _MUST_STORE
    elif isinstance(op, ops.Scatter | ops.Sort | ops.Scan):
        yield from ((operand, _Read((op, i))) for i, operand in enumerate(op.operands))
    elif root is not None:
        yield from ((operand, _Read((root, operand.shape))) for operand in op.operands)
    else:
        cost = dims.estimate(op.element_cost)
        is_pointwise = isinstance(op, ops.Pointwise)
        for read in _worst_by_path(own):
            depth = read.depth + (1 if is_pointwise else _RECURSION_DEPTH)
            for position, operand in enumerate(op.operands):
                path = read.path if is_pointwise else (read.path, op, position)
                budget = 0 if _repeats(op, position) else read.budget - cost
                yield operand, _Read(path, budget, depth)


def _worst_by_path(reads: list[_Read]) -> Iterable[_Read]:
    worst: dict[Hashable, _Read] = {}
    for read in reads:
        other = worst.get(read.path, read)
        worst[read.path] = _Read(
            read.path, min(read.budget, other.budget), max(read.depth, other.depth)
        )
    return worst.values()


def _repeats(op: Op, position: int) -> bool:
    if isinstance(op, ops.Broadcast):
        return bool(op.repeated_axes())
    return isinstance(op, ops.Gather) if position == 0 else isinstance(op, ops.Pad)


def wrap_in_region(root: Op) -> None:
    """Make a dispatch of `root` and all that lies between it and earlier dispatches."""
    block, body = root.block, Block()
    assert block is not None
    copies: dict[Value, Value] = {}
    for op in _members(root):
        body.insert(op.clone(copies))
    Builder(body, None, root.location).create(Yield, [copies[root.result]])
    computing = [op.location for op in body if not is_rematerialized(op)]
    b = Builder(block, root, location.fuse(computing or [root.location]))
    region = b.create(DispatchRegion, (), [root.result.type], [body])
    root.replace(region.results)


def _members(root: Op) -> list[Op]:
    """The ops between `root` and earlier dispatches, in an order that depends only on structure."""
    order: dict[Op, None] = {}
    stack = [(root, iter(root.operands))]
    while stack:
        operand = next(stack[-1][1], None)
        if operand is None:
            order[stack.pop()[0]] = None
            continue
        producer = operand.producer
        is_weight = isinstance(producer, ops.Constant) and not is_rematerialized(producer)
        if isinstance(producer, ops.GraphOp) and not (is_weight or producer in order):
            stack.append((producer, iter(producer.operands)))
    return list(order)
