"""Writes out each variant, and what its back end made of it."""

import os

from eyas.compiler.hal import ops as hal
from eyas.compiler.hal.backend import LinkOptions, backend_for
from eyas.compiler.hal.capture_executable_sources import file_stem, standalone_text
from eyas.compiler.ir.builtin import Module
from eyas.format.atomic_file import write_files


def dump_executables(module: Module, folder: str | os.PathLike[str], options: LinkOptions) -> None:
    """Each gets `<module>_<executable>_<variant>.mlir`, and for a CPU `.ll` and `.s` as well."""
    texts = {}
    for executable in module.body.ops(hal.Executable):
        for variant in executable.variants:
            stem = file_stem(module, executable, variant)
            texts[f"{stem}.mlir"] = standalone_text(executable, variant)
            listings = backend_for(variant.target).listings(variant.export.code, options)
            texts |= {stem + suffix: text for suffix, text in listings.items()}
    write_files(folder, texts)
