"""Choosing elements by their values. How many there are is bound as a size in each call."""

from typing import NamedTuple

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing
from eyas.compiler.graph.composites.indexing import Bind
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType


def top_k(b: GraphBuilder, x: Value, axis: int, k: Dim, *, largest: bool) -> tuple[Value, Value]:
    """The values in order, and their positions. Of equal values, the earlier comes first."""
    order = b.move_axis(b.sort(b.move_axis(x, axis, -1), k, descending=largest), -1, axis)
    return b.gather(x, indexing.coordinates_along_axis(b, order, axis)), order


def _ordinals(b: GraphBuilder, mask: Value) -> Value:
    """For each element of a list, how many true ones there are up to it, less one."""
    return b.sub(b.scan("add", b.convert(mask, DType.I64), 0), 1)


def true_positions(b: GraphBuilder, mask: Value, bind: Bind) -> Value:
    """The positions in a list at which it is true."""
    count = bind(b.reduce("add", b.convert(mask, DType.I64), [0]))
    slots = b.select(mask, _ordinals(b, mask), -1)  # A scatter drops what lies outside.
    return b.scatter(b.full((count,), 0, DType.I64), [slots], b.iota(mask.shape, 0))


class Distinct(NamedTuple):
    firsts: Value  # For each distinct row, where it first occurs.
    inverse: Value  # For each row, which of the distinct rows it is.
    counts: Value


def distinct_rows(b: GraphBuilder, rows: Value, bind: Bind, *, by_value: bool) -> Distinct:
    """The distinct rows of a matrix of static width: sorted, or else in order of appearance."""
    length, width = rows.shape
    assert isinstance(width, int)

    def at(x: Value, indices: Value) -> Value:
        return indexing.take_clamped(b, x, indices, 0)

    def inverted(permutation: Value, values: Value) -> Value:
        return b.scatter(b.full(permutation.shape, 0, DType.I64), [permutation], values)

    numbers = order = indexing.positions(b, length)
    for column in reversed(range(width)):  # Stable sorts, from the least significant column.
        order = at(order, b.sort(at(indexing.element_at(b, rows, 1, column), order), length))
    ordered = at(rows, order)
    differs = b.reduce("max", b.apply("ne", ordered, at(ordered, b.sub(numbers, 1))), [1])
    starts_run = b.apply("or", differs, b.apply("eq", numbers, 0))
    firsts = at(order, true_positions(b, starts_run, bind))
    inverse = inverted(order, _ordinals(b, starts_run))
    if not by_value:
        appearance = b.sort(firsts, firsts.shape[0])
        firsts = at(firsts, appearance)
        inverse = at(inverted(appearance, b.iota(firsts.shape, 0)), inverse)
    zeros, ones = b.full(firsts.shape, 0, DType.I64), b.full((length,), 1, DType.I64)
    return Distinct(firsts, inverse, b.scatter(zeros, [inverse], ones, "add"))
