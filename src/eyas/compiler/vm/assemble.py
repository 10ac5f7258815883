"""Turns vm functions into bytecode, numbering what they refer to."""

from eyas.compiler.graph.ops import CheckedIndex
from eyas.compiler.graph.state import Declare
from eyas.compiler.hal import ops as hal
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.core import Block, Value
from eyas.compiler.ir.location import UNKNOWN, Location
from eyas.compiler.vm import ops as vm
from eyas.format.bytecode import Instruction, Opcode
from eyas.format.module import Site


class Assembler:
    def __init__(self, module: Module) -> None:
        self._kernels = {op.sym_name: i for i, op in enumerate(module.body.ops(hal.Executable))}
        self._weights = {op.sym_name: i for i, op in enumerate(module.body.ops(hal.Weight))}
        self._states = {op.sym_name: i for i, op in enumerate(module.body.ops(Declare))}
        self.sites: list[Site] = []

    def assemble(self, function: vm.Function) -> list[Instruction]:
        registers: dict[Value, int] = {}
        instructions = []

        def add(block: Block) -> None:
            for op in block.ops(vm.Instruction):
                result = registers.setdefault(op.result, len(registers)) if op.results else None
                operands = tuple(registers[operand] for operand in op.operands)
                instructions.append(Instruction(op.opcode, result, self._immediates(op), operands))
                for region in op.regions:
                    add(region)
                    instructions.append(Instruction(Opcode.END, None, (), ()))

        add(function.body)
        return instructions

    def _immediates(self, op: vm.Instruction) -> tuple[int, ...]:
        attributes, first_site = op.attributes, len(self.sites)
        if op.opcode is Opcode.CONSTANT:
            return (self._weights[attributes["weight"].name],)
        if op.opcode is Opcode.STATE:
            return (self._states[attributes["state"].name],)
        if op.opcode is Opcode.CHECK:
            self._add_site(op.location, attributes["message"])
            return (first_site,)
        if op.opcode is Opcode.DISPATCH:
            checks = attributes.get("checks", ())
            for location in checks:
                self._add_site(location, CheckedIndex.MESSAGE)
            return self._kernels[attributes["entry"].name], first_site if checks else -1
        return tuple(attributes[name] for name in op.opcode.immediates)

    def _add_site(self, location: Location, message: str) -> None:
        self.sites.append(Site("" if location == UNKNOWN else str(location), message))
