"""Layer norms, with what comes before them."""

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.ops.convolution import add_bias
from eyas.compiler.frontends.onnx.ops.normalization import layer_norm, stashed
from eyas.compiler.frontends.onnx.registry import Results, imports_extension
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing, normalization, reductions
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType

# ONNX Runtime put these two in the standard's domain, the first before the standard had it.
imports_extension(
    "LayerNormalization", "x scale bias?", domain="", axis=-1, epsilon=1e-5, stash_type=1
)(layer_norm)


@imports_extension(
    "SimplifiedLayerNormalization", "x scale", domain="", axis=-1, epsilon=1e-5, stash_type=1
)
def simplified_layer_norm(b: GraphBuilder, node: Node) -> Results:
    x, scale = stashed(b, node, node.input(0)), node.input(1)
    squares = reductions.mean(b, b.mul(x, x), range(node.axis(x.rank), x.rank), keep=True)
    inverse = normalization.inverse_root(b, squares, node.number("epsilon"))
    y = normalization.affine(b, b.mul(x, inverse), scale)
    return b.convert(y, scale.dtype), b.convert(inverse, node.dtype("stash_type"))


def _normalized(b: GraphBuilder, node: Node, x: Value, scale_index: int) -> Value:
    y = normalization.standardize(b, x, [x.rank - 1], node.number("epsilon")).values
    y = normalization.affine(b, y, node.input(scale_index), node.optional_input(scale_index + 1))
    return b.convert(y, x.dtype)


def _skipped(b: GraphBuilder, node: Node, bias_index: int) -> Value:
    x = node.input(0, min_rank=1)
    return add_bias(b, node, bias_index, b.add(x, b.broadcast_to(node.input(1), x.shape)), axis=-1)


@imports_extension("SkipLayerNormalization", "x skip gamma beta? bias?", epsilon=1e-12)
def skip_layer_norm(b: GraphBuilder, node: Node) -> Results:
    node.refuse_outputs(1, 2)
    total = _skipped(b, node, 4)
    return _normalized(b, node, total, 2), None, None, total


@imports_extension("SkipSimplifiedLayerNormalization", "x skip gamma bias?", epsilon=1e-12)
def skip_simplified_layer_norm(b: GraphBuilder, node: Node) -> Results:
    node.refuse_outputs(1, 2)
    total = _skipped(b, node, 3)
    y = normalization.rms_normalize(b, total, [total.rank - 1], node.number("epsilon"))
    return b.convert(normalization.affine(b, y, node.input(2)), total.dtype), None, None, total


@imports_extension(
    "EmbedLayerNormalization",
    "ids segment_ids? words positions segments? gamma beta mask? position_ids?",
    epsilon=1e-12,
    mask_index_type=int,
)
def embed_layer_norm(b: GraphBuilder, node: Node) -> Results:
    node.accept("mask_index_type")  # It only repeats whether the second output is there.
    ids = node.input(0, rank=2)

    def embedded(index: int, rows: Value) -> Value:
        table = node.input(index, rank=2)
        rows = b.checked_index(b.broadcast_to(rows, ids.shape), table.shape[0], wraps=False)
        return indexing.take_clamped(b, table, rows, 0)

    positions = node.input(8) if node.has_input(8) else b.iota(ids.shape, 1)
    total = b.add(embedded(2, ids), embedded(3, positions))
    if node.has_input(1):
        total = b.add(total, embedded(4, node.input(1)))
    mask = node.shaped_input(7, ids.shape) if node.has_input(7) else b.full(ids.shape, 0, DType.I32)
    lengths = b.reduce("add", b.convert(b.apply("eq", mask, 1), DType.I32), [1])
    return _normalized(b, node, total, 5), lengths, total
