"""Keeps the text of each variant as it is at one point of the pipeline."""

import re

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.hal import ops as hal
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.core import Block
from eyas.compiler.ir.location import FileLocation
from eyas.compiler.ir.text import print_op

_KERNEL_LINE = re.compile(rf"^ *(?={re.escape(KernelFunction.name)} )", re.MULTILINE)


def capture_executable_sources(module: Module, *, stage: str) -> None:
    """Add a text to each variant's `sources`, and its kernel's place in it to `source_locs`.

    External variants are skipped, and so are those that have this stage already.
    """
    for executable in module.body.ops(hal.Executable):
        for variant in executable.variants:
            export = variant.export
            if variant.is_external or stage in export.source_locs:
                continue
            name = f"{file_stem(module, executable, variant)}.{stage}.mlir"
            text = standalone_text(executable, variant)
            found = _KERNEL_LINE.search(text)
            assert found is not None
            place = FileLocation(name, text.count("\n", 0, found.start()) + 1, len(found[0]) + 1)
            variant.sources = {**variant.sources, name: text}
            export.source_locs = {**export.source_locs, stage: place}


def file_stem(module: Module, executable: hal.Executable, variant: hal.Variant) -> str:
    return f"{module.sym_name}_{executable.sym_name}_{variant.sym_name}"


def standalone_text(executable: hal.Executable, variant: hal.Variant) -> str:
    """A public executable with only `variant`, less its captures and its generated code."""
    copy = variant.clone()
    copy.sources, copy.export.source_locs, copy.export.code = {}, {}, {}
    body = Block()
    body.insert(copy)
    attributes = executable.attributes | {"sym_visibility": "public"}
    return print_op(hal.Executable(attributes=attributes, regions=[body]))
