"""Takes the names off executables."""

from eyas.compiler.hal import ops as hal
from eyas.compiler.hal.translate_executables import translate_executables
from eyas.compiler.ir.attributes import SymbolRef, map_instances
from eyas.compiler.ir.builtin import Module


def strip_symbols(module: Module) -> None:
    """Number the executables and their kernels. Code that had the old names is generated again."""
    renamed, was_translated = {}, False
    for number, executable in enumerate(module.body.ops(hal.Executable)):
        renamed[SymbolRef(executable.sym_name)] = SymbolRef(name := f"_{number}")
        executable.sym_name = name
        for variant in executable.variants:
            variant.export.sym_name = variant.function.sym_name = name
            was_translated |= bool(variant.export.code)
            variant.export.code = {}
    for op in module.walk():
        op.attributes = map_instances(op.attributes, SymbolRef, lambda old: renamed.get(old, old))
    if was_translated:
        translate_executables(module)
