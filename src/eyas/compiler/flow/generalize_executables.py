"""Lets kernels that differ only in one size share their code."""

from collections import defaultdict
from typing import Any, Final

from eyas.compiler.flow.deduplicate_executables import kernel_key
from eyas.compiler.flow.ops import Dispatch, Executable, KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.builtin import Module, Return
from eyas.compiler.ir.types import TensorType
from eyas.compiler.ir.verifier import verify
from eyas.errors import InvalidModelError

# A size that is not known costs a few divisions in each call, and a loop over the remainder.
_MIN_ELEMENTS: Final = 1 << 12
_MIN_EXTENT: Final = 16
_SIZE: Final = dims.symbol("s0")


def generalize_executables(module: Module) -> None:
    """Make the outermost size of an elementwise kernel an argument, if another then equals it.

    Only the trip count of the outer loop changes, so strides and vectors stay as they were.
    Expects deduplicated executables, and leaves equal ones for the next deduplication.
    """
    groups: dict[Any, list[tuple[Executable, KernelFunction, int]]] = defaultdict(list)
    for executable in module.body.ops(Executable):
        size = _outer_size(executable.function)
        if size and (general := _with_symbol_for(size, executable.function)):
            groups[kernel_key(general)].append((executable, general, size))
    sizes = {}
    for group in groups.values():
        for executable, general, size in group if len(group) > 1 else ():
            executable.function.erase()
            executable.body.insert(general)
            sizes[executable.sym_name] = size
    for op in module.walk() if sizes else ():
        if isinstance(op, Dispatch) and op.entry.name in sizes:
            op.workload = (sizes[op.entry.name],)


def _outer_size(kernel: KernelFunction) -> int | None:
    kinds = ops.Pointwise | ops.Broadcast | ops.Constant | Return
    if kernel.region_symbols() or kernel.objects:
        return None
    if not all(isinstance(op, kinds) for op in kernel.body):
        return None
    result = kernel.returned[0].tensor
    size = next((size for size in result.static_shape if size != 1), 1)
    return size if size >= _MIN_EXTENT and dims.estimate(result.count) >= _MIN_ELEMENTS else None


def _with_symbol_for(size: int, kernel: KernelFunction) -> KernelFunction | None:
    """A copy that is `kernel` again once the symbol has the value `size`."""
    general = kernel.clone()
    general.workload = (_SIZE,)
    for value in (*general.arguments, *(value for op in general.body for value in op.results)):
        shape = list(value.shape)
        outermost = next((axis for axis, extent in enumerate(shape) if extent != 1), None)
        if outermost is not None and shape[outermost] == size:
            shape[outermost] = _SIZE
            value.type = TensorType(tuple(shape), value.dtype)
    try:
        verify(general)
    except InvalidModelError:  # The size also stands for another axis.
        return None
    return general
