"""Counting runs of tokens."""

from itertools import pairwise
from typing import Final

import numpy as np

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import Array, DType

_MAX_SKIP: Final = 1 << 16


def _occurrences(b: GraphBuilder, rows: Value, grams: Array, skips: int) -> Value:
    """How often each gram occurs in each row, with up to `skips` tokens between its own."""
    length, n = rows.shape[1], grams.shape[1]
    strides = b.add(indexing.positions(b, skips + 1 if n > 1 else 1, 0, 4), 1)
    offsets = b.mul(indexing.positions(b, n, 3, 4), strides)
    places = b.add(indexing.positions(b, length, 1, 4), offsets)
    is_equal = b.apply("eq", indexing.take_clamped(b, rows, places, 1), b.constant(grams))
    is_found = b.reduce("min", b.apply("and", is_equal, b.apply("lt", places, length)), [4])
    return b.reduce("add", b.convert(is_found, DType.F32), [1, 2])


@imports("TfIdfVectorizer", since_opset=9)
def tf_idf(b: GraphBuilder, node: Node) -> Value:
    x = b.convert(node.input(0, min_rank=1), DType.I64)
    rows = b.reshape(x, (dims.product(x.shape[:-1]), x.shape[-1]))
    pool, slots = (
        np.array(node.integers("pool_int64s"), np.int64),
        node.integers("ngram_indexes", least=0),
    )
    lengths = range(node.integer("min_gram_length", least=1), node.integer("max_gram_length") + 1)
    if (skips := node.integer("max_skip_count", least=0)) > _MAX_SKIP:
        raise node.unsupported(f"attribute 'max_skip_count' is above {_MAX_SKIP}")
    counts = []
    for n, (start, end) in enumerate(
        pairwise([*node.integers("ngram_counts", least=0), len(pool)]), 1
    ):
        node.expect(
            start <= end <= len(pool) and (end - start) % n == 0, f"the pool has no whole {n}-grams"
        )
        grams = pool[start:end].reshape(-1, n)
        absent = b.full((rows.shape[0], len(grams)), 0, DType.F32)
        counts.append(_occurrences(b, rows, grams, skips) if n in lengths else absent)
    node.expect(bool(counts and slots), "the pool is empty")
    y, mode = b.concat(counts, 1), node.choice("mode", "TF", "IDF", "TFIDF")
    weights = node.numbers("weights", (1,) * len(slots))
    node.expect(y.shape[1] == len(slots) == len(weights), "each gram needs an index and a weight")
    if mode != "TF":
        y = b.mul(b.minimum(y, 1) if mode == "IDF" else y, b.constant(weights, DType.F32))
    zeros = b.full((rows.shape[0], max(slots) + 1), 0, DType.F32)
    y = b.scatter(zeros, [b.iota(y.shape, 0), b.constant(slots, DType.I64)], y, "add")
    return b.reshape(y, (*x.shape[:-1], y.shape[1]))
