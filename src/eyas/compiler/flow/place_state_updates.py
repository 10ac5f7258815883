"""Decides which dispatches write straight into the memory of state."""

from collections import defaultdict

from eyas.compiler.flow.form_dispatches import wrap_in_region
from eyas.compiler.flow.ops import DispatchRegion
from eyas.compiler.flow.structure import overwritable_operand
from eyas.compiler.graph import ops, state
from eyas.compiler.ir.attributes import SymbolRef
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Builder, Op, Value


def place_state_updates(function: Function) -> None:
    """Afterwards each value of the `state.update` may be written into its state's memory at once.

    Expects dispatch regions. A run of scatters into state works in place. A new value that is made
    while the old one is still needed is copied at the end.
    """
    block = function.body
    positions = {op: position for position, op in enumerate(block)}
    loads: dict[SymbolRef, list[Value]] = defaultdict(list)
    for load in block.ops(state.Load):
        loads[load.state].append(load.result)

    def may_replace(new: Value, old: Value) -> bool:
        assert new.producer is not None
        readers = {user.ancestor_in(block) for user in old.users}
        if _overwritten(new) is old:
            readers.remove(new.producer)
        return all(positions[reader] < positions[new.producer] for reader in readers)

    for update in block.ops(state.Update):
        placed: list[tuple[SymbolRef, Value]] = []
        copies: list[Op] = []
        for name, new in dict(zip(update.states, update.values, strict=True)).items():
            run = [new]
            while (old := _overwritten(run[0])) and _is_dispatch(old) and may_replace(run[0], old):
                run.insert(0, old)
            if not all(may_replace(run[0], old) for old in loads[name]):
                b = Builder(block, update, update.location)
                copies.append(b.create(ops.Reshape, [new], [new.type]))
                positions[copies[-1]] = positions[update]
                run = [copies[-1].result]
            placed += ((name, value) for value in run)
        update.states = tuple(name for name, _ in placed)
        update.set_operands(value for _, value in placed)
        for copy in copies:
            wrap_in_region(copy)


def _is_dispatch(value: Value) -> bool:
    return isinstance(value.producer, DispatchRegion)


def _overwritten(value: Value) -> Value | None:
    region = value.producer
    if not isinstance(region, DispatchRegion):
        return None
    assert region.body.last is not None
    return overwritable_operand(region.body, region.body.last.operands[0])
