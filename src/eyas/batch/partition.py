"""Divides work into chunks of about equal size."""

import bisect
import math
from collections.abc import Callable, Collection, Hashable, Iterable

from eyas.errors import ArgumentError


def partition[Item, Group: Hashable](
    items: Iterable[Item],
    *,
    group: Callable[[Item], Group],
    size: Callable[[Item], int],
    max_per_chunk: int,
) -> dict[Group, list[list[Item]]]:
    """Deal each group's items, largest first, into as few chunks as will hold them.

    Groups, and items of one size, keep the order in which they came.
    """
    if max_per_chunk < 1:
        raise ArgumentError(f"the size of a chunk must be at least 1, not {max_per_chunk}")
    groups: dict[Group, list[Item]] = {}
    for item in items:
        groups.setdefault(group(item), []).append(item)
    return {
        key: _deal(sorted(members, key=size, reverse=True), math.ceil(len(members) / max_per_chunk))
        for key, members in groups.items()
    }


def _deal[Item](items: list[Item], count: int) -> list[list[Item]]:
    return [items[first::count] for first in range(count)]


def chunk_size_for(group_sizes: Collection[int], chunk_count: int) -> int:
    """The least `max_per_chunk` that makes at most `chunk_count` chunks, or one for each group."""
    if chunk_count < 1:
        raise ArgumentError(f"the number of chunks must be at least 1, not {chunk_count}")

    def is_enough(chunk_size: int) -> bool:
        return sum(math.ceil(size / chunk_size) for size in group_sizes) <= chunk_count

    return 1 + bisect.bisect_left(range(1, max(group_sizes, default=1)), True, key=is_enough)
