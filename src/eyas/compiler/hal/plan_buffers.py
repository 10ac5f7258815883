"""Places the intermediates in the arena."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from eyas.compiler.hal import ops as hal
from eyas.compiler.ir import dims
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Block, Builder, Op
from eyas.compiler.ir.dims import Dim, Symbol
from eyas.format.abi import ALIGNMENT_BYTES


@dataclass
class _Slot:
    """A range of the arena that buffers with disjoint lifetimes take in turn."""

    members: list[hal.Allocate] = field(default_factory=list)
    typical_bytes: int = 0


@dataclass
class _Block:
    """Memory whose sizes all become known at one point in the program."""

    scope: Block
    slots: list[_Slot] = field(default_factory=list)
    free: list[_Slot] = field(default_factory=list)
    scratch_users: list[hal.Dispatch] = field(default_factory=list)

    def place(self, buffer: hal.Allocate) -> _Slot:
        """Take the free slot that grows least, then wastes least, then is warmest in the cache."""
        size = dims.estimate(buffer.size_bytes)
        slot = min(
            reversed(self.free),
            key=lambda slot: (max(size - slot.typical_bytes, 0), slot.typical_bytes),
            default=None,
        )
        if slot is None:
            slot = _Slot()
            self.slots.append(slot)
        self.free = [other for other in self.free if other is not slot]
        slot.members.append(buffer)
        slot.typical_bytes = max(slot.typical_bytes, size)
        return slot


def plan_buffers(function: Function) -> None:
    """Replace each `hal.buffer.allocate` by a range of an arena block, and add scratch memory.

    Offsets are expressions over the symbols, so one plan serves every size. There is one block,
    unless sizes come from data: each such size starts another.
    """
    order = {op: position for position, op in enumerate(function.walk())}
    blocks = [_Block(function.body)]
    block_of: dict[Symbol, int] = {}
    released: dict[Op, list[tuple[_Block, _Slot]]] = defaultdict(list)

    def start_block(symbols: Sequence[Symbol], scope: Block) -> None:
        block_of.update(dict.fromkeys(symbols, len(blocks)))
        blocks.append(_Block(scope))

    def earliest_block(size: Dim) -> _Block:
        return blocks[max((block_of.get(s, 0) for s in dims.symbols_of(size)), default=0)]

    def plan(scope: Block) -> None:
        for op in scope:
            for region in op.regions:
                start_block(op.region_symbols(), region)
                plan(region)
            if symbols := op.bound_symbols():
                start_block(symbols, scope)
            if isinstance(op, hal.Allocate):
                # A use inside a loop lasts until the loop ends.
                users = (user.ancestor_in(scope) for user in op.result.users)
                block = earliest_block(op.size_bytes)
                released[max(users, key=order.__getitem__, default=op)].append(
                    (block, block.place(op))
                )
            elif isinstance(op, hal.Dispatch):
                earliest_block(op.scratch_stride_bytes).scratch_users.append(op)
            for block, slot in released.pop(op, ()):
                block.free.append(slot)

    plan(function.body)
    for block in blocks:
        if block.slots or block.scratch_users:
            _materialize(function, block, order)


def _aligned_maximum(sizes: list[Dim]) -> Dim:
    return dims.round_up(dims.maximum(0, *dict.fromkeys(sizes)), ALIGNMENT_BYTES)


def _materialize(function: Function, block: _Block, order: dict[Op, int]) -> None:
    index = function.attributes.get(hal.ARENA_BLOCKS, 0)
    function.attributes[hal.ARENA_BLOCKS] = index + 1
    # As late as can be, so that a call with wrong sizes fails on their checks instead.
    users: list[Op] = [*(slot.members[0] for slot in block.slots), *block.scratch_users[:1]]
    first = min(users, key=order.__getitem__).ancestor_in(block.scope)
    b = Builder(block.scope, first, function.location)
    sizes = [_aligned_maximum([m.size_bytes for m in slot.members]) for slot in block.slots]
    stride = _aligned_maximum([user.scratch_stride_bytes for user in block.scratch_users])
    cursor = b.create(
        hal.ArenaBlock, (), [hal.BUFFER], index=index, size_bytes=sum(sizes), scratch_bytes=stride
    ).result
    starts = []
    for size in sizes:
        starts.append(cursor)
        cursor = b.create(hal.Subspan, [cursor], [hal.BUFFER], offset_bytes=size).result
    for slot, start in zip(block.slots, starts, strict=True):
        for member in slot.members:
            member.replace([start])
    for user in block.scratch_users:
        user.set_operands([*user.operands, cursor])
        user.scratch_stride_bytes = stride
