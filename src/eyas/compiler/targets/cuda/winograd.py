"""The transforms around a Winograd product. A thread has one channel of one tile in registers."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from eyas.compiler.graph import ops
from eyas.compiler.graph.ops.winograd import transforms
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import unflatten
from eyas.compiler.targets.cuda.stages import Stage, map_stage
from eyas.compiler.targets.cuda.threads import Context
from eyas.compiler.targets.kernel.epilogue import store_through_epilogue
from eyas.compiler.targets.kernel.evaluator import inside_tests
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.values import F32, Val
from eyas.format.dtypes import Array


def source_transform(op: ops.WinogradSource) -> Stage:
    points, shape = range(op.side + 2), op.result.shape[2:]

    def transform(c: Context, position: Dim, lanes: Lanes) -> None:
        image, down, across, channel = tile = unflatten(position, shape)

        def read(*tap: int) -> Val:
            spatial = op.window.source_index((down, across), tap)
            inside = c.ix.holds(inside_tests(spatial, op.source.shape[1:-1], op.low, op.high))
            load = functools.partial(c.evaluate, op.source, (image, *spatial, channel), lanes)
            return c.b.choose(F32, inside, load, lambda: c.b.const(F32, 0))

        square = [[read(i, j) for j in points] for i in points]
        square = _on_both_axes(transforms(op.side).source, square)
        for i, j in itertools.product(points, points):
            store_through_epilogue(c, c.kernel, op, (i, j, *tile), lanes, square[i][j])

    return map_stage("tiles", dims.product(shape), 1, transform)


def result_transform(op: ops.WinogradResult) -> Stage:
    side, points, shape = op.side, range(op.side + 2), op.source.shape[2:]
    _, height, width, _ = op.result.shape

    def transform(c: Context, position: Dim, lanes: Lanes) -> None:
        image, down, across, channel = tile = unflatten(position, shape)
        square = [[c.evaluate(op.source, (i, j, *tile), lanes) for j in points] for i in points]
        square = _on_both_axes(transforms(side).result, square)
        for i, j in itertools.product(range(side), range(side)):
            y, x = down * side + i, across * side + j
            with c.b.when(c.ix.holds([height - 1 - y, width - 1 - x])):
                store_through_epilogue(c, c.kernel, op, (image, y, x, channel), lanes, square[i][j])

    return map_stage("pixels", dims.product(shape), 1, transform)


def _on_both_axes(matrix: Array, square: Sequence[Sequence[Val]]) -> list[list[Val]]:
    turned = [[_weighted_sum(weights, row) for row in square] for weights in matrix.tolist()]
    return [[_weighted_sum(weights, row) for row in turned] for weights in matrix.tolist()]


def _weighted_sum(weights: Sequence[float], values: Sequence[Val]) -> Val:
    # A weight of 1 goes first, where it saves a multiplication.
    terms = [(weight, x) for weight, x in zip(weights, values, strict=True) if weight]
    (weight, total), *rest = sorted(terms, key=lambda term: term[0] != 1)
    total = total if weight == 1 else total * weight
    for weight, x in rest:
        total = x.builder.fma(x, weight, total)
    return total
