"""Softmax and the norms."""

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import Results, imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import normalization, reductions, windows
from eyas.compiler.graph.composites.indexing import along_axis
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.graph.ops import Window
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType


@imports("Softmax", "LogSoftmax", since_opset=1)
def softmax(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    function = normalization.softmax if node.op_type == "Softmax" else normalization.log_softmax
    return function(b, x, _softmax_axes(node, x))


def _softmax_axes(node: Node, x: Value) -> range:
    """Before opset 13, the axes from `axis` on count as one."""
    axis = node.axis(x.rank)
    return range(axis, axis + 1 if node.version >= 13 else x.rank)


@imports("Hardmax", since_opset=1)
def hardmax(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    axes = _softmax_axes(node, x)
    length = dims.product(x.shape[axis] for axis in axes)
    rows = b.reshape(x, (*x.shape[: axes.start], length, *x.shape[axes.stop :]))
    first = reductions.arg_extreme(b, "max", rows, axes.start, keep=True)
    hot = b.apply("eq", b.iota(rows.shape, axes.start), first)
    return b.reshape(b.convert(hot, x.dtype), x.shape)


def stashed(b: GraphBuilder, node: Node, x: Value) -> Value:
    """`x` in a type at least as wide as `stash_type` asks the statistics to be computed in."""
    wide = node.dtype("stash_type", DType.F32) is DType.F64
    return b.convert(x, DType.F64) if wide else widened(b, x)


@imports("LayerNormalization", since_opset=17)
def layer_norm(b: GraphBuilder, node: Node) -> Results:
    x = node.input(0)
    axes = range(node.axis(x.rank), x.rank)
    standard = normalization.standardize(b, stashed(b, node, x), axes, node.number("epsilon"))
    y = normalization.affine(b, standard.values, node.input(1), node.optional_input(2))
    statistics = standard.mean, standard.inverse_deviation
    return b.convert(y, x.dtype), *(b.convert(v, node.dtype("stash_type")) for v in statistics)


@imports("RMSNormalization", since_opset=23)
def rms_norm(b: GraphBuilder, node: Node) -> Value:
    x, scale = node.inputs
    axes = range(node.axis(x.rank), x.rank)
    y = normalization.rms_normalize(b, stashed(b, node, x), axes, node.number("epsilon"))
    return b.convert(normalization.affine(b, y, scale), scale.dtype)


def _per_channel(b: GraphBuilder, node: Node, index: int, x: Value, rank: int = 1) -> Value:
    """An input with a value for each channel of `x`, ready to broadcast against it."""
    return along_axis(b, node.shaped_input(index, x.shape[1 : 1 + rank]), 1, x.rank)


@imports("InstanceNormalization", since_opset=6)
def instance_norm(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0, min_rank=2)
    y = normalization.standardize(b, x, range(2, x.rank), node.number("epsilon")).values
    scale, bias = (_per_channel(b, node, index, x) for index in (1, 2))
    return b.convert(normalization.affine(b, y, scale, bias), x.dtype)


@imports("GroupNormalization", since_opset=18)
def group_norm(b: GraphBuilder, node: Node) -> Value:
    x, groups = node.input(0, min_rank=2), node.integer("num_groups", least=1)
    shape = (x.shape[0], groups, windows.group_size(b, x.shape[1], groups), *x.shape[2:])
    grouped = b.reshape(stashed(b, node, x), shape)
    y = normalization.standardize(b, grouped, range(2, len(shape)), node.number("epsilon")).values
    if node.version >= 21:  # Before, there was a scale and a bias for each group.
        y = b.reshape(y, x.shape)
    scale, bias = (_per_channel(b, node, index, y) for index in (1, 2))
    return b.convert(b.reshape(normalization.affine(b, y, scale, bias), x.shape), x.dtype)


@imports("BatchNormalization", since_opset=7)
def batch_norm(b: GraphBuilder, node: Node) -> Results:
    source, epsilon, momentum = (
        node.input(0, min_rank=1),
        node.number("epsilon"),
        node.number("momentum"),
    )
    x = b.insert_unit_dims(source, [1]) if source.rank == 1 else source
    rank = 1 if node.flag("spatial", default=True) else x.rank - 1
    scale, bias, mean, variance = (_per_channel(b, node, index, x, rank) for index in range(1, 5))
    if node.version < 14 and any(map(node.has_output, range(1, 5))):
        raise node.unsupported("training outputs need opset 14", "export in evaluation mode")
    if not node.flag("training_mode"):
        y = normalization.batch_norm(b, x, scale, bias, mean, variance, epsilon)
        return b.reshape(y, source.shape)

    def running(old: Value, new: Value) -> Value:
        blended = b.add(b.mul(b.convert(old, new.dtype), momentum), b.mul(new, 1 - momentum))
        return b.convert(b.reshape(blended, x.shape[1:2]), old.dtype)

    batch = normalization.standardize(b, x, [0, *range(2, x.rank)], epsilon)
    y = b.convert(normalization.affine(b, batch.values, scale, bias), x.dtype)
    return b.reshape(y, source.shape), running(mean, batch.mean), running(variance, batch.variance)


@imports("MeanVarianceNormalization", since_opset=9)
def mean_variance_norm(b: GraphBuilder, node: Node) -> Value:
    x = widened(b, node.input(0))
    axes = node.checked_axes(node.integers("axes") or range(x.rank), x.rank)
    deviation = b.sub(x, reductions.mean(b, x, axes, keep=True))
    spread = b.apply("sqrt", reductions.mean(b, b.mul(deviation, deviation), axes, keep=True))
    y = b.div(deviation, b.add(spread, node.number("epsilon", 1e-9)))
    return b.convert(y, node.input(0).dtype)


@imports("LpNormalization", since_opset=1)
def lp_norm(b: GraphBuilder, node: Node) -> Value:
    x, p = widened(b, node.input(0)), node.integer("p")
    node.expect(p in (1, 2), f"attribute 'p' must be 1 or 2, not {p}")
    norm = reductions.norm(b, x, [node.axis(x.rank)], keep=True, p=p)
    return b.convert(b.select(b.apply("eq", norm, 0), 0, b.div(x, norm)), node.input(0).dtype)


@imports("LRN", since_opset=1)
def local_response_norm(b: GraphBuilder, node: Node) -> Value:
    x, size = widened(b, node.input(0, min_rank=2)), node.integer("size", least=1)
    # No window needs to reach further than across all channels.
    limit = dims.bounds(x.shape[1])[1]
    low, high = (min(reach, limit) for reach in ((size - 1) // 2, size // 2))
    # The channels take the place of a spatial axis, along which the window slides.
    squares = b.reshape(b.mul(x, x), (*x.shape[:2], dims.product(x.shape[2:])))
    window = Window((low + 1 + high,), (1,), (1,), (low,), (high,))
    total = b.reshape(b.reduce_window("add", squares, window), x.shape)
    base = b.add(b.mul(total, node.number("alpha") / size), node.number("bias"))
    return b.convert(b.mul(x, b.apply("pow", base, -node.number("beta"))), node.input(0).dtype)
