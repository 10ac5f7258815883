"""Brings the operands of a product into shared memory, several steps ahead of their use."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.cuda import instructions
from eyas.compiler.targets.cuda.description import VECTOR_BYTES
from eyas.compiler.targets.cuda.instructions import SWIZZLE_BYTES, SWIZZLE_LINES
from eyas.compiler.targets.cuda.operands import Operand
from eyas.compiler.targets.cuda.threads import Context, split
from eyas.compiler.targets.kernel.values import I1, I64, Arg, Val
from eyas.format.dtypes import DType


@dataclass(frozen=True)
class Panel:
    """One step of an operand in shared memory. It keeps the order that it has in global memory."""

    positions: int
    depth: int
    along_depth: bool
    dtype: DType
    # Neighbouring lines are read together, and must be in different banks. Padding does that, and
    # so does the swizzle that warpgroups expect.
    is_padded: bool = False
    is_swizzled: bool = False
    # Tensor cores give a thread two neighbours in every eight lines. The lines are shuffled, so
    # that it gets this many neighbouring positions.
    run: int = 2

    @property
    def lines(self) -> int:
        return self.positions if self.along_depth else self.depth

    @property
    def width(self) -> int:
        """The elements of a vector."""
        return VECTOR_BYTES // self.dtype.size_bytes

    @property
    def line_vectors(self) -> int:
        return (self.depth if self.along_depth else self.positions) // self.width

    @property
    def stride_bytes(self) -> int:
        if self.is_swizzled:
            return SWIZZLE_BYTES
        return (self.line_vectors + self.is_padded) * VECTOR_BYTES

    @property
    def strip_bytes(self) -> int:
        return self.lines * self.stride_bytes

    @property
    def size_bytes(self) -> int:
        return self.lines * (self.line_vectors + self.is_padded) * VECTOR_BYTES

    def offset_bytes(self, line: Val, vector: Val) -> Val:
        if not self.is_swizzled:
            return line * self.stride_bytes + vector * VECTOR_BYTES
        strip, vector = split(vector, SWIZZLE_LINES)
        swizzled = vector ^ (line & (SWIZZLE_LINES - 1))
        return strip * self.strip_bytes + line * SWIZZLE_BYTES + swizzled * VECTOR_BYTES

    def position_of(self, line: Val) -> Val:
        if self.run == 2:
            return line
        group, pair, thread, member = split(line, self.run // 2, 4, 2)
        return (group * 4 + thread) * self.run + pair * 2 + member


class _Vector(NamedTuple):
    position: Dim
    k: Dim
    # In a buffer, the two together.
    offset: Val
    displacement: int
    is_own: Val


@dataclass(frozen=True)
class Feed:
    """The panels of `operand` from one position on. They start at `offset_bytes` in a buffer."""

    operand: Operand
    panel: Panel
    first_position: Dim
    offset_bytes: int = 0

    def _vectors(self, c: Context, first_k: Dim) -> Iterator[_Vector]:
        """The thread's share."""
        b, ix, panel, positions = c.b, c.ix, self.panel, self.operand.positions
        step = c.threads // panel.line_vectors
        assert step, "a line has more vectors than the block has threads"
        first_line, vector = split(c.thread, panel.line_vectors)
        along = ix.index(vector, panel.line_vectors) * panel.width
        is_whole = panel.along_depth and positions % panel.positions == 0
        # The swizzle and the shuffle repeat after this many lines, so addresses are shared.
        period = 4 * panel.run if panel.is_swizzled or panel.run > 2 else 1
        for skipped in range(0, panel.lines, step):
            count, near = min(step, panel.lines - skipped), skipped % period
            is_own = b.const(I1, 1)
            if count * panel.line_vectors < c.threads:
                is_own = first_line < count
            own_line = first_line + near
            far = skipped - near
            extent = dims.round_up(count + near, period)
            line = ix.index(panel.position_of(own_line), extent) + far
            position, k = self.first_position + along, first_k + line
            if panel.along_depth:
                position, k = self.first_position + line, first_k + along
                if not is_whole:  # The sums of a line past the end are never used.
                    position = ix.index(
                        b.min(ix.value(position), ix.value(positions - 1)), positions
                    )
            offset = panel.offset_bytes(own_line, vector)
            yield _Vector(position, k, offset, self.offset_bytes + far * panel.stride_bytes, is_own)

    def is_copied(self, c: Context, first_k: Dim) -> bool:
        """In the background, rather than through registers."""
        vector, panel = next(self._vectors(c, first_k)), self.panel
        stored = self.operand.as_stored(c, vector.position, vector.k, panel.width, panel.dtype)
        return c.gpu.copies_in_background and stored is not None

    def start_copies(self, c: Context, first_k: Dim, buffer: Arg) -> None:
        panel = self.panel
        for position, k, offset, displacement, is_own in self._vectors(c, first_k):
            stored = self.operand.as_stored(c, position, k, panel.width, panel.dtype)
            assert stored is not None
            with c.b.when(is_own):
                instructions.start_copy(c.shared_address() + offset + buffer, displacement, *stored)

    def fetch(self, c: Context, first_k: Dim, is_wanted: Val) -> Callable[[Arg], None]:
        """Loads into registers. The result writes those to a buffer."""
        panel, vectors = self.panel, [*self._vectors(c, first_k)]
        values = [
            self.operand.fetch(c, v.position, v.k, panel.width, panel.dtype, is_wanted & v.is_own)
            for v in vectors
        ]

        def write(buffer: Arg) -> None:
            for vector, value in zip(vectors, values, strict=True):
                with c.b.when(vector.is_own):
                    c.write(
                        value, c.b.offset(c.shared(vector.displacement), vector.offset + buffer), 0
                    )

        return write


