"""Finishes an anchor's accumulators and stores them."""

from __future__ import annotations

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.flow.structure import carried_index
from eyas.compiler.graph.ops.views import resolve_views
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.indices import Index, flatten
from eyas.compiler.targets.kernel.evaluator import Evaluator
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.scalars import storage_type
from eyas.compiler.targets.kernel.values import Val
from eyas.errors import CompileError


def _result_index(kernel: KernelFunction, anchor: Op, index: Index) -> Index:
    known = {anchor.result: index}
    for op in kernel.body.ops()[:-1]:
        if not known.keys().isdisjoint(op.operands):
            carried = carried_index(op, known)
            if carried is None:
                raise CompileError(f"{op.name} cannot be in the epilogue of {anchor.name}")
            known[op.result] = carried
    return known[kernel.returned[0]]


def store_through_epilogue(
    c: Evaluator, kernel: KernelFunction, anchor: Op, index: Index, lanes: Lanes, accumulator: Val
) -> None:
    """Store the element of the result that the anchor's element at `index` turns into."""
    c.sources[anchor.result] = lambda index, lanes: accumulator
    c.store(kernel.returned[0], _result_index(kernel, anchor, index), lanes)


def prefetch_epilogue(c: Evaluator, kernel: KernelFunction, anchor: Op, index: Index) -> None:
    """Ask for the line of the result at `index`, and of each residual, ahead of their use."""
    (root,) = kernel.returned
    offset = flatten(_result_index(kernel, anchor, index), root.shape)
    operands = {resolve_views(value, (0,) * value.rank)[0] for value in anchor.operands}
    for value in (*kernel.arguments, root):
        if value.tensor.count == root.tensor.count and value not in operands:
            c.b.prefetch(c.ix.address(c.buffers[value], offset, storage_type(value.dtype)))
