"""Einstein summation, as transposes around contractions."""

import re
from collections.abc import Sequence
from typing import Final, NamedTuple

from eyas.compiler.graph.builder import GraphBuilder, broadcast_shapes
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.location import located
from eyas.errors import InvalidModelError

# A letter, or for an axis under the ellipsis, its distance from the end of the ellipsis.
type Label = str | int

_TERM: Final = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Term(NamedTuple):
    value: Value
    labels: list[Label]


def einsum(b: GraphBuilder, equation: str, operands: Sequence[Value]) -> Value:
    """NumPy's einsum. The operands are multiplied from left to right."""
    try:
        inputs, output = _parse(equation, [x.rank for x in operands])
    except ValueError as error:
        raise InvalidModelError(located(b.location, f"equation {equation!r}: {error}")) from None
    product, *rest = (_diagonal(b, _Term(*term)) for term in zip(operands, inputs, strict=True))
    while rest:
        factor = rest.pop(0)
        kept = {*output, *(label for term in rest for label in term.labels)}
        lhs = _sum_out(b, product, kept | {*factor.labels})
        product = _multiply(b, lhs, _sum_out(b, factor, kept | {*product.labels}), kept)
    return _arranged(b, _sum_out(b, product, {*output}), output)


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[list[Label]], list[Label]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(ranks):
        raise ValueError(f"it has {len(texts)} terms for {len(ranks)} inputs")
    inputs = []
    for text, rank in zip(texts, ranks, strict=True):
        inputs.append(_labels(text, rank - len(text.replace(".", ""))))
        if len(inputs[-1]) != rank:
            raise ValueError(f"{text!r} does not fit an input of rank {rank}")
    used = [label for labels in inputs for label in labels]
    if not arrow:
        right = "..." + "".join(
            sorted(x for x in used if isinstance(x, str) and used.count(x) == 1)
        )
    output = _labels(right, max((x for x in used if isinstance(x, int)), default=0))
    if len(set(output)) < len(output) or not set(output) <= set(used):
        raise ValueError("each letter of the output must appear once there, and in an input")
    return inputs, output


def _labels(text: str, ellipsis_rank: int) -> list[Label]:
    match = _TERM.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not a term")
    return [*match[1], *range(ellipsis_rank if match[2] else 0, 0, -1), *match[3]]


def _diagonal(b: GraphBuilder, term: _Term) -> _Term:
    sizes: dict[Label, Dim] = {}
    for label, size in zip(term.labels, term.value.shape, strict=True):
        sizes[label] = b.same_size(sizes.get(label, size), size)
    if len(sizes) == len(term.labels):
        return term
    labels = list(sizes)
    coordinates = [b.iota(sizes.values(), labels.index(label)) for label in term.labels]
    return _Term(b.gather(term.value, coordinates), labels)


def _sum_out(b: GraphBuilder, term: _Term, kept: set[Label]) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    return _Term(b.reduce("add", term.value, axes), [x for x in term.labels if x in kept])


def _arranged(b: GraphBuilder, term: _Term, labels: Sequence[Label]) -> Value:
    return b.transpose(term.value, map(term.labels.index, labels))


def _multiply(b: GraphBuilder, left: _Term, right: _Term, kept: set[Label]) -> _Term:
    batch = [x for x in left.labels if x in right.labels and x in kept]
    summed = [x for x in left.labels if x in right.labels and x not in kept]
    rows = [x for x in left.labels if x not in right.labels]
    columns = [x for x in right.labels if x not in left.labels]
    lhs = _arranged(b, left, [*batch, *rows, *summed])
    rhs = _arranged(b, right, [*batch, *summed, *columns])
    labels, first_row, first_column = [*batch, *rows, *columns], len(batch), rhs.rank - len(columns)
    if not summed:
        lhs = b.insert_unit_dims(lhs, range(lhs.rank, len(labels)))
        rhs = b.insert_unit_dims(rhs, range(first_row, first_row + len(rows)))
        return _Term(b.mul(lhs, rhs), labels)

    shared = lhs.shape[:first_row] + lhs.shape[-len(summed) :]
    shared = broadcast_shapes(shared, rhs.shape[:first_column])
    batch_shape, depth = shared[:first_row], shared[first_row:]
    outer = batch_shape + lhs.shape[first_row : -len(summed)]
    column_shape, k = rhs.shape[first_column:], dims.product(depth)
    lhs = b.reshape(b.broadcast_to(lhs, outer + depth), (*outer, k))
    rhs = b.broadcast_to(rhs, shared + column_shape)
    rhs = b.reshape(rhs, (*batch_shape, k, dims.product(column_shape)))
    return _Term(b.reshape(b.contract(lhs, rhs), outer + column_shape), labels)
