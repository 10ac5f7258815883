"""Choosing among overlapping boxes."""

from collections.abc import Sequence

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing, selection
from eyas.compiler.graph.control_flow import FreshName, LoopBuilder
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType


def _overlap(b: GraphBuilder, first: Sequence[Value], second: Sequence[Value]) -> Value:
    """Intersection over union. For two empty boxes it is NaN, which exceeds no threshold."""

    def area(box: Sequence[Value]) -> Value:
        return b.mul(*(b.maximum(b.sub(box[axis + 2], box[axis]), 0) for axis in range(2)))

    shared = area([(b.maximum if i < 2 else b.minimum)(first[i], second[i]) for i in range(4)])
    return b.div(shared, b.sub(b.add(area(first), area(second)), shared))


def suppress_non_maxima(
    b: GraphBuilder,
    edges: Sequence[Value],
    scores: Value,
    is_candidate: Value,
    most: Dim,
    threshold: Value,
    fresh: FreshName,
) -> list[Value]:
    """The batch, class and box of each box that no better one overlaps by more than `threshold`.

    `edges` are the two low and the two high edges, each [batch, boxes]. The scores are [batch,
    classes, boxes]. Each iteration picks one box for every class, up to `most`.
    """

    def bind(scalar: Value) -> Dim:
        return b.bind_size(scalar, fresh("boxes"))

    counts = b.reduce("add", b.convert(is_candidate, DType.I64), [2], keep=True)
    longest = bind(b.maximum(b.reduce("max", counts, range(3)), 0))
    # The candidates have the highest scores, but for NaN, which would sort first.
    order = b.sort(b.select(is_candidate, scores, -float("inf")), longest, descending=True)
    ranked = b.concat(
        [b.insert_unit_dims(b.gather(x, [b.iota(order.shape, 0), order]), [0]) for x in edges], 0
    )
    places = b.iota(order.shape, 2)

    # The cursor is at the best box that is neither picked nor suppressed yet.
    start = [b.apply("lt", places, counts), b.select(b.apply("lt", 0, counts), 0, b.sizes(longest))]
    loop = LoopBuilder(b, start, fresh)
    is_alive, cursor = loop.carried
    loop.exit_unless(most - 1 - loop.iteration)
    loop.exit_unless(longest - 1 - bind(b.minimum(b.reduce("min", cursor, range(3)), longest)))
    boxes = [indexing.element_at(b, ranked, 0, i) for i in range(4)]
    picked = [b.gather(x, indexing.coordinates_along_axis(b, cursor, 2)) for x in boxes]
    is_later = b.apply("lt", cursor, places)
    is_covered = b.apply("and", is_later, b.apply("lt", threshold, _overlap(b, picked, boxes)))
    is_alive = b.apply("and", is_alive, b.apply("not", is_covered))
    waiting = b.select(b.apply("and", is_later, is_alive), places, longest)
    is_alive, cursor = loop.finish([is_alive, b.reduce("min", waiting, [2], keep=True)])

    is_picked = b.apply("and", is_alive, b.apply("lt", places, cursor))
    found = selection.true_positions(b, indexing.flatten(b, is_picked), bind)
    return [
        *indexing.unravel(b, found, order.shape)[:2],
        b.gather(indexing.flatten(b, order), [found]),
    ]
