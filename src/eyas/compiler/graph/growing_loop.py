"""A loop that fills a row of some tensors in each iteration, without knowing how many there are."""

from collections.abc import Mapping, Sequence

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import padding
from eyas.compiler.graph.control_flow import FreshName, LoopBuilder, truth_of
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim


class GrowingLoopBuilder:
    """As `LoopBuilder`. The tensors at the positions `growing` start with no rows, always have the
    row `iteration`, and end with one for each whole iteration.

    An outer loop doubles their room whenever the inner one has filled it, so that the copying is
    linear in the result.
    """

    def __init__(
        self,
        b: GraphBuilder,
        initial: Sequence[Value],
        fresh: FreshName,
        varying: Mapping[int, Sequence[int]],
        growing: Sequence[int],
    ) -> None:
        self._b, self._growing = b, growing
        all_varying = {**varying, **dict.fromkeys(growing, (0,))}
        self._outer = LoopBuilder(b, [*initial, b.constant(True)], fresh, all_varying)
        *values, was_full = self._outer.carried
        self._outer.exit_unless(truth_of(b, was_full, fresh))
        filled = values[growing[0]].shape[0]
        self._room = 2 * filled + 1
        self._inner = LoopBuilder(b, self._resized(values, self._room), fresh, varying)
        self.iteration: Dim = filled + self._inner.iteration
        self.carried = self._inner.carried
        self.exit_unless(self._room - 1 - self.iteration)

    def _resized(self, values: Sequence[Value], rows: Dim) -> list[Value]:
        return [
            padding.resized_axis(self._b, x, 0, rows) if position in self._growing else x
            for position, x in enumerate(values)
        ]

    def exit_unless(self, condition: Dim) -> None:
        self._inner.exit_unless(condition)

    def abandon(self) -> None:
        self._inner.abandon()
        self._outer.abandon()

    def finish(self, following: Sequence[Value]) -> Sequence[Value]:
        values = self._resized(self._inner.finish(following), self.iteration)
        is_full = self._b.apply("eq", self._b.sizes(self.iteration), self._b.sizes(self._room))
        return self._outer.finish([*values, is_full])[:-1]
