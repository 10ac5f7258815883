"""Sizes in a Reshape that are computed from other shapes, and so may be 0 in a call.

ONNX reads a 0 as "copy the input's size". Saying that of every such size is exact, but hides that
`seq` after the Reshape is `seq` before it, which fusion needs to know. Models nearly always show
that the size cannot be 0, by adding the result to something of the size that was meant. When one
does, the import starts again, and takes that size to be positive.
"""

from collections.abc import Callable

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.core import Block, Op
from eyas.compiler.ir.dims import Dim, Expr, Symbol
from eyas.errors import InvalidModelError, UnsupportedModelError


class _KnowsMore(Exception):
    """Starts the import again."""


class ComputedSizes:
    def __init__(self) -> None:
        self._positive: set[Symbol] = set()
        self._gives_up = False
        self._start()

    def _start(self) -> None:
        # The symbols on which it depends whether a size so far is copied.
        self._doubted: set[Symbol] = set()
        self._last_seen: Op | None = None

    def settle[T](self, attempt: Callable[[], T]) -> T:
        """Repeat an import until it learns nothing new. Most end in the first layer."""
        while True:
            self._start()
            try:
                return attempt()
            except _KnowsMore:
                pass
            except InvalidModelError, UnsupportedModelError:
                if not self._doubted:
                    raise
                self._gives_up = True  # An op may have needed the plain size.

    def size(self, b: GraphBuilder, entry: Expr, old: Dim | None, axis: int) -> Dim:
        """The size of `axis` in the result. `old` is the input's, if it has that axis."""
        message = f"size {axis} of the new shape is computed to be {{0}}, which the model rules out"
        shifted = dims.substitute(entry, {symbol: symbol.dim + 1 for symbol in self._positive})
        if old is None or self._gives_up or dims.known_at_most(1, shifted):
            b.require(conditions.either(entry - 1, -1 if old is None else -old), message, entry)
            return entry
        b.require(entry, message, entry)
        if _is_zero_with(self._without_positive_factors(entry), old):
            return entry
        self._doubted |= dims.symbols_of(entry) - self._positive
        return dims.maximum(entry, old * (1 - entry))

    def _without_positive_factors(self, entry: Expr) -> Expr:
        (factors, *more) = entry.terms
        kept = tuple(factor for factor in factors if factor not in self._positive)
        return entry if more or not kept else Expr({kept: 1})

    def learn_from(self, block: Block) -> None:
        """Look at the ops that are new at the function's top level, which every call runs."""
        op, self._last_seen = self._last_seen, block.last
        op = op.next if op and op.block else block.first
        while op and self._doubted:
            own = [op.condition] if isinstance(op, ops.Require) else []
            for condition in (*own, *(requirement.condition for requirement in op.requirements())):
                for symbol in sorted(self._doubted & dims.symbols_of(condition)):
                    if conditions.decide(dims.substitute(condition, {symbol: 0})) is False:
                        self._positive.add(symbol)
                        raise _KnowsMore
            op = op.next


def _is_zero_with(entry: Expr, other: Dim) -> bool:
    """Whether `other` is 0 whenever `entry` is, so that copying it changes nothing."""
    (factors, *more) = entry.terms
    if not more and all(set(factors) <= set(term) for term in dims.terms_of(other)):
        return True
    return dims.known_at_most(other, entry * dims.MAX_SIZE)
