"""The path from imported IR to a module file."""

from typing import Final

from eyas.compiler.flow.deduplicate_executables import deduplicate_executables
from eyas.compiler.flow.form_dispatches import form_dispatches
from eyas.compiler.flow.generalize_executables import generalize_executables
from eyas.compiler.flow.outline_dispatches import outline_dispatches
from eyas.compiler.flow.place_state_updates import place_state_updates
from eyas.compiler.graph.debug import lower_debug_ops
from eyas.compiler.graph.passes.choose_layouts import choose_layouts
from eyas.compiler.graph.passes.compress_weights import compress_weights
from eyas.compiler.graph.passes.fold_constants import fold_constants
from eyas.compiler.graph.passes.insert_size_checks import insert_size_checks
from eyas.compiler.graph.passes.keep_planes import keep_planes
from eyas.compiler.graph.passes.narrow_products import narrow_products
from eyas.compiler.graph.passes.prepare_anchors import prepare_anchors
from eyas.compiler.graph.passes.simplify import simplify
from eyas.compiler.graph.passes.use_winograd import use_winograd
from eyas.compiler.hal.assign_executable_workload_attrs import assign_executable_workload_attrs
from eyas.compiler.hal.backend import BACKENDS, Backend
from eyas.compiler.hal.bufferize import bufferize
from eyas.compiler.hal.choose_products import choose_byte_products, choose_gpu_products
from eyas.compiler.hal.fuse_windows import fuse_windows
from eyas.compiler.hal.materialize_variants import materialize_variants
from eyas.compiler.hal.plan_buffers import plan_buffers
from eyas.compiler.hal.translate_executables import translate_executables
from eyas.compiler.ir.passes import Phase, on_functions, on_module
from eyas.compiler.options import PHASE_NAMES
from eyas.compiler.targets.llvm_cpu.backend import CpuBackend
from eyas.compiler.targets.reference import ReferenceBackend
from eyas.compiler.vm.lower_host_program import lower_host_program


def _cuda_backend(detail: str) -> Backend:
    """Importing it would add a twentieth to a small model's compile for the CPU."""
    from eyas.compiler.targets.cuda.backend import CudaBackend

    return CudaBackend.parse(detail)


BACKENDS.update({"llvm-cpu": CpuBackend.parse, "reference": ReferenceBackend.parse})
BACKENDS["cuda"] = _cuda_backend

_HOST: Final = frozenset({"func", "size", "control", "state"})
# A user's own kernels are in this form from the start.
_KERNELS: Final = frozenset({"flow.executable", "flow.dispatch"})

PIPELINE: Final[tuple[Phase, ...]] = (
    Phase(
        "input",
        legal_after=_HOST | _KERNELS | {"graph"},
        passes=(
            on_functions(lower_debug_ops),
            on_functions(insert_size_checks),  # Before any op can be dropped.
        ),
    ),
    Phase(
        "graph",
        legal_after=_HOST | _KERNELS | {"graph"},
        passes=(
            on_functions(simplify),  # Before folding, so that broadcasts are not expanded.
            on_functions(narrow_products),
            on_module(choose_byte_products),
            on_functions(fold_constants, optional=True),
            on_functions(keep_planes, optional=True),
            on_functions(choose_layouts, optional=True),
            on_functions(simplify),
            on_module(compress_weights),
            on_module(choose_gpu_products, optional=True),
            on_functions(prepare_anchors),
            on_functions(fold_constants, optional=True),  # That one puts views on constants.
            on_functions(use_winograd, optional=True),
        ),
    ),
    Phase(
        "flow",
        legal_after=_HOST | _KERNELS | {"graph.constant"},
        passes=(
            on_functions(form_dispatches, leaves=("flow.region",)),
            on_functions(place_state_updates),
            on_module(outline_dispatches),
            on_module(deduplicate_executables),  # Before code generation: each kernel once.
            on_module(generalize_executables, optional=True),
            on_module(deduplicate_executables),
        ),
    ),
    Phase(
        "hal",
        legal_after=_HOST | {"hal"},
        passes=(
            on_module(fuse_windows, optional=True),
            on_module(materialize_variants, leaves=("hal.executable",)),
            on_module(assign_executable_workload_attrs, ignores_constants=True),
            on_module(translate_executables),  # It decides layouts and scratch memory.
            on_module(bufferize, leaves=("hal.dispatch", "hal.tensor.export")),
            on_functions(plan_buffers, leaves=("hal.buffer.subspan",)),
        ),
    ),
    Phase(
        "vm",
        legal_after=frozenset({"vm", "hal.executable", "hal.weight", "state.declare"}),
        passes=(on_module(lower_host_program, leaves=("vm.func",)),),
    ),
)
assert tuple(phase.name for phase in PIPELINE) == PHASE_NAMES
