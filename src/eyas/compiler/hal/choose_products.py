"""The choices in the graph phase that depend on the targets, whose variants share dispatches."""

from eyas.compiler.graph.passes.merge_products import merge_products
from eyas.compiler.graph.passes.multiply_bytes import multiply_bytes
from eyas.compiler.graph.passes.multiply_halves import multiply_halves
from eyas.compiler.graph.passes.pad_channels import pad_channels
from eyas.compiler.graph.passes.simplify import simplify
from eyas.compiler.hal.backend import compiling_backends
from eyas.compiler.ir.builtin import Module


def choose_byte_products(module: Module) -> None:
    """An instruction counts only if all variants have it. The products are exact either way."""
    dots = {backend.byte_dot_lhs for backend in compiling_backends(module.targets)}
    for function in module.functions:
        multiply_bytes(function, next(iter(dots)) if len(dots) == 1 else None)


def choose_gpu_products(module: Module) -> None:
    """One variant that wants these forms decides, since it gains far more than the others lose."""
    backends = compiling_backends(module.targets)
    halves = dict.fromkeys(dtype for backend in backends for dtype in backend.half_products)
    for function in module.functions:
        if halves:
            multiply_halves(function, halves)
            simplify(function)
        if any(backend.wants_wide_products for backend in backends):
            merge_products(function)
            pad_channels(function)
