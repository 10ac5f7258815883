"""Kernels that a user compiled: C functions in ELF object files."""

import io
import re
from typing import Final

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.targets.kernel.builder import Unit
from eyas.compiler.targets.kernel.values import I64, PTR
from eyas.compiler.targets.llvm_cpu.launch import word
from eyas.errors import CompileError
from eyas.format.abi import Dispatch

_ELF_MACHINES: Final = {"x86_64": "EM_X86_64", "aarch64": "EM_AARCH64"}

# Of the entry that declares a user's function, so that it cannot replace one of ours.
EXTERNAL_PREFIX: Final = "external."


def emit_call(unit: Unit, name: str, kernel: KernelFunction, callee: str) -> None:
    """Define the kernel `name`: it calls `callee(arguments..., result, sizes...)` on one thread."""
    if not re.fullmatch(r"[A-Za-z_]\w*", callee, re.ASCII):
        raise CompileError(f"the symbol {callee!r} is not the name of a C function")
    pointers = [PTR] * (len(kernel.arguments) + len(kernel.returned))
    types = pointers + [I64] * len(kernel.region_symbols())
    unit.entries[EXTERNAL_PREFIX + callee] = (
        f"declare void @{callee}({', '.join(ty.text for ty in types)})"
    )
    with unit.function(name, [PTR]) as b:
        places = enumerate(types, Dispatch.OPERANDS)
        b.call(callee, *(word(b, b.parameters[0], position, ty) for position, ty in places))


def check_object(data: bytes, architecture: str) -> None:
    try:
        elf = ELFFile(io.BytesIO(data))
        fits = (elf["e_type"], elf["e_machine"]) == ("ET_REL", _ELF_MACHINES[architecture])
        fits = fits and elf.elfclass == 64 and elf.get_section_by_name(".symtab") is not None
    except ELFError:
        fits = False
    if not fits:
        raise CompileError(
            f"the object code is not a relocatable ELF file for {architecture}; "
            "make it with `cc -c -fPIC -fvisibility=hidden`"
        )
