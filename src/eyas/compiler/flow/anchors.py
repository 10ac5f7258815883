"""Grows each anchor forwards, over the consumers that can run while its result is in registers."""

import heapq
from collections.abc import Callable
from typing import Final

from eyas.compiler.flow.structure import carried_index, is_row_reduction, row_rank
from eyas.compiler.graph import ops
from eyas.compiler.graph.ops.quantized import is_weights
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Block, Op, Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import index_over

# Bounds the size of a kernel, and with it the time to compile it.
_MAX_MEMBERS: Final = 64
# Attention keeps all of both right-hand sides near, so their short axes must be short.
_MAX_CHAIN_WIDTH: Final = 512
# One long row would leave all threads but one idle.
_MAX_LONE_ROW: Final = 1 << 15


def grow_anchors(block: Block) -> list[list[Op]]:
    """Disjoint groups of ops, each in order. Only the last op's result is used outside its group.

    With a single result, a group can run where its last op stood: no cycle can form.
    """
    grower = _Grower(block)
    groups = []
    for op in block:
        if op not in grower.claimed and (group := grower.group_from(op)):
            grower.claimed.update(group)
            groups.append(group)
    return groups


class _Grower:
    def __init__(self, block: Block) -> None:
        self._ops = block.ops()
        self._positions = {op: position for position, op in enumerate(self._ops)}
        self.claimed: set[Op] = set()

    def group_from(self, op: Op) -> list[Op]:
        if isinstance(op, ops.Reduce) and is_row_reduction(op):
            rows, columns = op.result.tensor.count, op.element_cost
            if rows == 1 and dims.estimate(columns, typical_size=512) > _MAX_LONE_ROW:
                columns = 1
            return self._trimmed(self._grow(op, lambda user: _keeps_rows(user, rows, columns)))
        if isinstance(op, ops.Contract) and (chain := self._chain_from(op)):
            return chain
        if isinstance(op, ops.Contract | ops.WindowOp | ops.Reduce | ops.Fold):
            return self._with_epilogue(op)
        return [op] if isinstance(op, ops.Scatter | ops.Sort | ops.Scan) else []

    def _grow(self, start: Op, admits: Callable[[Op], bool]) -> list[list[Op]]:
        """Each group that `start` can grow into, from the smallest to the largest."""
        members: list[Op] = []
        groups = []
        waiting_users: dict[Value, int] = {}
        queue = [self._positions[start]]
        while queue and len(members) < _MAX_MEMBERS:
            position = heapq.heappop(queue)
            op = self._ops[position] if position >= 0 else None
            if members and op is members[-1]:
                continue
            if op is None or op in self.claimed or (members and not admits(op)):
                break
            members.append(op)
            for operand in waiting_users.keys() & set(op.operands):
                waiting_users[operand] -= 1
            if not any(waiting_users.values()):
                groups.append(list(members))
            waiting_users[op.result] = op.result.user_count
            for user in op.result.users:
                heapq.heappush(queue, self._positions.get(user, -1))  # -1 is in a nested block.
        return groups

    def _trimmed(self, groups: list[list[Op]]) -> list[Op]:
        """The largest group that does not end in an op which its consumers could do for free."""
        for group in reversed(groups):
            last = group[-1]
            if _widens_for_rows(last):
                continue
            if not isinstance(last, ops.View):
                return group
            leaves_block = not any(isinstance(user, ops.GraphOp) for user in last.result.users)
            merges_moved_axes = isinstance(last, ops.Reshape) and isinstance(
                group[-2], ops.Transpose
            )
            if merges_moved_axes or (leaves_block and not isinstance(last, ops.Broadcast)):
                return group
        raise AssertionError("an anchor is not a view")

    def _with_epilogue(self, anchor: Op) -> list[Op]:
        known = {anchor.result: index_over(anchor.result.shape, "i")}

        def admits(op: Op) -> bool:
            if isinstance(op, ops.Transpose) and op.permutation[-1] != op.result.rank - 1:
                return False  # The stores would be scattered.
            index = carried_index(op, known)
            if index is not None:
                known[op.result] = index
            return index is not None

        return self._trimmed(self._grow(anchor, admits))

    def _chain_from(self, first: ops.Contract) -> list[Op]:
        """Contraction, row-wise ops, contraction: attention, however its mask was written."""
        columns, rows = first.result.shape[-1], dims.product(first.result.shape[:-1])
        if not _suits_chain(first, first.lhs.shape[-1]):
            return []
        middle = self._grow(first, lambda user: _keeps_rows(user, rows, columns))[-1]
        weights = middle[-1].result
        if weights.user_count != 1 or not any(map(is_row_reduction, middle)):
            return []
        (second,) = weights.users
        if (
            isinstance(second, ops.Contract)
            and second in self._positions
            and second.rhs is not weights
            and second.result.dtype is first.result.dtype
            and second.lhs.shape[-1] == columns
            and dims.product(second.batch_shape) == dims.product(first.batch_shape)
            and dims.product(second.row_shape) == dims.product(first.row_shape)
            and _suits_chain(second, second.rhs.shape[-1])
        ):
            return middle + self._with_epilogue(second)
        return []


def _widens_for_rows(op: Op) -> bool:
    """The narrow tensor is less to store, and the kernel of a norm can widen it."""
    if not isinstance(op, ops.Convert) or op.source.dtype.computed_as is not op.result.dtype:
        return False
    readers = ops.Pointwise | ops.Reduce
    return any(map(is_row_reduction, op.result.users)) and all(
        isinstance(user, readers) for user in op.result.users
    )


def _suits_chain(op: ops.Contract, width: Dim) -> bool:
    is_plain = op.lhs.dtype is op.rhs.dtype and op.lhs.dtype.computed_as is op.result.dtype
    return is_plain and not is_weights(op.rhs) and dims.estimate(width) <= _MAX_CHAIN_WIDTH


def _keeps_rows(op: Op, rows: Dim, columns: Dim) -> bool:
    """Whether each row of the result, of one element or all `columns`, needs only that row."""
    if not isinstance(op, ops.Pointwise | ops.Reshape | ops.Broadcast | ops.Reduce):
        return False
    leading = row_rank(op.result.shape, rows)
    if leading is None or dims.product(op.result.shape[leading:]) not in (1, columns):
        return False
    if isinstance(op, ops.Broadcast):
        unchanged = op.source.shape[:leading] == op.result.shape[:leading]
        return unchanged and op.source.tensor.count == rows
    if isinstance(op, ops.Reduce):
        return is_row_reduction(op) and op.element_cost == columns
    return True
