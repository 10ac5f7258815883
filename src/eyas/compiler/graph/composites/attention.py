"""Scaled dot-product attention: a contraction, row-wise ops and a contraction, which fuse."""

import math
from typing import NamedTuple

from eyas.compiler.graph.builder import GraphBuilder, Operand
from eyas.compiler.graph.composites import indexing, linear, normalization, windows
from eyas.compiler.graph.composites.precision import computed_wide, widened
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim


class Attention(NamedTuple):
    """The result, and the scores after each step. All have the type that they are computed in."""

    output: Value
    scaled: Value
    capped: Value
    masked: Value
    probabilities: Value


def attend(
    b: GraphBuilder,
    query: Value,
    key: Value,
    value: Value,
    scale: Operand,
    *,
    soft_cap: float = 0,
    bias: Value | None = None,
    allowed: Value | None = None,
) -> Attention:
    """The operands are [batch, heads, sequence, features]. Query heads may share a key head.

    `bias` and `allowed` broadcast to the scores. A query that may see no key gives zeros.
    """
    query = widened(b, query)
    key, value = (b.convert(x, query.dtype) for x in (key, value))
    batch, heads, length, _ = query.shape
    key_heads = b.same_size(key.shape[1], value.shape[1], "there are {0} key and {1} value heads")

    def grouped(x: Value) -> Value:
        """The query heads of one key head become rows of one matrix, so keys are not repeated."""
        if heads == key_heads:
            return x
        group = windows.group_size(b, heads, key_heads)
        return b.reshape(x, (batch, key_heads, group, *x.shape[2:]))

    def product(lhs: Value, rhs: Value) -> Value:
        rhs = b.broadcast_to(rhs, (batch, key_heads, *rhs.shape[2:]))
        return linear.matmul(b, lhs, b.insert_unit_dims(rhs, range(2, lhs.rank - 2)))

    scores_shape = (batch, heads, length, key.shape[2])
    scaled = b.mul(product(grouped(query), linear.transpose_matrices(b, key)), scale)
    masked = capped = (
        b.mul(b.apply("tanh", b.div(scaled, soft_cap)), soft_cap) if soft_cap else scaled
    )
    if bias is not None:
        masked = b.add(masked, grouped(b.broadcast_to(b.convert(bias, masked.dtype), scores_shape)))
    if allowed is not None:
        masked = b.select(grouped(b.broadcast_to(allowed, scores_shape)), masked, -math.inf)
    softmax = normalization.softmax if masked is capped else normalization.softmax_or_zeros
    probabilities = softmax(b, masked, [masked.rank - 1])
    steps = product(probabilities, value), scaled, capped, masked, probabilities
    return Attention(*(b.reshape(x, (batch, heads, length, x.shape[-1])) for x in steps))


def split_heads(b: GraphBuilder, x: Value, heads: Dim) -> Value:
    """From [batch, sequence, heads * features] to [batch, heads, sequence, features]."""
    split = b.reshape(x, (*x.shape[:2], heads, windows.group_size(b, x.shape[2], heads)))
    return b.move_axis(split, 2, 1)


def merge_heads(b: GraphBuilder, x: Value) -> Value:
    batch, heads, length, features = x.shape
    return b.reshape(b.move_axis(x, 1, 2), (batch, length, heads * features))


@computed_wide
def rotate(b: GraphBuilder, x: Value, cos: Value, sin: Value, *, interleaved: bool) -> Value:
    """Turn pairs of the first features, each by one angle. The other features stay as they are.

    A pair is two neighbours if it is `interleaved`, and otherwise one feature from each half.
    """
    last, count = x.rank - 1, cos.shape[-1]
    turned = b.slice_axis(x, last, 0, 2 * count)
    pairs = b.reshape(turned, (*x.shape[:-1], *((count, 2) if interleaved else (2, count))))
    axis = last + interleaved
    cos, sin = (b.insert_unit_dims(b.convert(table, x.dtype), [axis]) for table in (cos, sin))
    signs = indexing.along_axis(b, b.constant([-1, 1], x.dtype), axis, pairs.rank)
    y = b.add(b.mul(pairs, cos), b.mul(indexing.reverse(b, pairs, [axis]), b.mul(sin, signs)))
    rest = b.slice_axis(x, last, 2 * count, x.shape[-1] - 2 * count)
    return b.concat([b.reshape(y, turned.shape), *([] if rest.shape[-1] == 0 else [rest])], last)
