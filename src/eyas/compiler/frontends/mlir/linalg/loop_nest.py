"""The loops of a structured op, and its operands as tensors with an axis for each loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

from eyas.compiler.frontends.mlir.linalg.points import evaluated, loop_indices, unbroadcast
from eyas.compiler.frontends.mlir.linalg.rearrangement import long_axes, with_one_transpose
from eyas.compiler.frontends.mlir.syntax.affine import AffineMap
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape, Symbol
from eyas.compiler.limits import MAX_RANK
from eyas.errors import InvalidModelError, UnsupportedModelError

# A complex number or a reinterpreted element takes one more axis.
MAX_LOOPS: Final = MAX_RANK // 2


class Linear(NamedTuple):
    """`offset` plus, for each loop in `steps`, its index times its step."""

    steps: dict[int, int]
    offset: int


@dataclass(frozen=True)
class Access:
    """A tensor, and its index along each axis."""

    tensor: Value
    index: tuple[Linear, ...]


def loop_symbols(count: int) -> tuple[Symbol, ...]:
    """As the reader names the dimensions of a map."""
    return tuple(Symbol(f"$d{i}") for i in range(count))


def projection(loop_count: int, loops: Sequence[int]) -> AffineMap:
    symbols = loop_symbols(loop_count)
    return AffineMap(symbols, (), tuple(symbols[loop].dim for loop in loops))


class LoopNest:
    """A loop of size 1 is taken out of every index, so that a window of one tap is a slice."""

    def __init__(self, b: GraphBuilder, maps: Sequence[AffineMap], shapes: Sequence[Shape]) -> None:
        self._b = b
        self._loops = maps[0].dimensions
        if len(self._loops) > MAX_LOOPS:
            raise UnsupportedModelError(f"there may be at most {MAX_LOOPS} loops")
        sizes: dict[int, Dim] = {}
        for i, (map, shape) in enumerate(zip(maps, shapes, strict=True)):
            if map.dimensions != self._loops or map.symbols or len(map.results) != len(shape):
                raise InvalidModelError(
                    f"indexing map {i} must take {len(self._loops)} loop(s) and no symbol, "
                    f"and give the {len(shape)} indices of its operand"
                )
            for result, size in zip(map.results, shape, strict=True):
                if (loop := self._plain_loop(result)) is not None:
                    message = f"loop {loop} has the size {{0}}, but operand {i} gives it {{1}}"
                    sizes[loop] = b.same_size(sizes.get(loop, size), size, message)
        for loop in range(len(self._loops)):
            if loop not in sizes:
                raise InvalidModelError(f"no operand gives the size of loop {loop}")
        self.shape: Shape = tuple(sizes[loop] for loop in range(len(self._loops)))
        # The views that had to be gathers, and whose indices are linear: sliding windows and such.
        self.windows: dict[Value, Access] = {}

    def view(self, x: Value, map: AffineMap) -> Value:
        """What the operand `x` holds at each point."""
        b = self._b
        x, index = self.conformed(x, map), self._index(map)
        for axis, expression in enumerate(index):
            linear = self._linear(expression)
            if linear is not None and len(linear.steps) <= 1:
                loop, step = next(iter(linear.steps.items()), (None, 1))
                count = 1 if loop is None else self.shape[loop]
                x = b.slice_axis(x, axis, linear.offset, count, step)
                index[axis] = 0 if loop is None else self._loops[loop].dim
        loops = self._distinct_loops(index)
        if loops is None:
            gathered = b.gather(x, self._coordinates(x, index))
            linears = tuple(filter(None, (self._linear(expression) for expression in index)))
            if len(linears) == len(index):
                self.windows[gathered] = Access(x, linears)
            return gathered
        x = unbroadcast(x)
        return self.spread(x, loops) if x.rank else x

    def conformed(self, x: Value, map: AffineMap) -> Value:
        """The operand, with the sizes of the loops that have been required to equal its own."""
        loops = (self._plain_loop(result) for result in map.results)
        pairs = zip(loops, x.shape, strict=True)
        return self._b.reshape(x, (n if loop is None else self.shape[loop] for loop, n in pairs))

    def output_loops(self, x: Value, map: AffineMap) -> list[int | None] | None:
        """The loop of each axis, or None for a unit axis, if the loops cover `x` that simply."""
        loops = self._distinct_loops(self._index(map))
        pairs = zip(loops or (), self.conformed(x, map).shape, strict=False)
        return loops if all(loop is not None or size == 1 for loop, size in pairs) else None

    def coordinates(self, x: Value, map: AffineMap) -> list[Value]:
        return self._coordinates(x, self._index(map))

    def spread(self, x: Value, loops: Sequence[int | None]) -> Value:
        """From a tensor whose axes are these loops to one with an axis for every loop."""
        sizes = dict(zip(loops, x.shape, strict=True))
        order = sorted(range(x.rank), key=lambda axis: loops[axis] or 0)
        shape = [sizes.get(loop, 1) for loop in range(len(self.shape))]
        return self._b.reshape(self._b.transpose(x, order), shape)

    def collected(self, x: Value, loops: Sequence[int | None]) -> Value:
        """The inverse of `spread`, at full size. `x` must not vary along the other loops."""
        b, used = self._b, sorted(loop for loop in loops if loop is not None)
        x = b.broadcast_to(x, (n if loop in used else 1 for loop, n in enumerate(self.shape)))
        x = b.reshape(x, self.sizes_of(used))
        x = b.transpose(x, (used.index(loop) for loop in loops if loop is not None))
        return with_one_transpose(b, b.reshape(x, self.sizes_of(loops)))

    def loops_besides(self, loops: Sequence[int | None]) -> tuple[int, ...]:
        return tuple(loop for loop in long_axes(self.shape) if loop not in loops)

    def sizes_of(self, loops: Sequence[int | None]) -> Shape:
        return tuple(1 if loop is None else self.shape[loop] for loop in loops)

    def _index(self, map: AffineMap) -> list[Dim]:
        pairs = zip(self._loops, self.shape, strict=True)
        return list(map.apply([0 if size == 1 else loop.dim for loop, size in pairs]))

    def _plain_loop(self, expression: Dim) -> int | None:
        symbol = dims.as_symbol(expression)
        return None if symbol is None else self._loops.index(symbol)

    def _distinct_loops(self, index: Sequence[Dim]) -> list[int | None] | None:
        loops = [self._plain_loop(expression) for expression in index]
        others = [expression for expression in index if expression != 0]
        return loops if len(set(loops) - {None}) == len(others) else None

    def _linear(self, expression: Dim) -> Linear | None:
        terms, steps = dims.terms_of(expression), {}
        for monomial in sorted(filter(None, terms)):
            if len(monomial) > 1 or not isinstance(monomial[0], Symbol):
                return None
            steps[self._loops.index(monomial[0])] = terms[monomial]
        return Linear(steps, terms.get((), 0))

    def _coordinates(self, x: Value, index: Sequence[Dim]) -> list[Value]:
        """Only a linear index is checked against its axis. A gather clamps the others."""
        b = self._b
        for linear, size in zip(map(self._linear, index), x.shape, strict=True):
            if linear is not None:
                spans = [(step, step * (self.shape[i] - 1)) for i, step in linear.steps.items()]
                first = linear.offset + sum(span for step, span in spans if step < 0)
                last = linear.offset + sum(span for step, span in spans if step > 0)
                inside = conditions.both(first, size - 1 - last)
                holds = conditions.either(inside, *(-n for n in self.shape))
                message = "elements {0} to {1} are not within an axis of size {2}"
                b.require(holds, message, first, last, size)
        indices = dict(zip(self._loops, loop_indices(b, self.shape), strict=True))
        return [evaluated(b, expression, indices) for expression in index]
