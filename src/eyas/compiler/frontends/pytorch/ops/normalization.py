"""Softmax and the norms."""

from collections.abc import Sequence

import numpy as np

from eyas.compiler.frontends.pytorch.node import Node, at_least_1d, axis_of
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import normalization, windows
from eyas.compiler.graph.composites.indexing import along_axis
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape

_SOFTMAXES = {
    "softmax.int": normalization.softmax,
    "_softmax": normalization.softmax,
    "_safe_softmax": normalization.softmax_or_zeros,
    "log_softmax.int": normalization.log_softmax,
    "_log_softmax": normalization.log_softmax,
}


@imports(*_SOFTMAXES)
def softmax(b: GraphBuilder, node: Node, x: Value, dim: int, result_type: object) -> Value:
    rows = at_least_1d(b, b.convert(x, node.dtype))
    return b.reshape(_SOFTMAXES[node.name](b, rows, [axis_of(x, dim)]), x.shape)


def _affine(
    b: GraphBuilder, x: Value, scale: Value | None, bias: Value | None, axis: int = 1
) -> Value:
    for name, operand in ("mul", scale), ("add", bias):
        if operand is not None:
            x = b.apply(name, x, along_axis(b, b.convert(operand, x.dtype), axis, x.rank))
    return x


@imports("native_layer_norm")
def layer_norm_and_statistics(
    b: GraphBuilder,
    node: Node,
    x: Value,
    shape: Shape,
    scale: Value | None,
    bias: Value | None,
    epsilon: float,
) -> list[Value]:
    first = x.rank - len(shape)
    standard = normalization.standardize(b, x, range(first, x.rank), epsilon)
    y = _affine(b, standard.values, scale, bias, first)
    return [y, standard.mean, standard.inverse_deviation]


@imports("layer_norm")
def layer_norm(
    b: GraphBuilder,
    node: Node,
    x: Value,
    shape: Shape,
    scale: Value | None,
    bias: Value | None,
    epsilon: float,
    uses_cudnn: bool,
) -> Value:
    return layer_norm_and_statistics(b, node, x, shape, scale, bias, epsilon)[0]


@imports("rms_norm")
def rms_norm(
    b: GraphBuilder, node: Node, x: Value, shape: Shape, scale: Value | None, epsilon: float | None
) -> Value:
    if epsilon is None:
        epsilon = float(np.finfo(x.dtype.computed_as.numpy).eps)
    first = x.rank - len(shape)
    y = normalization.rms_normalize(b, x, range(first, x.rank), epsilon)
    return _affine(b, y, scale, None, first)


def _grouped(b: GraphBuilder, x: Value, groups: Dim, epsilon: float) -> list[Value]:
    batch, channels, *extents = x.shape
    width = windows.group_size(b, channels, groups)
    rows = b.reshape(x, (batch, groups, width * dims.product(extents)))
    standard = normalization.standardize(b, rows, [2], epsilon)
    statistics = (
        b.reshape(v, (batch, groups)) for v in (standard.mean, standard.inverse_deviation)
    )
    return [b.reshape(standard.values, x.shape), *statistics]


@imports("group_norm")
def group_norm(
    b: GraphBuilder,
    node: Node,
    x: Value,
    groups: Dim,
    scale: Value | None,
    bias: Value | None,
    epsilon: float,
    uses_cudnn: bool,
) -> Value:
    return _affine(b, _grouped(b, x, groups, epsilon)[0], scale, bias)


@imports("native_group_norm")
def group_norm_and_statistics(
    b: GraphBuilder,
    node: Node,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    batch: Dim,
    channels: Dim,
    area: Dim,
    groups: int,
    epsilon: float,
) -> list[Value]:
    y, *statistics = _grouped(b, x, groups, epsilon)
    return [_affine(b, y, scale, bias), *statistics]


@imports("_native_batch_norm_legit_no_training")
def batch_norm_by_running_statistics(
    b: GraphBuilder,
    node: Node,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    given = scale or b.constant([1.0]), bias or b.constant([0.0]), mean, variance
    scale, bias, mean, variance = (along_axis(b, v, 1, x.rank) for v in given)
    nothing = b.full((0,), 0, x.dtype)
    return [normalization.batch_norm(b, x, scale, bias, mean, variance, epsilon), nothing, nothing]


@imports("_native_batch_norm_legit.no_stats")
def batch_norm_by_own_statistics(
    b: GraphBuilder,
    node: Node,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    training: bool,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    standard = normalization.standardize(b, x, [0, *range(2, x.rank)], epsilon)
    statistics = standard.mean, standard.inverse_deviation
    y = _affine(b, standard.values, scale, bias)
    return [y, *(b.reshape(v, x.shape[1:2]) for v in statistics)]


@imports("_native_batch_norm_legit_functional")
def batch_norm_and_new_statistics(
    b: GraphBuilder,
    node: Node,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    training: bool,
    momentum: float,
    epsilon: float,
) -> Sequence[Value]:
    if not training:
        arguments = scale, bias, mean, variance, momentum, epsilon
        return [*batch_norm_by_running_statistics(b, node, x, *arguments), mean, variance]
    standard = normalization.standardize(b, x, [0, *range(2, x.rank)], epsilon)
    centre, spread, inverse = (b.reshape(v, x.shape[1:2]) for v in standard[1:])
    count = dims.product((x.shape[0], *x.shape[2:]))
    unbiased = b.div(b.mul(spread, count), count - 1)
    running = [
        b.add(b.mul(b.convert(widened(b, old), new.dtype), 1 - momentum), b.mul(new, momentum))
        for old, new in ((mean, centre), (variance, unbiased))
    ]
    return [_affine(b, standard.values, scale, bias), centre, inverse, *running]


@imports("batch_norm")
def batch_norm(
    b: GraphBuilder,
    node: Node,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    mean: Value | None,
    variance: Value | None,
    training: bool,
    momentum: float,
    epsilon: float,
    uses_cudnn: bool,
) -> Value:
    if mean is None or variance is None:
        return batch_norm_by_own_statistics(b, node, x, scale, bias, True, momentum, epsilon)[0]
    assert not training  # It would write to the statistics, so PyTorch has rewritten it.
    arguments = scale, bias, mean, variance, momentum, epsilon
    return batch_norm_by_running_statistics(b, node, x, *arguments)[0]
