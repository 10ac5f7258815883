"""Stores large weights in fewer bytes."""

from typing import Final

import numpy as np

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.ops.contractions import is_product
from eyas.compiler.graph.ops.quantized import words_of
from eyas.compiler.graph.quantizer import round_by_groups
from eyas.compiler.ir.attributes import Dense
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.rewrite import remove_dead_ops
from eyas.compiler.options import WEIGHT_BITS
from eyas.format.dtypes import Array, DType

_GROUP: Final = 32
# Smaller weights cost little, and are often the most sensitive: a first layer, or a router.
_LEAST_ELEMENTS: Final = 1 << 14
# Tables with shorter rows tend to hold angles or biases rather than embeddings.
_LEAST_EMBEDDING: Final = 257
_PIECE_ELEMENTS: Final = 1 << 18


def compress_weights(module: Module) -> None:
    """Keep f32 matrices that came from bf16 or f16 in that type, and tied embeddings once.

    That changes no value. Only if the module asks for `weights` are they quantised. Expects
    constants to be folded.
    """
    compressor = _Compressor(module)
    for op in list(module.walk()):
        if isinstance(op, ops.GraphOp) and op.block is not None:
            new = compressor.rewritten(GraphBuilder(op.block, op, op.location), op)
            if new is not None:
                op.replace([new])
    remove_dead_ops(module)


def _large_floats(value: Value) -> Dense | None:
    op = value.producer
    if isinstance(op, ops.Constant) and value.dtype in (DType.F32, DType.BF16, DType.F16):
        return op.value if op.value.compact.size >= _LEAST_ELEMENTS else None
    return None


def _weights_of(op: ops.GraphOp) -> Dense | None:
    is_f32 = is_product(op) and op.result.dtype is DType.F32
    return _large_floats(op.operands[1]) if is_f32 else None


def _table_of(op: ops.GraphOp) -> Dense | None:
    """Transposed, as a product that shares it would have it."""
    table = _large_floats(op.source) if isinstance(op, ops.Gather) and op.source.rank == 2 else None
    return table and Dense(table.array.T)


class _Compressor:
    def __init__(self, module: Module) -> None:
        self._bits = WEIGHT_BITS.get(module.weights)
        graph_ops = [op for op in module.walk() if isinstance(op, ops.GraphOp)]
        self._matrices = {_weights_of(op) for op in graph_ops if isinstance(op, ops.Contract)}
        self._tables = {*map(_table_of, graph_ops)}
        # Functions share their weights, so each is worked on once.
        self._narrowed: dict[Dense, Dense] = {}
        self._rounded: dict[tuple[Dense, int], list[Dense]] = {}

    def rewritten(self, b: GraphBuilder, op: ops.GraphOp) -> Value | None:
        if weights := _weights_of(op):
            return self._product(b, op, weights)
        if isinstance(op, ops.Gather) and (table := _table_of(op)):
            return self._gather(b, op, table)
        return None

    def _product(self, b: GraphBuilder, op: ops.GraphOp, weights: Dense) -> Value | None:
        def product(rhs: Value) -> Value:
            return b.emit(type(op), [op.operands[0], rhs], op.result.tensor, **op.attributes)

        if (grouped := self._by_groups(b, weights)) is not None:
            return product(grouped)
        if self._bits and (
            parts := self._round(weights, weights.array.size // _columns(weights), 8)
        ):
            integers, scales = (part.array for part in parts)
            unscaled = product(b.constant(integers.reshape(weights.array.shape)))
            return b.mul(unscaled, b.constant(scales[0], DType.F32))
        # Filters stay f32, for Winograd's method.
        narrow = self._narrow(weights) if isinstance(op, ops.Contract) else weights
        return None if narrow.type == weights.type else product(_constant(b, narrow))

    def _gather(self, b: GraphBuilder, op: ops.Gather, table: Dense) -> Value | None:
        is_tied = table in self._matrices
        is_embedding = is_tied or len(table.array) >= _LEAST_EMBEDDING
        source = self._by_groups(b, table) if is_embedding else None
        if source is not None or is_tied:
            source = source or _constant(b, self._narrow(table))
            rows = b.emit(ops.Gather, [source, *op.coordinates[::-1]], shares_weights=True)
        elif (narrow := self._narrow(table)).type != table.type:
            rows = b.gather(b.constant(narrow.array.T), op.coordinates)
        else:
            return None
        return b.convert(rows, op.result.dtype)

    def _by_groups(self, b: GraphBuilder, matrix: Dense) -> Value | None:
        if not self._bits or matrix.array.ndim != 2 or len(matrix.array) % _GROUP:
            return None
        # Embeddings lose the most at 4 bits.
        parts = self._round(matrix, _GROUP, 8 if matrix in self._tables else self._bits)
        return b.emit(ops.Dequantize, [_constant(b, part) for part in parts]) if parts else None

    def _round(self, weights: Dense, group: int, bits: int) -> list[Dense]:
        """The words and the scales, or nothing if the weights cannot be rounded."""
        if (weights, group) not in self._rounded:
            rounded = round_by_groups(weights.array.reshape(-1, _columns(weights)), group, bits)
            parts = (words_of(rounded.integers, bits), rounded.scales) if rounded else ()
            self._rounded[weights, group] = [*map(Dense, parts)]
        return self._rounded[weights, group]

    def _narrow(self, weights: Dense) -> Dense:
        if weights not in self._narrowed:
            self._narrowed[weights] = Dense(_exactly_narrowed(weights.array))
        return self._narrowed[weights]


def _columns(weights: Dense) -> int:
    return int(weights.array.shape[-1])


def _constant(b: GraphBuilder, value: Dense) -> Value:
    return b.create(ops.Constant, (), [value.type], value=value).result


def _exactly_narrowed(array: Array) -> Array:
    if array.dtype != np.float32:
        return array

    def pieces() -> np.nditer:
        return np.nditer(array, ("external_loop", "buffered"), buffersize=_PIECE_ELEMENTS)

    if not any((piece.view(np.uint32) & 0xFFFF).any() for piece in map(np.asarray, pieces())):
        return array.view([("low", np.uint16), ("high", DType.BF16.numpy)])["high"]
    with np.errstate(over="ignore"):
        if not any((piece.view(np.uint32) & 0x1FFF).any() for piece in map(np.asarray, pieces())):
            half = array.astype(np.float16)
            return half if np.array_equal(half, array) else array
    return array
