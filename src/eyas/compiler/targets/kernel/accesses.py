"""Predicts what the evaluator will make of an index, so that a schedule can choose its loops."""

from collections.abc import Iterable

from eyas.compiler.flow.structure import pointwise_order
from eyas.compiler.graph import ops
from eyas.compiler.graph.ops.views import resolve_views
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import Index, flatten, index_over


class Accesses:
    """All that evaluating `value` at `index` needs to know about the index."""

    def __init__(self, value: Value, index: Index) -> None:
        self.offsets: list[Dim] = []  # Of the loads.
        self.positions: list[Dim] = []  # That are tested or counted, but are not addresses.
        self._seen: set[tuple[Value, Index]] = set()
        self._visit(value, index)

    def _visit(self, value: Value, index: Index) -> None:
        value, index = resolve_views(value, index)
        if (value, index) in self._seen:
            return
        self._seen.add((value, index))
        match op := value.producer:
            case ops.Constant():
                pass
            case ops.Pointwise():
                for part in pointwise_order(value, lambda part: False):
                    if not isinstance(part.producer, ops.Pointwise):
                        self._visit(part, index)
            case ops.Iota():
                self.positions.append(index[op.axis])
            case ops.Pad():
                padding = zip(index, op.low, op.high, strict=True)
                self.positions += (i for i, low, high in padding if (low, high) != (0, 0))
                self._visit(op.source, index)
            case ops.Concat():
                self.positions.append(index[op.axis])
                for piece in op.pieces:
                    self._visit(piece, index)
            case ops.Gather():
                self._visit(op.source, tuple(self._coordinate(c, index) for c in op.coordinates))
            case ops.Reduce():
                self._visit(op.source, op.source_index(index, index_over(op.reduced_shape, "r")))
            case ops.Fold():
                for source in op.sources:
                    self._visit(source, (*index, *index_over(source.shape[-1:], "r")))
                for initial in op.initial:
                    self._visit(initial, index)
            case ops.ReduceWindow() | ops.Convolve():
                spatial = op.window.source_index(index[1:-1], (0,) * len(op.strides))
                self.positions += (*spatial, index[-1])
                self._visit(op.source, (index[0], *spatial, index[-1]))
            case _:
                self.offsets.append(flatten(index, value.shape))

    def _coordinate(self, value: Value, index: Index) -> Dim:
        base, base_index = resolve_views(value, index)
        if isinstance(base.producer, ops.Iota):
            return base_index[base.producer.axis]
        self._visit(value, index)
        return _unpredictable(base_index)


def _unpredictable(index: Iterable[Dim]) -> Dim:
    """Stands for data read at `index`: it depends on the same symbols, and evenly on none."""
    return sum(symbol.dim * symbol.dim for symbol in sorted(dims.symbols_of(index)))
