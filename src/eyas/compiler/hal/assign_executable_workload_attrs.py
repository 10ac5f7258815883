"""Records on each entry point what all of its dispatches have in common."""

from collections import defaultdict
from typing import Final

from eyas.compiler.flow.ops import DispatchOp, ExecutableOp, KernelFunction
from eyas.compiler.hal import ops as hal
from eyas.compiler.ir.attributes import substituted
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.dims import Dim

WORKLOAD: Final = "executable.workload"
FIXED_SIZES: Final = "executable.fixed_sizes"


def assign_executable_workload_attrs(module: Module) -> None:
    """Set `executable.workload` on each export, or on the kernel if there are no variants yet.

    It has the extents that the kernel runs over: a number where all dispatches agree, otherwise an
    expression over the kernel's size arguments. `executable.fixed_sizes` has those arguments to
    which every dispatch gives one number.
    """
    workloads: dict[str, list[tuple[Dim, ...]]] = defaultdict(list)
    for op in module.walk():
        if isinstance(op, DispatchOp):
            workloads[op.entry.name].append(op.workload)
    for executable in module.body.ops(ExecutableOp):
        if executable.sym_name not in workloads:
            continue
        kernel = executable.function
        columns = zip(*workloads[executable.sym_name], strict=True)
        fixed = {
            symbol: sizes[0]
            for symbol, sizes in zip(kernel.region_symbols(), columns, strict=False)
            if isinstance(sizes[0], int) and len(set(sizes)) == 1
        }
        exports: list[Op] = [op for op in executable.walk() if isinstance(op, hal.Export)]
        for entry_point in exports or [kernel]:
            entry_point.attributes[WORKLOAD] = substituted(kernel.returned[0].shape, fixed)
            entry_point.attributes.pop(FIXED_SIZES, None)
            if fixed:
                entry_point.attributes[FIXED_SIZES] = {s.name: size for s, size in fixed.items()}


def specialized_kernel(variant: hal.Variant) -> KernelFunction:
    """The kernel with its fixed sizes as numbers. It still takes them, and ignores them."""
    kernel, fixed = variant.function, variant.export.attributes.get(FIXED_SIZES)
    if not fixed:
        return kernel
    symbols = kernel.region_symbols()
    specialized = kernel.clone(None, {s: fixed[s.name] for s in symbols if s.name in fixed})
    specialized.workload = tuple(symbol.dim for symbol in symbols)
    return specialized
