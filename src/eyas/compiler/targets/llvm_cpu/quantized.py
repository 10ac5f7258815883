"""Products with weights that are quantised by groups. The arithmetic is all f32."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.graph.ops.quantized import GROUP_MULTIPLE
from eyas.compiler.ir.core import Op
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.scalars import Scalars, storage_type
from eyas.compiler.targets.kernel.values import I64, PTR, Val
from eyas.compiler.targets.llvm_cpu.contraction import Contraction
from eyas.compiler.targets.llvm_cpu.description import LINE_BYTES, CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import Context, Span, Workgroup
from eyas.compiler.targets.llvm_cpu.panels import TiledProduct
from eyas.compiler.targets.llvm_cpu.tiles import Tile
from eyas.compiler.targets.llvm_cpu.weights import is_packable
from eyas.format.dtypes import DType

# Up to this many rows, each converts the integers again. For more, a panel is widened once.
_FEW_ROWS: Final = 2
_PARTIAL_SUMS: Final = 2
_PREFETCH_BYTES: Final = 2048
_MOST_UNROLLED_ROWS: Final = 32


def has_quantized_weights(kernel: KernelFunction, product: Op) -> bool:
    op = product.operands[1].producer
    is_matrix = isinstance(product, ops.Contract) and isinstance(op, ops.Dequantize)
    return is_matrix and op is not None and all(is_packable(kernel, v) for v in op.operands)


class QuantizedContraction(Contraction):
    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, anchor: Op) -> None:
        weights = anchor.operands[1].producer
        assert isinstance(weights, ops.Dequantize)
        self._weights = weights
        super().__init__(kernel, cpu, anchor, depth_multiple=weights.group)

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        c.b.branch(
            c.ix.holds([_FEW_ROWS - self._product.rows]),
            lambda: self._multiply_rows(c, *workgroup.spans[1:]),
            functools.partial(super().emit, c, workgroup),
        )

    def _multiply_rows(self, c: Context, rows: Span, columns: Span) -> None:
        b, product, zero = c.b, self._product, c.b.const(I64, 0)
        tiled, sums = TiledProduct(c, product, self._tile, 0), c.scratch(self._sums)
        with b.loop(*columns, self._tile.columns) as column, c.ix.loop(product.rows, rows) as row:
            lhs = c.address_of(product.lhs, product.lhs_row(0, row, ())[0])
            self._call(c, "multiply", (zero, c.ix.value(product.depth)), column, sums, lhs)
            tiled.finish(self.kernel, sums, c.ix.value(row), zero + 1, column)

    def fill_panel(self, tiled: TiledProduct, panel: Val, depths: Span, column: Val) -> Val:
        self._call(tiled.c, "widen", depths, column, panel)
        return self._addresses(tiled.c, depths[0], column + self._tile.columns)[0]

    def _addresses(self, c: Context, k: Val, column: Val) -> list[Val]:
        """Of the words and the scales, from row `k` of the panel that starts at `column`."""
        addresses = []
        for value in self._weights.operands:
            lines = value.tensor.static_shape[0]
            line = c.b.binary("udiv", k, self._weights.result.tensor.static_shape[0] // lines)
            offset = column * lines + line * self._tile.columns
            addresses.append(c.b.offset(c.buffers[value], offset, storage_type(value.dtype)))
        return addresses

    def _call(self, c: Context, action: str, depths: Span, column: Val, *pointers: Val) -> None:
        op, tile = self._weights, self._tile
        name = f"quantized.{action}.{tile.vectors}.{op.bits}by{op.group}.{op.scales.dtype}"
        arguments = depths[1] - depths[0], *self._addresses(c, depths[0], column), *pointers

        def emit(b: KernelBuilder) -> None:
            getattr(_PanelKernel(b, tile, op), action)(*b.parameters[3:])

        c.b.call(c.b.unit.shared(name, [I64] + [PTR] * (len(arguments) - 1), emit), *arguments)


class _PanelKernel:
    """A function whose first parameters are a depth, and a panel's words and scales."""

    def __init__(self, b: KernelBuilder, tile: Tile, op: ops.Dequantize) -> None:
        self._b, self._tile, self._op = b, tile, op
        self._depth, self._words, self._scales = b.parameters[:3]
        self._scalars = Scalars(b, tile.cpu)
        is_short = op.group <= _MOST_UNROLLED_ROWS
        self._unrolled = op.group if is_short else GROUP_MULTIPLE

    def _line(self, base: Val, number: Val, dtype: DType, extra: int = 0) -> list[Val]:
        b, tile, lanes = self._b, self._tile, self._tile.vector.lanes
        stored = storage_type(dtype).vector(lanes)
        start = b.offset(base, number * tile.columns, stored)
        offsets = range(extra * tile.columns, (extra + 1) * tile.columns, lanes)
        return [b.load(stored, b.offset(start, offset, stored)) for offset in offsets]

    def _group_scales(self, k: Val) -> list[Val]:
        dtype, number = self._op.scales.dtype, self._b.binary("udiv", k, self._op.group)
        return [
            self._scalars.from_storage(v, dtype) for v in self._line(self._scales, number, dtype)
        ]

    def _rows(self, k: Val) -> Iterator[tuple[int, list[Val]]]:
        """The integers of the unrolled rows from `k` on, as floats."""
        b, op = self._b, self._op
        first = k >> op.rows_per_word.bit_length() - 1
        line_bytes = self._tile.columns * op.words.dtype.size_bytes
        lines = self._unrolled // op.rows_per_word
        for ahead in range(0, lines * line_bytes, LINE_BYTES):
            b.prefetch(b.offset(b.offset(self._words, first * line_bytes), ahead + _PREFETCH_BYTES))
        for line in range(lines):
            words = self._line(self._words, first, op.words.dtype, line)
            for field in range(op.rows_per_word):
                row = [self._scalars.field_as_float(word, field, op.bits) for word in words]
                yield line * op.rows_per_word + field, row

    def widen(self, panel: Val) -> None:
        b, tile, group = self._b, self._tile, self._op.group
        with b.loop(0, self._depth, group) as first:
            scales = self._group_scales(first)
            with b.loop(0, group, self._unrolled) as step:
                start = b.offset(panel, (first + step) * tile.columns, tile.vector)
                for i, row in self._rows(first + step):
                    for j, (integers, scale) in enumerate(zip(row, scales, strict=True)):
                        offset = i * tile.columns + j * tile.vector.lanes
                        b.store(integers * scale, b.offset(start, offset, tile.vector))

    def multiply(self, target: Val, lhs: Val) -> None:
        """One row by the panel. A group is summed first, and then scaled."""
        b, vector, group = self._b, self._tile.vector, self._op.group
        zero, columns = b.const(vector, 0), range(self._tile.vectors)
        totals = [b.variable(zero) for _ in columns]
        with b.loop(0, self._depth, group) as first:
            sums = [[b.variable(zero) for _ in range(_PARTIAL_SUMS)] for _ in columns]
            with b.loop(0, group, self._unrolled) as step:
                start = b.offset(lhs, first + step, vector)
                for i, row in self._rows(first + step):
                    element = b.load(vector.element, b.offset(start, i, vector))
                    for integers, partial in zip(row, sums, strict=True):
                        part = partial[i % _PARTIAL_SUMS]
                        part.set(b.fma(element, integers, part.get()))
            for total, scale, partial in zip(totals, self._group_scales(first), sums, strict=True):
                whole = functools.reduce(Val.__add__, (part.get() for part in partial))
                total.set(b.fma(whole, scale, total.get()))
        for j, total in enumerate(totals):
            b.store(total.get(), b.offset(target, j * vector.lanes, vector))