def fill(c: Context, feeds: Sequence[tuple[Feed, Dim]]) -> None:
    """Each panel once, from that depth on. All threads can read them afterwards."""
    copied = [(feed, k) for feed, k in feeds if feed.is_copied(c, k)]
    for feed, k in copied:
        feed.start_copies(c, k, 0)
    for feed, k in feeds:
        if not feed.is_copied(c, k):
            feed.fetch(c, k, c.b.const(I1, 1))(0)
    if copied:
        instructions.end_copy_group(c.b)
        instructions.await_copies(c.b, 0)
    c.barrier()


def run_pipeline(
    c: Context,
    feeds: Sequence[Feed],
    steps: tuple[Val, Val],
    buffers: int,
    multiply: Callable[[Val], None],
    start: Callable[[Val], None] | None = None,
    lag: int = 0,
) -> None:
    """Call `multiply` with the offset of each step's buffer. One barrier a step is enough.

    `start` comes before that and before the step's copies, for products that run in the
    background. Those of the last `lag` steps may still be reading when `multiply` returns.
    """
    b, ix, (first, stop) = c.b, c.ix, steps
    depth, size = feeds[0].panel.depth, sum(feed.panel.size_bytes for feed in feeds)
    count, ahead = dims.ceildiv(feeds[0].operand.depth, depth), buffers - 1 - lag

    def first_k(step: Val) -> Dim:
        return ix.index(step, count) * depth

    is_copied = [feed.is_copied(c, ix.name(first, count) * depth) for feed in feeds]
    copied = [feed for feed, flag in zip(feeds, is_copied, strict=True) if flag]
    held = [feed for feed, flag in zip(feeds, is_copied, strict=True) if not flag]

    def copy(step: Val, buffer: Val) -> None:
        if copied:
            with b.when(step < stop):
                for feed in copied:
                    feed.start_copies(c, first_k(step), buffer)
            instructions.end_copy_group(b)

    with b.loop(0, ahead) as number:
        copy(first + number, number * size)
        for write in [
            feed.fetch(c, first_k(first + number), first + number < stop) for feed in held
        ]:
            write(number * size)
    read, written = (b.variable(b.const(I64, number * size)) for number in (0, ahead))
    with b.loop(first, stop) as step:
        current, free = read.get(), written.get()
        # Behind the barrier, the assembler would move these loads halfway through the step.
        writes = [feed.fetch(c, first_k(step + ahead), step + ahead < stop) for feed in held]
        if copied:
            instructions.await_copies(b, ahead - 1)
        if start is not None:
            instructions.show_writes_to_warpgroups(b)
        c.barrier()
        if start is not None:
            start(current)
        copy(step + ahead, free)
        multiply(current)
        for write in writes:
            write(free)
        for variable, offset in (read, current), (written, free):
            variable.set(b.select(offset.eq((buffers - 1) * size), 0, offset + size))
