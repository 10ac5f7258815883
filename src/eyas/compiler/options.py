"""What a user may ask of a compile."""

import dataclasses
import enum
import os
from dataclasses import dataclass
from typing import Final

from eyas.errors import ArgumentError, unknown_name

PHASE_NAMES: Final = ("input", "graph", "flow", "hal", "vm")
WEIGHT_BITS: Final = {"int8": 8, "int4": 4}
COMPILE_MODES: Final = ("std", "hal-executable")


class OutputFormat(enum.Enum):
    FLATBUFFER_BINARY = "flatbuffer-binary"  # The module file.
    FLATBUFFER_TEXT = "flatbuffer-text"  # Its FlatBuffer, as JSON.
    MLIR_TEXT = "mlir-text"  # The IR.


FLATBUFFER_BINARY: Final = OutputFormat.FLATBUFFER_BINARY
FLATBUFFER_TEXT: Final = OutputFormat.FLATBUFFER_TEXT
MLIR_TEXT: Final = OutputFormat.MLIR_TEXT


@dataclass(slots=True)
class CompileOptions:
    """No option removes a check on sizes or indices."""

    output_format: OutputFormat = FLATBUFFER_BINARY
    # Without it, the optional passes and LLVM's optimisations are left out.
    optimize: bool = True
    # Removes `debug.assert` ops, and what only they need.
    strip_debug_ops: bool = False
    # Leaves out where ops came from, so errors and profiles no longer name nodes.
    strip_source_map: bool = False
    # Numbers the executables in place of their names. Functions and their parameters keep theirs.
    strip_symbols: bool = False
    # Captures each executable's source, and stores all captures in the module.
    debug_sources: bool = False
    # The phase to stop after. The output is then IR text, whatever `output_format` is.
    compile_to: str | None = None
    # "hal-executable" compiles only the executables in the IR, such as a captured source.
    compile_mode: str = "std"
    # A folder that gets each executable's IR and generated code.
    dump_executables: str | os.PathLike[str] | None = None

    @property
    def gives_ir(self) -> bool:
        return self.compile_to is not None or self.output_format is MLIR_TEXT

    def check(self) -> None:
        if not isinstance(self.output_format, OutputFormat):
            raise ArgumentError(f"output_format is an OutputFormat, not {self.output_format!r}")
        if self.compile_to not in (None, *PHASE_NAMES):
            raise ArgumentError(unknown_name("phase", self.compile_to, PHASE_NAMES))
        if self.compile_mode not in COMPILE_MODES:
            raise ArgumentError(unknown_name("compile mode", self.compile_mode, COMPILE_MODES))

    def switches(self) -> dict[str, bool]:
        """The options that are on or off, by name."""
        fields = (f.name for f in dataclasses.fields(self) if isinstance(f.default, bool))
        return {name: bool(getattr(self, name)) for name in fields}
