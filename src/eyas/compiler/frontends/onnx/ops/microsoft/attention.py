"""Attention and rotary embeddings. Inside, tensors are [batch, heads, sequence, features]."""

from collections.abc import Sequence
from typing import Final

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.ops.convolution import add_bias
from eyas.compiler.frontends.onnx.ops.microsoft.quantized_products import scaled_product
from eyas.compiler.frontends.onnx.registry import Results, imports_extension
from eyas.compiler.graph.builder import GraphBuilder, Operand
from eyas.compiler.graph.composites import attention, indexing, linear, padding
from eyas.compiler.graph.composites.attention import merge_heads, split_heads
from eyas.compiler.graph.composites.indexing import along_axis, positions
from eyas.compiler.graph.composites.windows import group_size
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType

_MASKED: Final[dict[str, object]] = {
    "num_heads": int,
    "scale": 0.0,
    "mask_filter_value": -10000.0,
    "unidirectional": 0,
}
_PROJECTED: Final = _MASKED | {"do_rotary": 0, "past_present_share_buffer": 0}


def _scale(b: GraphBuilder, node: Node, query: Value) -> Operand:
    width = b.scalar(query.shape[3], query.dtype.computed_as)
    return node.number("scale") or b.div(1, b.apply("sqrt", width))


