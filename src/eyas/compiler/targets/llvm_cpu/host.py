"""Compiles bytecode to native code, so that a call is one foreign call."""

import functools
from collections.abc import Sequence
from typing import Final

from eyas.compiler.targets.kernel.builder import KernelBuilder, Unit, Variable
from eyas.compiler.targets.kernel.indexing import combine_sizes, floor_divide
from eyas.compiler.targets.kernel.values import I32, I64, PTR, Ty, Val
from eyas.compiler.targets.llvm_cpu.launch import word
from eyas.format.abi import POLL_BUFFER, Attention, Call, Dispatch, Status
from eyas.format.bytecode import Instruction, Nested, Opcode, nest

_I128: Final = Ty("i", 128)


def generate_host(
    unit: Unit, name: str, program: Sequence[Instruction], kernels: Sequence[str]
) -> None:
    """Define the entry point `name`, which does what the runtime's interpreter would."""
    with unit.function(name, [PTR], I32) as b:
        widest = max(len(instruction.operands) for instruction in program)
        _Host(b, kernels, b.alloca(I64, widest + Dispatch.OPERANDS)).run(nest(program))


class _Host:
    def __init__(self, b: KernelBuilder, kernels: Sequence[str], dispatch_words: Val) -> None:
        self._b, self._kernels, self._words = b, kernels, dispatch_words
        (self._call,) = b.parameters
        self._registers: dict[int, Val] = {}
        self._variables: dict[int, Variable] = {}
        b.store(self._call, b.offset(dispatch_words, Dispatch.CALL, I64))
        self._set(dispatch_words, Dispatch.FAILED_CHECK, b.const(I64, 0))

    def run(self, body: list[Nested]) -> None:
        b, registers, variables = self._b, self._registers, self._variables
        for step, bodies in body:
            if step.opcode is Opcode.SET:
                variables[step.operands[0]].set(registers[step.operands[1]])
            elif step.opcode is Opcode.IF:
                branches = (functools.partial(self.run, branch) for branch in bodies)
                b.branch(registers[step.operands[0]] >= 0, *branches)
            elif step.opcode is Opcode.LOOP:
                with b.forever():
                    self._attend()
                    self.run(bodies[0])
            elif step.result is None:
                self._perform(step, [registers[r] for r in step.operands])
            elif step.opcode is Opcode.VARIABLE:
                variables[step.result] = b.variable(b.const(I64, 0))
            elif step.opcode is Opcode.GET:
                registers[step.result] = variables[step.operands[0]].get()
            else:
                registers[step.result] = self._compute(step, [registers[r] for r in step.operands])

    def _attention(self) -> Val:
        flag = self._b.offset(self._call, Call.CANCELLED, I64)
        return self._b.effect(I64, f"load volatile i64, {flag}")

    def _attend(self) -> None:
        b, asked = self._b, self._attention()
        with b.when(asked.ne(0)):
            self._leave_if(asked.ne(Attention.POLL), Status.CANCELLED)
            poll = self._table(Call.RESERVE), self._call, b.const(I64, POLL_BUFFER), b.const(I64, 0)
            self._leave_if(b.call_for(I64, *poll).eq(0), Status.CANCELLED)

    def _set(self, words: Val, index: int, value: Val) -> None:
        self._b.store(value, self._b.offset(words, index, I64))

    def _get(self, words: Val, index: Val | int) -> Val:
        return self._b.load(I64, self._b.offset(words, index, I64))

    def _table(self, field: Call) -> Val:
        return word(self._b, self._call, field, PTR)

    def _leave_if(self, condition: Val, status: Status) -> None:
        if condition.constant != 0:
            with self._b.when(condition):
                self._b.leave(self._b.const(I32, status))

    def _compute(self, step: Instruction, operands: list[Val]) -> Val:
        b = self._b
        match step.opcode:
            case Opcode.CONST:
                return b.const(I64, step.immediates[0])
            case Opcode.ADD | Opcode.MUL:
                exact = b.binary(step.opcode.name.lower(), *(b.resize(x, _I128) for x in operands))
                result = b.resize(exact, I64)
                self._leave_if(b.resize(result, _I128).ne(exact), Status.SIZE_OVERFLOW)
                return result
            case Opcode.FLOORDIV:
                return floor_divide(*operands)
            case Opcode.MIN | Opcode.MAX | Opcode.BROADCAST:
                return combine_sizes(step.opcode.name.lower(), *operands)
            case Opcode.THREADS:
                return self._get(self._call, Call.THREADS)
            case Opcode.SIZE:
                return self._get(self._table(Call.SIZES), step.immediates[0])
            case Opcode.CONSTANT:
                return self._get(self._table(Call.CONSTANTS), step.immediates[0])
            case Opcode.STATE:
                return self._get(self._table(Call.STATE), step.immediates[0])
            case Opcode.BUFFER:
                return self._get(self._table(Call.BUFFERS), 2 * step.immediates[0])
            case Opcode.RESERVE:
                return self._reserve(*operands)
        assert step.opcode is Opcode.LOAD
        return b.load(I64, b.cast("inttoptr", operands[0], PTR))

    def _reserve(self, index: Val, size_bytes: Val) -> Val:
        b, buffers = self._b, self._table(Call.BUFFERS)
        address = b.variable(self._get(buffers, 2 * index))
        with b.when(size_bytes > self._get(buffers, 2 * index + 1)):
            reserve = self._table(Call.RESERVE)
            address.set(b.call_for(I64, reserve, self._call, index, size_bytes))
            self._leave_if(address.get().eq(0), Status.OUT_OF_MEMORY)
        return address.get()

    def _perform(self, step: Instruction, operands: list[Val]) -> None:
        b = self._b
        if step.opcode is Opcode.SET_SIZE:
            self._set(self._table(Call.SIZES), step.immediates[0], operands[0])
        elif step.opcode is Opcode.CHECK:
            self._fail_if(operands[0] < 0, b.const(I64, step.immediates[0]), operands[1:])
        elif step.opcode is Opcode.EXIT_UNLESS:
            b.break_if(operands[0] < 0)
        elif step.opcode is Opcode.DISPATCH:
            self._dispatch(*step.immediates, operands=operands)
        else:
            b.leave(b.const(I32, Status.OK))

    def _fail_if(self, condition: Val, site: Val, details: Sequence[Val]) -> None:
        with self._b.when(condition):
            for index, value in enumerate((site, *details), Call.SITE):
                self._set(self._call, index, value)
            self._b.leave(self._b.const(I32, Status.CHECK_FAILED))

    def _dispatch(self, kernel: int, first_site: int, *, operands: list[Val]) -> None:
        self._leave_if(self._attention().eq(Attention.CANCEL), Status.CANCELLED)
        places = [Dispatch.SCRATCH, Dispatch.SCRATCH_STRIDE]
        for position, value in enumerate(operands):
            index = places[position] if position < 2 else Dispatch.OPERANDS + position - 2
            self._set(self._words, index, value)
        name = self._kernels[kernel]
        self._b.unit.entries.setdefault(name, f"declare hidden void @{name}(ptr)")
        self._b.call(name, self._words)
        if first_site >= 0:
            failed = self._get(self._words, Dispatch.FAILED_CHECK)
            self._fail_if(failed.ne(0), failed + (first_site - 1), ())
