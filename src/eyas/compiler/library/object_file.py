"""Writes a library as one relocatable ELF file: the runtime, then the module's code and weights."""

import io
from typing import IO, Final

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from eyas.compiler.library.calls import define_calls
from eyas.compiler.library.contents import PAGE_BYTES, Contents
from eyas.compiler.library.contexts import Layout
from eyas.compiler.library.lifetime import define_lifetime
from eyas.compiler.library.runtime_unit import RuntimeUnit
from eyas.compiler.library.state import define_state
from eyas.compiler.library.tables import Tables
from eyas.compiler.targets.llvm_cpu import llvm
from eyas.compiler.targets.llvm_cpu.description import DESCRIPTIONS

_SHF_X86_64_LARGE: Final = 0x10000000


def write_object(contents: Contents, prefix: str, file: IO[bytes]) -> None:
    """The weights go from the module's mapping straight to `file`."""
    runtime = bytearray(_compile_runtime(contents, prefix))
    elf, end = ELFFile(io.BytesIO(runtime)), len(runtime)
    sections = {
        contents.code: SH_FLAGS.SHF_EXECINSTR,
        contents.weights: _SHF_X86_64_LARGE * (contents.architecture == "x86_64"),
    }
    # Each section's header moves from its placeholder to bytes after the end of the object.
    for section, flags in sections.items():
        section.add(b"\0", 1)  # A linker would drop an empty section, and its symbol.
        index = elf.get_section_index(section.name)
        assert index is not None
        header = elf.get_section(index).header
        header.sh_flags = SH_FLAGS.SHF_ALLOC | flags
        header.sh_offset = end + -end % PAGE_BYTES
        header.sh_size, header.sh_addralign = section.size_bytes, PAGE_BYTES
        start = elf["e_shoff"] + index * elf["e_shentsize"]
        runtime[start : start + elf["e_shentsize"]] = elf.structs.Elf_Shdr.build(header)
        end = header.sh_offset + header.sh_size
    file.write(runtime)
    for section in sections:
        file.write(bytes(-file.tell() % PAGE_BYTES))
        file.writelines(section)


def _compile_runtime(contents: Contents, prefix: str) -> bytes:
    """For the plainest CPU of the architecture, since it has to tell any other what it lacks."""
    runtime = RuntimeUnit(prefix)
    runtime.reserve_section(contents.code)
    runtime.reserve_section(contents.weights)
    layout = Layout(runtime, contents, Tables(runtime, contents))
    define_lifetime(layout)
    define_state(layout)
    define_calls(layout)
    *_, cpu = (cpu for cpu in DESCRIPTIONS.values() if cpu.architecture == contents.architecture)
    return llvm.compile_object(runtime.unit, cpu)
