"""Products with weights that are quantised by groups. The arithmetic is all f32."""

import itertools
from collections.abc import Callable, Iterator

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.ir.core import Op
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.scalars import Scalars, storage_type
from eyas.compiler.targets.kernel.values import I64, PTR, Val
from eyas.compiler.targets.llvm_cpu.contraction import Contraction
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import Context, Span
from eyas.compiler.targets.llvm_cpu.panels import TiledProduct
from eyas.compiler.targets.llvm_cpu.tiles import Tile
from eyas.compiler.targets.llvm_cpu.weights import is_packable
from eyas.format.dtypes import DType


def has_quantized_weights(kernel: KernelFunction, product: Op) -> bool:
    op = product.operands[1].producer
    is_matrix = isinstance(product, ops.Contract) and isinstance(op, ops.Dequantize)
    return is_matrix and op is not None and all(is_packable(kernel, v) for v in op.operands)


class QuantizedContraction(Contraction):
    # Each converts the integers again. For more rows, a panel is widened once.
    streamed_rows = 2

    def __init__(self, kernel: KernelFunction, cpu: CpuDescription, anchor: Op) -> None:
        weights = anchor.operands[1].producer
        assert isinstance(weights, ops.Dequantize)
        self._weights = weights
        super().__init__(kernel, cpu, anchor, depth_multiple=weights.group)

    def _streams(self) -> bool:
        return True

    def stream(self, c: Context, sums: Val, row: Val, batch: Val, columns: list[Val]) -> None:
        depths = c.b.const(I64, 0), c.ix.value(self._product.depth)
        self._call(c, _PanelKernel.multiply, depths, columns, sums, row)

    def fill_panel(self, tiled: TiledProduct, panel: Val, depths: Span, column: Val) -> Val:
        self._call(tiled.c, _PanelKernel.widen, depths, [column], panel)
        return self._addresses(tiled.c, depths[0], column + self.tile.columns)[0]

    def _addresses(self, c: Context, k: Val, column: Val) -> list[Val]:
        """Of the words and the scales, from row `k` of the panel that starts at `column`."""
        addresses = []
        for value in self._weights.operands:
            lines = value.tensor.static_shape[0]
            line = c.b.binary("udiv", k, self._weights.result.tensor.static_shape[0] // lines)
            offset = column * lines + line * self.tile.columns
            addresses.append(c.b.offset(c.buffers[value], offset, storage_type(value.dtype)))
        return addresses

    def _call(
        self,
        c: Context,
        action: Callable[..., None],
        depths: Span,
        columns: list[Val],
        *pointers: Val,
    ) -> None:
        op, tile = self._weights, self.tile
        shape = f"{len(columns)}x{tile.vectors}.{op.bits}by{op.group}.{op.scales.dtype}"
        panels = [
            address for column in columns for address in self._addresses(c, depths[0], column)
        ]

        def emit(b: KernelBuilder) -> None:
            depth, *addresses = b.parameters
            kernel = _PanelKernel(b, tile, op, depth, addresses[: len(panels)])
            action(kernel, *addresses[len(panels) :])

        types = [I64, *[PTR] * (len(panels) + len(pointers))]
        function = c.b.unit.shared(f"quantized.{action.__name__}.{shape}", types, emit)
        c.b.call(function, depths[1] - depths[0], *panels, *pointers)


class _PanelKernel:
    """Works on panels side by side. `addresses` has the words and the scales of each."""

    def __init__(
        self, b: KernelBuilder, tile: Tile, op: ops.Dequantize, depth: Val, addresses: list[Val]
    ) -> None:
        self._b, self._tile, self._op, self._depth = b, tile, op, depth
        self._words, self._scales = addresses[::2], addresses[1::2]
        self._scalars = Scalars(b, tile.cpu)

    def _line(self, panels: list[Val], number: Val, dtype: DType) -> Iterator[Val]:
        b, tile, lanes = self._b, self._tile, self._tile.vector.lanes
        stored = storage_type(dtype).vector(lanes)
        for panel, offset in itertools.product(panels, range(0, tile.columns, lanes)):
            start = b.offset(panel, number * tile.columns, stored)
            yield b.load(stored, b.offset(start, offset, stored))

    def _group_scales(self, k: Val) -> Iterator[Val]:
        dtype, number = self._op.scales.dtype, self._b.binary("udiv", k, self._op.group)
        return (
            self._scalars.from_storage(v, dtype) for v in self._line(self._scales, number, dtype)
        )

    def _for_group(self, first: Val, take: Callable[[Val, int, Val], None]) -> None:
        """Gives `take` each row of a group, the number of a vector in it, and that as floats."""
        b, op, per_word = self._b, self._op, self._op.rows_per_word
        first_line = first >> per_word.bit_length() - 1
        with b.loop(0, op.group // per_word) as line:
            for j, word in enumerate(self._line(self._words, first_line + line, op.words.dtype)):
                for field in range(per_word):
                    k = (first_line + line) * per_word + field
                    take(k, j, self._scalars.field_as_float(word, field, op.bits))

    def widen(self, panel: Val) -> None:
        b, tile = self._b, self._tile

        def store(k: Val, j: int, integers: Val) -> None:
            line = b.offset(panel, k * tile.columns, tile.vector)
            b.store(integers * scales[j], b.offset(line, j * tile.vector.lanes, tile.vector))

        with b.loop(0, self._depth, self._op.group) as first:
            scales = list(self._group_scales(first))
            self._for_group(first, store)

    def multiply(self, totals: Val, row: Val) -> None:
        """A group is summed first, and then scaled."""
        b, vector = self._b, self._tile.vector

        def add_product(k: Val, j: int, integers: Val) -> None:
            element = b.load(vector.element, b.offset(row, k, vector), fixed=True)
            sums[j].set(b.fma(element, integers, sums[j].get()))

        with b.loop(0, self._depth, self._op.group) as first:
            sums = [
                b.variable(b.const(vector, 0)) for _ in range(len(self._words) * self._tile.vectors)
            ]
            self._for_group(first, add_product)
            for j, scale in enumerate(self._group_scales(first)):
                place = b.offset(totals, j * vector.lanes, vector)
                b.store(b.fma(sums[j].get(), scale, b.load(vector, place)), place)
