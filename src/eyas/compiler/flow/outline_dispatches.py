"""Turns each dispatch region into an executable that stands alone."""

import re

from eyas.compiler.flow.ops import Dispatch, DispatchRegion, Executable, KernelFunction
from eyas.compiler.flow.structure import is_rematerialized
from eyas.compiler.graph import ops
from eyas.compiler.graph.ops.contractions import is_product
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import SymbolRef, substituted, symbols_in
from eyas.compiler.ir.builtin import Module, Return
from eyas.compiler.ir.core import Block, Builder, Op, Value
from eyas.compiler.ir.dims import Dim, Symbol


def outline_dispatches(module: Module) -> None:
    """Replace each `flow.region` by a `flow.dispatch` of a new executable.

    Arguments and symbols are numbered in order of use, so kernels that compute the same are equal.
    """
    numbers = (re.match(r"dispatch_(\d+)_", op.sym_name) for op in module.body.ops(Executable))
    count = max([len(module.body.ops(Executable)), *(int(n[1]) + 1 for n in numbers if n)])
    for function in module.functions:
        for region in [op for op in function.walk() if isinstance(op, DispatchRegion)]:
            name = f"dispatch_{count}_{_summary(region)}"
            kernel = _outline(region, name)
            body = Block()
            body.insert(kernel)
            Builder(module.body, function, kernel.location).create(
                Executable, regions=[body], sym_name=name
            )
            count += 1


def _summary(region: DispatchRegion) -> str:
    """The name of the anchor, or else of the last op that computes something."""
    computing = [op for op in region.body.ops(ops.GraphOp) if not is_rematerialized(op)]
    anchors = [op for op in computing if not isinstance(op, ops.Pointwise)]
    if sum(map(is_product, anchors)) > 1:
        return "attention"
    chosen = [*filter(is_product, anchors), *reversed(anchors), *reversed(computing)]
    return chosen[0].name.partition(".")[2] if chosen else "copy"


def _outline(region: DispatchRegion, name: str) -> KernelFunction:
    *members, terminator = region.body
    body = Block()
    bindings: list[Value] = []
    weights: list[int] = []
    symbols: dict[Symbol, Dim] = {}
    copies: dict[Value, Value] = {}

    def number(found: list[Symbol]) -> None:
        for symbol in found:
            sign = "$" if symbol.low < 0 else ""
            symbols.setdefault(symbol, dims.symbol(f"{sign}s{len(symbols)}"))

    def bind(value: Value) -> Value:
        number(symbols_in(value.type))
        bindings.append(value)
        body.arguments.append(Value(substituted(value.type, symbols)))
        return body.arguments[-1]

    for op in members:
        operands = []
        for position, operand in enumerate(op.operands):
            if _is_weight(op, position):
                weights.append(len(bindings))
                operands.append(bind(operand))  # Never shared: its layout may be this op's own.
            else:
                operands.append(copies.get(operand) or copies.setdefault(operand, bind(operand)))
        number([symbol for inner in op.walk() for symbol in inner.symbols()])
        body.insert(op.clone(copies, symbols)).set_operands(operands)
    Builder(body).create(Return, [copies[value] for value in terminator.operands])

    assert region.block is not None
    dispatch = Builder(region.block, region, region.location).create(
        Dispatch,
        bindings,
        [region.result.type],
        entry=SymbolRef(name),
        workload=tuple(symbol.dim for symbol in symbols),
        checks=tuple(op.location for op in members if isinstance(op, ops.CheckedIndex)),
    )
    region.replace(dispatch.results)
    attributes = {"sym_name": name, "workload": tuple(symbols.values()), "weights": tuple(weights)}
    return KernelFunction((), (), attributes, [body], region.location)


def _is_weight(op: Op, position: int) -> bool:
    producer = op.operands[position].producer
    is_stored_constant = isinstance(producer, ops.Constant) and not is_rematerialized(producer)
    if isinstance(op, ops.Gather):
        return is_stored_constant and op.shares_weights and position == 0
    is_rhs = is_product(op) and position == 1
    return is_stored_constant and (is_rhs or isinstance(op, ops.Dequantize))
