"""Writes a module at the vm phase as a module file."""

import dataclasses
import mmap
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from eyas.compiler.graph.state import Declare, is_all_zero_bits
from eyas.compiler.hal import ops as hal
from eyas.compiler.hal.backend import DEFAULT_LINK_OPTIONS, LinkOptions, backend_for
from eyas.compiler.hal.layouts import layout_from, row_major_pieces
from eyas.compiler.ir.attributes import Dense, hashable
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.types import TensorType
from eyas.compiler.vm import ops as vm
from eyas.compiler.vm.assemble import Assembler
from eyas.compiler.vm.source_map import build_source_map
from eyas.format import bytecode
from eyas.format import module as tables
from eyas.format.abi import ABI_VERSION
from eyas.format.dtypes import Array
from eyas.format.file import ModuleWriter
from eyas.version import __version__


@dataclasses.dataclass(frozen=True)
class Linked:
    """The bytecode of each function, and the code for each target."""

    programs: list[list[bytecode.Instruction]]
    sites: tuple[tables.Site, ...]
    variants: list[tables.Variant]


def link_module(module: Module, options: LinkOptions = DEFAULT_LINK_OPTIONS) -> Linked:
    assembler = Assembler(module)
    programs = [assembler.assemble(function) for function in module.body.ops(vm.Function)]
    variants = [_link(module, target, programs, options) for target in module.targets]
    return Linked(programs, tuple(assembler.sites), variants)


def serialize(
    module: Module,
    file: IO[bytes],
    options: Mapping[str, str],
    linked: Linked | None = None,
    *,
    with_source_map: bool = True,
    with_sources: bool = False,
) -> tables.Program:
    """Stream the weights out, and then their description. `options` are only recorded."""
    linked = linked or link_module(module)
    functions = module.body.ops(vm.Function)
    captures = (op.sources for op in module.walk() if with_sources and isinstance(op, hal.Variant))
    writer = ModuleWriter(file)
    constants = _Constants(writer)
    weights = module.body.ops(hal.Weight)
    variants = tuple(
        dataclasses.replace(
            variant, constants=tuple(constants.add(w.value, w.layouts.get(target)) for w in weights)
        )
        for target, variant in zip(module.targets, linked.variants, strict=True)
    )
    program = tables.Program(
        name=module.sym_name,
        compiler_version=__version__,
        abi_version=ABI_VERSION,
        source_hash=module.source_hash,
        metadata=_entries(module.metadata),
        options=_entries(options),
        functions=tuple(
            _describe(function, program, constants)
            for function, program in zip(functions, linked.programs, strict=True)
        ),
        kernels=tuple(op.sym_name for op in module.body.ops(hal.Executable)),
        sites=linked.sites,
        variants=variants,
        sources=tuple(entry for sources in captures for entry in _entries(sources)),
        source_map=build_source_map(module) if with_source_map else None,
        state=tuple(_describe_state(op, constants) for op in module.body.ops(Declare)),
    )
    writer.finish(program)
    return program


def _entries(mapping: Mapping[str, str]) -> tuple[tables.Entry, ...]:
    return tuple(tables.Entry(key, value) for key, value in mapping.items())


def _link(
    module: Module, target: str, programs: list[list[bytecode.Instruction]], options: LinkOptions
) -> tables.Variant:
    code: dict[str, str] = {}
    kernels: dict[str, None] = {}
    objects: dict[bytes, None] = {}
    for executable in module.body.ops(hal.Executable):
        variants = [variant for variant in executable.variants if variant.target == target]
        executable.expect(len(variants) == 1, f"expected one variant for {target}")
        export, kernel = variants[0].export, variants[0].function
        kernel.expect(kernel.sym_name not in kernels, f"two kernels are called @{kernel.sym_name}")
        code |= export.code
        kernels[kernel.sym_name] = None
        objects |= dict.fromkeys(data.array.tobytes() for data in kernel.objects.values())
    return backend_for(target).link(code, list(kernels), programs, list(objects), options)


class _Constants:
    """Writes each constant once for each layout, however many variants use it."""

    def __init__(self, writer: ModuleWriter) -> None:
        self._writer = writer
        self._extents: dict[Any, tables.Extent] = {}

    def add(self, value: Dense, layout: dict[str, int] | None = None) -> tables.Extent:
        key = value, hashable(layout)
        if key not in self._extents:
            pieces = layout_from(layout).pieces if layout else row_major_pieces
            self._extents[key] = self._writer.add_constant(pieces(value.array))
        extent = self._extents[key]
        _release_pages(value.array)  # Last, since looking the key up reads the array.
        return extent


def _release_pages(array: Array) -> None:
    """If the array is a view of a read-only file, stop keeping its part of the file in memory.

    Otherwise the source's weights and the module's are both resident once the module is loaded.
    """
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, mmap.mmap) and array.size:
        whole = np.frombuffer(owner, np.uint8)
        if not whole.flags.writeable:
            start, end = (address - whole.ctypes.data for address in byte_bounds(array))
            start -= start % mmap.PAGESIZE
            owner.madvise(mmap.MADV_DONTNEED, start, end - start)


def _parameter(
    name: str, type: TensorType, default: Dense | None, constants: _Constants
) -> tables.Parameter:
    shape, dtype = tuple(map(str, type.shape)), str(type.dtype)
    if default is None:
        return tables.Parameter(name, dtype, shape)
    return tables.Parameter(name, dtype, shape, constants.add(default), default.array.shape)


def _describe_state(op: Declare, constants: _Constants) -> tables.Parameter:
    initial = None if is_all_zero_bits(op.initial.array) else op.initial
    return _parameter(op.sym_name, op.initial.type, initial, constants)


def _describe(
    function: vm.Function, program: list[bytecode.Instruction], constants: _Constants
) -> tables.Function:
    opcodes, defaults = {instruction.opcode for instruction in program}, function.defaults
    inputs = zip(function.input_names, function.input_types, strict=True)
    outputs = zip(function.output_names, function.output_types, strict=True)
    return tables.Function(
        name=function.sym_name,
        inputs=tuple(_parameter(n, type, defaults.get(n), constants) for n, type in inputs),
        outputs=tuple(_parameter(n, type, None, constants) for n, type in outputs),
        arena_blocks=function.arena_blocks,
        registers=sum(instruction.result is not None for instruction in program),
        bytecode=tuple(bytecode.encode(program)),
        has_foreseeable_results=bytecode.Opcode.LOAD not in opcodes,
        polls=bytecode.Opcode.LOOP in opcodes,
    )
