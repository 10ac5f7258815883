"""Reductions and elementwise ops over the same rows: softmax and the norms."""

import functools
from collections.abc import Callable, Sequence
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.flow.structure import row_rank, row_reductions
from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import Index, unflatten
from eyas.compiler.targets.cuda.description import WARP
from eyas.compiler.targets.cuda.stages import Stage
from eyas.compiler.targets.cuda.threads import Context, lanes_for, split
from eyas.compiler.targets.kernel.indexing import SCALAR, Lanes
from eyas.compiler.targets.kernel.values import I1, Val
from eyas.format.abi import WORD_BYTES

# A thread keeps its part of a row in registers, from one pass to the next, up to this many vectors.
_MOST_KEPT_VECTORS: Final = 16
_LEAST_BLOCK: Final = 128
# The threads that share a row, by the most columns that they take.
_TEAMS: Final = {32: 8, 1024: WARP, 8192: 256, dims.MAX_SIZE**2: 1024}

type _Write = Callable[[Dim, Index, Lanes], None]


class RowProgram:
    """One pass over a row for each reduction, then one for the result, by a team of threads."""

    def __init__(self, reductions: Sequence[ops.Reduce], result: Value, team: int) -> None:
        self._reductions, self._result, self._team = reductions, result, team
        self.rows = reductions[0].result.tensor.count
        self._columns = reductions[0].element_cost
        self._count = lanes_for(self._columns)

    @property
    def shared_bytes(self) -> int:
        """A team wider than a warp is the whole block."""
        return len(self._reductions) * WARP * WORD_BYTES if self._team > WARP else 0

    def _index(self, value: Value, row: Dim, column: Dim) -> Index:
        return row_index(value, self.rows, row, column)

    def emit(self, c: Context, row: Dim, is_wanted: Val, write: _Write, *, in_place: bool) -> None:
        """`write` is given each column of the result, with its index and lanes.

        A team with no row of its own must still take part, on any row, and writes nothing.
        `in_place` says that writing replaces what the reductions read.
        """
        b, member = c.b, c.thread & (self._team - 1)
        each_vector = self._vectors(c, member * self._count)

        def reduce(op: ops.Reduce, number: int) -> Val:
            combine, identity = functools.partial(c.combine, op), c.identity(op)
            total = b.variable(b.splat(identity, self._count))

            def accumulate(column: Dim, lanes: Lanes, inside: Val) -> None:
                element = c.evaluate(op.source, self._index(op.source, row, column), lanes)
                total.set(combine(total.get(), b.select(inside, element, identity)))

            each_vector(accumulate)
            return self._across_team(c, b.fold_lanes(total.get(), combine), combine, number)

        def finish(column: Dim, lanes: Lanes, inside: Val) -> None:
            with b.when(inside & is_wanted):
                write(column, self._index(self._result, row, column), lanes)

        for number, op in enumerate(self._reductions):
            c.sources[op.result] = functools.partial(_always, reduce(op, number))
        if in_place:
            c.barrier()
        if self._result.tensor.count == self.rows:
            finish(0, SCALAR, member.eq(0))
        else:
            each_vector(finish)

    def _vectors(
        self, c: Context, first: Val
    ) -> Callable[[Callable[[Dim, Lanes, Val], None]], None]:
        """Runs a body on each of the thread's vectors, and tells it whether that is in the row."""
        b, columns, count = c.b, self._columns, self._count
        step, always = self._team * count, b.const(I1, 1)

        def looped(body: Callable[[Dim, Lanes, Val], None]) -> None:
            with b.loop(first, c.ix.value(columns), step) as column:
                body(*c.ix.lanes_from(column, columns, count), always)

        if not isinstance(columns, int) or columns > _MOST_KEPT_VECTORS * step:
            return looped
        # Without a branch around them, the evaluator finds one pass's values again in the next.
        vectors = []
        for start in range(0, columns, step):
            inside = always if start + step <= columns else first + start < columns
            column = b.select(inside, first + start, columns - count)
            vectors.append((*c.ix.lanes_from(column, columns, count), inside))

        def unrolled(body: Callable[[Dim, Lanes, Val], None]) -> None:
            for vector in vectors:
                body(*vector)

        return unrolled

    def _across_team(
        self, c: Context, total: Val, combine: Callable[[Val, Val], Val], number: int
    ) -> Val:
        total = across_lanes(c, total, min(self._team, WARP), combine)
        if self._team <= WARP:
            return total
        (warp, lane), warps = split(c.thread, WARP), self._team // WARP
        with c.b.when(lane.eq(0)):
            c.post(total, warp + number * WARP)
        c.barrier()
        posted = c.posted(total.ty, (lane & (warps - 1)) + number * WARP)
        return across_lanes(c, posted, warps, combine)


def row_index(value: Value, rows: Dim, row: Dim, column: Dim) -> Index:
    leading = row_rank(value.shape, rows)
    assert leading is not None, f"{value} is not made of rows"
    return (*unflatten(row, value.shape[:leading]), *unflatten(column, value.shape[leading:]))


def across_lanes(c: Context, value: Val, count: int, combine: Callable[[Val, Val], Val]) -> Val:
    """Each of `count` neighbouring lanes gets the values of all, combined."""
    for bit in reversed(range(count.bit_length() - 1)):
        value = combine(value, c.shuffle_xor(value, 1 << bit))
    return value


def _always(value: Val, index: Index, lanes: Lanes) -> Val:
    return value


def rows(kernel: KernelFunction) -> list[Stage]:
    """One stage for each size of team. Of those, the length of the rows picks one."""
    reductions = row_reductions(kernel)
    columns = reductions[0].element_cost
    stages, shortest = [], 0
    for longest, team in _TEAMS.items():
        if team >= WARP or dims.known_at_most(columns, longest):
            stages.append(_stage(kernel, team, (columns - shortest, longest - columns)))
            shortest = longest + 1
    return stages


def _stage(kernel: KernelFunction, team: int, conditions: tuple[Dim, ...]) -> Stage:
    program = RowProgram(row_reductions(kernel), kernel.returned[0], team)
    threads = max(team, _LEAST_BLOCK)

    def emit(c: Context) -> None:
        row, count = split(c.global_thread, team)[0], c.ix.value(program.rows)
        program.emit(
            c,
            c.ix.index(c.b.min(row, count - 1), program.rows),
            row < count,
            lambda _, index, lanes: c.store(c.root, index, lanes),
            in_place=False,
        )

    blocks = dims.ceildiv(program.rows, threads // team)
    return Stage(f"rows{team}", threads, blocks, emit, program.shared_bytes, conditions=conditions)
