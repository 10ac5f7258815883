"""The one choice in the graph phase that depends on the targets."""

from __future__ import annotations

from eyas.compiler.graph.passes.multiply_bytes import multiply_bytes
from eyas.compiler.hal.backend import compiling_backends
from eyas.compiler.ir.builtin import Module


def choose_byte_products(module: Module) -> None:
    """Variants share their dispatches, so an instruction counts only if all of them have it.

    The products are exact either way.
    """
    dots = {backend.byte_dot_lhs for backend in compiling_backends(module.targets)}
    for function in module.functions:
        multiply_bytes(function, next(iter(dots)) if len(dots) == 1 else None)
