"""Transposes square tiles in registers, for kernels that read along one axis and write another."""

from collections.abc import Callable, Sequence

from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.values import I64, PTR, Ty, Val


class TileTransposer:
    """Gathers up to one vector for each lane, then writes the columns out as vectors."""

    def __init__(self, b: KernelBuilder, vector: Ty) -> None:
        self._b, self._vector = b, vector
        self._tile = b.alloca(vector, vector.lanes)
        # Rows that an edge leaves unfilled must not be denormals, which some CPUs are slow on.
        with b.loop(0, vector.lanes) as row:
            b.store(b.const(vector, 0), self._row(self._tile, row))

    def _row(self, tile: Val, row: Val) -> Val:
        return self._b.offset(tile, row * self._vector.lanes, self._vector)

    def transpose(self, rows: Val, row_value: Callable[[Val], Val], to: Val, stride: Val) -> None:
        """Write a whole tile at `to`, with `stride` elements from each of its rows to the next."""
        b, vector = self._b, self._vector
        with b.loop(0, rows) as row:
            b.store(b.splat(row_value(row), vector.lanes), self._row(self._tile, row))
        name = f"transpose.{vector.mangled}"
        b.unit.shared(name, [PTR, PTR, I64], lambda inner: _emit_transpose(inner, vector))
        b.call(name, self._tile, to, stride)


def _emit_transpose(b: KernelBuilder, vector: Ty) -> None:
    source, target, stride = b.parameters
    rows = [b.load(vector, b.offset(source, i * vector.lanes, vector)) for i in range(vector.lanes)]
    for row, value in enumerate(transposed(rows)):
        b.store(value, b.offset(target, stride * row, vector))


def interleaved(vectors: Sequence[Val]) -> Val:
    """One vector with the first lane of each of two to four, then the second, and so on."""
    b, lanes = vectors[0].builder, vectors[0].lanes
    first, second, third, fourth = [*vectors, *vectors][:4]
    halves = (b.shuffle(*pair, range(2 * lanes)) for pair in ((first, second), (third, fourth)))
    order = [i * lanes + lane for lane in range(lanes) for i in range(len(vectors))]
    return b.shuffle(next(halves), next(halves), order)


def transposed(square: Sequence[Val]) -> list[Val]:
    rows, size, b = list(square), len(square), square[0].builder
    block = size // 2
    while block:
        # Swap the off-diagonal blocks of every 2 x 2 arrangement of blocks.
        upper = [lane if not lane & block else size + lane - block for lane in range(size)]
        for row in (row for row in range(size) if not row & block):
            pair = rows[row], rows[row + block]
            rows[row] = b.shuffle(*pair, upper)
            rows[row + block] = b.shuffle(*pair, [lane + block for lane in upper])
        block //= 2
    return rows
