"""Reductions and scans."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import reductions
from eyas.compiler.ir.core import Value

_COMBINERS: Final = {
    "ReduceSum": "add",
    "ReduceProd": "mul",
    "ReduceMin": "min",
    "ReduceMax": "max",
}
_COMPOSITES: Final[dict[str, Callable[[GraphBuilder, Value, Sequence[int], bool], Value]]] = {
    "ReduceL1": partial(reductions.norm, p=1),
    "ReduceL2": partial(reductions.norm, p=2),
    "ReduceLogSum": reductions.log_sum,
    "ReduceLogSumExp": reductions.log_sum_exp,
    "ReduceMean": reductions.mean,
    "ReduceSumSquare": reductions.sum_of_squares,
}


@imports(*_COMBINERS, *_COMPOSITES, since_opset=1)
def reduction(b: GraphBuilder, node: Node) -> Value:
    x, keep = node.input(0), node.flag("keepdims")
    if_none = () if node.flag("noop_with_empty_axes") else range(x.rank)
    axes = sorted({node.checked_axis(axis, x.rank) for axis in node.listed_axes(1)} or if_none)
    if node.op_type in _COMBINERS:
        return b.reduce(_COMBINERS[node.op_type], x, axes, keep)
    return _COMPOSITES[node.op_type](b, x, axes, keep)


@imports("ArgMax", "ArgMin", since_opset=1)
def arg_extreme(b: GraphBuilder, node: Node) -> Value:
    x, combiner = node.input(0), node.op_type.removeprefix("Arg").lower()
    keep, last = node.flag("keepdims"), node.flag("select_last_index")
    return reductions.arg_extreme(b, combiner, x, node.axis(x.rank), keep, last)


@imports("CumSum", since_opset=11)
def cumulative_sum(b: GraphBuilder, node: Node) -> Value:
    return _cumulative(b, node, "add")


@imports("CumProd", since_opset=26)
def cumulative_product(b: GraphBuilder, node: Node) -> Value:
    return _cumulative(b, node, "mul")


def _cumulative(b: GraphBuilder, node: Node, combiner: str) -> Value:
    x = node.input(0, min_rank=1)
    axis = node.checked_axis(node.constant_integer(1), x.rank)
    exclusive, backwards = node.flag("exclusive"), node.flag("reverse")
    return reductions.cumulative(b, combiner, x, axis, exclusive=exclusive, backwards=backwards)


@imports("LogCumSumExp", since_opset=29)
def log_cumulative_sum_exp(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    axis = node.axis(x.rank)
    node.static(x.shape[axis], f"the size of axis {axis}")
    return reductions.log_cumulative_sum_exp(b, x, axis)
