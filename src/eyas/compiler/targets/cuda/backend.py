"""The cuda back end, as hal sees it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.flow.structure import row_reductions
from eyas.compiler.graph import ops
from eyas.compiler.graph.ops.contractions import is_product
from eyas.compiler.hal.backend import DEFAULT_LINK_OPTIONS, LinkOptions, Translation
from eyas.compiler.ir import dims
from eyas.compiler.ir.location import located
from eyas.compiler.targets.cuda.attention import attention
from eyas.compiler.targets.cuda.columns import columns, is_long_reduction
from eyas.compiler.targets.cuda.contraction import contraction
from eyas.compiler.targets.cuda.description import DEFAULT, DESCRIPTIONS, GpuDescription
from eyas.compiler.targets.cuda.elementwise import elementwise
from eyas.compiler.targets.cuda.rows import rows
from eyas.compiler.targets.cuda.scan import scan
from eyas.compiler.targets.cuda.scatter import scatter
from eyas.compiler.targets.cuda.sort import sort
from eyas.compiler.targets.cuda.stages import Stage, emit_kernel
from eyas.compiler.targets.kernel.builder import Unit
from eyas.compiler.targets.kernel.llvm import kernel_level, run_job
from eyas.compiler.targets.kernel.llvm_worker import Job
from eyas.compiler.targets.kernel.products import product_of
from eyas.errors import ArgumentError, UnsupportedModelError, unknown_name
from eyas.format.abi import WORD_BYTES
from eyas.format.bytecode import Instruction
from eyas.format.cuda_image import Image, Kernel, Parameter
from eyas.format.module import Variant

# Ends the name of the one piece of a kernel's code that is not LLVM's text.
_LAUNCHES: Final = ".launches"
_MOST_OPERANDS: Final = 32764 // WORD_BYTES - Parameter.OPERANDS


def choose_stages(kernel: KernelFunction, gpu: GpuDescription) -> list[Stage]:
    """What no schedule claims goes to the evaluator, which names any op that it cannot compute."""
    root = kernel.returned[0].producer
    if isinstance(root, ops.Scatter):
        return scatter(kernel, root)
    if isinstance(root, ops.Scan):
        return [scan(root)]
    if isinstance(root, ops.Sort):
        return sort(root)
    products = [product_of(op) for op in kernel.body if is_product(op)]
    if len(products) == 2:
        return attention(products[0], products[1], gpu)
    if products:
        return contraction(products[0], gpu)
    if row_reductions(kernel):
        return rows(kernel)
    for op in kernel.body:
        if isinstance(op, ops.Reduce) and is_long_reduction(op):
            return [columns(op)]
    return [elementwise(kernel.returned[0])]


def _symbol(kernel_name: str) -> str:
    """A name that is safe in LLVM's text and in PTX, whatever IR text called it."""
    return "k_" + re.sub(r"\W", lambda c: f"${ord(c[0]):x}$", kernel_name, flags=re.ASCII)


def _unit(code: Mapping[str, str]) -> Unit:
    return Unit({name: text for name, text in code.items() if not name.endswith(_LAUNCHES)})


def compile_ptx(unit: Unit, gpu: GpuDescription, options: LinkOptions) -> str:
    job = Job(
        text=unit.text(""),
        triple="nvptx64-nvidia-cuda",
        cpu=gpu.name,
        features=f"+ptx{gpu.ptx_version}",
        level=kernel_level(options),
        assembly=True,
    )
    return run_job(job, options).decode()


class CudaBackend:
    byte_dot_lhs = None

    def __init__(self, gpu: GpuDescription) -> None:
        self.gpu = gpu
        self.target = f"cuda:{gpu.name}"

    @staticmethod
    def parse(detail: str) -> CudaBackend:
        if detail and detail not in DESCRIPTIONS:
            raise ArgumentError(unknown_name("GPU", detail, list(DESCRIPTIONS)))
        return CudaBackend(DESCRIPTIONS[detail or DEFAULT])

    def fuses_window(self, producer: KernelFunction, consumer: KernelFunction) -> bool:
        return False

    def translate(self, kernel: KernelFunction) -> Translation:
        if len(kernel.arguments) + 1 + len(kernel.region_symbols()) > _MOST_OPERANDS:
            cause = f"a GPU kernel takes at most {_MOST_OPERANDS} tensors and sizes"
            raise UnsupportedModelError(located(kernel.location, cause))
        unit, name = Unit(), _symbol(kernel.sym_name)
        stages = [stage for stage in choose_stages(kernel, self.gpu) if stage.may_run]
        launches = emit_kernel(unit, name, kernel, stages)
        return Translation(
            code=unit.entries | {name + _LAUNCHES: launches.to_text()},
            scratch_bytes=dims.maximum(0, *(stage.scratch_bytes for stage in stages)),
        )

    def translate_call(self, kernel: KernelFunction, callee: str) -> Translation:
        raise UnsupportedModelError(
            f"the target {self.target!r} cannot call object code ({callee})"
        )

    def listings(self, code: Mapping[str, str], options: LinkOptions) -> dict[str, str]:
        unit = _unit(code)
        return {".ll": unit.text(""), ".ptx": compile_ptx(unit, self.gpu, options)}

    def link(
        self,
        code: Mapping[str, str],
        kernels: Sequence[str],
        functions: Sequence[list[Instruction]],
        objects: Sequence[bytes] = (),
        options: LinkOptions = DEFAULT_LINK_OPTIONS,
    ) -> Variant:
        launches = [Kernel.read(json.loads(code[_symbol(name) + _LAUNCHES])) for name in kernels]
        ptx = compile_ptx(_unit(code), self.gpu, options)
        image = Image(self.gpu.capability, self.gpu.shared_bytes, ptx, launches)
        return Variant(target=self.target, device="cuda", image=image.to_bytes())
