"""Finishes an anchor's accumulators and stores them."""

import functools
from collections.abc import Callable

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.flow.structure import carried_index
from eyas.compiler.graph import ops
from eyas.compiler.graph.ops.views import resolve_views
from eyas.compiler.ir.core import Op, Value
from eyas.compiler.ir.indices import Index, flatten
from eyas.compiler.targets.kernel.evaluator import Evaluator
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.scalars import storage_type
from eyas.compiler.targets.kernel.values import Val
from eyas.errors import CompileError


def epilogue_of(kernel: KernelFunction, anchor: Op) -> list[Op]:
    """The anchor and what follows from it, up to the kernel's result or another anchor's source."""
    members, results = [anchor], {anchor.result}
    for op in kernel.body.ops(ops.GraphOp):
        if not results.isdisjoint(op.operands):
            if isinstance(op, ops.WindowOp):
                break
            members.append(op)
            results.add(op.result)
    return members


def _result_place(kernel: KernelFunction, anchor: Op, index: Index) -> tuple[Value, Index]:
    known, last = {anchor.result: index}, anchor
    for last in epilogue_of(kernel, anchor)[1:]:
        carried = carried_index(last, known)
        if carried is None:
            raise CompileError(f"{last.name} cannot be in the epilogue of {anchor.name}")
        known[last.result] = carried
    return last.result, known[last.result]


def run_epilogue(
    c: Evaluator, kernel: KernelFunction, anchor: Op, index: Index, lanes: Lanes, accumulator: Val
) -> Callable[[], None]:
    """Compute what the anchor's element at `index` turns into. The result stores that."""
    c.sources[anchor.result] = lambda index, lanes: accumulator
    place = _result_place(kernel, anchor, index)
    return functools.partial(c.store, *place, lanes, c.evaluate(*place, lanes))


def store_through_epilogue(
    c: Evaluator, kernel: KernelFunction, anchor: Op, index: Index, lanes: Lanes, accumulator: Val
) -> None:
    run_epilogue(c, kernel, anchor, index, lanes, accumulator)()


def prefetch_epilogue(c: Evaluator, kernel: KernelFunction, anchor: Op, index: Index) -> None:
    """Ask for the line of the result at `index`, and of each residual, ahead of their use."""
    root, place = _result_place(kernel, anchor, index)
    offset = flatten(place, root.shape)
    operands = {resolve_views(value, (0,) * value.rank)[0] for value in anchor.operands}
    for value in (*kernel.arguments, root):
        if value.tensor.count == root.tensor.count and value not in operands:
            c.b.prefetch(c.ix.address(c.buffers[value], offset, storage_type(value.dtype)))
