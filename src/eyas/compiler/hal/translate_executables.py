"""Generates the code of every kernel."""

from eyas.compiler.hal import ops as hal
from eyas.compiler.hal.assign_executable_workload_attrs import specialized_kernel
from eyas.compiler.hal.backend import backend_for
from eyas.compiler.ir.builtin import Module


def translate_executables(module: Module) -> None:
    """Record on each export its code, its scratch memory and the layouts of its weights."""
    for executable in module.body.ops(hal.Executable):
        for variant in executable.variants:
            export = variant.export
            if export.code:
                continue
            backend, kernel = backend_for(variant.target), specialized_kernel(variant)
            if variant.is_external:
                translation = backend.translate_call(kernel, kernel.symbol)
            else:
                translation = backend.translate(kernel)
            export.code = dict(translation.code)
            export.scratch_bytes = translation.scratch_bytes
            export.reusable = translation.reusable
            export.layouts = {
                str(argument): layout.as_attribute()
                for argument, layout in translation.layouts.items()
            }
