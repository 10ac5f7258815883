"""Embedding bags: the rows of a table, combined by groups."""

import math

from eyas.compiler.frontends.pytorch.node import Node
from eyas.compiler.frontends.pytorch.ops.indexing import embedding
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType

_SUM, _MEAN, _MAX = range(3)


@imports("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    b: GraphBuilder,
    node: Node,
    table: Value,
    ids: Value,
    offsets: Value,
    scales_gradient: bool,
    mode: int,
    is_sparse: bool,
    weights: Value | None,
    has_last_offset: bool,
    padding_id: int,
) -> list[Value | None]:
    if any(map(node.uses, (1, 2, 3))):
        raise node.unsupported("its results for the backward pass are not supported")
    (rows,), count = (
        node.operands(embedding(b, node, table, ids)),
        offsets.shape[0] - has_last_offset,
    )
    if weights is not None:
        rows = b.mul(rows, b.insert_unit_dims(b.convert(weights, rows.dtype), [1]))

    def tally(size: Dim, places: Value) -> Value:
        ones = b.full(places.shape, 1, DType.I64)
        return b.scatter(b.full((size,), 0, DType.I64), [places], ones, "add")

    starts = b.convert(b.slice_axis(offsets, 0, 0, count), DType.I64)
    bags = b.sub(b.scan("add", tally(ids.shape[0], starts), 0), 1)
    bags = b.select(b.apply("eq", ids, padding_id), -1, bags)  # A scatter drops what lies outside.
    places = [b.insert_unit_dims(bags, [1]), b.iota(rows.shape, 1)]
    blank = b.full((count, table.shape[1]), -math.inf if mode == _MAX else 0, rows.dtype)
    y = b.scatter(blank, places, rows, "max" if mode == _MAX else "add")
    if mode != _SUM:
        sizes = b.convert(b.insert_unit_dims(tally(count, bags), [1]), y.dtype)
        y = b.select(b.apply("eq", sizes, 0), 0, b.div(y, sizes) if mode == _MEAN else y)
    return [y, None, None, None]
