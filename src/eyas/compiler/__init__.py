"""The staged compiler API. Names load on first use, so importing a submodule stays cheap."""

import importlib.util
from typing import TYPE_CHECKING, Any

from eyas.errors import MissingCompilerError

if _missing := [name for name in ("llvmlite", "onnx") if not importlib.util.find_spec(name)]:
    raise MissingCompilerError(
        f"compiling needs {' and '.join(_missing)}, and only the runtime is installed; "
        "run the same `pip install` of Eyas again, without `--no-deps`"
    )

if TYPE_CHECKING:
    from eyas.compiler import llvm
    from eyas.compiler.blob import OpaqueBlob
    from eyas.compiler.context import CompilerContext, CompilerModule
    from eyas.compiler.diagnostics import Diagnostic, Severity, emit_diagnostic
    from eyas.compiler.options import (
        FLATBUFFER_BINARY,
        FLATBUFFER_TEXT,
        MLIR_TEXT,
        CompileOptions,
        OutputFormat,
    )
    from eyas.compiler.passes import register_pass

_HOMES = {
    "FLATBUFFER_BINARY": "options",
    "FLATBUFFER_TEXT": "options",
    "MLIR_TEXT": "options",
    "CompileOptions": "options",
    "CompilerContext": "context",
    "CompilerModule": "context",
    "Diagnostic": "diagnostics",
    "OpaqueBlob": "blob",
    "OutputFormat": "options",
    "Severity": "diagnostics",
    "emit_diagnostic": "diagnostics",
    "register_pass": "passes",
}

__all__ = [
    "FLATBUFFER_BINARY",
    "FLATBUFFER_TEXT",
    "MLIR_TEXT",
    "CompileOptions",
    "CompilerContext",
    "CompilerModule",
    "Diagnostic",
    "OpaqueBlob",
    "OutputFormat",
    "Severity",
    "emit_diagnostic",
    "llvm",
    "register_pass",
]


def __getattr__(name: str) -> Any:
    if name == "llvm":
        return importlib.import_module("eyas.compiler.llvm")
    if name not in _HOMES:
        raise AttributeError(f"module 'eyas.compiler' has no attribute {name!r}")
    return getattr(importlib.import_module(f"eyas.compiler.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
