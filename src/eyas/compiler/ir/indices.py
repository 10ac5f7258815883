"""Arithmetic on symbolic indices into row-major tensors."""

from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim, Shape

type Index = tuple[Dim, ...]


def index_over(shape: Shape, prefix: str) -> Index:
    """An index that ranges over `shape`: a new symbol for each axis that is not of size 1."""
    return tuple(
        0 if size == 1 else dims.symbol(f"#{prefix}{axis}", size) for axis, size in enumerate(shape)
    )


def flatten(index: Index, shape: Shape) -> Dim:
    position: Dim = 0
    for i, size in zip(index, shape, strict=True):
        position = position * size + i
    return position


def unflatten(position: Dim, shape: Shape) -> Index:
    """The index of the element at `position`, which must be inside the tensor."""
    outermost = next((axis for axis, size in enumerate(shape) if size != 1), len(shape))
    index: list[Dim] = [0] * len(shape)
    for axis in range(len(shape) - 1, outermost, -1):
        quotient = dims.floordiv(position, shape[axis])
        index[axis], position = position - quotient * shape[axis], quotient
    if outermost < len(shape):
        index[outermost] = position
    return tuple(index)


def matching_groups(old: Shape, new: Shape) -> list[tuple[slice, slice]]:
    """Cut two shapes of equal count into the shortest runs of axes that have equal counts."""
    ends_in_new = {dims.product(new[:end]): end for end in range(len(new), 0, -1)}
    groups = []
    old_start = new_start = 0
    for old_end in range(1, len(old)):
        count = dims.product(old[:old_end])
        new_end = ends_in_new.get(count, 0)
        if new_end > new_start and count != 0:
            groups.append((slice(old_start, old_end), slice(new_start, new_end)))
            old_start, new_start = old_end, new_end
    return [*groups, (slice(old_start, len(old)), slice(new_start, len(new)))]


def reshape_index(index: Index, old: Shape, new: Shape) -> Index:
    """Where an element goes in a reshape. Axes that it leaves alone keep their plain index."""
    return tuple(
        i
        for old_axes, new_axes in matching_groups(old, new)
        for i in unflatten(flatten(index[old_axes], old[old_axes]), new[new_axes])
    )
