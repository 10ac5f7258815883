"""One block's tile of a product, by fused multiply-adds: sums in registers, operands in panels.

A block has several slices of threads. Each slice covers the whole tile for a part of the depth,
which gives a small product enough warps to hide its latency. Their sums meet in shared memory.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.cuda.description import LANES
from eyas.compiler.targets.cuda.operands import Operand
from eyas.compiler.targets.cuda.panels import Feed, Panel, run_pipeline
from eyas.compiler.targets.cuda.sums import Consumer, Sum, hand_out
from eyas.compiler.targets.cuda.threads import Context, lanes_for, split
from eyas.compiler.targets.kernel.scalars import register_type
from eyas.compiler.targets.kernel.values import Val
from eyas.format.dtypes import DType


@dataclass(frozen=True)
class Tile:
    dtype: DType  # Of the sums.
    rows: int
    columns: int
    depth: int  # Of one step of the main loop.
    thread_rows: int
    thread_columns: int
    slices: int
    # With none, each thread reads its own elements straight from global memory. That suits so few
    # rows that no element of the right operand is used by two threads.
    buffers: int
    resident: int = 1  # The blocks that must fit the registers of a multiprocessor.

    @property
    def threads(self) -> int:
        return self.slices * (self.rows // self.thread_rows) * (self.columns // self.thread_columns)

    def panels(self, rhs_along_depth: bool) -> tuple[Panel, Panel]:
        return (
            Panel(self.rows, self.depth, True, self.dtype, is_padded=True),
            Panel(self.columns, self.depth, rhs_along_depth, self.dtype, is_padded=rhs_along_depth),
        )

    def shared_bytes(self, rhs_along_depth: bool) -> int:
        staged = self.buffers * sum(panel.size_bytes for panel in self.panels(rhs_along_depth))
        return max(staged, self.slices * self.rows * self.columns * self.dtype.size_bytes)


# Gives `LANES` neighbours of an operand, from a thread's own position number and step of the depth.
type _Fragment = Callable[[int, int], Val]


class TileProduct:
    """`multiply` leaves the tile in shared memory, from its start on, for `finish` to hand out."""

    def __init__(
        self, c: Context, tile: Tile, lhs: Operand, rhs: Operand, first_row: Dim, first_column: Dim
    ) -> None:
        self._c, self._tile, self._lhs, self._rhs = c, tile, lhs, rhs
        self._first_row, self._first_column = first_row, first_column
        down, across = tile.rows // tile.thread_rows, tile.columns // tile.thread_columns
        # Shared memory serves twice as many lanes at once if they read the same in pairs.
        pair = 2 if down % 2 == 0 else 1
        self._slice, row, self._across, member = split(c.thread, down // pair, across, pair)
        self._row = row * pair + member
        # A thread's rows and columns are spread out, so that a warp reads neighbouring ones.
        self._row_offsets = range(0, tile.rows, down)
        run = 1 if rhs.along_depth else LANES
        self._column = self._across * run
        self._column_offsets = [
            j // run * run * across + j % run for j in range(tile.thread_columns)
        ]
        self._vector = register_type(tile.dtype).vector(LANES)
        groups = range(tile.thread_columns // LANES)
        zeros = c.b.const(self._vector, 0)
        self._sums = [[c.b.variable(zeros) for _ in groups] for _ in self._row_offsets]

    def multiply(self, first_step: Val, stop: Val) -> None:
        c, tile = self._c, self._tile
        (self._multiply_staged if tile.buffers else self._multiply_directly)(first_step, stop)
        corner = (self._slice * tile.rows + self._row) * tile.columns + self._column
        own = c.b.offset(c.shared(), corner, self._vector)
        for row, sums in zip(self._row_offsets, self._sums, strict=True):
            for group, total in enumerate(sums):
                vector, places = total.get(), self._column_offsets[group * LANES :]
                parts = [vector]
                if self._rhs.along_depth:
                    parts = [c.b.lane(vector, i) for i in range(LANES)]
                for part, column in zip(parts, places, strict=False):
                    c.write(part, own, row * tile.columns + column)
        c.barrier()

    def _multiply_directly(self, first_step: Val, stop: Val) -> None:
        c, ix, tile = self._c, self._c.ix, self._tile
        across = ix.index(self._across, tile.columns // tile.thread_columns)
        column = self._first_column + across * (1 if self._rhs.along_depth else LANES)
        own_k = ix.index(self._slice, tile.slices) * (tile.depth // tile.slices)

        def fetch(operand: Operand, position: Dim, k: Dim) -> Val:
            is_inside = ix.holds([operand.positions - 1 - position])
            return operand.fetch(c, position, k, LANES, tile.dtype, is_inside)

        with ix.loop(dims.ceildiv(self._lhs.depth, tile.depth), (first_step, stop)) as step:
            first = step * tile.depth + own_k
            self._step(
                lambda i, k: fetch(self._lhs, self._first_row + i, first + k),
                lambda j, k: fetch(self._rhs, column + j, first + k),
            )

    def _multiply_staged(self, first_step: Val, stop: Val) -> None:
        c, b, tile, vector = self._c, self._c.b, self._tile, self._vector
        left, right = tile.panels(self._rhs.along_depth)
        feeds = [
            Feed(self._lhs, left, self._first_row),
            Feed(self._rhs, right, self._first_column, left.size_bytes),
        ]

        def reader(feed: Feed, position: Val, buffer: Val) -> _Fragment:
            stride = feed.panel.stride_bytes // vector.element_bytes
            across, down = (stride, 1) if feed.panel.along_depth else (1, stride)
            own = position * across + self._slice * (tile.depth // tile.slices * down)
            base = b.offset(b.offset(c.shared(feed.offset_bytes), own, vector), buffer)
            return lambda i, k: c.read(vector, base, i * across + k * down)

        def multiply(buffer: Val) -> None:
            self._step(reader(feeds[0], self._row, buffer), reader(feeds[1], self._column, buffer))

        run_pipeline(c, feeds, (first_step, stop), tile.buffers, multiply)
        c.barrier()

    def _step(self, lhs: _Fragment, rhs: _Fragment) -> None:
        b, tile = self._c.b, self._tile
        steps = range(0, tile.depth // tile.slices, LANES)

        def read(k: int) -> tuple[list[Val], list[list[Val]]]:
            rows = [lhs(row, k) for row in self._row_offsets]
            return rows, [self._columns(rhs, group, k) for group in range(len(self._sums[0]))]

        # Loads from global memory all go out before the first is waited for.
        fragments = map(read, steps) if tile.buffers else [*map(read, steps)]
        totals = [[total.get() for total in sums] for sums in self._sums]
        for rows, groups in fragments:
            for k in range(LANES):
                for row, sums in zip(rows, totals, strict=True):
                    for group, columns in enumerate(groups):
                        sums[group] = b.fma(b.lane(row, k), columns[k], sums[group])
        for variables, sums in zip(self._sums, totals, strict=True):
            for variable, total in zip(variables, sums, strict=True):
                variable.set(total)

    def _columns(self, rhs: _Fragment, group: int, k: int) -> list[Val]:
        """A vector of the thread's columns for each of `LANES` steps from `k` on."""
        b, offsets = self._c.b, self._column_offsets[group * LANES : (group + 1) * LANES]
        if not self._rhs.along_depth:
            return [rhs(offsets[0], k + i) for i in range(LANES)]
        runs = [rhs(column, k) for column in offsets]
        return [b.join([b.lane(run, i) for run in runs]) for i in range(LANES)]

    def finish(self, consume: Consumer) -> None:
        """Slices are added in order, so a result never depends on timing."""
        c, b, ix, tile = self._c, self._c.b, self._c.ix, self._tile
        count, size = lanes_for(self._rhs.positions), tile.rows * tile.columns
        ty, step = self._vector.vector(count), c.threads * count
        together = min(-(-size // step), 4)

        def own_sum(wanted: Val) -> Sum:
            offset = b.min(wanted, size - count) if size % (together * step) else wanted
            i, j = split(offset, tile.columns)
            own = b.offset(c.shared(), offset, ty)
            parts = [c.read(ty, own, part * size) for part in range(tile.slices)]
            row = self._first_row + ix.index(i, tile.rows)
            column = (
                self._first_column + ix.index(split(j, count)[0], tile.columns // count) * count
            )
            total = functools.reduce(Val.__add__, parts)
            return Sum(row, column, total, None if offset is wanted else wanted < size)

        with b.loop(0, size, together * step) as first:
            sums = [own_sum(c.thread * count + first + i * step) for i in range(together)]
            hand_out(c, sums, self._lhs.positions, self._rhs.positions, consume)
