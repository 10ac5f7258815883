"""Replacing a regular part of a tensor, as one scatter that can run in place."""

from collections.abc import Callable

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.indexing import element_at
from eyas.compiler.graph.ops.views import resolve_views
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim


def with_slice(b: GraphBuilder, x: Value, axis: int, start: Dim, step: Dim, part: Value) -> Value:
    """`x[..., start::step, ...] = part`, for as many elements as `part` has."""
    old = b.slice_axis(x, axis, start, part.shape[axis], step)
    if old is x:
        return b.reshape(part, x.shape)

    def placed(coordinates: list[Value]) -> list[Value]:
        own = coordinates[axis] if step == 1 else b.mul(coordinates[axis], step)
        return [
            *coordinates[:axis],
            own if start == 0 else b.add(own, start),
            *coordinates[axis + 1 :],
        ]

    return _replaced(b, x, old, part, placed)


def with_element(b: GraphBuilder, x: Value, axis: int, index: Dim, part: Value) -> Value:
    """`x[..., index, ...] = part`."""

    def placed(coordinates: list[Value]) -> list[Value]:
        return [*coordinates[:axis], b.sizes(index), *coordinates[axis:]]

    return _replaced(b, x, element_at(b, x, axis, index), part, placed)


def _replaced(
    b: GraphBuilder, x: Value, old: Value, new: Value, placed: Callable[[list[Value]], list[Value]]
) -> Value:
    """If `new` is itself an update of `old`, only what that changes is written.

    That update's coordinates must all lie inside `old`.
    """
    inner = new.producer
    if isinstance(inner, ops.Scatter) and _is_same_view(inner.target, old):
        return b.scatter(x, placed(list(inner.coordinates)), inner.updates, inner.combiner)
    new = b.reshape(new, old.shape)
    return b.scatter(x, placed([b.iota(new.shape, axis) for axis in range(new.rank)]), new)


def _is_same_view(x: Value, y: Value) -> bool:
    index = tuple(dims.symbol(f"i{axis}", size) for axis, size in enumerate(x.shape))
    return x.type == y.type and resolve_views(x, index) == resolve_views(y, index)
