"""Scaled dot-product attention."""

import math
from typing import Any

from eyas.compiler.frontends.pytorch.node import Item, Node, tensor
from eyas.compiler.frontends.pytorch.ops.activations import refuse_dropping
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder, broadcast_shapes, replaced
from eyas.compiler.graph.composites import attention, indexing, reductions
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape
from eyas.format.dtypes import DType


@imports("scaled_dot_product_attention")
def scaled_dot_product_attention(b: GraphBuilder, node: Node, *arguments: Any) -> Value:
    return _attend(b, node, *arguments)[0]


@imports("_scaled_dot_product_flash_attention_for_cpu")
def attention_and_normalizer(b: GraphBuilder, node: Node, *arguments: Any) -> list[Value]:
    query, key, value, dropout, is_causal, mask, scale = arguments
    y, scores = _attend(b, node, query, key, value, mask, dropout, is_causal, scale, True)
    total = reductions.log_sum_exp(b, scores, [3])
    return [y, b.select(b.apply("eq", total, -math.inf), 0, total)]


def _attend(
    b: GraphBuilder,
    node: Node,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    scale: Item | None,
    shares_heads: bool,
) -> tuple[Value, Value]:
    """The result, and the masked scores."""
    refuse_dropping(node, dropout)
    rank = max(query.rank, key.rank, value.rank)
    query, key, value = (_of_rank(b, x, max(rank, 4)) for x in (query, key, value))
    batch = broadcast_shapes(query.shape[:-3], key.shape[:-3], value.shape[:-3])
    heads = query.shape[-3]
    key_heads = dims.broadcast(key.shape[-3], value.shape[-3])
    if not shares_heads:
        heads = key_heads = dims.broadcast(heads, key_heads)
    query = _batched(b, query, (*batch, heads))
    key, value = (_batched(b, x, (*batch, key_heads)) for x in (key, value))
    unrepeated = _unrepeated(b, key), _unrepeated(b, value)
    if unrepeated[0].shape[1] == unrepeated[1].shape[1]:
        key, value = unrepeated
    if mask is not None:
        mask = _of_rank(b, mask, len(batch) + 3)
        if len(batch) > 1:
            mask = _batched(b, mask, (*batch, mask.shape[-3]))
    bias, allowed = (None, mask) if mask is None or mask.dtype is DType.BOOL else (mask, None)
    if is_causal:
        rows = indexing.positions(b, query.shape[2], 0, 2)
        past = b.apply("le", indexing.positions(b, key.shape[2], 1, 2), rows)
        allowed = past if allowed is None else b.apply("and", allowed, past)
    if scale is None:
        scale = b.div(1, b.apply("sqrt", b.scalar(query.shape[-1], DType.F64)))
    scale = tensor(b, scale, node.dtype.computed_as)
    steps = attention.attend(b, query, key, value, scale, bias=bias, allowed=allowed)
    return b.reshape(steps.output, (*batch, *steps.output.shape[1:])[-rank:]), steps.masked


def _of_rank(b: GraphBuilder, x: Value, rank: int) -> Value:
    return b.insert_unit_dims(x, range(rank - x.rank))


def _batched(b: GraphBuilder, x: Value, leading: Shape) -> Value:
    """As [batch, heads, rows, columns]."""
    x = b.broadcast_to(x, (*leading, *x.shape[-2:]))
    return b.reshape(x, (dims.product(leading[:-1]), *x.shape[-3:]))


def _unrepeated(b: GraphBuilder, x: Value) -> Value:
    """Models repeat each key head for its group of query heads, which attention does not need."""
    merge = x.producer
    repeat = merge.source.producer if isinstance(merge, ops.Reshape) else None
    if not isinstance(repeat, ops.Broadcast) or repeat.result.rank != 5:
        return x
    batch, heads, group, *matrix = repeat.result.shape
    if repeat.source.shape != replaced(repeat.result.shape, 2, 1) or x.shape != (
        batch,
        heads * group,
        *matrix,
    ):
        return x
    return b.reshape(repeat.source, (batch, heads, *matrix))
