"""Builds branches and loops from Python functions that build their bodies."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.attributes import substituted
from eyas.compiler.ir.core import Block, Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.location import located
from eyas.compiler.ir.types import TensorType
from eyas.compiler.ir.verifier import verify_op
from eyas.errors import UnsupportedModelError

# Gives an unused name for a symbol, from a hint.
type FreshName = Callable[[str], str]


@contextmanager
def inside(b: GraphBuilder, block: Block) -> Iterator[None]:
    """Point the builder at the end of `block` for a while."""
    outer = b.block, b.before, b.location
    b.block, b.before = block, None
    try:
        yield
    finally:
        b.block, b.before, b.location = outer


def truth_of(b: GraphBuilder, predicate: Value, fresh: FreshName) -> Dim:
    """A boolean tensor of one element, as a condition that the host program can test."""
    return b.bind_size(predicate, fresh("holds")) - 1


def branch(
    b: GraphBuilder,
    condition: Dim,
    if_true: Callable[[], Sequence[Value]],
    if_false: Callable[[], Sequence[Value]],
    fresh: FreshName,
) -> Sequence[Value]:
    """Only the branch that can be taken is built. The results may differ in size, not in rank."""
    if (known := conditions.decide(condition)) is not None:
        return if_true() if known else if_false()
    blocks, results = (Block(), Block()), []
    for block, build in zip(blocks, (if_true, if_false), strict=True):
        with inside(b, block):
            results.append(build())
    kinds = [[(value.rank, value.dtype) for value in values] for values in results]
    if kinds[0] != kinds[1]:
        found = " and ".join(f"({', '.join(str(v.type) for v in values)})" for values in results)
        cause = f"the branches must agree in ranks and element types, but give {found}"
        raise UnsupportedModelError(located(b.location, cause))
    merged: dict[tuple[Dim, Dim], Dim] = {}

    def size_for(x: Dim, y: Dim) -> Dim:
        if x != y and (x, y) not in merged:
            merged[x, y] = dims.symbol(fresh("chosen"))
        return merged.get((x, y), x)

    types = [
        TensorType(tuple(map(size_for, x.shape, y.shape, strict=False)), x.dtype)
        for x, y in zip(*results, strict=True)
    ]
    for side, block in enumerate(blocks):
        with inside(b, block):
            b.create(ops.Yield, results[side], sizes=tuple(pair[side] for pair in merged))
    op = b.create(ops.If, (), types, blocks, condition=condition, sizes=tuple(merged.values()))
    verify_op(op)
    return op.results


class LoopBuilder:
    """Builds a loop, between entering it and `finish`, through the builder that it was given.

    `iteration` counts from 0, and after the loop is the number of whole iterations. A carried
    tensor keeps its shape, except along the axes that `varying` lists for its position.
    """

    def __init__(
        self,
        b: GraphBuilder,
        initial: Sequence[Value],
        fresh: FreshName,
        varying: Mapping[int, Sequence[int]] | None = None,
    ) -> None:
        self._b, self._initial = b, initial
        self.iteration = dims.symbol(fresh("iteration"))
        places = [(i, axis) for i, axes in (varying or {}).items() for axis in axes]
        self._varying = {place: dims.symbol(fresh("carried")) for place in places}
        self._body = Block(
            TensorType(tuple(self._varying.get((i, a), n) for a, n in enumerate(v.shape)), v.dtype)
            for i, v in enumerate(initial)
        )
        self.carried = tuple(self._body.arguments)
        self._outer = b.block, b.before, b.location
        b.block, b.before = self._body, None

    def exit_unless(self, condition: Dim) -> None:
        if conditions.decide(condition) is not True:
            self._b.create(ops.ExitUnless, condition=condition)

    def abandon(self) -> None:
        """Drop what has been built, say to try again with other varying axes."""
        for op in self._body:
            op.erase()
        self._b.block, self._b.before, self._b.location = self._outer

    def finish(self, following: Sequence[Value]) -> Sequence[Value]:
        """Hand `following` to the next iteration. Gives the carried values at the exit."""
        b = self._b
        b.location = self._outer[2]
        for old, new in zip(self.carried, following, strict=True):
            if (old.rank, old.dtype) != (new.rank, new.dtype):
                cause = f"a value that the loop carries changes from {old.type} to {new.type}"
                raise UnsupportedModelError(located(b.location, cause))
        sizes = (self.iteration, *self._varying.values())
        next_sizes = (self.iteration + 1, *(following[i].shape[a] for i, a in self._varying))
        meanings = dict(zip(filter(None, map(dims.as_symbol, sizes)), next_sizes, strict=True))
        yielded = []
        for old, new in zip(self.carried, following, strict=True):
            shape = substituted(old.shape, meanings)
            for pair in zip(shape, new.shape, strict=True):
                b.same_size(*pair, "a size that the loop carries changes from {0} to {1}")
            yielded.append(b.reshape(new, shape))
        b.create(ops.Yield, yielded, sizes=next_sizes)
        b.block, b.before, b.location = self._outer
        initial_sizes = (0, *(self._initial[i].shape[axis] for i, axis in self._varying))
        types = [value.type for value in self.carried]
        op = b.create(
            ops.Loop, self._initial, types, [self._body], sizes=sizes, initial_sizes=initial_sizes
        )
        verify_op(op)
        return op.results


def repeat(
    b: GraphBuilder,
    count: Dim,
    initial: Sequence[Value],
    body: Callable[[Dim, Sequence[Value]], Sequence[Value]],
    fresh: FreshName,
) -> Sequence[Value]:
    """`for i in range(count): values = body(i, values)`."""
    loop = LoopBuilder(b, initial, fresh)
    loop.exit_unless(count - 1 - loop.iteration)
    return loop.finish(body(loop.iteration, loop.carried))
