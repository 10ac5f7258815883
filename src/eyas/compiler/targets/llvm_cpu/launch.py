"""The frame of every kernel: an entry that counts workgroups, and a worker that runs one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.kernel.builder import KernelBuilder, Unit
from eyas.compiler.targets.kernel.evaluator import Evaluator
from eyas.compiler.targets.kernel.indexing import Indexer, ceil_divide, floor_divide
from eyas.compiler.targets.kernel.scalars import Scalars
from eyas.compiler.targets.kernel.values import I64, PTR, Arg, Ty, Val
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.pool import MAX_WORKGROUPS, WORKER_PARAMETERS
from eyas.compiler.targets.llvm_cpu.weights import matrix_layouts
from eyas.format.abi import ALIGNMENT_BYTES, Call, Dispatch

# Costs are in scalar operations, of which a core does some 20 to 50 in a nanosecond. Sharing a
# dispatch takes most of a microsecond, and starting a workgroup some tens of nanoseconds.
_MIN_SHARED_COST: Final = 1 << 16
_WORKGROUP_COST: Final = 1 << 15

type Span = tuple[Val, Val]


def word(b: KernelBuilder, words: Val, index: int, ty: Ty = I64) -> Val:
    """One of the words of a call or a dispatch, that does not change while it runs."""
    return b.load(ty, b.offset(words, index, I64), fixed=True)


class Context(Evaluator):
    """An evaluator within one function of a kernel, with its bindings and sizes at hand."""

    def __init__(self, b: KernelBuilder, kernel: KernelFunction, cpu: CpuDescription) -> None:
        super().__init__(Indexer(b), Scalars(b, cpu), self._report)
        self._kernel = kernel
        self.layouts = matrix_layouts(kernel, cpu)
        self._words = b.parameters[0]
        self._call = word(b, self._words, Dispatch.CALL, PTR)
        self.threads = word(b, self._call, Call.THREADS)
        bindings = [*kernel.arguments, *kernel.returned]
        for position, value in enumerate(bindings, Dispatch.OPERANDS):
            self.buffers[value] = word(b, self._words, position, PTR)
        first_size = Dispatch.OPERANDS + len(bindings)
        for position, symbol in enumerate(kernel.region_symbols(), first_size):
            self.ix.define(symbol, word(b, self._words, position))

    def scratch(self, offset_bytes: Dim) -> Val:
        """An address in this thread's scratch memory. Only a worker has any."""
        b, thread = self.b, self.b.parameters[2]
        stride = word(b, self._words, Dispatch.SCRATCH_STRIDE)
        start = b.offset(word(b, self._words, Dispatch.SCRATCH, PTR), thread * stride)
        return b.offset(start, self.ix.value(offset_bytes))

    def shared_scratch(self, offset_bytes: Dim) -> Val:
        """The first thread's, in which one schedule of a kernel can leave values for the next."""
        start = word(self.b, self._words, Dispatch.SCRATCH, PTR)
        return self.b.offset(start, self.ix.value(offset_bytes))

    def _report(self, check: ops.CheckedIndex, index: Val, bound: Val) -> None:
        # Threads may race here, but then each of them has a true report.
        b, number = self.b, self._kernel.body.ops(ops.CheckedIndex).index(check)
        b.store(b.const(I64, number + 1), b.offset(self._words, Dispatch.FAILED_CHECK, I64))
        for position, detail in enumerate((index, bound), Call.DETAILS):
            b.store(detail, b.offset(self._call, position, I64))


@dataclass(frozen=True)
class Axis:
    """An axis of a grid of workgroups: each takes `tile` of `extent`. The tile is at least 1."""

    extent: Val
    tile: Val

    @property
    def count(self) -> Val:
        return ceil_divide(self.extent, self.tile)


@dataclass(frozen=True)
class Workgroup:
    spans: list[Span]
    # For each axis, whether the workgroup that this thread ran just before had the same spans up to
    # and including it. What that one left in scratch memory is still there.
    continues: list[Val]


class Scratch:
    """Hands out ranges of a thread's scratch memory."""

    def __init__(self) -> None:
        self.size_bytes: Dim = 0

    def take(self, size_bytes: Dim) -> Dim:
        offset = self.size_bytes
        self.size_bytes += dims.round_up(size_bytes, ALIGNMENT_BYTES)
        return offset


