"""Looking values up in a sorted list."""

from eyas.compiler.frontends.pytorch.node import Item, Node, tensor
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import arithmetic, indexing
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType

# Enough halvings for a list whose length only a call can tell.
_MAX_STEPS = 32


def _insertion_points(b: GraphBuilder, ordered: Value, x: Value, *, after_equals: bool) -> Value:
    """A binary search along the last axis. Any other axes are also the first of `x`."""
    length = ordered.shape[-1]
    steps = min(dims.bounds(length)[1].bit_length(), _MAX_STEPS)
    b.require((1 << steps) - 1 - length, "cannot search a list of {0} elements", length)
    rows = [b.iota(x.shape, axis) for axis in range(ordered.rank - 1)]
    count = b.full(x.shape, 0, DType.I64)
    for step in reversed(range(steps)):
        more = b.add(count, 1 << step)
        last = b.gather(ordered, [*rows, b.sub(more, 1)])
        is_before = b.apply("le" if after_equals else "lt", last, x)
        is_before = b.apply("or", is_before, arithmetic.is_nan(b, x))
        count = b.select(b.apply("and", is_before, b.apply("le", more, length)), more, count)
    return count


@imports("searchsorted.Tensor", "searchsorted.Scalar")
def search_sorted(
    b: GraphBuilder,
    node: Node,
    listed: Value,
    x: Item,
    as_int32: bool,
    right: bool,
    side: str | None,
    order: Value | None,
) -> Value:
    if order is not None:
        listed = b.gather(listed, indexing.checked_along_axis(b, listed, order, listed.rank - 1))
    listed, x = (tensor(b, item, node.promoted_dtype()) for item in (listed, x))
    return _insertion_points(b, listed, x, after_equals=right or side == "right")


@imports("bucketize.Tensor", "bucketize.Scalar")
def bucketize(
    b: GraphBuilder, node: Node, x: Item, edges: Value, as_int32: bool, right: bool
) -> Value:
    return search_sorted(b, node, edges, x, as_int32, right, None, None)


@imports("repeat_interleave.Tensor")
def repeated_positions(b: GraphBuilder, node: Node, counts: Value, total: Dim | None) -> Value:
    counts = b.convert(counts, DType.I64)
    found = node.bind(b.reduce("add", counts, [0]))
    if total is not None:
        found = b.same_size(found, total, "the counts add up to {0}, but output_size is {1}")
    ends = b.scan("add", counts, 0)
    return _insertion_points(b, ends, indexing.positions(b, found), after_equals=True)
