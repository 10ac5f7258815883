"""Branches, loops, and the regions that PyTorch wraps code in."""

from collections.abc import Sequence
from typing import Any

from eyas.compiler.frontends.pytorch.node import Item, Node, tensor
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.frontends.pytorch.symbols import expression_of
from eyas.compiler.frontends.pytorch.tensors import DTYPES
from eyas.compiler.graph import control_flow
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Expr
from eyas.format.dtypes import DType


@imports("higher_order::wrap_with_set_grad_enabled")
def gradient_region(b: GraphBuilder, node: Node, is_on: bool, body: Any, *operands: Item) -> Any:
    return node.walker.call(body, operands)


@imports("higher_order::wrap_with_autocast")
def region_without_autocast(b: GraphBuilder, node: Node, *arguments: Any) -> Any:
    _device, _dtype, _is_on, _caches, body, *operands = arguments
    return node.walker.call(body, operands)


def _condition(b: GraphBuilder, node: Node, predicate: Value | Dim) -> Dim:
    if isinstance(predicate, Value):
        return control_flow.truth_of(b, b.convert(predicate, DType.BOOL), node.fresh)
    return predicate - 1


def _as_tensors(b: GraphBuilder, items: Sequence[Item]) -> list[Value]:
    return [item if isinstance(item, Value) else tensor(b, item, DType.I64) for item in items]


def _as_items(node: Node, values: Sequence[Value]) -> list[Item]:
    """The reverse of `_as_tensors`, for values that stand for the node's results."""
    pairs = zip(values, node.traced, strict=True)
    return [x if hasattr(traced, "dtype") else node.bind(x, signed=True) for x, traced in pairs]


@imports("higher_order::cond")
def cond(
    b: GraphBuilder,
    node: Node,
    predicate: Value | int | Expr,
    if_true: Any,
    if_false: Any,
    operands: Sequence[Item],
) -> list[Item]:
    results = control_flow.branch(
        b,
        _condition(b, node, predicate),
        lambda: _as_tensors(b, node.walker.call(if_true, operands)),
        lambda: _as_tensors(b, node.walker.call(if_false, operands)),
        node.fresh,
    )
    return _as_items(node, results)


@imports("higher_order::while_loop")
def while_loop(
    b: GraphBuilder,
    node: Node,
    test: Any,
    body: Any,
    initial: Sequence[Item],
    others: Sequence[Item],
) -> list[Item]:
    loop = control_flow.LoopBuilder(b, _as_tensors(b, initial), node.fresh)
    operands = [*_as_items(node, loop.carried), *others]
    loop.exit_unless(_condition(b, node, node.walker.call(test, operands)[0]))
    return _as_items(node, loop.finish(_as_tensors(b, node.walker.call(body, operands))))


@imports("higher_order::scan")
def scan(
    b: GraphBuilder,
    node: Node,
    body: Any,
    initial: Sequence[Value],
    sequences: Sequence[Value],
    others: Sequence[Item],
) -> Sequence[Value]:
    """The body gives what is carried, and then one row of each further result."""
    count, carried = sequences[0].shape[0], len(initial)
    stacks = []
    for traced in node.traced[carried:]:
        row = [node.walker.symbols.dim(expression_of(size)) for size in traced.shape[1:]]
        shape = [count, *(size for size in row if size is not None)]
        if len(shape) < traced.ndim:
            raise node.unsupported("the size of a step's result must not depend on its data")
        stacks.append(b.full(shape, 0, DTYPES[traced.dtype]))

    def step(i: Dim, values: Sequence[Value]) -> list[Value]:
        rows = (indexing.element_at(b, x, 0, i) for x in sequences)
        results = node.walker.call(body, [*values[:carried], *rows, *others])
        pairs = zip(values[carried:], results[carried:], strict=True)
        filled = (indexing.with_row(b, x, i, b.reshape(row, x.shape[1:])) for x, row in pairs)
        return [*results[:carried], *filled]

    return control_flow.repeat(b, count, [*initial, *stacks], step, node.fresh)


@imports("higher_order::map_impl")
def map_(
    b: GraphBuilder, node: Node, body: Any, sequences: Sequence[Value], others: Sequence[Item]
) -> Sequence[Value]:
    return scan(b, node, body, (), sequences, others)