class Schedule:
    """One parallel loop of a kernel. Its results must not depend on how the grid is cut."""

    # Whether it computes each element of the result just once, and uses that memory for no more.
    writes_once = False

    def __init__(self, kernel: KernelFunction, cpu: CpuDescription) -> None:
        self.kernel = kernel
        self.cpu = cpu
        (self.root,) = kernel.returned
        self.scratch = Scratch()
        self.layouts = matrix_layouts(kernel, cpu)

    @property
    def cost(self) -> Dim:
        """Of the whole kernel: its ops, and two for each element loaded or stored."""
        computing = sum(op.cost for op in self.kernel.body.ops(ops.GraphOp))
        return computing + 2 * (len(self.kernel.arguments) + 1) * self.root.tensor.count

    def grid(self, c: Context) -> list[Axis]:
        raise NotImplementedError

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        raise NotImplementedError

    def even_grid(self, c: Context, extents: Sequence[Dim], multiples: Sequence[int]) -> list[Axis]:
        """Cut a loop nest, whose points all cost the same, from the outside in."""
        b, sizes = c.b, [c.ix.value(extent) for extent in extents]
        shares = b.max(ceil_divide(c.ix.value(self.cost), _WORKGROUP_COST), 1)
        shares = b.min(shares, c.threads * 32)
        axes = []
        for size, multiple in zip(sizes, multiples, strict=True):
            axes.append(Axis(size, balanced_tile(size, shares, multiple)))
            shares = b.max(floor_divide(shares, axes[-1].count, signed=False), 1)
        return axes


def balanced_tile(extent: Val, parts: Arg, multiple: int) -> Val:
    """The least multiple of `multiple` of which `parts` cover `extent`."""
    b = extent.builder
    return b.max(ceil_divide(ceil_divide(extent, b.typed(parts, I64)), multiple), 1) * multiple


def emit_kernel(unit: Unit, name: str, schedules: Sequence[Schedule]) -> None:
    """Define `void name(words)`, which runs the schedules one after another."""
    workers = [f"{name}.worker{stage}" for stage in range(len(schedules))]
    for worker, schedule in zip(workers, schedules, strict=True):
        with unit.function(worker, WORKER_PARAMETERS) as b:
            c = Context(b, schedule.kernel, schedule.cpu)
            _, number, _, previous = b.parameters
            schedule.emit(c, _locate(schedule.grid(c), number, previous))
    launch = unit.shared("launch", [PTR, PTR, I64, I64], _emit_launch)
    with unit.function(name, [PTR]) as b:
        c = Context(b, schedules[0].kernel, schedules[0].cpu)
        for worker, schedule in zip(workers, schedules, strict=True):
            count = b.const(I64, 1)
            for axis in schedule.grid(c):
                count *= axis.count
            b.call(launch, b.parameters[0], b.symbol(worker), count, c.ix.value(schedule.cost))


def _locate(grid: list[Axis], number: Val, previous: Val) -> Workgroup:
    """The last axis varies fastest. A thread mostly runs workgroups in order."""
    b, spans, continues = number.builder, [], []
    is_first = previous < 0
    for position, axis in reversed(list(enumerate(grid))):
        continues.append(number.eq(previous) & ~is_first)
        outer, previous = (floor_divide(n, axis.count, signed=False) for n in (number, previous))
        if axis.count.constant == 1:
            spans.append((b.const(I64, 0), axis.extent))
        else:
            start = (number - outer * axis.count if position else number) * axis.tile
            spans.append((start, b.min(start + axis.tile, axis.extent)))
        number = outer
    return Workgroup(spans[::-1], continues[::-1])


def _emit_launch(b: KernelBuilder) -> None:
    words, worker, count, cost = b.parameters
    call = word(b, words, Dispatch.CALL, PTR)
    threads = b.min(word(b, call, Call.THREADS), count)
    with b.when((threads > 1) & (cost >= _MIN_SHARED_COST) & (count <= MAX_WORKGROUPS)):
        run, pool = word(b, call, Call.PARALLEL_FOR, PTR), word(b, call, Call.POOL, PTR)
        with b.when(b.call_for(I64, run, pool, worker, words, count, threads).ne(0)):
            b.leave()
    with b.loop(0, count) as number:
        b.call(worker, words, number, b.const(I64, 0), number - 1)
