"""Sorts and top-k, a row at a time, on integer keys that have the order of the elements."""

from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import unflatten
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.conversions import sort_key
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.values import I64, PTR, Val
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import Axis, Context, Schedule, Workgroup
from eyas.format.abi import WORD_BYTES

# A key and its position, side by side.
_PAIR: Final = I64.vector(2)
_LOWEST: Final = -(1 << 63)
# Insertion beats merging up to about this many elements.
_RUN: Final = 16


class Sort(Schedule):
    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, op: ops.Sort) -> None:
        super().__init__(kernel, cpu)
        self._op, self._count = op, cpu.lanes
        self._row_shape, self._length = op.keys.shape[:-1], op.keys.shape[-1]
        self._keys = self.scratch.take(dims.round_up(self._length, self._count) * WORD_BYTES)
        self._pairs = self.scratch.take(4 * WORD_BYTES * (self._length + 1))

    @property
    def cost(self) -> Dim:
        return 16 * self._op.keys.tensor.count + 512 * self.root.tensor.count

    def grid(self, c: Context) -> list[Axis]:
        return self.even_grid(c, [dims.product(self._row_shape)], [1])

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        b, ix, op, keys = c.b, c.ix, self._op, c.scratch(self._keys)
        select = b.unit.shared("select_least", [PTR, I64, I64, PTR, PTR], _emit_select)

        def write_keys(column: Dim, lanes: Lanes) -> None:
            key = sort_key(c.evaluate(op.keys, (*leading, column), lanes), op.keys.dtype)
            ix.store(~key if op.descending else key, keys, column, lanes.unmasked)

        with ix.loop(dims.product(self._row_shape), workgroup.spans[0]) as row:
            leading = unflatten(row, self._row_shape)
            ix.for_vectors(self._length, self._count, write_keys)
            result = ix.address(c.buffers[self.root], row * op.count, I64)
            b.call(
                select,
                keys,
                *map(ix.value, (self._length, op.count)),
                c.scratch(self._pairs),
                result,
            )


def _key(b: KernelBuilder, pairs: Val, i: Val) -> Val:
    return b.load(I64, b.offset(pairs, 2 * i, I64))


def _move(b: KernelBuilder, source: Val, i: Val, target: Val, j: Val) -> None:
    b.store(b.load(_PAIR, b.offset(source, 2 * i, I64)), b.offset(target, 2 * j, I64))


def _emit_select(b: KernelBuilder) -> None:
    """Write the positions of the `count` least keys, in order.

    Candidates gather in a buffer. When it is full it is sorted and cut to `count`, and from then on
    only keys below the last one kept are candidates. For a few of many that is one pass.
    """
    keys, length, count, pairs, result = b.parameters
    sort = b.unit.shared("sort_pairs", [PTR, I64, PTR], _emit_merge_sort)
    spare = b.offset(pairs, 2 * (length + 1), I64)
    capacity = b.min(b.max(2 * count, count + _RUN), length)
    held, limit = b.variable(b.const(I64, 0)), b.variable(b.const(I64, ~_LOWEST))
    with b.when(count.eq(0)):
        b.leave()
    with b.loop(0, length) as i:
        key = b.load(I64, b.offset(keys, i, I64))
        with b.when(key <= limit.get()):
            b.store(b.join([key, i]), b.offset(pairs, 2 * held.get(), I64))
            held.set(held.get() + 1)
            with b.when(held.get().eq(capacity) & (i + 1 < length)):
                b.call(sort, pairs, capacity, spare)
                held.set(count)
                limit.set(b.max(_key(b, pairs, count - 1), _LOWEST + 1) - 1)
    b.call(sort, pairs, held.get(), spare)
    with b.loop(0, count) as i:
        b.store(b.load(I64, b.offset(pairs, 2 * i + 1, I64)), b.offset(result, i, I64))


def _emit_merge_sort(b: KernelBuilder) -> None:
    """Stable. Merging has no branch on the keys, which could not be predicted."""
    pairs, length, spare = b.parameters
    with b.loop(0, length) as i:
        pair, place = b.load(_PAIR, b.offset(pairs, 2 * i, I64)), b.variable(i)
        with b.forever():
            b.break_if(place.get().eq(i & -_RUN))
            b.break_if(_key(b, pairs, place.get() - 1) <= b.lane(pair, 0))
            _move(b, pairs, place.get() - 1, pairs, place.get())
            place.set(place.get() - 1)
        b.store(pair, b.offset(pairs, 2 * place.get(), I64))
    width, source, target = b.variable(b.const(I64, _RUN)), b.variable(pairs), b.variable(spare)
    with b.forever():
        run, old, new = width.get(), source.get(), target.get()
        b.break_if(run >= length)
        with b.loop(0, length, 2 * run) as start:
            middle, stop = b.min(start + run, length), b.min(start + 2 * run, length)
            left, right = b.variable(start), b.variable(middle)
            with b.loop(start, stop) as out:
                i, j = left.get(), right.get()
                # A used-up side reads one pair past its end, for which there is room.
                from_right = (j < stop) & ((i >= middle) | (_key(b, old, j) < _key(b, old, i)))
                step = b.resize(from_right, I64, signed=False)
                _move(b, old, i + ((j - i) & -step), new, out)
                left.set(i + 1 - step)
                right.set(j + step)
        width.set(2 * run)
        source.set(new)
        target.set(old)
    with b.when(source.get().ne(pairs)), b.loop(0, length) as i:
        _move(b, spare, i, pairs, i)
