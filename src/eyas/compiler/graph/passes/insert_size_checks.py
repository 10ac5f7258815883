"""Makes the ops' assumptions about sizes explicit."""

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Block
from eyas.compiler.ir.dims import Dim


def insert_size_checks(function: Function) -> None:
    """Put a `size.require` in front of the first op that needs each condition.

    Later passes may then drop or reorder ops freely, and kernels trust their sizes.
    """
    _insert_in(function.body, set())


def _insert_in(block: Block, checked: set[Dim]) -> None:
    for op in block:
        if isinstance(op, ops.Require):
            if op.condition in checked:
                op.erase()
            checked.add(op.condition)
            continue
        for requirement in op.requirements():
            if requirement.condition not in checked:
                checked.add(requirement.condition)
                b = GraphBuilder(block, op, op.location)
                b.require(requirement.condition, requirement.message, *requirement.values)
        for region in op.regions:
            _insert_in(region, set(checked))
