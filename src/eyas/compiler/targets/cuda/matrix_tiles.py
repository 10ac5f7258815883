"""One block's tile of a product on tensor cores. Each warp has a part of it, in fragments.

A lane has two rows of each fragment, eight apart, and two neighbouring columns.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.cuda import instructions
from eyas.compiler.targets.cuda.description import VECTOR_BYTES, WARP
from eyas.compiler.targets.cuda.instructions import (
    FRAGMENT_BYTES,
    FRAGMENT_COLUMNS,
    FRAGMENT_ROWS,
    SWIZZLE_BYTES,
    WARPGROUP_WARPS,
)
from eyas.compiler.targets.cuda.operands import Operand
from eyas.compiler.targets.cuda.panels import Feed, Panel, run_pipeline
from eyas.compiler.targets.cuda.sums import Consumer, Sum, hand_out
from eyas.compiler.targets.cuda.threads import Context, lanes_for, split
from eyas.compiler.targets.kernel.values import F32, I32, Arg, Val
from eyas.format.dtypes import DType

# The vectors whose epilogues' loads are in flight at once.
_TOGETHER: Final = 8

# Four sums for each fragment along a row of them.
type Strip = list[list[Val]]


@dataclass(frozen=True)
class MatrixTile:
    dtype: DType  # Of the operands.
    rows: int
    columns: int
    depth: int
    warps_down: int
    warps_across: int
    buffers: int
    resident: int = 1  # The blocks that must fit the registers of a multiprocessor.
    by_warpgroups: bool = False
    lag: int = 0  # The steps that warpgroups may be behind.

    @property
    def threads(self) -> int:
        return self.warps_down * self.warps_across * WARP

    def panels(self, rhs_along_depth: bool, run: int = 2) -> tuple[Panel, Panel]:
        banks = not self.by_warpgroups, self.by_warpgroups
        return (
            Panel(self.rows, self.depth, True, self.dtype, *banks),
            Panel(self.columns, self.depth, rhs_along_depth, self.dtype, *banks, run),
        )

    def shared_bytes(self, rhs_along_depth: bool) -> int:
        return self.buffers * sum(panel.size_bytes for panel in self.panels(rhs_along_depth))


def depth_steps(panel: Panel) -> range:
    """Where each multiplication starts."""
    return range(0, panel.depth, FRAGMENT_BYTES // panel.dtype.size_bytes)


def _rounded(words: list[Val], panel: Panel) -> list[Val]:
    return [*map(instructions.round_to_tf32, words)] if panel.dtype is DType.F32 else words


def left_fragment(c: Context, feed: Feed, buffer: Arg, own_row: Val, row: int, k: int) -> list[Val]:
    """At the row `own_row + row` of the panel."""
    panel, (_, vector, line) = feed.panel, split(c.thread, 2, FRAGMENT_ROWS)
    address = c.shared_address() + panel.offset_bytes(own_row + line, vector) + buffer
    displacement = feed.offset_bytes + row * panel.stride_bytes + k * panel.dtype.size_bytes
    return _rounded(instructions.load_fragments(address, displacement, transposed=False), panel)


def right_fragments(
    c: Context, feed: Feed, buffer: Arg, own_column: Val, columns: int, k: int
) -> Iterator[list[Val]]:
    """Those for `columns` columns from `own_column` on. They are loaded in pairs."""
    b, panel, size = c.b, feed.panel, feed.panel.dtype.size_bytes
    across, down = (panel.stride_bytes, size) if panel.along_depth else (size, panel.stride_bytes)
    _, second, deeper, line = split(c.thread, 2, 2, FRAGMENT_COLUMNS)
    own = (own_column + second * FRAGMENT_COLUMNS) * across + deeper * (panel.width * down)
    for column in range(0, columns, 2 * FRAGMENT_COLUMNS):
        displacement = feed.offset_bytes + column * across + k * down
        if panel.along_depth or size == 2:
            address = c.shared_address() + own + line * panel.stride_bytes + buffer
            turned = not panel.along_depth
            words = instructions.load_fragments(address, displacement, transposed=turned)
        else:  # Only 16-bit elements can be turned as they are loaded.
            _, lane_column, lane_k = split(c.thread, FRAGMENT_COLUMNS, 4)
            offset = (own_column + lane_column) * across + lane_k * down + buffer
            base = b.offset(c.shared(displacement), offset)
            places = itertools.product((0, FRAGMENT_COLUMNS * across), (0, panel.width * down))
            words = [c.read(I32, base, sum(place) // size) for place in places]
        words = _rounded(words, panel)
        yield from (words[:2], words[2:])


def own_sums(c: Context, strip: Strip, row: Dim, column: Dim, run: int, count: int) -> list[Sum]:
    """In vectors of `count`. `row` and `column` are the strip's corner, and `run` its panel's."""
    _, lane_row, lane_column = split(c.thread, FRAGMENT_ROWS // 2, 4)
    row += c.ix.index(lane_row, FRAGMENT_ROWS // 2)
    column += c.ix.index(lane_column, 4) * run
    sums = []
    for half in 0, 1:
        values = [value for fragment in strip for value in fragment[2 * half : 2 * half + 2]]
        for i in range(0, len(values), count):
            total = c.b.join(values[i : i + count]) if count > 1 else values[i]
            place = row + half * FRAGMENT_ROWS // 2, column + i // run * 4 * run + i % run
            sums.append(Sum(*place, total))
    return sums


def hand_out_in_groups(
    c: Context, sums: Sequence[Sum], rows: Dim, columns: Dim, consume: Consumer
) -> None:
    for first in range(0, len(sums), _TOGETHER):
        hand_out(c, sums[first : first + _TOGETHER], rows, columns, consume)


class MatrixProduct:
    def __init__(
        self,
        c: Context,
        tile: MatrixTile,
        lhs: Operand,
        rhs: Operand,
        first_row: Dim,
        first_column: Dim,
    ) -> None:
        self._c, self._tile = c, tile
        self._warp_columns = tile.columns // tile.warps_across
        widest = VECTOR_BYTES // max(c.root.dtype.size_bytes, 2) if rhs.along_depth else 2
        while self._warp_columns % (4 * widest):
            widest //= 2
        self._count = lanes_for(rhs.positions, widest)
        left, right = tile.panels(rhs.along_depth, max(self._count, 2))
        self._left = Feed(lhs, left, first_row)
        self._right = Feed(rhs, right, first_column, left.size_bytes)
        self._down, self._across, _ = split(c.thread, tile.warps_across, WARP)
        # A warp's strips alternate with those of the others, as in a warpgroup.
        self._rows = range(0, tile.rows, tile.warps_down * FRAGMENT_ROWS)
        zero, count = c.b.const(F32, 0), self._warp_columns // 2
        self._sums = [[c.b.variable(zero) for _ in range(count)] for _ in self._rows]

    def _get(self) -> list[list[Val]]:
        return [[total.get() for total in strip] for strip in self._sums]

    def _set(self, sums: Sequence[Sequence[Val]]) -> None:
        for variable, value in zip(
            *map(itertools.chain.from_iterable, (self._sums, sums)), strict=True
        ):
            variable.set(value)

    def multiply(self, first_step: Val, stop: Val) -> None:
        c, tile, feeds, steps = self._c, self._tile, (self._left, self._right), (first_step, stop)
        if not tile.by_warpgroups:
            run_pipeline(c, feeds, steps, tile.buffers, self._step_by_warps)
            return

        def wait(pending: int) -> None:
            self._set([instructions.await_warpgroup_products(s, pending) for s in self._get()])

        run_pipeline(
            c, feeds, steps, tile.buffers, lambda _: wait(tile.lag), self._start_step, tile.lag
        )
        if tile.lag:
            wait(0)

    def _step_by_warps(self, buffer: Val) -> None:
        c, sums, columns = self._c, self._get(), self._warp_columns
        own_row, own_column = self._down * FRAGMENT_ROWS, self._across * columns
        for k in depth_steps(self._left.panel):
            lefts = [left_fragment(c, self._left, buffer, own_row, row, k) for row in self._rows]
            rights = [*right_fragments(c, self._right, buffer, own_column, columns, k)]
            for (j, right), (strip, left) in itertools.product(
                enumerate(rights), zip(sums, lefts, strict=True)
            ):
                part = slice(4 * j, 4 * j + 4)
                strip[part] = instructions.multiply_add(
                    c.gpu, self._tile.dtype, left, right, strip[part]
                )
        self._set(sums)

    def _start_step(self, buffer: Val) -> None:
        c, sums, dtype, right = self._c, self._get(), self._tile.dtype, self._right.panel
        # Through a shuffle, the assembler knows that this is the same throughout the warp.
        group = (
            c.shuffle_first(split(self._down, WARPGROUP_WARPS)[0])
            if self._tile.warps_down > WARPGROUP_WARPS
            else 0
        )
        start = c.shared_address() + buffer
        own = start + group * (WARPGROUP_WARPS * FRAGMENT_ROWS * SWIZZLE_BYTES)
        lhs = instructions.matrix_descriptor(own, VECTOR_BYTES)
        rhs = instructions.matrix_descriptor(start + self._right.offset_bytes, right.strip_bytes)
        down = dtype.size_bytes if right.along_depth else SWIZZLE_BYTES
        instructions.begin_warpgroup_products(c.b)
        for k, (i, row) in itertools.product(depth_steps(right), enumerate(self._rows)):
            sums[i] = instructions.start_warpgroup_product(
                dtype,
                lhs + (row * SWIZZLE_BYTES + k * dtype.size_bytes) // VECTOR_BYTES,
                rhs + k * down // VECTOR_BYTES,
                sums[i],
                transposed=not right.along_depth,
            )
        instructions.end_warpgroup_products(c.b)
        self._set(sums)

    def finish(self, consume: Consumer) -> None:
        c, ix, tile, left, right = self._c, self._c.ix, self._tile, self._left, self._right
        own_row = left.first_position + ix.index(self._down, tile.warps_down) * FRAGMENT_ROWS
        column = (
            right.first_position + ix.index(self._across, tile.warps_across) * self._warp_columns
        )
        for row, values in zip(self._rows, self._get(), strict=True):
            strip = [values[i : i + 4] for i in range(0, len(values), 4)]
            sums = own_sums(c, strip, own_row + row, column, right.panel.run, self._count)
            hand_out_in_groups(c, sums, left.operand.positions, right.operand.positions, consume)
