"""The fused layers that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` call for speed."""

from typing import Any, Final

from eyas.compiler.frontends.pytorch.node import Node
from eyas.compiler.frontends.pytorch.ops.linear import linear_layer
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import activations, attention, normalization, reductions
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType

_PADDING_MASK: Final = 1  # It is [batch, keys]. The other kinds broadcast to the scores.


def _linear(b: GraphBuilder, node: Node, x: Value, weight: Value, bias: Value) -> Value:
    return b.convert(linear_layer(b, node, b.convert(x, weight.dtype), weight, bias), weight.dtype)


@imports("_native_multi_head_attention")
def multi_head_attention(b: GraphBuilder, node: Node, *arguments: Any) -> list[Value | None]:
    *sources, width, heads, weight, bias, out_weight, out_bias = arguments[:9]
    mask, gives_weights, averages, mask_kind = arguments[9:]

    def projected(i: int) -> Value:
        rows = (b.slice_axis(whole, 0, i * width, width) for whole in (weight, bias))
        return attention.split_heads(b, _linear(b, node, sources[i], *rows), heads)

    allowed = mask and b.apply("not", b.convert(mask, DType.BOOL))
    if allowed and mask_kind == _PADDING_MASK and mask.rank == 2:
        allowed = b.insert_unit_dims(allowed, [1, 2])
    scale = (width // heads) ** -0.5
    steps = attention.attend(b, projected(0), projected(1), projected(2), scale, allowed=allowed)
    y = _linear(b, node, attention.merge_heads(b, steps.output), out_weight, out_bias)
    if not gives_weights:
        return [y, None if node.traced[1] is None else b.full((0,), 0, y.dtype)]
    return [y, reductions.mean(b, steps.probabilities, [1] if averages else [])]


@imports("_transformer_encoder_layer_fwd")
def encoder_layer(b: GraphBuilder, node: Node, x: Value, *arguments: Any) -> Value:
    of_attention, (uses_gelu, norm_first, epsilon) = arguments[:6], arguments[6:9]
    first_norm, second_norm, up, down = (arguments[i : i + 2] for i in range(9, 17, 2))
    mask, mask_kind = arguments[17:]

    def attended(x: Value) -> Any:
        return multi_head_attention(b, node, x, x, x, *of_attention, mask, True, False, mask_kind)[
            0
        ]

    def fed_forward(x: Value) -> Value:
        activation = activations.gelu if uses_gelu else activations.relu
        return _linear(b, node, activation(b, _linear(b, node, x, *up)), *down)

    def normalized(x: Value, scale: Value, bias: Value) -> Value:
        standard = normalization.standardize(b, x, [x.rank - 1], epsilon).values
        return b.convert(normalization.affine(b, standard, scale, bias), x.dtype)

    for layer, norm in (attended, first_norm), (fed_forward, second_norm):
        if norm_first:
            x = b.add(x, layer(normalized(x, *norm)))
        else:
            x = normalized(b.add(x, layer(x)), *norm)
    return x
