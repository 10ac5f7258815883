"""Keeps one of each kernel."""

from typing import Any

from eyas.compiler.flow.ops import Dispatch, Executable, KernelFunction
from eyas.compiler.ir.attributes import SymbolRef, hashable
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.core import Block


def deduplicate_executables(module: Module) -> None:
    """Point the dispatches of equal executables at the first, and remove those left unused."""
    executables = module.body.ops(Executable)
    first_with: dict[Any, str] = {}
    kept_name = {
        executable.sym_name: first_with.setdefault(
            kernel_key(executable.function), executable.sym_name
        )
        for executable in executables
    }
    used = set()
    for function in module.functions:
        for op in function.walk():
            if isinstance(op, Dispatch):
                op.entry = SymbolRef(kept_name[op.entry.name])
                used.add(op.entry.name)
    for executable in executables:
        if executable.sym_name not in used:
            executable.erase()


def kernel_key(function: KernelFunction) -> Any:
    return hashable(function.attributes | {"sym_name": ""}), _block_key(function.body)


def _block_key(block: Block) -> Any:
    numbers = {value: number for number, value in enumerate(block.arguments)}
    body = []
    for op in block:
        operands = tuple(numbers[operand] for operand in op.operands)
        body.append((op.signature(), operands, *map(_block_key, op.regions)))
        numbers.update((result, len(numbers)) for result in op.results)
    return tuple(argument.type for argument in block.arguments), tuple(body)
