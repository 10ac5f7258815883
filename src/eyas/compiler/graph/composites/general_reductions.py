"""Reductions with any function, on the fast core ops where the function allows it.

The function takes n accumulators, then n elements, and gives the n accumulators.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from eyas.compiler.graph import folding, ops, scalar_ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.arithmetic import is_nan
from eyas.compiler.graph.composites.scalar_function import ScalarFunction
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType

_ORDER_OPS = {"lt", "le", "eq", "ne", "select"}


def combiners_of(function: ScalarFunction) -> list[str] | None:
    """For each accumulator, a core combiner or "replace", if that is all the function does."""
    count, found = len(function.results), []
    for i, result in enumerate(function.results):
        total, element, op = function.arguments[i], function.arguments[count + i], result.producer
        if result is element:
            found.append("replace")
        elif isinstance(op, ops.Elementwise) and set(op.operands) == {total, element}:
            synonyms = {"and": "min", "or": "max"} if result.dtype is DType.BOOL else {}
            found.append(synonyms.get(op.scalar.name, op.scalar.name))
    known = len(found) == count and {*found} <= {"replace", *scalar_ops.COMBINERS}
    return found if known else None


def reducing_combiners_of(function: ScalarFunction) -> list[str] | None:
    found = combiners_of(function)
    return None if found is None or "replace" in found else found


def is_identity(combiner: str, initial: Value) -> bool:
    return folding.splat_of(initial) == scalar_ops.identity(combiner, initial.dtype)


def with_initial(b: GraphBuilder, combiner: str, total: Value, initial: Value) -> Value:
    return total if is_identity(combiner, initial) else b.apply(combiner, initial, total)


def reduce_with(
    b: GraphBuilder,
    function: ScalarFunction,
    sources: Sequence[Value],
    initial: Sequence[Value],
    axes: Sequence[int],
) -> list[Value]:
    if combiners := reducing_combiners_of(function):
        return [
            with_initial(b, combiner, b.reduce(combiner, source, axes), start)
            for combiner, source, start in zip(combiners, sources, initial, strict=True)
        ]
    if extreme := _extreme_chosen_by(function):
        return _arg_extreme(b, extreme, sources, initial, axes)
    shape, axes = sources[0].shape, sorted(axes)
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    rows = (*(shape[axis] for axis in kept), dims.product(shape[axis] for axis in axes))
    return function.fold(
        b, [b.reshape(b.transpose(x, kept + axes), rows) for x in sources], initial
    )


def _extreme_chosen_by(function: ScalarFunction) -> str | None:
    """ "min" or "max", if the function keeps that value and its lowest index, NaN first.

    A function that only compares and selects sees no more than the order of its arguments, so
    trying it on every order is a proof.
    """
    dtypes = [argument.dtype for argument in function.arguments]
    if len(dtypes) != 4 or not dtypes[1].is_integer or any(1 < dtype.bits < 8 for dtype in dtypes):
        return None
    for op in function.ops:
        on_truth_values = all(operand.dtype is DType.BOOL for operand in op.operands)
        if not isinstance(op, ops.Elementwise):
            return None
        if op.scalar.name not in _ORDER_OPS and not on_truth_values:
            return None
    samples = [(1, 2, 4, 8, math.nan) if dtype.is_float else range(4) for dtype in dtypes]
    columns = np.array(list(itertools.product(*samples))).T
    arrays = [
        scalar_ops.convert(column, dtype) for column, dtype in zip(columns, dtypes, strict=True)
    ]
    if (results := function.evaluate(arrays)) is None:
        return None
    x, i, y, j = map(scalar_ops.widened, arrays)
    value, index = map(scalar_ops.widened, results)
    for name, beats in ("max", x > y), ("min", x < y):
        wins = beats | (x != x)
        same_index = (index == np.where(wins | ((x == y) & (i < j)), i, j)).all()
        if same_index and np.array_equal(value, np.where(wins, x, y), equal_nan=True):
            return name
    return None


def _arg_extreme(
    b: GraphBuilder,
    combiner: str,
    sources: Sequence[Value],
    initial: Sequence[Value],
    axes: Sequence[int],
) -> list[Value]:
    best = with_initial(b, combiner, b.reduce(combiner, sources[0], axes), initial[0])

    def candidates(values: Value, indices: Value, target: Value) -> Value:
        hit = b.apply("eq", values, target)
        hit = b.apply("or", hit, is_nan(b, values)) if values.dtype.is_float else hit
        return b.select(hit, indices, indices.dtype.integer_range[1])

    found = b.reduce(
        "min", candidates(sources[0], sources[1], b.insert_unit_dims(best, axes)), axes
    )
    return [best, b.minimum(found, candidates(initial[0], initial[1], best))]
