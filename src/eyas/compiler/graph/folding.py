"""What is known about a tensor at compile time, and evaluating ops on such tensors."""

import math
from collections.abc import Callable
from typing import Any, Final

import numpy as np

from eyas.compiler.graph import ops
from eyas.compiler.graph.ops.elementwise import IndexOutOfRange
from eyas.compiler.graph.ops.window import WindowOp
from eyas.compiler.graph.scalar_ops import SCALAR_OPS
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.attributes import Dense
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import Array, DType

# Tensors of sizes are shapes, pads and the like: a few elements for each axis.
MAX_SIZES: Final = 64
_SIZE_TYPES: Final = (DType.I64, DType.I32, DType.BOOL)
# Of a definition that loops in Python.
_MAX_STEPS: Final = 1 << 14
_MAX_PADDING: Final = 1 << 20


def constant_of(value: Value) -> Array | None:
    """The elements of `value`, if they are known. Broadcasts and iotas are not expanded."""
    op = value.producer
    if isinstance(op, ops.Constant):
        return op.value.array
    if isinstance(op, ops.Broadcast) and _is_addressable(value):
        source = constant_of(op.source)
        return None if source is None else op.evaluate(_static, source)
    if isinstance(op, ops.Iota) and _is_addressable(value):
        return op.evaluate(_static) if dims.bounds(value.shape[op.axis])[1] <= 1 << 16 else None
    return None


def _is_addressable(value: Value) -> bool:
    return value.tensor.is_static and dims.bounds(value.tensor.size_bytes)[1] < dims.MAX_SIZE


def splat_of(value: Value) -> int | float | None:
    """The one value that all elements have, if that is known."""
    op = value.producer
    while isinstance(op, ops.View):
        op = op.source.producer
    if isinstance(op, ops.Constant) and op.value.is_splat:
        element: int | float = op.value.compact.item()
        return element
    return None


def sizes_of(value: Value) -> Array | None:
    """The elements of a small integer tensor, as an array of `Dim` objects, if they are known."""
    type, op = value.tensor, value.producer
    if not type.is_static or dims.bounds(type.count)[1] > MAX_SIZES:
        return None
    if isinstance(op, ops.Sizes):
        return np.array(op.values, object).reshape(type.static_shape)
    if isinstance(op, ops.Broadcast):
        source = sizes_of(op.source)
        return None if source is None else op.evaluate(_static, source)
    constant = constant_of(value) if type.dtype in _SIZE_TYPES else None
    return None if constant is None else constant.astype(np.int64).astype(object)


def _static(dim: Dim) -> int:
    assert isinstance(dim, int)
    return dim


def fold_to_constant(op: ops.GraphOp) -> Array | None:
    """The result of an op whose operands are all constants."""
    operands = [constant_of(operand) for operand in op.operands]
    if not operands or any(operand is None for operand in operands):
        return None
    if any(inner.symbols() for inner in op.walk()) or _hides_work(op):
        return None
    try:
        with np.errstate(all="ignore"):
            return np.asarray(op.evaluate(_static, *operands))  # type: ignore[arg-type]
    except IndexOutOfRange:
        return None  # It is an error only in a call that needs the result.


def _hides_work(op: ops.GraphOp) -> bool:
    """Whether the definition takes far more time or memory than the op's tensors suggest."""
    if isinstance(op, ops.Dequantize):
        return True
    if isinstance(op, ops.Fold):
        return _static(op.sources[0].shape[-1]) * len(op.body.ops()) > _MAX_STEPS
    if not isinstance(op, WindowOp):
        return False
    batch, *extents, channels = op.source.shape
    padded = (n + low + high for n, low, high in zip(extents, op.low, op.high, strict=True))
    padded_count = math.prod(max(_static(n), 1) for n in (batch, *padded, channels))
    taps = _static(dims.product(op.window_sizes))
    return taps > _MAX_STEPS or padded_count > 4 * _static(op.source.tensor.count) + _MAX_PADDING


def evaluate_constant(value: Value, depth: int = 8) -> Array | None:
    """As `constant_of`, but also through a few elementwise ops and views not yet folded."""
    most_stored = 0

    def evaluate(value: Value, depth: int) -> Array | None:
        nonlocal most_stored
        op = value.producer
        if (known := constant_of(value)) is not None:
            most_stored = max(most_stored, Dense(known).compact.size)
            return known
        if (
            not depth
            or not isinstance(op, ops.Elementwise | ops.Convert | ops.View)
            or op.symbols()
        ):
            return None
        operands = [evaluate(operand, depth - 1) for operand in op.operands]
        arrays = [operand for operand in operands if operand is not None]
        if len(arrays) < len(operands) or not _is_addressable(value):
            return None
        # A small model must not fill the memory. Unpacking a byte's bits is all the growth allowed.
        fits = isinstance(op, ops.Broadcast) or arrays[0].size <= 8 * most_stored
        return op.evaluate(_static, *arrays) if fits else None

    return evaluate(value, depth)


def fold_to_sizes(op: ops.GraphOp) -> Array | None:
    """The result, as `Dim` objects, of an op whose operands are all known sizes."""
    type = op.result.tensor
    if (
        type.dtype not in _SIZE_TYPES
        or not type.is_static
        or dims.bounds(type.count)[1] > MAX_SIZES
    ):
        return None
    operands = []
    for operand in op.operands:
        if (sizes := sizes_of(operand)) is None:
            return None
        operands.append(sizes)
    if not operands or op.symbols():
        return None
    if isinstance(op, ops.Gather):
        indices = [constant_of(coordinate) for coordinate in op.coordinates]
        if any(index is None for index in indices):
            return None
        return op.evaluate(_static, operands[0], *indices)  # type: ignore[arg-type]
    if isinstance(op, ops.View | ops.Concat | ops.Pad):
        return op.evaluate(_static, *operands)
    result = _compute_sizes(op, operands)
    return None if result is None else np.asarray(result, object)


def _compute_sizes(op: ops.GraphOp, operands: list[Array]) -> object:
    if isinstance(op, ops.Reduce):
        on_sizes: Any = SCALAR_OPS[op.combiner].on_sizes
        combine: Any = np.frompyfunc(on_sizes, 2, 1)
        total = operands[0]
        for axis in reversed(op.axes):
            total = combine.reduce(total, axis, initial=op.identity)
        return total
    if isinstance(op, ops.Convert):
        if op.result.dtype is not DType.BOOL:
            # A size is taken to fit i32 where the model says so; a value from data need not.
            narrows = op.result.dtype is DType.I32 and op.source.dtype is DType.I64
            signed = any(symbol.low < 0 for symbol in dims.symbols_of(operands[0].ravel()))
            return None if narrows and signed else operands[0]
        return np.frompyfunc(lambda x: 1 - conditions.indicator(conditions.equal(x, 0)), 1, 1)(
            operands[0]
        )
    if isinstance(op, ops.Elementwise):
        function = op.scalar.on_sizes
        if op.inputs[-1].dtype is DType.BOOL:
            function = _ON_TRUTH_VALUES.get(op.scalar.name, function)
        return None if function is None else np.frompyfunc(function, len(operands), 1)(*operands)
    return None


_ON_TRUTH_VALUES: Final[dict[str, Callable[..., Dim]]] = {
    "and": dims.minimum,
    "or": dims.maximum,
    "not": lambda a: 1 - a,
    "xor": lambda a, b: a + b - 2 * a * b,
}
