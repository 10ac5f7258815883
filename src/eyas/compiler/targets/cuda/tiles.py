"""One block's tile of a product: sums in registers, operands through shared memory.

A block has several slices of threads. Each slice covers the whole tile for a part of the depth,
which gives a small product enough warps to hide its latency. Their sums meet in shared memory.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.cuda.description import LANES
from eyas.compiler.targets.cuda.operands import Operand
from eyas.compiler.targets.cuda.threads import Context, lanes_for, split
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.values import I1, I64, Ty, Val


@dataclass(frozen=True)
class Tile:
    """All are powers of two, except the rows of a tile that is not staged."""

    rows: int
    columns: int
    depth: int  # Of one step of the main loop.
    thread_rows: int
    thread_columns: int
    slices: int
    # With so few rows that no element of the right operand is used by two threads, each thread
    # reads its own straight from global memory.
    is_staged: bool = True

    @property
    def threads(self) -> int:
        return self.slices * (self.rows // self.thread_rows) * (self.columns // self.thread_columns)

    def for_element(self, element: Ty) -> Tile:
        """Wider elements take shorter steps, through the same shared memory."""
        depth = max(self.depth * 4 // element.element_bytes, self.slices * LANES)
        return dataclasses.replace(self, depth=depth)

    def shared_bytes(self, element: Ty, rhs_along_depth: bool) -> int:
        panels = (
            _Panel(self.rows, self.depth, True),
            _Panel(self.columns, self.depth, rhs_along_depth),
        )
        staged = 2 * sum(panel.elements for panel in panels) * self.is_staged
        return max(staged, self.slices * self.rows * self.columns) * element.element_bytes


@dataclass(frozen=True)
class _Panel:
    """One step of an operand in shared memory. It keeps the order that it has in global memory."""

    positions: int
    depth: int
    along_depth: bool

    @property
    def lines(self) -> int:
        return self.positions if self.along_depth else self.depth

    @property
    def line(self) -> int:
        return self.depth if self.along_depth else self.positions

    @property
    def stride(self) -> int:
        """Neighbouring threads read neighbouring positions, which must be in different banks."""
        return self.line + LANES * self.along_depth

    @property
    def elements(self) -> int:
        return self.lines * self.stride

    def offset(self, position: Val | int, k: Val | int) -> Val | int:
        return position * self.stride + k if self.along_depth else k * self.stride + position


class _Fetched(NamedTuple):
    value: Val
    offset: Val  # In a buffer.
    is_own: Val


# Gives `LANES` neighbours of an operand, from a thread's own position number and step of the depth.
_Fragment = Callable[[int, int], Val]
Consumer = Callable[[Dim, Dim, Lanes, Val], None]


class TileProduct:
    """`multiply` leaves the tile in shared memory, from its start on, for `finish` to hand out."""

    def __init__(
        self, c: Context, tile: Tile, lhs: Operand, rhs: Operand, first_row: Val, first_column: Val
    ) -> None:
        self._c, self._tile, self._lhs, self._rhs = c, tile, lhs, rhs
        self._first_row, self._first_column = first_row, first_column
        down, across = tile.rows // tile.thread_rows, tile.columns // tile.thread_columns
        self._slice, self._row, column = split(c.thread, down, across)
        # A thread's rows and columns are spread out, so that a warp reads neighbouring ones.
        self._row_offsets = range(0, tile.rows, down)
        run = 1 if rhs.along_depth else LANES
        self._column = column * run
        self._column_offsets = [
            j // run * run * across + j % run for j in range(tile.thread_columns)
        ]
        self._k = self._slice * (tile.depth // tile.slices)
        self._vector = lhs.element.vector(LANES)
        groups = range(tile.thread_columns // LANES)
        zeros = c.b.const(self._vector, 0)
        self._sums = [[c.b.variable(zeros) for _ in groups] for _ in self._row_offsets]

    def multiply(self, start: Val, stop: Val) -> None:
        """Over that range of the depth, which starts at a multiple of `LANES`."""
        c, tile = self._c, self._tile
        (self._multiply_staged if tile.is_staged else self._multiply_directly)(start, stop)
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

    def _multiply_directly(self, start: Val, stop: Val) -> None:
        c, row, column = self._c, self._first_row + self._row, self._first_column + self._column
        with c.b.loop(start + self._k, stop, self._tile.depth) as first:
            self._step(
                lambda i, k: self._lhs.fetch(c, row + i, first + k, stop),
                lambda j, k: self._rhs.fetch(c, column + j, first + k, stop),
            )

    def _multiply_staged(self, start: Val, stop: Val) -> None:
        """The next step is on its way into registers while this one is multiplied.

        It then goes into the other of two buffers, so one barrier for each step is enough.
        """
        c, b, tile, vector = self._c, self._c.b, self._tile, self._vector
        left = _Panel(tile.rows, tile.depth, True)
        right = _Panel(tile.columns, tile.depth, self._rhs.along_depth)
        size = left.elements + right.elements

        def fetch(k: Val) -> list[_Fetched]:
            return [
                *self._fetch_panel(self._lhs, left, 0, self._first_row, k, stop),
                *self._fetch_panel(self._rhs, right, left.elements, self._first_column, k, stop),
            ]

        fetched = fetch(start)
        held, current = [b.variable(part.value) for part in fetched], b.variable(b.const(I64, 0))
        with b.loop(start, stop, tile.depth) as first:
            buffer = current.get()
            for variable, (_, offset, is_own) in zip(held, fetched, strict=True):
                with b.when(is_own):
                    c.write(variable.get(), b.offset(c.shared(), offset, vector), buffer)
            # Behind the barrier, the assembler would move these loads halfway through the step.
            for variable, part in zip(held, fetch(first + tile.depth), strict=True):
                variable.set(part.value)
            c.barrier()
            rows = b.offset(c.shared(), buffer + left.offset(self._row, self._k), vector)
            columns = b.offset(c.shared(), buffer + right.offset(self._column, self._k), vector)
            self._step(
                lambda i, k: c.read(vector, rows, left.offset(i, k)),
                lambda j, k: c.read(vector, columns, left.elements + right.offset(j, k)),
            )
            current.set(size - buffer)
        c.barrier()

    def _fetch_panel(
        self, operand: Operand, panel: _Panel, base: int, position: Val, k: Val, stop: Val
    ) -> list[_Fetched]:
        """The thread's share of a panel."""
        c, across = self._c, panel.line // LANES
        first_line, along = split(c.thread, across)
        along, step, vectors = along * LANES, c.threads // across, []
        for line in (first_line + skipped for skipped in range(0, panel.lines, step)):
            # A small panel has fewer vectors than the block has threads.
            is_own = line < panel.lines if step > panel.lines else c.b.const(I1, 1)
            p, depth = (line, along) if panel.along_depth else (along, line)
            value = operand.fetch(c, position + p, k + depth, c.b.select(is_own, stop, 0))
            vectors.append(_Fetched(value, line * panel.stride + along + base, is_own))
        return vectors

    def _step(self, lhs: _Fragment, rhs: _Fragment) -> None:
        b, tile = self._c.b, self._tile
        steps = range(0, tile.depth // tile.slices, LANES)

        def read(k: int) -> tuple[list[Val], list[list[Val]]]:
            rows = [lhs(row, k) for row in self._row_offsets]
            return rows, [self._columns(rhs, group, k) for group in range(len(self._sums[0]))]

        # Loads from global memory all go out before the first is waited for.
        fragments = map(read, steps) if tile.is_staged else [*map(read, steps)]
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
        """Give `consume` the row, the column and the lanes of each sum, a line at a time.

        Slices are added in order, so a result never depends on timing.
        """
        c, b, ix, tile = self._c, self._c.b, self._c.ix, self._tile
        rows, columns = self._lhs.positions, self._rhs.positions
        count, size = lanes_for(columns), tile.rows * tile.columns
        with b.loop(c.thread * count, size, c.threads * count) as offset:
            i, j = split(offset, tile.columns)
            row, column = self._first_row + i, self._first_column + j
            with b.when((row < ix.value(rows)) & (column < ix.value(columns))):
                ty = self._vector.vector(count)
                own = b.offset(c.shared(), offset, ty)
                parts = [c.read(ty, own, part * size) for part in range(tile.slices)]
                total = functools.reduce(Val.__add__, parts)
                consume(ix.index(row, rows), *ix.lanes_from(column, columns, count), total)
