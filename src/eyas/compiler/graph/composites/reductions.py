"""Statistics along axes."""

import math
from collections.abc import Sequence

from eyas.compiler.graph import scalar_ops
from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.composites.arithmetic import is_nan
from eyas.compiler.graph.composites.indexing import reverse
from eyas.compiler.graph.composites.precision import computed_wide
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType


@computed_wide
def mean(b: GraphBuilder, x: Value, axes: Sequence[int], keep: bool = False) -> Value:
    count = dims.product(x.shape[axis] for axis in axes)
    return b.div(b.reduce("add", x, axes, keep), count) if axes else x


@computed_wide
def sum_of_squares(b: GraphBuilder, x: Value, axes: Sequence[int], keep: bool = False) -> Value:
    return b.reduce("add", b.mul(x, x), axes, keep)


@computed_wide
def norm(b: GraphBuilder, x: Value, axes: Sequence[int], keep: bool = False, p: float = 2) -> Value:
    if p == 1:
        return b.reduce("add", b.apply("abs", x), axes, keep)
    x = _as_float(b, x)
    return root(b, b.reduce("add", absolute_power(b, x, p), axes, keep), p)


def absolute_power(b: GraphBuilder, x: Value, p: float) -> Value:
    if p == 2:
        return b.mul(x, x)
    return b.apply("abs", x) if p == 1 else b.apply("pow", b.apply("abs", x), p)


def root(b: GraphBuilder, x: Value, p: float) -> Value:
    return x if p == 1 else b.apply("sqrt", x) if p == 2 else b.apply("pow", x, 1 / p)


@computed_wide
def log_sum(b: GraphBuilder, x: Value, axes: Sequence[int], keep: bool = False) -> Value:
    return b.apply("log", b.reduce("add", _as_float(b, x), axes, keep))


@computed_wide
def log_sum_exp(b: GraphBuilder, x: Value, axes: Sequence[int], keep: bool = False) -> Value:
    x = _as_float(b, x)
    peak = b.reduce("max", x, axes, keep=True)
    # Subtracting an infinite peak would turn it into NaN.
    shift = b.select(b.apply("lt", b.apply("abs", peak), math.inf), peak, 0)
    logarithm = log_sum(b, b.apply("exp", b.sub(x, shift)), axes, keep)
    return b.add(logarithm, b.reshape(shift, logarithm.shape))


def _as_float(b: GraphBuilder, x: Value) -> Value:
    return x if x.dtype.is_float else b.convert(x, DType.F64)


def arg_extreme(
    b: GraphBuilder, combiner: str, x: Value, axis: int, keep: bool = False, last: bool = False
) -> Value:
    """The position of the first, or the last, "min" or "max". A NaN beats every number."""
    kept_count = dims.product(replaced(x.shape, axis, 1))
    b.require(dims.maximum(x.shape[axis] - 1, -kept_count), f"an empty axis has no {combiner}")
    hit = b.apply("eq", x, b.reduce(combiner, x, [axis], keep=True))
    if x.dtype.is_float:
        hit = b.apply("or", hit, is_nan(b, x))
    positions = b.select(hit, b.iota(x.shape, axis), -1 if last else dims.MAX_SIZE)
    return b.reduce("max" if last else "min", positions, [axis], keep)


def cumulative(
    b: GraphBuilder,
    combiner: str,
    x: Value,
    axis: int,
    *,
    exclusive: bool = False,
    backwards: bool = False,
) -> Value:
    """A scan. If it is `exclusive`, each element is left out of its own total."""
    x = reverse(b, x, [axis]) if backwards else x
    if exclusive:
        x = _delayed(b, x, axis, 1, scalar_ops.identity(combiner, x.dtype))
    totals = b.scan(combiner, x, axis)
    return reverse(b, totals, [axis]) if backwards else totals


@computed_wide
def log_cumulative_sum_exp(b: GraphBuilder, x: Value, axis: int) -> Value:
    """Along an axis of static size. Each step doubles the run of elements that is summed."""
    size = x.shape[axis]
    assert isinstance(size, int)
    for step in range(max(size - 1, 0).bit_length()):
        earlier = _delayed(b, x, axis, 1 << step, -math.inf)
        high, low = b.maximum(x, earlier), b.minimum(x, earlier)
        gap = b.select(b.apply("eq", low, high), 0, b.sub(low, high))  # Not NaN for two infinities.
        x = b.add(high, b.apply("log1p", b.apply("exp", gap)))
    return x


def _delayed(b: GraphBuilder, x: Value, axis: int, count: int, fill: float) -> Value:
    none = (0,) * x.rank
    return b.slice_axis(b.pad(x, replaced(none, axis, count), none, fill), axis, 0, x.shape[axis])
