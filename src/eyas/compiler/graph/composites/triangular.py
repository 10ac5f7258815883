"""Triangular solves and factorisations of batches of real or complex matrices.

Each is a loop over rows or columns, whose step is a product with what is done so far.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from eyas.compiler.graph import control_flow
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import complex_numbers, indexing
from eyas.compiler.graph.composites.complex_numbers import (
    Complex,
    Number,
    conjugate,
    divide,
    multiply,
    parts,
    partwise,
)
from eyas.compiler.graph.composites.linear import transpose_matrices
from eyas.compiler.graph.composites.reductions import arg_extreme, sum_of_squares
from eyas.compiler.graph.control_flow import FreshName
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType

_ROWS, _COLUMNS = -2, -1


def _number(values: Sequence[Value]) -> Number:
    return Complex(*values) if len(values) == 2 else values[0]


def transposed(b: GraphBuilder, x: Number) -> Number:
    return partwise(partial(transpose_matrices, b), x)


def _line(b: GraphBuilder, x: Number, axis: int, index: Dim) -> Number:
    return partwise(lambda part: b.slice_axis(part, x.rank + axis, index, 1), x)


def _with_line(b: GraphBuilder, x: Number, axis: int, index: Dim, line: Number) -> Number:
    places = indexing.coordinates_along_axis(b, b.full(line.shape, index, DType.I64), x.rank + axis)
    return partwise(lambda old, new: b.scatter(old, places, new), x, line)


def _indices(b: GraphBuilder, x: Number, axis: int) -> Value:
    return indexing.positions(b, x.shape[axis], x.rank + axis, x.rank)


def _where(b: GraphBuilder, condition: Value, x: Number) -> Number:
    return partwise(lambda part: b.select(condition, part, 0), x)


def _less_product(b: GraphBuilder, x: Number, lhs: Number, rhs: Number) -> Number:
    return partwise(b.sub, x, complex_numbers.bilinear(b, b.contract, lhs, rhs))


def _iterate(
    b: GraphBuilder, count: Dim, x: Number, step: Callable[[Dim, Number], Number], fresh: FreshName
) -> Number:
    if 0 in x.shape:
        return x
    return _number(
        control_flow.repeat(b, count, parts(x), lambda i, v: parts(step(i, _number(v))), fresh)
    )


def _zeros(b: GraphBuilder, like: Number) -> Number:
    return partwise(lambda part: b.full(part.shape, 0, part.dtype), like)


def solve(
    b: GraphBuilder, a: Number, rhs: Number, fresh: FreshName, *, lower: bool, unit_diagonal: bool
) -> Number:
    """The x for which `a @ x` is `rhs`. Only one triangle of `a` is read."""
    size = a.shape[-1]

    def step(i: Dim, x: Number) -> Number:
        i = i if lower else size - 1 - i
        row, columns = _line(b, a, _ROWS, i), _indices(b, a, _COLUMNS)
        is_solved = b.apply("lt", columns, i) if lower else b.apply("lt", i, columns)
        rest = _less_product(b, _line(b, rhs, _ROWS, i), _where(b, is_solved, row), x)
        rest = rest if unit_diagonal else divide(b, rest, _line(b, row, _COLUMNS, i))
        return _with_line(b, x, _ROWS, i, rest)

    return _iterate(b, size, _zeros(b, rhs), step, fresh)


def cholesky(b: GraphBuilder, a: Number, fresh: FreshName, *, lower: bool) -> Number:
    """The other triangle is zero. A matrix that is not positive definite gives NaNs."""
    if not lower:
        return transposed(b, cholesky(b, transposed(b, a), fresh, lower=True))

    def step(j: Dim, factor: Number) -> Number:
        row = conjugate(b, transposed(b, _line(b, factor, _ROWS, j)))
        rest = _less_product(b, _line(b, a, _COLUMNS, j), factor, row)
        square, rows = parts(_line(b, rest, _ROWS, j))[0], _indices(b, a, _ROWS)
        root = b.select(b.apply("lt", 0, square), b.apply("sqrt", square), math.nan)
        diagonal = complex_numbers.convert(b, root, a.dtype)
        below = _where(b, b.apply("lt", j, rows), divide(b, rest, root))
        column = complex_numbers.select(b, b.apply("eq", rows, j), diagonal, below)
        return _with_line(b, factor, _COLUMNS, j, column)

    return _iterate(b, a.shape[-1], _zeros(b, a), step, fresh)


def lu(b: GraphBuilder, a: Number, fresh: FreshName) -> tuple[Number, Value]:
    """With partial pivoting, as LAPACK: both factors in one matrix, and each step's pivot row."""
    count = dims.minimum(*a.shape[-2:])
    rows, columns = _indices(b, a, _ROWS), _indices(b, a, _COLUMNS)

    def step(k: Dim, carried: Sequence[Value]) -> list[Value]:
        x, pivots = _number(carried[1:]), carried[0]
        size = reduce(b.add, (b.apply("abs", part) for part in parts(_line(b, x, _COLUMNS, k))))
        chosen = arg_extreme(b, "max", b.select(b.apply("le", k, rows), size, -1), a.rank - 2, True)
        order = b.select(
            b.apply("eq", rows, k), chosen, b.select(b.apply("eq", rows, chosen), k, rows)
        )
        places = indexing.coordinates_along_axis(b, b.broadcast_to(order, a.shape), a.rank - 2)
        x = partwise(lambda part: b.gather(part, places), x)
        row, column = _line(b, x, _ROWS, k), _line(b, x, _COLUMNS, k)
        pivot = _line(b, row, _COLUMNS, k)
        is_singular = reduce(b.minimum, (b.apply("eq", part, 0) for part in parts(pivot)))
        factors = complex_numbers.select(b, is_singular, column, divide(b, column, pivot))
        reduced = partwise(b.sub, x, multiply(b, factors, row))
        below = complex_numbers.select(b, b.apply("lt", k, columns), reduced, factors)
        changes = b.apply("and", b.apply("lt", k, rows), b.apply("le", k, columns))
        x = complex_numbers.select(b, changes, below, x)
        return [*parts(_with_line(b, pivots, _ROWS, k, chosen)), *parts(x)]

    results: Sequence[Value] = [b.full((*a.shape[:-2], count, 1), 0, DType.I64), *parts(a)]
    if 0 not in a.shape:
        results = control_flow.repeat(b, count, results, step, fresh)
    return _number(results[1:]), b.reshape(results[0], (*a.shape[:-2], count))


