"""Branches, loops, and the regions that PyTorch wraps code in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eyas.compiler.frontends.pytorch.node import Item, Node, tensor
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph import control_flow
from eyas.compiler.graph.builder import GraphBuilder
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
