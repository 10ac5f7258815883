"""Reductions, scans and sorts."""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np

from eyas.compiler.frontends.pytorch.node import Node, at_least_1d, axis_of
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing, reductions, selection
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType

type Axes = int | Sequence[int] | None

_COMBINERS: Final = {
    **dict.fromkeys(("sum", "cumsum"), "add"),
    **dict.fromkeys(("prod", "cumprod"), "mul"),
    **dict.fromkeys(("max", "amax", "argmax", "any"), "max"),
    **dict.fromkeys(("min", "amin", "argmin", "all"), "min"),
}


def _combiner(node: Node, x: Value) -> str:
    combiner = _COMBINERS[node.name.partition(".")[0]]
    return (
        {"add": "max", "mul": "min"}.get(combiner, combiner) if x.dtype is DType.BOOL else combiner
    )


def _axes(x: Value, dim: Axes) -> list[int]:
    """None, or an empty list, means all."""
    listed = [dim] if isinstance(dim, int) else dim or range(x.rank)
    return [axis % x.rank for axis in listed] if x.rank else []


@imports("sum.dim_IntList", "prod.dim_int", "amax", "amin")
def reduce(b: GraphBuilder, node: Node, x: Value, dim: Axes, keep: bool, *dtype: object) -> Value:
    (x,) = node.operands(x)
    return b.reduce(_combiner(node, x), x, _axes(x, dim), keep)


@imports("sum", "prod", "max", "min")
def reduce_all(b: GraphBuilder, node: Node, x: Value, *dtype: object) -> Value:
    return reduce(b, node, x, None, False)


@imports("any", "any.dim", "any.dims", "all", "all.dim", "all.dims")
def quantify(b: GraphBuilder, node: Node, x: Value, dim: Axes = None, keep: bool = False) -> Value:
    x = b.convert(x, DType.BOOL)
    return b.reduce(_combiner(node, x), x, [] if dim in ([], ()) else _axes(x, dim), keep)


@imports("mean.dim")
def mean(b: GraphBuilder, node: Node, x: Value, dim: Axes, keep: bool, dtype: object) -> Value:
    return reductions.mean(b, node.operands(x)[0], _axes(x, dim), keep)


@imports("mean")
def mean_of_all(b: GraphBuilder, node: Node, x: Value, dtype: object) -> Value:
    return mean(b, node, x, None, False, dtype)


@imports("var.correction", "var.dim")
def variance(
    b: GraphBuilder, node: Node, x: Value, dim: Axes, correction: float | None, keep: bool
) -> Value:
    (x,), axes = node.operands(x), _axes(x, dim)
    deviation = b.sub(x, reductions.mean(b, x, axes, keep=True))
    count = b.scalar(dims.product(x.shape[axis] for axis in axes), x.dtype)
    freedom = b.maximum(b.sub(count, 1 if correction is None else correction), 0)
    return b.div(reductions.sum_of_squares(b, deviation, axes, keep), freedom)


@imports("logsumexp")
def log_sum_exp(b: GraphBuilder, node: Node, x: Value, dim: Axes, keep: bool) -> Value:
    return reductions.log_sum_exp(b, node.operands(x)[0], _axes(x, dim), keep)


@imports("argmax", "argmin")
def position_of_extreme(
    b: GraphBuilder, node: Node, x: Value, dim: int | None, keep: bool
) -> Value:
    if dim is None or x.rank == 0:
        position = reductions.arg_extreme(b, _combiner(node, x), indexing.flatten(b, x), 0)
        return b.reshape(position, (1,) * x.rank * keep)
    return reductions.arg_extreme(b, _combiner(node, x), x, axis_of(x, dim), keep)


@imports("max.dim", "min.dim")
def extreme(b: GraphBuilder, node: Node, x: Value, dim: int, keep: bool) -> list[Value]:
    return [reduce(b, node, x, dim, keep), position_of_extreme(b, node, x, dim, keep)]


@imports("cumsum", "cumprod")
def cumulative(b: GraphBuilder, node: Node, x: Value, dim: int, dtype: object) -> Value:
    (x,) = node.operands(x)
    return b.scan(_combiner(node, x), x, axis_of(x, dim)) if x.rank else x


@imports("topk")
def top_k(
    b: GraphBuilder, node: Node, x: Value, k: Dim, dim: int, largest: bool, in_order: bool
) -> list[Value]:
    results = selection.top_k(b, at_least_1d(b, x), axis_of(x, dim), k, largest=largest)
    return [y if x.rank else b.reshape(y, ()) for y in results]


@imports("sort")
def sort(b: GraphBuilder, node: Node, x: Value, dim: int, descending: bool) -> list[Value]:
    return top_k(b, node, x, x.shape[dim] if x.rank else 1, dim, descending, True)


@imports("sort.stable")
def stable_sort(
    b: GraphBuilder, node: Node, x: Value, stable: object, dim: int, descending: bool
) -> list[Value]:
    return sort(b, node, x, dim, descending)


def _norm(b: GraphBuilder, x: Value, order: float, axes: Sequence[int], keep: bool) -> Value:
    if order == 0:
        return b.reduce("add", b.convert(b.apply("ne", x, 0), x.dtype), axes, keep)
    if order == math.inf:
        return b.maximum(b.reduce("max", b.apply("abs", x), axes, keep), 0)
    if order == -math.inf:
        return b.reduce("min", b.apply("abs", x), axes, keep)
    return reductions.norm(b, x, axes, keep, order)


@imports("linalg_vector_norm")
def vector_norm(
    b: GraphBuilder, node: Node, x: Value, order: float, dim: Axes, keep: bool, dtype: object
) -> Value:
    return _norm(b, node.operands(x)[0], order, _axes(x, dim), keep)


@imports("_cdist_forward")
def distances(b: GraphBuilder, node: Node, x: Value, y: Value, order: float, mode: object) -> Value:
    pairs = b.insert_unit_dims(x, [x.rank - 1]), b.insert_unit_dims(y, [y.rank - 2])
    differences = b.sub(*node.operands(*pairs))
    return _norm(b, differences, order, [differences.rank - 1], False)


@imports("_pdist_forward")
def distances_among(b: GraphBuilder, node: Node, x: Value, order: float) -> Value:
    pairs = np.triu_indices(node.static(x.shape[0], "the number of rows"), 1)
    rows = (indexing.take_clamped(b, x, b.constant(i, DType.I64), 0) for i in pairs)
    return _norm(b, b.sub(*node.operands(*rows)), order, [1], False)


@imports("var_mean.correction")
def variance_and_mean(
    b: GraphBuilder, node: Node, x: Value, dim: Axes, correction: float | None, keep: bool
) -> list[Value]:
    return [variance(b, node, x, dim, correction, keep), mean(b, node, x, dim, keep, None)]
