"""A kernel is a list of stages. Each is an entry point, launched if the sizes suit it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.flow.structure import overwritable_argument
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.cuda import instructions
from eyas.compiler.targets.cuda.description import GpuDescription
from eyas.compiler.targets.cuda.threads import Context
from eyas.compiler.targets.kernel.builder import Unit
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.values import I64, PTR
from eyas.format import bytecode
from eyas.format.bytecode import Instruction, Opcode
from eyas.format.cuda_image import Generation, Kernel, Launch, Parameter

# Small blocks spread a small tensor over more multiprocessors.
_MAP_THREADS: Final = 128


@dataclass(frozen=True)
class Stage:
    name: str
    threads: int
    blocks: Dim
    emit: Callable[[Context], None]
    shared_bytes: Dim = 0
    # All stages of a kernel see the same scratch memory.
    scratch_bytes: Dim = 0
    conditions: tuple[Dim, ...] = ()
    # One launch for each, if that further condition holds.
    passes: tuple[Dim, ...] = (0,)
    # The blocks that must fit the registers of a multiprocessor. Given no number, the assembler
    # spills to fit a few more.
    resident: int = 1
    generation: Generation = Generation.ALL

    @property
    def may_run(self) -> bool:
        tests = (self.blocks - 1, *self.conditions)
        return all(map(_may_hold, tests)) and any(map(_may_hold, self.passes))


def _may_hold(condition: Dim) -> bool:
    return conditions.decide(condition) is not False


def map_stage(
    name: str, extent: Dim, count: int, body: Callable[[Context, Dim, Lanes], None]
) -> Stage:
    """A thread for each vector of `count` positions below `extent`, which they divide."""

    def emit(c: Context) -> None:
        first = c.global_thread * count
        with c.b.when(first < c.ix.value(extent)):
            body(c, *c.ix.lanes_from(first, extent, count))

    return Stage(name, _MAP_THREADS, dims.ceildiv(extent, _MAP_THREADS * count), emit)


def binding_address(position: int) -> Dim:
    """For the conditions of a stage."""
    return dims.symbol(f"$#binding{position}")


def emit_kernel(
    unit: Unit, name: str, kernel: KernelFunction, stages: Sequence[Stage], gpu: GpuDescription
) -> Kernel:
    """Define the entry points, and describe their launches."""
    bindings = [*map(binding_address, range(len(kernel.arguments) + 1))]
    sizes = _Sizes([*bindings, *(symbol.dim for symbol in kernel.region_symbols())])
    launches = []
    for stage in stages:
        entry = f"{name}${stage.name}"
        _emit_entry(unit, entry, kernel, stage, gpu)
        blocks, shared_bytes = sizes.register(stage.blocks), sizes.register(stage.shared_bytes)
        for number, condition in enumerate(stage.passes):
            if _may_hold(condition):
                open_tests = (t for t in (*stage.conditions, condition) if not conditions.decide(t))
                tests = [*map(sizes.register, open_tests)]
                shape = stage.threads, number, blocks, shared_bytes
                launches.append(Launch(entry, *shape, tests, stage.generation))
    return Kernel(len(bindings), bytecode.encode(sizes.instructions), launches)


def _emit_entry(
    unit: Unit, entry: str, kernel: KernelFunction, stage: Stage, gpu: GpuDescription
) -> None:
    arguments, symbols = len(kernel.arguments), len(kernel.region_symbols())
    with unit.function(
        entry, [PTR, PTR, I64, I64, *[PTR] * (arguments + 1), *[I64] * symbols]
    ) as b:
        c = Context(b, kernel, stage.threads, gpu)
        if gpu.overlaps_launches:
            instructions.await_earlier_kernels(b)
        stage.emit(c)
    # Memory that nothing writes during a launch is read through the non-coherent cache. Where
    # launches overlap, that is true only of weights.
    unchanged = kernel.weights if gpu.overlaps_launches else range(arguments)
    constant = {Parameter.OPERANDS + i for i in unchanged if i != overwritable_argument(kernel)}
    parameters = ", ".join(
        f"ptr noalias readonly {value.text}" if position in constant else str(value)
        for position, value in enumerate(b.parameters)
    )
    bounds = f'"nvvm.maxntid"="{stage.threads}" "nvvm.minctasm"="{stage.resident}"'
    head = f"define ptx_kernel void @{entry}({parameters}) {bounds} #0 {{"
    unit.entries[entry] = "\n".join([head, unit.entries[entry].partition("\n")[2]])


class _Sizes:
    """Bytecode that computes sizes from a dispatch's operands."""

    def __init__(self, operands: Sequence[Dim]) -> None:
        self._operands = operands
        self._registers: dict[Dim, int] = {}
        self.instructions: list[Instruction] = []

    def _emit(self, opcode: Opcode, *operands: int, immediates: tuple[int, ...] = ()) -> int:
        self.instructions.append(Instruction(opcode, len(self.instructions), immediates, operands))
        return len(self.instructions) - 1

    def _fold(self, opcode: Opcode, operands: Sequence[Dim]) -> int:
        return functools.reduce(functools.partial(self._emit, opcode), map(self.register, operands))

    def register(self, dim: Dim) -> int:
        if dim not in self._registers:
            self._registers[dim] = self._compute(dim)
        return self._registers[dim]

    def _compute(self, dim: Dim) -> int:
        if isinstance(dim, int):
            return self._emit(Opcode.CONST, immediates=(dim,))
        if dims.as_symbol(dim):
            return self._emit(Opcode.SIZE, immediates=(self._operands.index(dim),))
        function, operands = dims.outer_operation(dim)
        return self._fold(Opcode[function.upper()], operands)
