"""Sequences and optionals. They exist only during import: the IR holds their tensors."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.composites import indexing, selection
from eyas.compiler.graph.composites.indexing import Bind
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape, Symbol
from eyas.compiler.ir.location import located
from eyas.errors import InvalidModelError, UnsupportedModelError
from eyas.format.dtypes import DType


@dataclass(frozen=True)
class Listed:
    """A sequence whose length is known."""

    elements: tuple[Value, ...] = ()

    @property
    def length(self) -> Dim:
        return len(self.elements)


@dataclass(frozen=True)
class Stacked:
    """A sequence along the first axis of `data`.

    Where the elements may differ in the size of an axis, they are padded to the largest, and
    `extents` has the list of their sizes. For the other axes it has None.
    """

    data: Value
    extents: tuple[Value | None, ...]

    @property
    def length(self) -> Dim:
        return self.data.shape[0]


@dataclass(frozen=True)
class Maybe:
    """An optional tensor, as a sequence of at most one element."""

    content: TensorSequence


type TensorSequence = Listed | Stacked
# Whatever a name in a graph can stand for.
Item = Value | Listed | Stacked | Maybe


def tensors_of(item: Item) -> list[Value]:
    if isinstance(item, Maybe):
        return tensors_of(item.content)
    if isinstance(item, Stacked):
        return [item.data, *filter(None, item.extents)]
    return list(item.elements) if isinstance(item, Listed) else [item]


def form(item: Item) -> object:
    """Items of equal form consist of the same tensors, sizes aside."""
    if isinstance(item, Maybe):
        return [form(item.content)]
    if isinstance(item, Stacked):
        return tuple(map(bool, item.extents))
    return item.length if isinstance(item, Listed) else None


def rebuilt(item: Item, tensors: Iterator[Value]) -> Item:
    """An item of the same form, made of the next `tensors`."""
    if isinstance(item, Value):
        return next(tensors)
    old = item.content if isinstance(item, Maybe) else item
    new: TensorSequence
    if isinstance(old, Listed):
        new = Listed(tuple(next(tensors) for _ in old.elements))
    else:
        new = Stacked(next(tensors), tuple(sizes and next(tensors) for sizes in old.extents))
    return Maybe(new) if isinstance(item, Maybe) else new


def conformed(b: GraphBuilder, item: Item, other: Item, hidden: Set[Symbol] = frozenset()) -> Item:
    """`item` in a form that could also hold `other`, or itself if it has one.

    Only the types of `other` are read. Sizes with `hidden` symbols mean nothing where `b` is.
    """
    if isinstance(item, Maybe) or isinstance(other, Maybe):
        content, wanted = (_as_optional(b, x).content for x in (item, other))
        new = _conformed_sequence(b, content, wanted, hidden)
        return item if new is content and isinstance(item, Maybe) else Maybe(new)
    if isinstance(item, Value) and isinstance(other, Value):
        return item
    if isinstance(item, Value) or isinstance(other, Value):
        raise InvalidModelError(located(b.location, "a value is both a tensor and a sequence"))
    return _conformed_sequence(b, item, other, hidden)


def _as_optional(b: GraphBuilder, item: Item) -> Maybe:
    if isinstance(item, Listed | Stacked):
        cause = "whether an optional sequence is there must be known at compile time"
        raise UnsupportedModelError(located(b.location, cause))
    return item if isinstance(item, Maybe) else Maybe(Listed((item,)))


def _conformed_sequence(
    b: GraphBuilder, sequence: TensorSequence, other: TensorSequence, hidden: Set[Symbol]
) -> TensorSequence:
    if (
        isinstance(sequence, Listed)
        and isinstance(other, Listed)
        and sequence.length == other.length
    ):
        return sequence
    if other == Listed():
        return stacked(b, sequence)
    shape = [
        size if size is not None and hidden.isdisjoint(dims.symbols_of(size)) else None
        for size in _element_shape(b, other)
    ]
    if sequence == Listed():
        empty = b.full(
            (0, *(0 if size is None else size for size in shape)), 0, tensors_of(other)[0].dtype
        )
        sequence = Stacked(empty, (None,) * len(shape))
    return _ragged_like(b, stacked(b, sequence), shape)


def _element_shape(b: GraphBuilder, sequence: TensorSequence) -> list[Dim | None]:
    """None stands for an axis in whose size the elements may differ."""
    if isinstance(sequence, Stacked):
        pairs = zip(sequence.data.shape[1:], sequence.extents, strict=True)
        return [None if sizes else size for size, sizes in pairs]
    if not sequence.elements:
        raise InvalidModelError(located(b.location, "the sequence is empty"))
    _expect_one_rank(b, [element.rank for element in sequence.elements])
    axes = zip(*(element.shape for element in sequence.elements), strict=True)
    return [sizes[0] if len(set(sizes)) == 1 else None for sizes in axes]


def _expect_one_rank(b: GraphBuilder, ranks: Sequence[int]) -> None:
    if len(set(ranks)) > 1:
        cause = f"a sequence that is only known at run time mixes the ranks {sorted(set(ranks))}"
        raise UnsupportedModelError(located(b.location, cause))


def _ragged_like(b: GraphBuilder, sequence: Stacked, shape: Sequence[Dim | None]) -> Stacked:
    _expect_one_rank(b, [len(sequence.extents), len(shape)])
    extents = tuple(
        b.full((sequence.length,), size, DType.I64) if not sizes and wanted is None else sizes
        for size, sizes, wanted in zip(
            sequence.data.shape[1:], sequence.extents, shape, strict=True
        )
    )
    return sequence if extents == sequence.extents else Stacked(sequence.data, extents)


def stacked(b: GraphBuilder, sequence: TensorSequence) -> Stacked:
    if isinstance(sequence, Stacked):
        return sequence
    rank = len(_element_shape(b, sequence))
    return _joined(
        b, [Stacked(b.insert_unit_dims(x, [0]), (None,) * rank) for x in sequence.elements]
    )


def _joined(b: GraphBuilder, parts: Sequence[Stacked]) -> Stacked:
    _expect_one_rank(b, [len(part.extents) for part in parts])
    axes = zip(*(_element_shape(b, part) for part in parts), strict=True)
    shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in axes]
    parts = [_ragged_like(b, part, shape) for part in parts if part.length != 0] or [*parts[:1]]
    largest = [dims.maximum(*sizes) for sizes in zip(*(p.data.shape for p in parts), strict=True)]

    def padded(x: Value) -> Value:
        high = [size - own for size, own in zip(largest[1:], x.shape[1:], strict=True)]
        return b.pad(x, (0,) * x.rank, (0, *high))

    lists = zip(*(part.extents for part in parts), strict=True)
    return Stacked(
        b.concat([padded(part.data) for part in parts], 0),
        tuple(sizes[0] and b.concat([*filter(None, sizes)], 0) for sizes in lists),
    )


def spliced(
    b: GraphBuilder, sequence: TensorSequence, start: Dim, removed: int, added: Sequence[Value]
) -> TensorSequence:
    """`sequence[start : start + removed] = added`."""
    if sequence == Listed():
        return Listed(tuple(added))
    if isinstance(sequence, Listed) and isinstance(start, int):
        old = sequence.elements
        return Listed((*old[:start], *added, *old[start + removed :]))
    whole = stacked(b, sequence)

    def part(first: Dim, count: Dim) -> Stacked:
        extents = (sizes and b.slice_axis(sizes, 0, first, count) for sizes in whole.extents)
        return Stacked(b.slice_axis(whole.data, 0, first, count), tuple(extents))

    rest = part(start + removed, whole.length - start - removed)
    return _joined(b, [part(0, start), *(stacked(b, Listed((x,))) for x in added), rest])


def element(b: GraphBuilder, sequence: TensorSequence, index: Dim, bind: Bind) -> Value:
    if isinstance(sequence, Listed) and isinstance(index, int):
        return sequence.elements[index]
    whole = stacked(b, sequence)
    x = indexing.element_at(b, whole.data, 0, index)
    for axis, sizes in enumerate(whole.extents):
        if sizes:
            x = b.slice_axis(x, axis, 0, bind(indexing.element_at(b, sizes, 0, index)))
    return x


def _uniform(b: GraphBuilder, sequence: Stacked, bind: Bind, but_axis: int | None = None) -> Value:
    """The data without padding. The call fails if the elements differ in size."""
    data = sequence.data
    for axis, sizes in enumerate(sequence.extents):
        if sizes and axis != but_axis:
            largest = bind(b.maximum(b.reduce("max", sizes, [0]), 0))
            least = bind(b.minimum(b.reduce("min", sizes, [0]), largest))
            message = f"cannot join tensors whose axis {axis} has the sizes {{0}} and {{1}}"
            b.require(conditions.at_most(largest, least), message, least, largest)
            data = b.slice_axis(data, axis + 1, 0, largest)
    return data


def stack(b: GraphBuilder, sequence: TensorSequence, axis: int, bind: Bind) -> Value:
    """Join the elements along a new axis."""
    if isinstance(sequence, Listed):
        return b.concat([b.insert_unit_dims(x, [axis]) for x in sequence.elements], axis)
    return b.move_axis(_uniform(b, sequence, bind), 0, axis)


def concatenate(b: GraphBuilder, sequence: TensorSequence, axis: int, bind: Bind) -> Value:
    if isinstance(sequence, Listed):
        return b.concat(sequence.elements, axis)
    data = _uniform(b, sequence, bind, but_axis=axis)
    count, width = data.shape[0], data.shape[axis + 1]
    shape: Shape = replaced(data.shape[1:], axis, count * width)
    joined = b.reshape(b.move_axis(data, 0, axis), shape)
    if not (sizes := sequence.extents[axis]):
        return joined
    is_filled = b.apply("lt", b.iota((count, width), 1), b.insert_unit_dims(sizes, [1]))
    places = selection.true_positions(b, indexing.flatten(b, is_filled), bind)
    return indexing.take_clamped(b, joined, places, axis)
