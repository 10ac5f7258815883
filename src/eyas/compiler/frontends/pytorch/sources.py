"""Imports an `ExportedProgram`, or a .pt2 file that holds one."""

import importlib.util
import os
from typing import Any

from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.ir.builtin import Module
from eyas.errors import UnsupportedModelError


def import_pytorch(source: Any, options: ImportOptions | None = None) -> Module:
    """A module with one function, `main`."""
    if importlib.util.find_spec("torch") is None:
        cause = f"reading {source} needs PyTorch; install Eyas with its `torch` extra"
        raise UnsupportedModelError(cause)
    from eyas.compiler.frontends.pytorch import exported
    from eyas.compiler.frontends.pytorch.importer import import_program
    from eyas.compiler.frontends.pytorch.program import AtenProgram

    if isinstance(source, str | os.PathLike):
        source = exported.program_of(exported.load(source), os.fspath(source))
    elif not isinstance(source, AtenProgram):
        source = exported.program_of(source)
    return import_program(source, options or ImportOptions())


def source_digest(source: Any) -> str:
    """Of all in an `ExportedProgram` or a `AtenProgram` that can reach the compiled module."""
    from eyas.compiler.frontends.pytorch import exported
    from eyas.compiler.frontends.pytorch.program import AtenProgram

    return (source if isinstance(source, AtenProgram) else exported.as_it_is(source)).digest()
