"""Fourier transforms, solves and factorisations, with the LAPACK calls that JAX makes on a CPU."""

from functools import partial

from eyas.compiler import limits
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import complex_numbers, fft, indexing, triangular
from eyas.compiler.graph.composites.arithmetic import is_nan
from eyas.compiler.graph.composites.complex_numbers import Number, parts, partwise
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import ANY, BOOL
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType, Kind


def _lapack(routine: str) -> list[str]:
    return [f"@lapack_{letter}{routine}_ffi" for letter in "sdcz"]


def _widened(b: GraphBuilder, node: Node, index: int, min_rank: int) -> Number:
    x = node.number(index)
    node.expect(x.dtype.kind in (Kind.FLOAT, Kind.COMPLEX), f"it does not take {x.dtype}")
    node.expect(x.rank >= min_rank, f"operand {index} must have at least {min_rank} axes")
    return complex_numbers.convert(b, x, x.dtype.computed_as)


@imports("stablehlo.fft")
def fourier_transform(b: GraphBuilder, node: Node) -> Number:
    kind = node.choice("fft_type", ("FFT", "IFFT", "RFFT", "IRFFT"))
    lengths = node.integers("fft_length")
    node.expect(bool(lengths) and min(lengths) >= 0, "expected one or more lengths")
    limits.check_fft_length(max(lengths))
    x = _widened(b, node, 0, len(lengths))
    sizes = (*lengths[:-1], lengths[-1] // 2 + 1) if kind == "IRFFT" and lengths[-1] else lengths
    first = x.rank - len(lengths)
    message = "an axis of size {0} does not fit the length, which needs {1}"
    shape = (
        *x.shape[:first],
        *map(partial(b.same_size, message=message), x.shape[first:], sizes, strict=False),
    )
    x = partwise(lambda part: b.reshape(part, shape), x)
    x = fft.real_fft(b, x) if kind == "RFFT" else x
    transform = fft.inverse_fft if kind[0] == "I" else fft.fft
    for axis in range(first, x.rank - ("R" in kind)):
        moved = partwise(partial(b.move_axis, source=axis, destination=-1), x)
        x = partwise(partial(b.move_axis, source=-1, destination=axis), transform(b, moved))
    return fft.inverse_real_fft(b, x, lengths[-1]) if kind == "IRFFT" else x


def _square_matrices(b: GraphBuilder, node: Node) -> Number:
    a = _widened(b, node, 0, 2)
    size = b.same_size(a.shape[-2], a.shape[-1], "a matrix of {0} by {1} is not square")
    return partwise(lambda part: b.reshape(part, (*a.shape[:-2], size, size)), a)


def _letter(node: Node, key: str, letters: str) -> str:
    """An option of a LAPACK routine."""
    options = node.attribute("mhlo.backend_config", ANY)
    codes = {ord(letter): letter for letter in letters}
    code = options.get(key) if isinstance(options, dict) else None
    if not isinstance(code, int) or code not in codes:
        raise node.invalid(f"the option '{key}' must be the code of one of {', '.join(letters)}")
    return codes[code]


@imports("stablehlo.cholesky")
def cholesky(b: GraphBuilder, node: Node) -> Number:
    lower = node.attribute("lower", BOOL, False)
    factor = triangular.cholesky(b, _square_matrices(b, node), node.walker.fresh, lower=lower)
    return complex_numbers.convert(b, factor, node.number(0).dtype)


@imports(*_lapack("potrf"))
def lapack_cholesky(b: GraphBuilder, node: Node) -> Results:
    lower = _letter(node, "uplo", "LU") == "L"
    factor = triangular.cholesky(b, _square_matrices(b, node), node.walker.fresh, lower=lower)
    return factor, _first_on_diagonal(b, is_nan(b, parts(factor)[0]))


def _first_on_diagonal(b: GraphBuilder, failed: Value) -> Value:
    """LAPACK's status: the place of the first failure, counting from 1, or else 0."""
    rank = failed.rank
    rows, columns = (indexing.positions(b, failed.shape[i], i, rank) for i in (rank - 2, rank - 1))
    hits = b.apply("and", failed, b.apply("eq", rows, columns))
    first = b.reduce("min", b.select(hits, b.add(rows, 1), dims.MAX_SIZE), [rank - 2, rank - 1])
    return b.convert(b.select(b.apply("lt", first, dims.MAX_SIZE), first, 0), DType.I32)


@imports(*_lapack("getrf"))
def lapack_lu(b: GraphBuilder, node: Node) -> Results:
    factors, pivots = triangular.lu(b, _widened(b, node, 0, 2), node.walker.fresh)
    zeros = [b.apply("eq", part, 0) for part in parts(factors)]
    status = _first_on_diagonal(b, b.apply("and", zeros[0], zeros[-1]))
    return factors, b.convert(b.add(pivots, 1), DType.I32), status


@imports("stablehlo.triangular_solve")
def triangular_solve(b: GraphBuilder, node: Node) -> Number:
    left, lower, unit = (
        node.attribute(key, BOOL) for key in ("left_side", "lower", "unit_diagonal")
    )
    transpose = node.choice("transpose_a", ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"))
    return _solve(b, node, transpose[0], left=left, lower=lower, unit=unit)


@imports(*_lapack("trsm"))
def lapack_solve(b: GraphBuilder, node: Node) -> Number:
    left, lower = _letter(node, "side", "LR") == "L", _letter(node, "uplo", "LU") == "L"
    unit = _letter(node, "diag", "UN") == "U"
    x = _solve(b, node, _letter(node, "trans_x", "NTC"), left=left, lower=lower, unit=unit)
    return complex_numbers.multiply(b, node.number(2), x) if len(node.operands) > 2 else x


def _solve(
    b: GraphBuilder, node: Node, transpose: str, *, left: bool, lower: bool, unit: bool
) -> Number:
    """`transpose` is N for none, T for the plain one, and any other letter for the adjoint."""
    a, rhs = _square_matrices(b, node), _widened(b, node, 1, 2)
    node.expect((a.rank, a.dtype) == (rhs.rank, rhs.dtype), "the operands' ranks or types differ")
    a = a if transpose in "NT" else complex_numbers.conjugate(b, a)
    # x a = b is the transpose of a' x' = b'.
    rhs = rhs if left else triangular.transposed(b, rhs)
    if (transpose != "N") == left:
        a, lower = triangular.transposed(b, a), not lower
    for pair in zip(a.shape[:-1], rhs.shape, strict=False):
        b.same_size(*pair)
    shape = (*a.shape[:-1], rhs.shape[-1])
    rhs = partwise(lambda part: b.reshape(part, shape), rhs)
    x = triangular.solve(b, a, rhs, node.walker.fresh, lower=lower, unit_diagonal=unit)
    return complex_numbers.convert(
        b, x if left else triangular.transposed(b, x), node.number(1).dtype
    )


@imports(*_lapack("geqrf"))
def lapack_qr(b: GraphBuilder, node: Node) -> Results:
    return triangular.householder_reflections(b, _widened(b, node, 0, 2), node.walker.fresh)


@imports("@ProductOfElementaryHouseholderReflectors", *_lapack("orgqr")[:2], *_lapack("ungqr")[2:])
def householder_product(b: GraphBuilder, node: Node) -> Number:
    vectors, scales = _widened(b, node, 0, 2), _widened(b, node, 1, 1)
    fits = (vectors.shape[:-2], vectors.dtype) == (scales.shape[:-1], scales.dtype)
    node.expect(fits, "each matrix needs one list of scales, of the same type")
    b.require(vectors.shape[-1] - scales.shape[-1], "there are more scales than columns")
    product = triangular.householder_product(b, vectors, scales, node.walker.fresh)
    return complex_numbers.convert(b, product, node.number(0).dtype)
