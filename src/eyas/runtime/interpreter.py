"""Runs bytecode on any device. A CPU normally runs the same program as native code instead."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Final

from eyas.format.abi import WORD_BYTES, Attention, Call, Status
from eyas.format.bytecode import Instruction, Nested, Opcode, decode, nest
from eyas.format.module import Function
from eyas.runtime.callbacks import RESERVE_TYPE
from eyas.runtime.devices import Dispatcher, Words
from eyas.runtime.memory import pointer_at

_EXIT: Final = -1
ARITHMETIC: Final[dict[Opcode, Callable[..., int]]] = {
    Opcode.ADD: lambda a, b: a + b,
    Opcode.MUL: lambda a, b: a * b,
    Opcode.FLOORDIV: lambda a, b: a // b if b else 0,
    Opcode.VARIABLE: lambda: 0,
    Opcode.GET: lambda variable: variable,
    Opcode.MIN: min,
    Opcode.MAX: max,
    Opcode.BROADCAST: lambda a, b: b if a == 1 else a,
}


class Interpreter:
    """Has the signature of a native entry point, and the same effect."""

    def __init__(self, function: Function, device: Dispatcher) -> None:
        self._instructions = nest(decode(function.bytecode))
        self._register_count = function.registers
        self.device = device

    def __call__(self, call_address: int) -> int:
        call = (ctypes.c_int64 * Call.WORD_COUNT).from_address(call_address)
        status = self._run(self._instructions, call, [0] * self._register_count)
        assert status is not None, "bytecode ends in a return"
        return status

    def _run(self, body: list[Nested], call: Words, registers: list[int]) -> int | None:
        """Gives the status that ends the call, _EXIT, or None if the body ran to its end."""
        for instruction, bodies in body:
            opcode, operands = instruction.opcode, [registers[r] for r in instruction.operands]
            status: int | None = None
            if instruction.result is not None:
                value = registers[instruction.result] = self._value(call, instruction, operands)
                if not -(1 << 63) <= value < 1 << 63:
                    status = Status.SIZE_OVERFLOW
                elif opcode is Opcode.RESERVE and not value:
                    status = Status.OUT_OF_MEMORY
            elif opcode is Opcode.SET:
                registers[instruction.operands[0]] = operands[1]
            elif opcode is Opcode.EXIT_UNLESS:
                status = _EXIT if operands[0] < 0 else None
            elif opcode is Opcode.IF:
                status = self._run(bodies[operands[0] < 0], call, registers)
            elif opcode is Opcode.LOOP:
                while status is None:
                    cancelled = call[Call.CANCELLED] == Attention.CANCEL
                    status = (
                        Status.CANCELLED if cancelled else self._run(bodies[0], call, registers)
                    )
                status = None if status == _EXIT else status
            else:
                status = self._perform(call, instruction, operands)
            if status is not None:
                return status
        return None

    def _value(self, call: Words, step: Instruction, operands: Sequence[int]) -> int:
        if step.opcode is Opcode.LOAD:
            return int(self.device.read(operands[0], WORD_BYTES).view("i8")[0])
        return _compute(call, step, operands)

    def _perform(self, call: Words, step: Instruction, operands: Sequence[int]) -> Status | None:
        """Carry out an instruction that has no result. Gives a status if that ends the call."""
        if step.opcode is Opcode.SET_SIZE:
            _word(call[Call.SIZES], step.immediates[0]).value = operands[0]
        elif step.opcode is Opcode.CHECK:
            if operands[0] < 0:
                call[Call.SITE] = step.immediates[0]
                call[Call.DETAILS : Call.DETAILS + len(operands) - 1] = [*operands[1:]]
                return Status.CHECK_FAILED
        elif step.opcode is Opcode.DISPATCH:
            kernel, first_site = step.immediates
            if call[Call.CANCELLED] == Attention.CANCEL:
                return Status.CANCELLED
            call[Call.SITE] = first_site
            if failed := self.device.dispatch(call, kernel, operands):
                call[Call.SITE] = first_site + failed - 1
                return Status.CHECK_FAILED
        else:
            return Status.OK
        return None


def _word(address: int, index: int) -> ctypes.c_int64:
    return pointer_at(address + index * WORD_BYTES)


def _compute(call: Words, step: Instruction, operands: Sequence[int]) -> int:
    opcode = step.opcode
    if opcode in ARITHMETIC:
        return ARITHMETIC[opcode](*operands)
    if opcode is Opcode.THREADS:
        return int(call[Call.THREADS])
    if opcode is Opcode.RESERVE:
        index, size_bytes = operands
        if size_bytes > _word(call[Call.BUFFERS], 2 * index + 1).value:
            return int(RESERVE_TYPE(call[Call.RESERVE])(ctypes.addressof(call), index, size_bytes))
    else:
        (index,) = step.immediates
    if opcode is Opcode.CONST:
        return index
    if opcode is Opcode.SIZE:
        return _word(call[Call.SIZES], index).value
    if opcode is Opcode.CONSTANT:
        return _word(call[Call.CONSTANTS], index).value
    if opcode is Opcode.STATE:
        return _word(call[Call.STATE], index).value
    return _word(call[Call.BUFFERS], 2 * index).value
