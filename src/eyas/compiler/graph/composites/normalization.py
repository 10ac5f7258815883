"""Softmax and the norms. Each is a chain of reductions over the same rows, which fuses whole."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.precision import computed_wide, widened
from eyas.compiler.graph.composites.reductions import mean
from eyas.compiler.ir.core import Value


def _peak(b: GraphBuilder, x: Value, axes: Sequence[int]) -> Value:
    """For a softmax, in which a NaN spreads through the sum."""
    if not axes:
        return x
    peak = b.emit(ops.Reduce, [x], combiner="max", axes=tuple(sorted(axes)), may_skip_nan=True)
    return b.insert_unit_dims(peak, axes)


@computed_wide
def softmax(b: GraphBuilder, x: Value, axes: Sequence[int]) -> Value:
    weights = b.apply("exp_nonpositive", b.sub(x, _peak(b, x, axes)))
    return b.mul(weights, b.div(1, b.reduce("add", weights, axes, keep=True)))


@computed_wide
def softmax_or_zeros(b: GraphBuilder, x: Value, axes: Sequence[int]) -> Value:
    """Softmax, but a row that is all -inf gives zeros and not NaN."""
    peak = b.maximum(_peak(b, x, axes), float(np.finfo(x.dtype.numpy).min))
    weights = b.apply("exp_nonpositive", b.sub(x, peak))
    # In any other row, the peak alone adds 1 to the total.
    return b.mul(weights, b.div(1, b.maximum(b.reduce("add", weights, axes, keep=True), 1)))


@computed_wide
def log_softmax(b: GraphBuilder, x: Value, axes: Sequence[int]) -> Value:
    shifted = b.sub(x, _peak(b, x, axes))
    return b.sub(shifted, _log_of_total(b, shifted, axes))


def _log_of_total(b: GraphBuilder, shifted: Value, axes: Sequence[int]) -> Value:
    """log(sum(exp(shifted))), for rows whose largest element is 0."""
    # One peak's 1 is kept out of the total, or it would swamp the digits of a result near 0.
    at_peak = b.apply("eq", shifted, 0)
    peaks = b.reduce("add", b.select(at_peak, b.constant(1, shifted.dtype), 0), axes, keep=True)
    others = b.reduce(
        "add", b.select(at_peak, 0, b.apply("exp_nonpositive", shifted)), axes, keep=True
    )
    return b.apply("log1p", b.add(others, b.sub(peaks, 1)))


def log(b: GraphBuilder, x: Value) -> Value:
    """The logarithm. That of a softmax's denominator is as accurate as in `log_softmax`."""
    total = _reduction(x, "add")
    if total and isinstance(exp := total.source.producer, ops.ELEMENTWISE_CLASSES["exp"]):
        (shifted,) = exp.inputs
        if _is_shifted_by_peak(shifted, total.axes):
            y = _log_of_total(b, widened(b, shifted), total.axes)
            return b.reshape(b.convert(y, x.dtype), x.shape)
    return b.apply("log", x)


def _reduction(x: Value, combiner: str) -> ops.Reduce | None:
    op = x.producer.source.producer if isinstance(x.producer, ops.Reshape) else x.producer
    return op if isinstance(op, ops.Reduce) and op.combiner == combiner else None


def _is_shifted_by_peak(x: Value, axes: Sequence[int]) -> bool:
    if not isinstance(x.producer, ops.ELEMENTWISE_CLASSES["sub"]):
        return False
    source, shift = x.producer.inputs
    kept = shift.producer.source if isinstance(shift.producer, ops.Broadcast) else shift
    peak = _reduction(kept, "max")
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return peak is not None and (peak.source, peak.axes, kept.shape) == (source, axes, shape)


class Standardized(NamedTuple):
    """All in the type that the input is computed in. The statistics keep the reduced axes."""

    values: Value
    mean: Value
    variance: Value
    inverse_deviation: Value


def inverse_root(b: GraphBuilder, x: Value, epsilon: float) -> Value:
    return b.div(1, b.apply("sqrt", b.add(x, epsilon)))


def standardize(b: GraphBuilder, x: Value, axes: Sequence[int], epsilon: float) -> Standardized:
    x = widened(b, x)
    centre = mean(b, x, axes, keep=True)
    deviation = b.sub(x, centre)
    variance = mean(b, b.mul(deviation, deviation), axes, keep=True)
    inverse = inverse_root(b, variance, epsilon)
    return Standardized(b.mul(deviation, inverse), centre, variance, inverse)


def rms_normalize(b: GraphBuilder, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    """The result is in the type that `x` is computed in."""
    x = widened(b, x)
    return b.mul(x, inverse_root(b, mean(b, b.mul(x, x), axes, keep=True), epsilon))


def affine(b: GraphBuilder, x: Value, scale: Value, bias: Value | None = None) -> Value:
    """x * scale + bias, in the shape and type of `x`."""
    y = b.mul(x, b.broadcast_to(b.convert(scale, x.dtype), x.shape))
    return y if bias is None else b.add(y, b.broadcast_to(b.convert(bias, x.dtype), x.shape))


@computed_wide
def batch_norm(
    b: GraphBuilder,
    x: Value,
    scale: Value,
    bias: Value,
    centre: Value,
    variance: Value,
    epsilon: float,
) -> Value:
    """With given statistics this is one multiply-add, whose operands fold when they are stored."""
    scale, bias, centre, variance = (b.convert(v, x.dtype) for v in (scale, bias, centre, variance))
    factor = b.div(scale, b.apply("sqrt", b.add(variance, epsilon)))
    return affine(b, x, factor, b.sub(bias, b.mul(centre, factor)))
