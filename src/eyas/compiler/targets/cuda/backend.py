"""The cuda back end, as hal sees it."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.flow.structure import row_reductions
from eyas.compiler.graph import ops
from eyas.compiler.graph.ops.contractions import is_product
from eyas.compiler.hal.backend import DEFAULT_LINK_OPTIONS, LinkOptions, Translation
from eyas.compiler.hal.layouts import PanelLayout
from eyas.compiler.ir import dims
from eyas.compiler.ir.location import located
from eyas.compiler.targets.cuda.attention import attention
from eyas.compiler.targets.cuda.columns import columns, is_long_reduction
from eyas.compiler.targets.cuda.contraction import contraction
from eyas.compiler.targets.cuda.description import GpuDescription, parse_gpu
from eyas.compiler.targets.cuda.elementwise import elementwise
from eyas.compiler.targets.cuda.matrix_attention import matrix_attention, suits_matrix_attention
from eyas.compiler.targets.cuda.operands import column_layout, rhs_runs_along_depth
from eyas.compiler.targets.cuda.plans import choose_plans, takes_tensor_cores
from eyas.compiler.targets.cuda.rows import rows
from eyas.compiler.targets.cuda.scan import scan
from eyas.compiler.targets.cuda.scatter import scatter
from eyas.compiler.targets.cuda.sort import sort
from eyas.compiler.targets.cuda.stages import Stage, emit_kernel
from eyas.compiler.targets.kernel.builder import Unit
from eyas.compiler.targets.kernel.llvm import kernel_level, run_job
from eyas.compiler.targets.kernel.llvm_worker import Job
from eyas.compiler.targets.kernel.products import Product, product_of
from eyas.errors import UnsupportedModelError
from eyas.format.abi import WORD_BYTES
from eyas.format.bytecode import Instruction
from eyas.format.cuda_image import Generation, Image, Kernel, Parameter
from eyas.format.module import Variant

# Ends the name of the one piece of a kernel's code that is not LLVM's text.
_LAUNCHES: Final = ".launches"
_MOST_OPERANDS: Final = 32764 // WORD_BYTES - Parameter.OPERANDS


def _product_stages(
    kernel: KernelFunction, product: Product, gpu: GpuDescription
) -> tuple[list[Stage], dict[int, PanelLayout]]:
    layout = column_layout(kernel, product) if takes_tensor_cores(product, gpu) else None
    is_packed = layout is not None
    along_depth = rhs_runs_along_depth(product, is_packed=is_packed)
    plans = choose_plans(product, gpu, rhs_along_depth=along_depth)
    stages = [stage for plan in plans for stage in contraction(product, plan, is_packed=is_packed)]
    return stages, {} if layout is None else {kernel.arguments.index(product.rhs): layout}


def _other_stages(
    kernel: KernelFunction, products: Sequence[Product], gpu: GpuDescription
) -> list[Stage]:
    """What no schedule claims goes to the evaluator, which names any op that it cannot compute."""
    root = kernel.returned[0].producer
    if isinstance(root, ops.Scatter):
        return scatter(kernel, root)
    if isinstance(root, ops.Scan):
        return [scan(root)]
    if isinstance(root, ops.Sort):
        return sort(root)
    if products:
        first, second = products
        schedule = matrix_attention if suits_matrix_attention(first, second, gpu) else attention
        return schedule(first, second, gpu)
    if row_reductions(kernel):
        return rows(kernel)
    for op in kernel.body:
        if isinstance(op, ops.Reduce) and is_long_reduction(op):
            return [columns(op)]
    return [elementwise(kernel.returned[0])]


def _symbol(kernel_name: str) -> str:
    """A name that is safe in LLVM's text and in PTX, whatever IR text called it."""
    return "k_" + re.sub(r"\W", lambda c: f"${ord(c[0]):x}$", kernel_name, flags=re.ASCII)


def _units(code: Mapping[str, str]) -> dict[Generation, Unit]:
    """The entry points of each generation that has any, with all that they may refer to."""
    kernels = (
        Kernel.read(json.loads(text)) for name, text in code.items() if name.endswith(_LAUNCHES)
    )
    generations = {launch.entry: launch.generation for k in kernels for launch in k.launches}
    pieces = {name: text for name, text in code.items() if not name.endswith(_LAUNCHES)}
    return {
        own: Unit(
            {name: text for name, text in pieces.items() if generations.get(name, own) is own}
        )
        for own in Generation
        if own is Generation.ALL or own in generations.values()
    }


def compile_ptx(
    unit: Unit, gpu: GpuDescription, generation: Generation, options: LinkOptions
) -> str:
    job = Job(
        text=unit.text(""),
        triple="nvptx64-nvidia-cuda",
        cpu=gpu.name + "a" * (generation is Generation.OWN),
        features=f"+ptx{gpu.ptx_version}",
        level=kernel_level(options),
        assembly=True,
    )
    return run_job(job, options).decode()


class CudaBackend:
    byte_dot_lhs = None
    wants_wide_products = True

    def __init__(self, gpu: GpuDescription) -> None:
        self.gpu = gpu
        self.target = f"cuda:{gpu.spelling}"
        self.half_products = tuple(dtype for dtype in gpu.matrix_types if dtype.bits == 16)

    @staticmethod
    def parse(detail: str) -> CudaBackend:
        return CudaBackend(parse_gpu(detail))

    def fuses_window(self, producer: KernelFunction, consumer: KernelFunction) -> bool:
        return False

    def translate(self, kernel: KernelFunction) -> Translation:
        if len(kernel.arguments) + 1 + len(kernel.region_symbols()) > _MOST_OPERANDS:
            cause = f"a GPU kernel takes at most {_MOST_OPERANDS} tensors and sizes"
            raise UnsupportedModelError(located(kernel.location, cause))
        unit, name = Unit(), _symbol(kernel.sym_name)
        products = [product_of(op) for op in kernel.body if is_product(op)]
        if len(products) == 1:
            stages, layouts = _product_stages(kernel, products[0], self.gpu)
        else:
            stages, layouts = _other_stages(kernel, products, self.gpu), {}
        stages = [stage for stage in stages if stage.may_run]
        launches = emit_kernel(unit, name, kernel, stages, self.gpu)
        return Translation(
            code=unit.entries | {name + _LAUNCHES: launches.to_text()},
            scratch_bytes=dims.maximum(0, *(stage.scratch_bytes for stage in stages)),
            layouts=layouts,
        )

    def translate_call(self, kernel: KernelFunction, callee: str) -> Translation:
        raise UnsupportedModelError(
            f"the target {self.target!r} cannot call object code ({callee})"
        )

    def listings(self, code: Mapping[str, str], options: LinkOptions) -> dict[str, str]:
        listings = {}
        for generation, unit in _units(code).items():
            infix = "" if generation is Generation.ALL else f".{generation}"
            listings[f"{infix}.ll"] = unit.text("")
            listings[f"{infix}.ptx"] = compile_ptx(unit, self.gpu, generation, options)
        return listings

    def link(
        self,
        code: Mapping[str, str],
        kernels: Sequence[str],
        functions: Sequence[list[Instruction]],
        objects: Sequence[bytes] = (),
        options: LinkOptions = DEFAULT_LINK_OPTIONS,
    ) -> Variant:
        launches = [Kernel.read(json.loads(code[_symbol(name) + _LAUNCHES])) for name in kernels]
        ptx = {g: compile_ptx(unit, self.gpu, g, options) for g, unit in _units(code).items()}
        image = Image(self.gpu.capability, ptx, launches, self.gpu.overlaps_launches)
        return Variant(target=self.target, device="cuda", image=image.to_bytes())
