"""Values at all the points of an iteration space. See `Points`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce

from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.points import Points
from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.arithmetic import floor_divide
from eyas.compiler.graph.composites.indexing import positions
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape
from eyas.format.dtypes import DType


@contextmanager
def at_points(node: Node, points: Points) -> Iterator[None]:
    outer, node.walker.points = node.walker.points, points
    try:
        yield
    finally:
        node.walker.points = outer


def points_of(node: Node) -> Points:
    if node.walker.points is None:
        raise node.unsupported("here it needs the loops of a linalg op around it")
    return node.walker.points


def loop_indices(b: GraphBuilder, shape: Shape) -> list[Value]:
    return [positions(b, size, axis, len(shape)) for axis, size in enumerate(shape)]


def where_active(b: GraphBuilder, points: Points, condition: Value) -> Value:
    return condition if points.active is None else b.apply("and", points.active, condition)


def at_any_point(b: GraphBuilder, node: Node, condition: Value) -> Dim:
    """Whether a condition holds at some active point, for the host program to test."""
    points = points_of(node)
    condition = where_active(b, points, condition)
    anywhere = b.reduce("max", condition, range(condition.rank))
    return conditions.both(b.bind_size(anywhere, node.walker.fresh("any")), *points.shape) - 1


def unbroadcast(x: Value) -> Value:
    """The smallest tensor that is known to broadcast to `x`."""
    while True:
        op = x.producer
        if not isinstance(op, ops.Broadcast | ops.Reshape):
            return x
        if isinstance(op, ops.Reshape) and op.source.rank:
            return x
        if any(old not in (1, new) for old, new in zip(op.source.shape, x.shape, strict=False)):
            return x
        x = op.source


def single_element(b: GraphBuilder, x: Value) -> Value | None:
    """The one element that `x` repeats, at rank 0, if it is known to repeat one."""
    x = unbroadcast(x)
    return b.reshape(x, ()) if x.tensor.count == 1 else None


def evaluated(b: GraphBuilder, expression: Dim, values: Mapping[dims.Symbol, Value]) -> Value:
    """An affine expression, with a tensor for each of its variables."""

    def factor(atom: dims.Atom) -> Value:
        if isinstance(atom, dims.Symbol):
            return values[atom]
        assert isinstance(atom, dims.Call) and atom.function == "floordiv"
        x, y = (evaluated(b, operand, values) for operand in atom.operands)
        return floor_divide(b, x, y)

    def term(monomial: dims.Monomial, coefficient: int) -> Value:
        scale = [] if monomial and coefficient == 1 else [b.sizes(coefficient, DType.I64)]
        return reduce(b.mul, [*map(factor, monomial), *scale])

    terms = sorted(dims.terms_of(expression).items())
    return reduce(b.add, (term(*entry) for entry in terms))
