"""The LLVM module of a library's runtime: its exports, its data and its calls to libc."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Final

from eyas.compiler.library.contents import Section
from eyas.compiler.library.interface import EXPORTS, machine_type
from eyas.compiler.library.records import Record, Struct
from eyas.compiler.targets.kernel.builder import KernelBuilder, Unit
from eyas.compiler.targets.kernel.values import I32, I64, PTR, Ty, Val

# All that a library needs of the system: the result of each, then its parameters.
_LIBC: Final = {
    "_longjmp": "v pi",
    "_setjmp": "i p",
    "calloc": "p ll",
    "fclose": "i p",
    "fopen": "p pp",
    "free": "v p",
    "fscanf": "i pp.",
    "getauxval": "l l",
    "madvise": "i pli",
    "memcpy": "p ppl",
    "memset": "p pil",
    "mmap": "p pliiil",
    "munmap": "i pl",
    "posix_memalign": "i pll",
    "pthread_atfork": "i ppp",
    "pthread_cond_broadcast": "i p",
    "pthread_cond_init": "i pp",
    "pthread_cond_wait": "i pp",
    "pthread_create": "i pppp",
    "pthread_join": "i pp",
    "pthread_mutex_init": "i pp",
    "pthread_mutex_lock": "i p",
    "pthread_mutex_unlock": "i p",
    "pthread_once": "i pp",
    "pthread_self": "p ",
    "sched_getaffinity": "i ilp",
    "sched_yield": "i ",
    "snprintf": "i plp.",
    "strcmp": "i pp",
    "strlen": "l p",
    "sysconf": "l i",
}
_TYPES: Final = {"i": I32, "l": I64, "p": PTR}
_SPELLINGS: Final = {"v": "void", ".": "...", **{key: ty.text for key, ty in _TYPES.items()}}

# A number takes the type of its parameter, and text becomes a C string.
Argument = Val | int | str


class RuntimeUnit:
    """Only the exports are visible to a linker, so any number of libraries fit in one program."""

    def __init__(self, prefix: str) -> None:
        self.unit = Unit()
        self._prefix = prefix
        self._constants: dict[str, str] = {}

    # Functions

    @contextmanager
    def function(
        self, name: str, parameters: Sequence[Ty], result: Ty | None = None
    ) -> Iterator[KernelBuilder]:
        """A local function. Its name has a dot, so it is neither an export's nor one of libc's."""
        assert "." in name
        with self.unit.function(name, parameters, result) as b:
            yield b
        self._set_linkage(name, "internal")

    @contextmanager
    def export(self, name: str) -> Iterator[KernelBuilder]:
        export, symbol = EXPORTS[name], f"{self._prefix}_{name}"
        parameters = [machine_type(c_type) for c_type, _ in export.parameters]
        result = None if export.result == "void" else machine_type(export.result)
        with self.unit.function(symbol, parameters, result) as b:
            yield b
        self._set_linkage(symbol, "default")

    def _set_linkage(self, name: str, linkage: str) -> None:
        self.unit.entries[name] = self.unit.entries[name].replace("hidden", linkage, 1)

    def run_at_unload(self, function: str) -> None:
        """At `dlclose`, or else at exit."""
        self.unit.entries["llvm.global_dtors"] = (
            "@llvm.global_dtors = appending global [1 x {i32, ptr, ptr}] "
            f"[{{i32, ptr, ptr}} {{i32 65535, ptr @{function}, ptr null}}]"
        )

    # libc

    def declare(self, name: str) -> str:
        """Gives the address of a function of libc."""
        result, parameters = _signature(name)
        attributes = " returns_twice" * (name == "_setjmp")
        self.unit.entries[name] = f"declare {result} @{name}({parameters}){attributes}"
        return f"@{name}"

    def libc(self, b: KernelBuilder, name: str, *arguments: Argument) -> Val:
        """Call a function of libc. One without a result gives 0."""
        result, _, kinds = _LIBC[name].partition(" ")
        values = []
        for position, argument in enumerate(arguments):
            ty = _TYPES.get(kinds[position : position + 1], I64)
            if isinstance(argument, str):
                argument = self.text(b, argument)
            values.append(argument if isinstance(argument, Val) else b.const(ty, argument))
        returns, parameters = _signature(name)
        call = f"call {returns} ({parameters}) {self.declare(name)}({', '.join(map(str, values))})"
        if result in _TYPES:
            return b.effect(_TYPES[result], call)
        b.scopes.append(call)
        return b.const(I32, 0)

    # Data. An address is the text of an LLVM constant, until `pointer` makes a value of it.

    def constant(self, type_text: str, initializer: str) -> str:
        definition = f"private constant {type_text} {initializer}"
        name = self._constants.setdefault(definition, f"eyas.data.{len(self._constants)}")
        self.unit.entries[name] = f"@{name} = {definition}"
        return f"@{name}"

    def array(self, element: Ty | Struct, items: Sequence[str | int]) -> str:
        if not items:
            return "null"
        listed = ", ".join(f"{element.text} {item}" for item in items)
        return self.constant(f"[{len(items)} x {element.text}]", f"[{listed}]")

    def string(self, text: str) -> str:
        data = c_bytes(text) + b"\0"
        escaped = re.sub(rb"[^\w ]", lambda found: b"\\%02X" % ord(found[0]), data).decode()
        return self.constant(f"[{len(data)} x i8]", f'c"{escaped}"')

    def text(self, b: KernelBuilder, text: str) -> Val:
        return pointer(b, self.string(text))

    def variable(self, b: KernelBuilder, name: str, struct: Struct) -> Record:
        """Memory of the whole library, at first zeros."""
        zeros = f"[{struct.size_bytes} x i8] zeroinitializer"
        self.unit.entries[name] = f"@{name} = internal global {zeros}, align 64"
        return struct.at(b.symbol(name))

    def reserve_section(self, section: Section) -> None:
        """One byte holds its place in the object file."""
        self.unit.entries[section.symbol] = (
            f"@{section.symbol} = internal externally_initialized constant i8 1, "
            f'section "{section.name}"'
        )


def _signature(name: str) -> tuple[str, str]:
    result, _, kinds = _LIBC[name].partition(" ")
    return _SPELLINGS[result], ", ".join(_SPELLINGS[kind] for kind in kinds)


def c_bytes(text: str) -> bytes:
    """A NUL would end the string early, so it is spelled out."""
    return text.replace("\0", "\\0").encode(errors="backslashreplace")


def pointer(b: KernelBuilder, address: str) -> Val:
    return Val(b, PTR, address, 0)


def load_atomic(address: Val) -> Val:
    return address.builder.effect(I64, f"load atomic i64, {address} seq_cst, align 8")


def exchange(address: Val, value: int) -> Val:
    """Atomically. Gives what was there."""
    return address.builder.effect(I64, f"atomicrmw xchg {address}, i64 {value} seq_cst")
