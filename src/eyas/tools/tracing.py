"""Runs a function on the bytecode interpreter, and hands each dispatch to an observer."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim, Symbol
from eyas.compiler.ir.text.scanner import Scanner
from eyas.compiler.ir.text.sizes import read_size
from eyas.format import bytecode
from eyas.format.bytecode import Opcode
from eyas.format.module import KernelSource, Parameter
from eyas.runtime.devices import Device, Words
from eyas.runtime.function import Function, LoadedVariant
from eyas.runtime.module import Module, runtime_types


@dataclass(frozen=True)
class Dispatch:
    """A dispatch in a function's bytecode. Without a source map it has no nodes and no source."""

    index: int
    kernel: int
    kernel_name: str
    nodes: tuple[str, ...]
    source: KernelSource | None

    def size(self, expression: str, operands: Sequence[int]) -> int:
        """The value of one of `source`'s sizes in a launch with these operands."""
        assert self.source is not None
        symbols = [*map(Symbol, self.source.workload)]
        workload = operands[len(operands) - len(symbols) :]
        value = dims.substitute(_parsed(expression), dict(zip(symbols, workload, strict=True)))
        assert isinstance(value, int)
        return value

    def shape(self, binding: Parameter, operands: Sequence[int]) -> tuple[int, ...]:
        return tuple(self.size(size, operands) for size in binding.shape)


@functools.lru_cache(maxsize=4096)
def _parsed(expression: str) -> Dim:
    return read_size(Scanner(expression, "the source map"))


# Stands in for `Device.dispatch`. It is given the real device, and must run the kernel itself.
type Observer = Callable[[Device, Words, Dispatch, Sequence[int]], int]


class _ObservedDevice:
    def __init__(self, device: Device, dispatches: Sequence[Dispatch], observer: Observer) -> None:
        self._device, self._dispatches, self._observer = device, dispatches, observer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._device, name)

    def entry(self, function: int) -> None:
        return None

    def dispatch(self, call: Words, kernel: int, operands: Sequence[int]) -> int:
        return self._observer(self._device, call, self._dispatches[kernel], operands)


def select_function(module: Module, name: str | None) -> Function:
    return module.main if name is None else module[name]


def copied_session(module: Module) -> Module:
    """For calls that start from the caller's state, and leave it alone."""
    session = module.session()
    for name, array in module.state.items():
        session.state[name] = array
    return session


def traced(
    module: Module, function: Function, loaded: LoadedVariant, observer: Observer
) -> Function:
    """A copy of `function` that runs on `loaded`, which it takes over, through `observer`.

    A device is told only the kernel, which many dispatches share. So in the copy's bytecode each
    dispatch has its own number in the kernel's place, which holds through branches and loops.
    """
    program = module.program
    index = list(module.functions).index(function.name)
    source_map = program.source_map
    origins = iter([d for d in source_map.dispatches if d.function == index] if source_map else ())
    numbers = itertools.count()
    dispatches, instructions = [], []
    for instruction in bytecode.decode(program.functions[index].bytecode):
        if instruction.opcode is Opcode.DISPATCH:
            number, (kernel, *others) = next(numbers), instruction.immediates
            nodes = next(origins).nodes if source_map else ()
            source = source_map.kernels[kernel] if source_map else None
            name = program.kernels[kernel] if program.kernels else ""
            dispatches.append(Dispatch(number, kernel, name or f"kernel_{kernel}", nodes, source))
            instruction = instruction._replace(immediates=(number, *others))
        instructions.append(instruction)

    functions = list(program.functions)
    code = tuple(bytecode.encode(instructions))
    functions[index] = dataclasses.replace(functions[index], bytecode=code)
    renumbered = dataclasses.replace(program, functions=tuple(functions))
    loaded.device = _ObservedDevice(loaded.device, dispatches, observer)
    file = dataclasses.replace(module.file, program=renumbered)
    function_type, _ = runtime_types(module.options.device)
    return function_type(file, index, module.options, lambda: loaded, module.state)
