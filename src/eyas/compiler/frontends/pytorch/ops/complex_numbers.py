"""Ops on complex tensors, and Fourier transforms."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final

from eyas.compiler.frontends.pytorch.node import Item, Node, tensor
from eyas.compiler.frontends.pytorch.registry import IMPORTERS, imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import complex_functions, complex_numbers, fourier, indexing
from eyas.compiler.graph.composites.complex_numbers import Complex, Number
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType

imports_complex = partial(imports, on_complex=True)

# Each acts on the real and the imaginary parts of its first operand alike.
_LINEAR: Final = (
    *("alias", "clone", "contiguous", "detach", "lift_fresh_copy", "resolve_conj", "resolve_neg"),
    *("view", "reshape", "_unsafe_view", "flatten.using_ints", "unflatten.int", "unsqueeze"),
    *("squeeze", "squeeze.dim", "squeeze.dims", "permute", "transpose.int", "t", "expand"),
    *("repeat", "flip", "slice.Tensor", "select.int", "narrow", "index.Tensor", "index_select"),
    *("neg", "sum", "sum.dim_IntList", "mean", "mean.dim"),
)


@imports_complex(*_LINEAR)
def linear(b: GraphBuilder, node: Node, z: Number, *arguments: object) -> Number:
    return complex_numbers.partwise(lambda part: IMPORTERS[node.name](b, node, part, *arguments), z)


@imports_complex("cat")
def concatenate(b: GraphBuilder, node: Node, pieces: Sequence[Number], dim: int) -> Number:
    pairs = (_number(b, node, piece) for piece in pieces)
    whole = [complex_numbers.as_complex(b, piece) for piece in pairs]
    return complex_numbers.partwise(lambda *parts: IMPORTERS["cat"](b, node, parts, dim), *whole)


def _number(b: GraphBuilder, node: Node, x: Complex | Item | complex) -> Number:
    if isinstance(x, Complex | complex):
        return Complex(tensor(b, x.real, node.dtype), tensor(b, x.imag, node.dtype))
    return tensor(b, x, node.dtype)


@imports_complex("add.Tensor", "add.Scalar", "sub.Tensor", "sub.Scalar")
def add(b: GraphBuilder, node: Node, x: Any, y: Any, alpha: Any) -> Number:
    y = y if alpha == 1 else product(b, node, y, alpha)
    operands = (complex_numbers.as_complex(b, _number(b, node, z)) for z in (x, y))
    return complex_numbers.partwise(partial(b.apply, node.name[:3]), *operands)


@imports_complex("mul.Tensor", "mul.Scalar")
def product(b: GraphBuilder, node: Node, x: Any, y: Any) -> Number:
    return complex_numbers.multiply(b, _number(b, node, x), _number(b, node, y))


@imports_complex("div.Tensor", "div.Scalar")
def quotient(b: GraphBuilder, node: Node, x: Any, y: Any) -> Number:
    return complex_numbers.divide(b, _number(b, node, x), _number(b, node, y))


@imports_complex("_to_copy", "to.dtype", "to.dtype_layout", "to.device", "type_as")
def convert(b: GraphBuilder, node: Node, z: Number, *options: object) -> Number:
    if node.dtype is DType.BOOL and isinstance(z, Complex):
        return b.apply("or", b.convert(z.real, DType.BOOL), b.convert(z.imag, DType.BOOL))
    return z


_UNARY: Final[dict[str, Callable[[GraphBuilder, Any], Number]]] = {
    "real": lambda b, z: z.real,
    "imag": lambda b, z: z.imag,
    "view_as_real": complex_numbers.to_pairs,
    "view_as_complex": complex_numbers.from_pairs,
    "_conj": complex_numbers.conjugate,
    "_conj_physical": complex_numbers.conjugate,
    "abs": complex_functions.modulus,
    "angle": lambda b, z: b.apply("atan2", z.imag, z.real),
    "exp": complex_functions.exp,
}


@imports_complex(*_UNARY)
def unary(b: GraphBuilder, node: Node, z: Number) -> Number:
    return _UNARY[node.name](b, z)


@imports_complex("complex")
def from_parts(b: GraphBuilder, node: Node, real: Value, imag: Value) -> Complex:
    return Complex(*b.broadcast_together(real, imag))


@imports_complex("polar")
def polar(b: GraphBuilder, node: Node, length: Value, angle: Value) -> Complex:
    return Complex(*(b.mul(length, b.apply(name, angle)) for name in ("cos", "sin")))


def _transformed(
    b: GraphBuilder,
    pairs: Value,
    lengths: dict[int, Dim],
    half: int | None,
    scaling: int,
    inverse: bool,
) -> Value:
    """Along each axis in turn. The axis `half` has a real signal and half of a spectrum."""
    for axis, length in lengths.items():
        rows = b.move_axis(pairs, axis, -2)
        rows = fourier.dft(b, rows, length, inverse=inverse, one_sided=axis == half)
        pairs = b.move_axis(rows, -2, axis)
    # PyTorch divides by the count to the power `scaling / 2`. Our inverse has divided once.
    power = inverse - scaling / 2
    count = b.scalar(dims.product(lengths.values()), DType.F64)
    return b.mul(pairs, b.convert(b.apply("pow", count, power), pairs.dtype)) if power else pairs


@imports_complex("_fft_r2c")
def real_fft(
    b: GraphBuilder, node: Node, x: Value, axes: Sequence[int], scaling: int, one_sided: bool
) -> Complex:
    lengths = {axis: x.shape[axis] for axis in reversed(axes)}
    half, pairs = axes[-1] if one_sided else None, b.insert_unit_dims(x, [x.rank])
    return complex_numbers.from_pairs(b, _transformed(b, pairs, lengths, half, scaling, False))


@imports_complex("_fft_c2r")
def inverse_real_fft(
    b: GraphBuilder, node: Node, z: Complex, axes: Sequence[int], scaling: int, length: Dim
) -> Value:
    lengths = {axis: z.shape[axis] for axis in axes} | {axes[-1]: length}
    y = _transformed(b, complex_numbers.to_pairs(b, z), lengths, axes[-1], scaling, True)
    return indexing.element_at(b, y, z.rank, 0)


@imports_complex("_fft_c2c")
def fft(
    b: GraphBuilder, node: Node, z: Complex, axes: Sequence[int], scaling: int, forward: bool
) -> Complex:
    lengths, pairs = {axis: z.shape[axis] for axis in axes}, complex_numbers.to_pairs(b, z)
    return complex_numbers.from_pairs(
        b, _transformed(b, pairs, lengths, None, scaling, not forward)
    )
