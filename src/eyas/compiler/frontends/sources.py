"""Chooses the front end for a source. Each is imported only when it is needed."""

import os
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.frontends.several import import_several
from eyas.compiler.ir.builtin import Module
from eyas.errors import ArgumentError, InvalidModelError, UnsupportedModelError, file_error
from eyas.format.file import MAGIC


@dataclass(frozen=True)
class SourceKind:
    # As `module:function`. It takes the source and the `ImportOptions`, and gives a `Module`.
    importer: str
    suffixes: tuple[str, ...] = ()
    # As `package.Class`, by the top-level package, since libraries move their classes about.
    classes: tuple[str, ...] = ()


SOURCE_KINDS: Final = (
    SourceKind(
        "eyas.compiler.frontends.onnx:import_onnx", (".onnx", ".onnxtxt"), ("onnx.ModelProto",)
    ),
    SourceKind("eyas.compiler.frontends.text:import_text_file", (".mlir",)),
    SourceKind(
        "eyas.compiler.frontends.jax_sources:import_jax",
        (".mlirbc", ".jaxexport"),
        ("jax.Lowered", "jax.Exported", "builtins.bytearray"),
    ),
    SourceKind(
        "eyas.compiler.frontends.pytorch.sources:import_pytorch",
        (".pt2",),
        ("torch.ExportedProgram", "eyas.AtenProgram"),
    ),
)


def import_source(source: Any, options: ImportOptions) -> Module:
    if isinstance(source, Mapping):
        module = import_several(source, options, _import_one)
    else:
        module = _import_one(source, options)
    if described := _described(options):
        module.import_options = described
    return module


def _import_one(source: Any, options: ImportOptions) -> Module:
    is_path = isinstance(source, str | os.PathLike)
    kind = _kind_of_file(Path(source)) if is_path else _kind_of_object(source)
    module: Module = pkgutil.resolve_name(kind.importer)(source, options)
    return module


def _described(options: ImportOptions) -> dict[str, str]:
    shapes = (f"{name}={'x'.join(map(str, sizes))}" for name, sizes in options.shapes.items())
    lists = {
        "shapes": sorted(shapes),
        "constants": sorted(options.constants),
        "outputs": options.outputs,
    }
    return {key: " ".join(items) for key, items in lists.items() if items}


def _kind_of_file(path: Path) -> SourceKind:
    if "\n" in str(path) or "\0" in str(path):
        raise ArgumentError("a source that is text must be a path; parse_asm takes IR as text")
    for kind in SOURCE_KINDS:
        if path.suffix.lower() in kind.suffixes:
            return kind
    try:
        with path.open("rb") as file:
            start = file.read(len(MAGIC))
    except OSError as error:
        raise file_error("read", path, error) from None
    if start == MAGIC:
        raise InvalidModelError(f"{path} is compiled already; use `eyas run` or `eyas.load`")
    suffixes = ", ".join(suffix for kind in SOURCE_KINDS for suffix in kind.suffixes)
    raise UnsupportedModelError(
        f"cannot import {path}: a model's name must end in one of {suffixes}"
    )


def _kind_of_object(source: object) -> SourceKind:
    names = {f"{cls.__module__.partition('.')[0]}.{cls.__name__}" for cls in type(source).__mro__}
    for kind in SOURCE_KINDS:
        if not names.isdisjoint(kind.classes):
            return kind
    classes = ", ".join(name for kind in SOURCE_KINDS for name in kind.classes)
    raise ArgumentError(f"a source is a path or one of {classes}, not {type(source).__name__}")
