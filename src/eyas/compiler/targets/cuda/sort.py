"""A stable merge sort of 64-bit keys with their positions, in which every element has a thread.

An element's place is the number of those that come before it: first among a short run in shared
memory, then, for each doubling of the runs, by a binary search in the neighbouring run.
"""

import dataclasses
from collections.abc import Callable
from typing import Final

from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import unflatten
from eyas.compiler.targets.cuda.stages import Stage, map_stage
from eyas.compiler.targets.cuda.threads import Context, split
from eyas.compiler.targets.kernel.conversions import sort_key
from eyas.compiler.targets.kernel.indexing import SCALAR, Lanes
from eyas.compiler.targets.kernel.values import I64, Val
from eyas.format.abi import WORD_BYTES

LAST_KEY: Final = (1 << 63) - 1
_PAIR: Final = I64.vector(2)
_THREADS: Final = 256
# Longer rows fit no GPU.
_MOST_PASSES: Final = 32


class SortedRows:
    """After `stages`, scratch memory holds each row's keys in ascending order."""

    def __init__(self, rows: Dim, length: Dim, key: Callable[[Context, Dim, Dim], Val]) -> None:
        self._rows, self._length, self._key = rows, length, key
        self._run = min(_THREADS, 1 << max(dims.bounds(length)[1] - 1, 0).bit_length())

    def stages(self) -> list[Stage]:
        count, padded = self._rows * self._length, dims.round_up(self._length, self._run)
        blocks = dims.ceildiv(self._rows * padded, _THREADS)
        shared_bytes, scratch_bytes = _THREADS * WORD_BYTES, 4 * count * WORD_BYTES
        passes = tuple(self._length - (self._run << n) - 1 for n in range(_MOST_PASSES))
        return [
            Stage("runs", _THREADS, blocks, self._sort_runs, shared_bytes, scratch_bytes),
            dataclasses.replace(map_stage("merge", count, 1, self._merge), passes=passes),
        ]

    def _pairs(self, c: Context, passes_done: Val, row: Val) -> Val:
        """Passes go back and forth between two buffers."""
        line = (passes_done & 1) * c.ix.value(self._rows) + row
        return c.b.offset(c.scratch, 2 * line * c.ix.value(self._length), I64)

    def reader(self, c: Context, row: Dim) -> Callable[[Val], tuple[Val, Val]]:
        """Gives the key that has some rank in the row, and the position that it came from."""
        b, passes = c.b, c.b.variable(c.b.const(I64, 0))
        with b.forever():
            b.break_if((b.const(I64, self._run) << passes.get()) >= c.ix.value(self._length))
            passes.set(passes.get() + 1)
        pairs = self._pairs(c, passes.get(), c.ix.value(row))

        def read(rank: Val) -> tuple[Val, Val]:
            pair = c.read(_PAIR, pairs, 2 * rank)
            return b.lane(pair, 0), b.lane(pair, 1)

        return read

    def _sort_runs(self, c: Context) -> None:
        b, ix, run = c.b, c.ix, self._run
        row, position = split(c.global_thread, ix.value(dims.round_up(self._length, run)))
        inside = (row < ix.value(self._rows)) & (position < ix.value(self._length))
        key = b.choose(
            I64,
            inside,
            lambda: self._key(c, ix.index(row, self._rows), ix.index(position, self._length)),
            lambda: b.const(I64, LAST_KEY),
        )
        c.write(key, c.shared(), c.thread)
        c.barrier()
        with b.when(inside):
            own, rank = c.thread & (run - 1), b.variable(position & -run)
            with b.loop(0, run) as i:
                other = c.read(I64, c.shared(), (c.thread & -run) + i)
                precedes = (other < key) | (other.eq(key) & (i < own))
                rank.set(rank.get() + b.resize(precedes, I64, signed=False))
            c.write(b.join([key, position]), self._pairs(c, ix.value(0), row), 2 * rank.get())

    def _merge(self, c: Context, element: Dim, lanes: Lanes) -> None:
        b, length = c.b, c.ix.value(self._length)
        row, position = map(c.ix.value, unflatten(element, (self._rows, self._length)))
        old, new = (self._pairs(c, c.pass_number + done, row) for done in (0, 1))
        pair, run = c.read(_PAIR, old, 2 * position), b.const(I64, self._run) << c.pass_number
        key, is_second = b.lane(pair, 0), (position & run).ne(0)
        start = (position & -run) ^ run
        low, high = b.variable(start), b.variable(b.min(start + run, length))
        with b.forever():
            b.break_if(low.get() >= high.get())
            middle = (low.get() + high.get()) >> 1
            other = c.read(I64, old, 2 * middle)
            precedes = (other < key) | (other.eq(key) & is_second)
            low.set(b.select(precedes, middle + 1, low.get()))
            high.set(b.select(precedes, high.get(), middle))
        c.write(pair, new, 2 * ((position & ~run) + low.get() - start))


def sort(op: ops.Sort) -> list[Stage]:
    row_shape = op.keys.shape[:-1]
    rows = dims.product(row_shape)

    def key(c: Context, row: Dim, column: Dim) -> Val:
        element = c.evaluate(op.keys, (*unflatten(row, row_shape), column), SCALAR)
        ordered = sort_key(element, op.keys.dtype)
        return ~ordered if op.descending else ordered

    def write(c: Context, position: Dim, lanes: Lanes) -> None:
        row, rank = unflatten(position, (rows, op.count))
        _, origin = ordered.reader(c, row)(c.ix.value(rank))
        c.ix.store(origin, c.buffers[c.root], position, lanes)

    ordered = SortedRows(rows, op.keys.shape[-1], key)
    return [*ordered.stages(), map_stage("positions", rows * op.count, 1, write)]