def _split(b: GraphBuilder, x: Value, sizes: Sequence[Dim]) -> list[Value]:
    b.same_size(x.shape[-1], sum(sizes), "queries, keys and values have {0} features, not {1}")
    return [b.slice_axis(x, x.rank - 1, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


def _unpadded(b: GraphBuilder, node: Node, index: int, batch: Dim, key_count: Dim) -> Value:
    """Which keys count: by a flag for each, or by each sequence's end, then perhaps its start."""
    mask = node.input(index, min_rank=1)
    if mask.rank > 3:
        raise node.unsupported(f"a mask of rank {mask.rank} is not supported")
    if mask.rank > 1:
        return b.insert_unit_dims(b.apply("lt", 0, mask), range(1, 5 - mask.rank))
    count = mask.shape[0]
    fits = conditions.either(conditions.equal(count, batch), conditions.equal(count, 2 * batch))
    b.require(fits, "a mask of {0} positions does not fit a batch of {1}", count, batch)
    bounds = padding.resized_axis(b, b.convert(mask, DType.I64), 0, 2 * batch)
    end, start = (along_axis(b, b.slice_axis(bounds, 0, at, batch), 0, 4) for at in (0, batch))
    keys = positions(b, key_count, 3, 4)
    return b.apply("and", b.apply("le", start, keys), b.apply("lt", keys, end))


def _attend(
    b: GraphBuilder,
    node: Node,
    operands: Sequence[Value],
    past: Dim,
    mask_index: int,
    bias: Value | None,
) -> Value:
    query, key, value = operands
    (batch, _, length, _), key_count, wide = query.shape, key.shape[2], query.dtype.computed_as
    penalty, allowed = b.constant(node.number("mask_filter_value"), wide), None
    if node.has_input(mask_index):
        penalties = b.select(_unpadded(b, node, mask_index, batch, key_count), 0, penalty)
        bias = penalties if bias is None else b.add(penalties, b.convert(bias, wide))
    if node.flag("unidirectional"):
        offset = conditions.select(1 - length, key_count, past)  # A lone query sees every key.
        limits = b.add(positions(b, length, 2, 4), offset)
        allowed = b.apply("le", positions(b, key_count, 3, 4), limits)
    scale = _scale(b, node, query)
    y = attention.attend(b, query, key, value, scale, bias=bias, allowed=allowed).output
    return merge_heads(b, b.convert(y, query.dtype))


def _self_attention(
    b: GraphBuilder, node: Node, projected: Value, indices: tuple[int, int], bias: Value | None
) -> Results:
    """`indices` are those of the mask and of the past."""
    node.refuse_flags("do_rotary", "past_present_share_buffer")
    (mask_index, past_index), heads = indices, node.integer("num_heads", least=1)
    sizes: Sequence[Dim] = node.integers("qkv_hidden_sizes", ())
    node.expect(len(sizes) in (0, 3), "attribute 'qkv_hidden_sizes' must have 3 values")
    sizes = sizes or [group_size(b, projected.shape[2], 3)] * 3
    query, *seen = (split_heads(b, x, heads) for x in _split(b, projected, sizes))
    past: Dim = 0
    if node.has_input(past_index):
        cache = node.input(past_index, rank=5)
        past = cache.shape[3]
        seen = [b.concat([indexing.element_at(b, cache, 0, i), seen[i]], 2) for i in range(2)]
    y = _attend(b, node, [query, *seen], past, mask_index, bias)
    return y, b.concat([b.insert_unit_dims(x, [0]) for x in seen], 0) if node.has_output(
        1
    ) else None


@imports_extension(
    "Attention",
    "x weights bias? mask? past? attention_bias? past_sequence_length?",
    **_PROJECTED,
    qkv_hidden_sizes=list[int],
    rotary_embedding_dim=int,
)
def projected_attention(b: GraphBuilder, node: Node) -> Results:
    node.accept("rotary_embedding_dim")  # Only for `do_rotary`.
    product = linear.matmul(b, node.input(0, rank=3), node.input(1, rank=2))
    projected = add_bias(b, node, 2, product, axis=-1)
    return _self_attention(b, node, projected, (3, 4), node.optional_input(5))


@imports_extension(
    "QAttention",
    "x weights bias x_scale weight_scale mask? x_zero_point? weight_zero_point? past?",
    **_PROJECTED,
)
def quantized_attention(b: GraphBuilder, node: Node) -> Results:
    operands = node.input(0, rank=3), node.input(1, rank=2)
    product = scaled_product(b, node, operands, scales=(3, 4), zero_points=(6, 7))
    return _self_attention(b, node, add_bias(b, node, 2, product, axis=-1), (5, 8), None)


@imports_extension(
    "MultiHeadAttention",
    "query key? value? bias? mask? attention_bias? past_key? past_value? past_sequence_length? "
    "cache_indirection?",
    **_MASKED,
)
def multi_head_attention(b: GraphBuilder, node: Node) -> Results:
    node.refuse_inputs(8, 9)
    node.refuse_outputs(3)
    heads = node.integer("num_heads", least=1)
    operands: list[Value] = []
    for x in filter(None, map(node.optional_input, range(3))):
        node.expect(3 <= x.rank <= 5, f"a query, key or value cannot be {x.type}")
        if x.rank == 5:  # Two or three are packed, as [batch, sequence, heads, which, features].
            count = 2 if operands else 3
            b.same_size(x.shape[3], count, "{0} tensors are packed, and must be {1}")
            operands += [b.move_axis(indexing.element_at(b, x, 3, i), 2, 1) for i in range(count)]
        else:
            operands.append(split_heads(b, x, heads) if x.rank == 3 else x)
    node.expect(len(operands) == 3, "it needs a query, a key and a value")
    if node.has_input(3):
        biases = _split(b, node.input(3, rank=1), [heads * x.shape[3] for x in operands])
        is_cached = node.has_input(1) and node.input(1).rank == 4  # With their bias already.
        for i in range(1 if is_cached else 3):
            operands[i] = b.add(operands[i], b.reshape(biases[i], (heads, 1, operands[i].shape[3])))
    past: Dim = 0
    if node.has_input(6) or node.has_input(7):
        past = node.input(6, rank=4).shape[2]
        operands[1:] = [b.concat([node.input(5 + i, rank=4), operands[i]], 2) for i in (1, 2)]
    return _attend(b, node, operands, past, 4, node.optional_input(5)), *operands[1:]


def _rotated(
    b: GraphBuilder, node: Node, x: Value, places: Value, cos_index: int, interleaved: bool
) -> Value:
    """`places` is [batch, sequence]. The input after the cosines has the sines."""
    shape = node.input(cos_index, rank=2).shape
    rows = b.checked_index(b.insert_unit_dims(places, [1]), shape[0], wraps=False)
    cos, sin = (
        indexing.take_clamped(b, node.shaped_input(cos_index + i, shape), rows, 0) for i in range(2)
    )
    return attention.rotate(b, x, cos, sin, interleaved=interleaved)


@imports_extension(
    "RotaryEmbedding",
    "x position_ids cos_cache sin_cache",
    interleaved=0,
    is_packed_batching=0,
    num_heads=0,
    rotary_embedding_dim=0,
    scale=1.0,
)
def rotary_embedding(b: GraphBuilder, node: Node) -> Value:
    node.refuse_flags("is_packed_batching")
    node.accept("scale", "num_heads")  # ONNX Runtime never applies the scale.
    x, width = node.input(0, min_rank=3), 2 * node.input(2, rank=2).shape[1]
    if declared := node.integer("rotary_embedding_dim", least=0):
        b.same_size(width, declared, "the tables rotate {0} features, not {1}")
    if x.rank == 3:
        x = split_heads(
            b, x, node.integer("num_heads", least=0) or group_size(b, x.shape[2], width)
        )
    node.expect(x.rank == 4, f"{node.describe(0)} must have rank 3 or 4")
    if node.input(1).rank < 2:
        places = b.add(positions(b, x.shape[2], 1, 2), b.convert(node.scalar_input(1), DType.I64))
    else:
        places = b.broadcast_to(node.input(1, rank=2), (x.shape[0], x.shape[2]))
    y = _rotated(b, node, x, places, 2, node.flag("interleaved"))
    return merge_heads(b, y) if node.input(0).rank == 3 else y


@imports_extension(
    "GroupQueryAttention",
    "query key? value? past_key? past_value? seqlens_k total_sequence_length cos_cache? sin_cache? "
    "position_ids? attention_bias? head_sink? k_scale? v_scale? q_norm_weight? k_norm_weight? "
    "query_seqlens?",
    num_heads=int,
    kv_num_heads=int,
    scale=0.0,
    softcap=0.0,
    causal=1,
    local_window_size=-1,
    do_rotary=0,
    rotary_interleaved=0,
    smooth_softmax=-1,
    qk_output=0,
    sliding_window_cache=0,
    k_quant_type="NONE",
    v_quant_type="NONE",
    kv_cache_bit_width=int,
    q_norm_epsilon=float,
    k_norm_epsilon=float,
    qk_norm_epsilon=float,
)
def group_query_attention(b: GraphBuilder, node: Node) -> Results:
    node.refuse_inputs(*range(11, 17))
    node.refuse_flags("qk_output", "sliding_window_cache")
    # These belong to the inputs that are refused.
    node.accept("k_quant_type", "v_quant_type", "kv_cache_bit_width")
    node.accept("q_norm_epsilon", "k_norm_epsilon", "qk_norm_epsilon")
    if node.integer("smooth_softmax") == 1 or not node.flag("causal"):
        raise node.unsupported("only the causal form with a plain softmax is supported")
    heads = [node.integer(f"{kind}num_heads", least=1) for kind in ("", "kv_", "kv_")]
    if node.has_input(1):
        parts = [node.input(i, rank=3) for i in range(3)]
    else:
        width = group_size(b, node.input(0, rank=3).shape[2], sum(heads))
        parts = _split(b, node.input(0), [count * width for count in heads])
    query, key, value = (split_heads(b, *pair) for pair in zip(parts, heads, strict=True))
    (batch, _, length, _), (total,) = query.shape, node.sizes(6, 1)
    b.same_size(key.shape[2], length, "there are {0} new keys for {1} queries")
    capacity = dims.maximum(total, node.input(3, rank=4).shape[2] if node.has_input(3) else 0)

    # A first prompt is padded at its end. Later tokens end where `seqlens_k` says.
    is_prompt = b.apply("eq", b.sizes(total), length)
    lasts = b.checked_index(b.reshape(node.input(5), (batch, 1)), capacity, wraps=False)
    past = b.checked_index(b.select(is_prompt, 0, b.sub(lasts, length - 1)), capacity, wraps=False)
    places = b.add(past, positions(b, length, 1, 2))
    interleaved = node.flag("rotary_interleaved")
    if node.flag("do_rotary"):
        turns = b.broadcast_to(node.input(9), places.shape) if node.has_input(9) else places
        query, key = (_rotated(b, node, x, turns, 7, interleaved) for x in (query, key))

    queries = b.insert_unit_dims(places, [1, 3])
    key, value = (
        _cached(b, node, index, new, queries, along_axis(b, past, 0, 4), capacity)
        for index, new in ((3, key), (4, value))
    )
    ages = b.sub(queries, positions(b, capacity, 3, 4))
    allowed = b.apply("le", 0, ages)
    if (window := node.integer("local_window_size")) >= 0:
        allowed = b.apply("and", allowed, b.apply("lt", ages, window))
    bias = (
        padding.resized_axis(b, node.input(10, rank=4), 3, capacity) if node.has_input(10) else None
    )
    scale, cap = _scale(b, node, query), node.number("softcap")
    y = attention.attend(b, query, key, value, scale, soft_cap=cap, bias=bias, allowed=allowed)
    return merge_heads(b, b.convert(y.output, query.dtype)), key, value


def _cached(
    b: GraphBuilder, node: Node, index: int, new: Value, places: Value, past: Value, capacity: Dim
) -> Value:
    """The first `past` entries of the cache at input `index`, then the new ones, then zeros."""
    batch, heads, _, width = new.shape
    cache = b.full((batch, heads, capacity, width), 0, new.dtype)
    if node.has_input(index):
        old = node.shaped_input(index, (batch, heads, node.input(index, rank=4).shape[2], width))
        is_filled = b.apply("lt", positions(b, capacity, 2, 4), past)
        cache = b.select(is_filled, padding.resized_axis(b, old, 2, capacity), 0)
    slots = b.broadcast_to(places, new.shape)
    return b.scatter(cache, indexing.coordinates_along_axis(b, slots, 2), new)
