"""Lowers each function to integer arithmetic, checks and dispatches."""

import functools
import itertools
from collections import ChainMap
from collections.abc import Sequence
from typing import Any, Final

from eyas.compiler.graph import ops as graph
from eyas.compiler.hal import ops as hal
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.builtin import Function, Module, Return
from eyas.compiler.ir.core import Block, Builder, Op, Value
from eyas.compiler.ir.dims import Dim, Expr, Symbol
from eyas.compiler.ir.location import NamedLocation, located
from eyas.compiler.ir.rewrite import remove_dead_ops
from eyas.compiler.vm import ops as vm
from eyas.errors import CompileError
from eyas.format.bytecode import Opcode
from eyas.format.dtypes import DType

_LARGEST: Final = (1 << 63) - 1


def lower_host_program(module: Module) -> None:
    """Replace each `func.func` by a `vm.func`, which also checks the shapes of its arguments."""
    for function in module.functions:
        lowered = _Lowering(function).run()
        remove_dead_ops(lowered)
        module.body.insert(lowered, function)
        function.erase()


class _Lowering:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._b = Builder(Block())
        self._registers: ChainMap[Dim, Value] = ChainMap()
        self._numbers = itertools.count()
        self._addresses: dict[Value, Value] = {}
        self._input_names = _names(function.input_names, "arg", function.arguments)
        parameters = [*function.arguments, *function.returned]
        self._buffer_indices = {value: index for index, value in enumerate(parameters)}
        starts = itertools.accumulate((value.rank for value in parameters), initial=0)
        self._size_indices = dict(zip(parameters, starts, strict=False))

    def run(self) -> vm.Function:
        function = self._function
        self._bind_arguments()
        self._lower_all(function.body)
        attributes = {
            "sym_name": function.sym_name,
            "input_names": self._input_names,
            "input_types": tuple(value.type for value in function.arguments),
            "output_names": _names(function.output_names, "result", function.returned),
            "output_types": tuple(value.type for value in function.returned),
            "defaults": function.defaults,
            "arena_blocks": function.attributes.get(hal.ARENA_BLOCKS, 0),
        }
        return vm.Function((), (), attributes, [self._b.block], function.location)

    def _emit(self, opcode: Opcode, *operands: Value, **attributes: Any) -> Op:
        types = [DType.I64] if opcode.has_result else []
        return self._b.create(vm.INSTRUCTIONS[opcode], operands, types, **attributes)

    def _fold(self, opcode: Opcode, operands: Sequence[Value]) -> Value:
        return functools.reduce(lambda a, b: self._emit(opcode, a, b).result, operands)

    def _size(self, dim: Dim) -> Value:
        """A register that holds `dim`. Each expression is computed once."""
        if dim not in self._registers:
            self._registers[dim] = self._compute(dim)
        return self._registers[dim]

    def _compute(self, dim: Dim) -> Value:
        if not isinstance(dim, Expr):
            # A larger size could only overflow, which the sum that it is part of will report.
            return self._emit(Opcode.CONST, value=max(min(dim, _LARGEST), -_LARGEST)).result
        function, operands = dims.outer_operation(dim)
        return self._fold(Opcode[function.upper()], [*map(self._size, operands)])

    def _check(self, condition: Dim, message: str, *values: Dim) -> None:
        self._emit(Opcode.CHECK, *map(self._size, (condition, *values)), message=message)

    def _bind(self, symbol: Symbol, register: Value, what: str) -> None:
        """Give a symbol its value, once that is known to be in the range that proofs assumed."""
        if symbol.low < 0:
            register = self._fold(Opcode.MAX, [register, self._size(symbol.low)])
            register = self._fold(Opcode.MIN, [register, self._size(symbol.high)])
        else:
            raw = self._unchecked(register)
            self._check(raw, f"{what} is negative: {{0}}", raw)
            self._check(symbol.high - raw, f"{what} is too large: {{0}}", raw)
        self._registers[symbol.dim] = register

    def _unchecked(self, register: Value) -> Dim:
        """A name for a register about which nothing is assumed."""
        raw = dims.symbol(f"$#{next(self._numbers)}")
        self._registers[raw] = register
        return raw

    def _bind_arguments(self) -> None:
        sources: dict[Dim, str] = {}
        expected = []
        for name, argument in zip(self._input_names, self._function.arguments, strict=True):
            self._b.location = NamedLocation(f"input {name!r}")
            for axis, size in enumerate(argument.shape):
                register = self._emit(Opcode.SIZE, index=self._size_indices[argument] + axis).result
                if (symbol := dims.as_symbol(size)) and size not in sources:
                    self._bind(symbol, register, f"the size of axis {axis}")
                    sources[size] = f"axis {axis} of {name!r}".replace("{", "{{").replace("}", "}}")
                else:
                    expected.append((self._b.location, axis, self._unchecked(register), size))
        for self._b.location, axis, actual, size in expected:
            message = f"axis {axis} has size {{0}}, but must have size {{1}}"
            message += f" like {sources[size]}, as both are '{size}'" if size in sources else ""
            self._check(conditions.equal(actual, size), message, actual, size)

    def _lower_all(self, block: Block) -> None:
        for op in block:
            self._b.location = op.location
            self._lower(op)

    def _lower_control(self, op: graph.ControlOp) -> None:
        """The op's sizes pass through variables."""
        variables = [self._emit(Opcode.VARIABLE).result for _ in op.sizes]

        def write(sizes: Sequence[Dim]) -> None:
            for variable, size in zip(variables, sizes, strict=True):
                self._emit(Opcode.SET, variable, self._size(size))

        def read() -> None:
            for variable, symbol in zip(variables, op.bound_symbols(), strict=True):
                self._bind(symbol, self._emit(Opcode.GET, variable).result, "a carried size")

        if isinstance(op, graph.Loop):
            write(op.initial_sizes)
        operands = [self._size(op.condition)] if isinstance(op, graph.If) else []
        outer, bodies = (self._b, self._registers), []
        for region in op.regions:
            self._b, self._registers = Builder(Block(), None, op.location), outer[1].new_child()
            if isinstance(op, graph.Loop):
                read()
            self._lower_all(region)
            write(region.ops(graph.Yield)[0].sizes)
            bodies.append(self._b.block)
        self._b, self._registers = outer
        opcode = Opcode.IF if isinstance(op, graph.If) else Opcode.LOOP
        self._b.create(vm.INSTRUCTIONS[opcode], operands, (), bodies)
        read()

    def _lower(self, op: Op) -> None:
        if isinstance(op, graph.Require):
            self._check(op.condition, op.message, *op.values)
        elif isinstance(op, graph.BindSize):
            loaded = self._emit(Opcode.LOAD, self._addresses[op.source]).result
            self._bind(op.bound_symbols()[0], loaded, "a size that the model computed")
        elif isinstance(op, hal.Dispatch):
            *bindings, scratch = (self._addresses[value] for value in op.bindings)
            sizes = map(self._size, op.workload)
            operands = [scratch, self._size(op.scratch_stride_bytes), *bindings, *sizes]
            self._emit(Opcode.DISPATCH, *operands, entry=op.entry, checks=op.checks)
        elif isinstance(op, hal.BufferOp):
            self._addresses[op.result] = self._address(op).result
        elif isinstance(op, Return):
            self._emit(Opcode.RETURN)
        elif isinstance(op, graph.ControlOp):
            self._lower_control(op)
        elif isinstance(op, graph.ExitUnless):
            self._emit(Opcode.EXIT_UNLESS, self._size(op.condition))
        elif not isinstance(op, hal.ExportTensor | graph.Yield):
            raise CompileError(located(op.location, f"{op.name} is not part of a host program"))

    def _reserve(self, index: Dim, size_bytes: Dim) -> Op:
        return self._emit(Opcode.RESERVE, self._size(index), self._size(size_bytes))

    def _address(self, op: hal.BufferOp) -> Op:
        if isinstance(op, hal.ImportTensor):
            return self._emit(Opcode.BUFFER, index=self._buffer_indices[op.source])
        if isinstance(op, hal.WeightAddress):
            return self._emit(Opcode.CONSTANT, weight=op.weight)
        if isinstance(op, hal.StateAddress):
            return self._emit(Opcode.STATE, state=op.state)
        if isinstance(op, hal.Subspan):
            return self._emit(Opcode.ADD, self._addresses[op.source], self._size(op.offset_bytes))
        if isinstance(op, hal.ResultBuffer):
            result = self._function.returned[op.index]
            for axis, size in enumerate(result.shape):
                self._emit(
                    Opcode.SET_SIZE, self._size(size), index=self._size_indices[result] + axis
                )
            return self._reserve(self._buffer_indices[result], result.tensor.size_bytes)
        if isinstance(op, hal.ArenaBlock):
            threads = self._unchecked(self._emit(Opcode.THREADS).result)
            size_bytes = op.size_bytes + threads * op.scratch_bytes
            return self._reserve(len(self._buffer_indices) + op.index, size_bytes)
        raise CompileError(located(op.location, f"{op.name} has no place in the arena yet"))


def _names(given: tuple[str, ...], prefix: str, values: Sequence[Value]) -> tuple[str, ...]:
    return given or tuple(f"{prefix}{i}" for i in range(len(values)))