def _reflected(b: GraphBuilder, x: Number, v: Number, scale: Number) -> Number:
    along = complex_numbers.bilinear(b, b.contract, conjugate(b, transposed(b, v)), x)
    return partwise(b.sub, x, multiply(b, multiply(b, scale, v), along))


def householder_reflections(b: GraphBuilder, a: Number, fresh: FreshName) -> tuple[Number, Number]:
    """QR, as LAPACK: R with the reflections' vectors below it, and the reflections' scales."""
    count, split = dims.minimum(*a.shape[-2:]), len(parts(a))
    rows, columns = _indices(b, a, _ROWS), _indices(b, a, _COLUMNS)
    select = partial(complex_numbers.select, b)

    def step(k: Dim, carried: Sequence[Value]) -> list[Value]:
        x, scales = _number(carried[:split]), _number(carried[split:])
        column, is_below = _line(b, x, _COLUMNS, k), b.apply("lt", k, rows)
        head = _line(b, column, _ROWS, k)
        sizes = [b.apply("abs", part) for part in parts(_where(b, b.apply("le", k, rows), column))]
        strays = reduce(b.maximum, [b.select(is_below, sizes[0], 0), *sizes[1:]])
        is_done = b.apply("eq", b.reduce("max", strays, [a.rank - 2], keep=True), 0)
        # Dividing by the largest element keeps the squares from overflowing.
        peak = b.reduce("max", reduce(b.maximum, sizes), [a.rank - 2], keep=True)
        squares = (sum_of_squares(b, b.div(size, peak), [a.rank - 2], True) for size in sizes)
        length = b.mul(peak, b.apply("sqrt", reduce(b.add, squares)))
        target = b.apply("neg", b.apply("copysign", length, parts(head)[0]))
        new_head = select(is_done, head, complex_numbers.convert(b, target, a.dtype))
        gap, divisor = partwise(b.sub, new_head, head), b.select(is_done, 1, target)
        one = complex_numbers.convert(b, b.apply("eq", rows, k), a.dtype)
        tail = divide(b, column, partwise(partial(b.apply, "neg"), gap))
        v = select(b.apply("and", is_below, b.apply("not", is_done)), tail, one)
        scale = divide(b, gap, divisor)
        x = select(b.apply("lt", k, columns), _reflected(b, x, v, conjugate(b, scale)), x)
        stored = select(is_below, v, select(b.apply("eq", rows, k), new_head, column))
        x, scales = _with_line(b, x, _COLUMNS, k, stored), _with_line(b, scales, _ROWS, k, scale)
        return [*parts(x), *parts(scales)]

    zeros = [b.full((*a.shape[:-2], count, 1), 0, part.dtype) for part in parts(a)]
    results: Sequence[Value] = [*parts(a), *zeros]
    if 0 not in a.shape:
        results = control_flow.repeat(b, count, results, step, fresh)
    scales = [b.reshape(part, (*a.shape[:-2], count)) for part in results[split:]]
    return _number(results[:split]), _number(scales)


def householder_product(
    b: GraphBuilder, vectors: Number, scales: Number, fresh: FreshName
) -> Number:
    """The leading columns of the product of the reflections that a QR factorisation leaves."""
    count, rows = scales.shape[-1], _indices(b, vectors, _ROWS)
    scales = partwise(lambda part: b.insert_unit_dims(part, [part.rank - 1]), scales)
    is_diagonal = b.broadcast_to(b.apply("eq", rows, _indices(b, vectors, _COLUMNS)), vectors.shape)
    identity = complex_numbers.convert(b, is_diagonal, vectors.dtype)

    def step(i: Dim, q: Number) -> Number:
        k = count - 1 - i
        stored, unit = _line(b, vectors, _COLUMNS, k), _line(b, identity, _COLUMNS, k)
        v = complex_numbers.select(b, b.apply("lt", k, rows), stored, unit)
        return _reflected(b, q, v, _line(b, scales, _COLUMNS, k))

    return _iterate(b, count, identity, step, fresh)
