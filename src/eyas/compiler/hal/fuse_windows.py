"""Joins a convolution with the depthwise convolution or the pool that follows it."""

import itertools

from eyas.compiler.flow import ops as flow
from eyas.compiler.flow.deduplicate_executables import deduplicate_executables
from eyas.compiler.flow.outline_dispatches import outline_dispatches
from eyas.compiler.graph import ops, state
from eyas.compiler.hal.backend import compiling_backends
from eyas.compiler.ir import location
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.core import Block, Builder, Value


def fuse_windows(module: Module) -> None:
    """Only where every target has a schedule that keeps the tensor between the two in cache.

    That is why this is not in the flow phase, after which a compile may resume for any target.
    """
    kernels = {op.sym_name: op.function for op in module.body.ops(flow.Executable)}
    backends = compiling_backends(module.targets)
    pairs: list[tuple[flow.Dispatch, flow.Dispatch]] = []
    for block in (region for f in module.functions for op in f.walk() for region in op.regions):
        # Memory that the first reads is then still as it was when the second runs.
        steps = (op for op in block if not isinstance(op, ops.Constant | ops.Require))
        for first, second in itertools.pairwise(steps):
            if isinstance(first, flow.Dispatch) and isinstance(second, flow.Dispatch):
                producer, consumer = (kernels.get(op.entry.name) for op in (first, second))
                if (
                    producer
                    and consumer
                    and _only_feeds_window(first, second, consumer)
                    and not (producer.objects or consumer.objects or first.checks or second.checks)
                    and all(backend.fuses_window(producer, consumer) for backend in backends)
                    and not (pairs and first in pairs[-1])
                ):
                    pairs.append((first, second))
    for pair in pairs:
        _join(pair, kernels)
    if pairs:
        outline_dispatches(module)
        deduplicate_executables(module)


def _only_feeds_window(
    first: flow.Dispatch, second: flow.Dispatch, kernel: flow.KernelFunction
) -> bool:
    if first.result.user_count != 1 or second.operands.count(first.result) != 1:
        return False
    if any(isinstance(user, state.Update) for user in second.result.users):
        return False  # It writes into state, which the first may read.
    argument = kernel.arguments[second.operands.index(first.result)]
    return argument.user_count == 1 and all(
        isinstance(op, ops.WindowOp) and argument not in op.operands[1:] for op in argument.users
    )


def _join(
    pair: tuple[flow.Dispatch, flow.Dispatch], kernels: dict[str, flow.KernelFunction]
) -> None:
    """Replace both by a region."""
    body, (first, second) = Block(), pair
    made: dict[Value, Value] = {}
    for dispatch in pair:
        kernel = kernels[dispatch.entry.name]
        sizes = dict(zip(kernel.region_symbols(), dispatch.workload, strict=True))
        copies = dict(
            zip(kernel.arguments, (made.get(v, v) for v in dispatch.operands), strict=True)
        )
        for op in kernel.body.ops(ops.GraphOp):
            body.insert(op.clone(copies, sizes)).location = dispatch.location
        made[dispatch.result] = copies[kernel.returned[0]]
    Builder(body).create(flow.Yield, [made[second.result]])
    assert second.block is not None
    b = Builder(second.block, second, location.fuse([first.location, second.location]))
    second.replace(b.create(flow.DispatchRegion, (), [second.result.type], [body]).results)
    first.erase()
