"""What a source value becomes: a tensor, a complex pair of tensors, or a group of items."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from eyas.compiler.graph.composites.complex_numbers import Complex
from eyas.compiler.ir.core import Value


@dataclass(frozen=True)
class Group:
    """A tuple. A token is the empty group."""

    members: tuple[Item, ...] = ()


type Item = Value | Complex | Group


def flattened(items: Iterable[Item]) -> list[Value]:
    """The real tensors that the items consist of."""
    values = []
    for item in items:
        if isinstance(item, Group):
            values += flattened(item.members)
        else:
            values += [item.real, item.imag] if isinstance(item, Complex) else [item]
    return values


def are_alike(first: Iterable[Item], second: Iterable[Item]) -> bool:
    """Whether the items, pair by pair, consist of tensors of the same element types."""
    kinds = [[[x.dtype for x in flattened([item])] for item in items] for items in (first, second)]
    return kinds[0] == kinds[1]


def rebuilt(models: Iterable[Item], values: Sequence[Value] | Iterator[Value]) -> list[Item]:
    """The inverse of `flattened`: items of the same kinds as the models."""
    rest = iter(values)

    def like(model: Item) -> Item:
        if isinstance(model, Group):
            return Group(tuple(map(like, model.members)))
        return Complex(next(rest), next(rest)) if isinstance(model, Complex) else next(rest)

    return [like(model) for model in models]
