"""Attention."""

import math
from functools import partial, reduce

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import Results, imports
from eyas.compiler.graph import folding
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import attention, indexing, padding
from eyas.compiler.ir import conditions
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType


@imports("Attention", since_opset=23)
def attend(b: GraphBuilder, node: Node) -> Results:
    packed = node.input(0).rank == 3
    query = _heads(b, node, 0, "q_num_heads")
    key, value = (_heads(b, node, index, "kv_num_heads") for index in (1, 2))
    node.expect(node.has_input(4) == node.has_input(5), "past keys and values come together")
    past: Dim = 0
    if node.has_input(4):
        node.expect(not node.has_input(6), "'nonpad_kv_seqlen' cannot be used with past keys")
        past = node.input(4, rank=4).shape[2]
        key = b.concat([node.input(4), key], 2)
        value = b.concat([node.input(5, rank=4), value], 2)

    dtype = query.dtype
    # Narrow floats are computed in f32, so only f64 asks for more.
    wide = DType.F64 if node.dtype("softmax_precision", dtype) is DType.F64 else dtype.computed_as
    default_scale = b.div(1, b.apply("sqrt", b.scalar(query.shape[3], wide)))
    bias, allowed = _masks(b, node, query, key.shape[2], past)
    result = attention.attend(
        b,
        b.convert(query, wide),
        key,
        value,
        node.number("scale") if node.has("scale") else default_scale,
        soft_cap=node.number("softcap"),
        bias=bias,
        allowed=allowed,
    )
    steps = result.scaled, result.capped, result.masked, result.probabilities
    shown = node.integer("qk_matmul_output_mode")
    node.expect(0 <= shown < len(steps), f"'qk_matmul_output_mode' must be 0 to 3, not {shown}")
    y = b.convert(result.output, dtype)
    return attention.merge_heads(b, y) if packed else y, key, value, b.convert(steps[shown], dtype)


def _heads(b: GraphBuilder, node: Node, index: int, count_name: str) -> Value:
    if node.input(0).rank == 3:
        heads = node.integer(count_name, least=1)
        return attention.split_heads(b, node.input(index, rank=3), heads)
    x = node.input(index, rank=4)
    if node.has(count_name):
        b.same_size(x.shape[1], node.integer(count_name), "there are {0} heads, not {1}")
    return x


def _masks(
    b: GraphBuilder, node: Node, query: Value, key_count: Dim, past: Dim
) -> tuple[Value | None, Value | None]:
    """What is added to the scores, and which of them count."""
    bias, tests = None, []
    if node.has_input(3):
        mask = node.input(3, min_rank=1)
        node.expect(mask.rank <= 4, "the mask must have rank 4 or less")
        fits = conditions.at_most(mask.shape[-1], key_count)
        b.require(fits, "the mask covers {0} keys, but there are {1}", mask.shape[-1], key_count)
        if mask.dtype is DType.BOOL:
            tests.append(padding.resized_axis(b, mask, mask.rank - 1, key_count, False))
        else:
            mask = b.convert(mask, query.dtype.computed_as)
            bias = padding.resized_axis(b, mask, mask.rank - 1, key_count, -math.inf)

    keys, offset = indexing.positions(b, key_count, 3, 4), b.sizes(past)
    if node.has_input(6):
        valid = indexing.along_axis(b, node.shaped_input(6, query.shape[:1]), 0, 4)
        tests.append(b.apply("lt", keys, valid))
        offset = b.sub(valid, query.shape[2])
    queries = indexing.positions(b, query.shape[2], 2, 4)
    queries = queries if folding.splat_of(offset) == 0 else b.add(queries, offset)
    left, right = (node.integer(f"{side}_window_size", -1, least=-1) for side in ("left", "right"))
    if node.flag("is_causal"):
        tests.append(b.apply("le", keys, queries))
    if left >= 0:
        tests.append(b.apply("le", b.sub(queries, keys), left))
    if right >= 0:
        tests.append(b.apply("le", b.sub(keys, queries), right))
    return bias, reduce(partial(b.apply, "and"), tests) if tests else None
