"""Links ELF objects into one position-independent image: code and constants, nothing to resolve."""

import io
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_RELOC_TYPE_AARCH64, ENUM_RELOC_TYPE_x64

from eyas.errors import CompileError


@dataclass(frozen=True)
class Image:
    """Runs at any page-aligned address. `symbols` gives the offset of each global function."""

    code: bytes
    symbols: dict[str, int]


# Each takes the instruction word, its own offset and the target's, and gives the new word.
type Patch = Callable[[int, int, int], int]


def _field(value: Callable[[int, int], int], shift: int, bits: int) -> Patch:
    mask = ((1 << bits) - 1) << shift
    return lambda word, place, target: word & ~mask | (value(place, target) << shift) & mask


def _page_offset(scale: int) -> Patch:
    return _field(lambda place, target: (target & 0xFFF) >> scale, 10, 12)


def _page_distance(word: int, place: int, target: int) -> int:
    pages = (target >> 12) - (place >> 12)
    return word & 0x9F00001F | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5


_RELATIVE: Final = _field(lambda place, target: target - place, 0, 32)
_BRANCH: Final = _field(lambda place, target: (target - place) >> 2, 0, 26)
_PATCHES: Final[dict[int, Patch]] = {
    {**ENUM_RELOC_TYPE_x64, **ENUM_RELOC_TYPE_AARCH64}[name]: patch
    for name, patch in {
        "R_X86_64_PC32": _RELATIVE,
        "R_X86_64_PLT32": _RELATIVE,
        "R_AARCH64_PREL32": _RELATIVE,
        "R_AARCH64_CALL26": _BRANCH,
        "R_AARCH64_JUMP26": _BRANCH,
        "R_AARCH64_ADR_PREL_PG_HI21": _page_distance,
        "R_AARCH64_ADD_ABS_LO12_NC": _page_offset(0),
        "R_AARCH64_LDST8_ABS_LO12_NC": _page_offset(0),
        "R_AARCH64_LDST16_ABS_LO12_NC": _page_offset(1),
        "R_AARCH64_LDST32_ABS_LO12_NC": _page_offset(2),
        "R_AARCH64_LDST64_ABS_LO12_NC": _page_offset(3),
    }.items()
} | {299: _page_offset(4)}  # R_AARCH64_LDST128_ABS_LO12_NC, which pyelftools does not name.


def link(objects: Sequence[bytes]) -> Image:
    code = bytearray()
    symbols: dict[str, int] = {}
    # Each is a place, a kind, a target (an offset, or a name in another object) and an addend.
    relocations: list[tuple[int, int, int | str, int]] = []
    for data in objects:
        elf = ELFFile(io.BytesIO(data))
        sections = list(elf.iter_sections())
        starts: dict[int, int] = {}
        for index, section in enumerate(sections):
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section.name != ".eh_frame":
                if section["sh_flags"] & SH_FLAGS.SHF_WRITE and section["sh_size"]:
                    raise CompileError(f"an image cannot hold the writable section {section.name}")
                code += bytes(-len(code) % max(section["sh_addralign"], 1))
                starts[index] = len(code)
                code += section.data()
        targets: list[int | str] = []
        for symbol in elf.get_section_by_name(".symtab").iter_symbols():  # type: ignore[union-attr]
            start = starts.get(symbol["st_shndx"])
            targets.append(symbol.name if start is None else start + symbol["st_value"])
            if start is not None and symbol["st_info"]["bind"] != "STB_LOCAL":
                if symbol.name in symbols and symbol["st_info"]["bind"] == "STB_GLOBAL":
                    raise CompileError(f"two objects define the symbol {symbol.name}")
                symbols[symbol.name] = start + symbol["st_value"]
        for section in sections:
            if section["sh_type"] == "SHT_RELA" and section["sh_info"] in starts:
                relocations += (
                    (starts[section["sh_info"]] + offset, kind, targets[symbol], addend)
                    for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", section.data())
                )
    undefined = {target for _, _, target, _ in relocations if isinstance(target, str)} - {*symbols}
    if undefined:
        raise CompileError(
            f"generated code needs undefined symbols: {', '.join(sorted(undefined))}"
        )
    for place, kind, target, addend in relocations:
        if kind not in _PATCHES:
            raise CompileError(f"relocation type {kind} is not position-independent")
        address = (symbols[target] if isinstance(target, str) else target) + addend
        (word,) = struct.unpack_from("<I", code, place)
        struct.pack_into("<I", code, place, _PATCHES[kind](word, place, address))
    return Image(bytes(code), symbols)
