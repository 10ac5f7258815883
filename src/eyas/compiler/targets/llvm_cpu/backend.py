"""The llvm-cpu back end, as hal sees it."""

import functools
import re
from collections.abc import Mapping, Sequence

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.flow.structure import elementwise_arguments, row_reductions
from eyas.compiler.graph import ops
from eyas.compiler.graph.ops.contractions import is_product
from eyas.compiler.hal.backend import DEFAULT_LINK_OPTIONS, LinkOptions, Translation
from eyas.compiler.ir import dims
from eyas.compiler.targets.kernel.builder import Unit
from eyas.compiler.targets.kernel.epilogue import epilogue_of
from eyas.compiler.targets.llvm_cpu import external, llvm, pool
from eyas.compiler.targets.llvm_cpu.attention import Attention
from eyas.compiler.targets.llvm_cpu.bands import Bands, suits_bands
from eyas.compiler.targets.llvm_cpu.chunks import anticipate, compile_objects
from eyas.compiler.targets.llvm_cpu.contraction import Contraction
from eyas.compiler.targets.llvm_cpu.decoding import decoding_stages
from eyas.compiler.targets.llvm_cpu.description import DESCRIPTIONS, CpuDescription
from eyas.compiler.targets.llvm_cpu.host import generate_host
from eyas.compiler.targets.llvm_cpu.launch import Schedule, emit_kernel
from eyas.compiler.targets.llvm_cpu.linker import Image, link
from eyas.compiler.targets.llvm_cpu.loops import Loops
from eyas.compiler.targets.llvm_cpu.plane_convolution import PlaneConvolution
from eyas.compiler.targets.llvm_cpu.planes import Planes, suits_planes
from eyas.compiler.targets.llvm_cpu.quantized import QuantizedContraction, has_quantized_weights
from eyas.compiler.targets.llvm_cpu.rows import Rows
from eyas.compiler.targets.llvm_cpu.scan import Scan
from eyas.compiler.targets.llvm_cpu.scatter import ApplyUpdates, CopyTarget
from eyas.compiler.targets.llvm_cpu.sort import Sort
from eyas.compiler.targets.llvm_cpu.spelling import parse_target, spell_target
from eyas.compiler.targets.llvm_cpu.windows import Windows, suits_windows
from eyas.compiler.targets.llvm_cpu.winograd import Winograd
from eyas.compiler.targets.llvm_cpu.winograd_plans import choose_plan
from eyas.format.bytecode import Instruction
from eyas.format.module import Variant


def choose_schedules(kernel: KernelFunction, cpu: CpuDescription) -> list[Schedule]:
    root = kernel.returned[0].producer
    if isinstance(root, ops.Scatter):
        return [CopyTarget(kernel, cpu, root.target), ApplyUpdates(kernel, cpu, root)]
    if isinstance(root, ops.Scan):
        return [Scan(kernel, cpu, root)]
    if isinstance(root, ops.Sort):
        return [Sort(kernel, cpu, root)]
    products = [op for op in kernel.body if is_product(op)]
    if len(products) == 2:
        return decoding_stages(kernel, cpu, *products) or [Attention(kernel, cpu, *products)]
    windows = [op for op in kernel.body.ops(ops.WindowOp) if op not in products]
    if products and windows and windows[0].source is epilogue_of(kernel, products[0])[-1].result:
        return [Bands(kernel, cpu, products[0], windows[0])]
    if products and (plan := choose_plan(kernel, products[0])):
        return [Winograd(kernel, cpu, plan)]
    if products:
        is_quantized = has_quantized_weights(kernel, products[0])
        return [(QuantizedContraction if is_quantized else Contraction)(kernel, cpu, products[0])]
    if row_reductions(kernel):
        return [Rows(kernel, cpu)]
    for op in kernel.body:
        if isinstance(op, ops.ConvolvePlanes):
            return [PlaneConvolution(kernel, cpu, op)]
        if suits_planes(op):
            return [Planes(kernel, cpu, op)]
        if suits_windows(op, cpu):
            return [Windows(kernel, cpu, op)]
    return [Loops(kernel, cpu)]


def _symbol(kernel_name: str) -> str:
    """A name that is safe in LLVM's text and is none of ours, whatever IR text called it."""
    return "kernel." + re.sub(r"\W", lambda c: f".{ord(c[0]):x}.", kernel_name, flags=re.ASCII)


class CpuBackend:
    half_products = ()
    wants_wide_products = False

    def __init__(self, cpu: CpuDescription) -> None:
        self.cpu = cpu
        self.target = spell_target(cpu)
        self.byte_dot_lhs = cpu.byte_dot.lhs if cpu.byte_dot else None

    @staticmethod
    @functools.cache
    def parse(detail: str) -> CpuBackend:
        return CpuBackend(parse_target(detail))

    def fuses_window(self, producer: KernelFunction, consumer: KernelFunction) -> bool:
        return suits_bands(producer, consumer, self.cpu)

    def translate(self, kernel: KernelFunction) -> Translation:
        unit, schedules = Unit(), choose_schedules(kernel, self.cpu)
        emit_kernel(unit, _symbol(kernel.sym_name), schedules)
        anticipate(unit.entries, self.cpu)
        return Translation(
            code=unit.entries,
            scratch_bytes=dims.maximum(*(schedule.scratch.size_bytes for schedule in schedules)),
            reusable=tuple(elementwise_arguments(kernel)) * all(s.writes_once for s in schedules),
            layouts={
                kernel.arguments.index(value): layout
                for schedule in schedules
                for value, layout in schedule.layouts.items()
            },
        )

    def translate_call(self, kernel: KernelFunction, callee: str) -> Translation:
        unit = Unit()
        external.emit_call(unit, _symbol(kernel.sym_name), kernel, callee)
        anticipate(unit.entries, self.cpu)
        return Translation(unit.entries)

    def listings(self, code: Mapping[str, str], options: LinkOptions) -> dict[str, str]:
        unit = Unit(dict(code))
        assembly = llvm.compile_assembly(unit, self.cpu, options)
        return {".ll": llvm.module_text(unit, self.cpu), ".s": assembly}

    def link(
        self,
        code: Mapping[str, str],
        kernels: Sequence[str],
        functions: Sequence[list[Instruction]],
        objects: Sequence[bytes] = (),
        options: LinkOptions = DEFAULT_LINK_OPTIONS,
    ) -> Variant:
        for data in objects:
            external.check_object(data, self.cpu.architecture)
        symbols = [*map(_symbol, kernels)]
        entries, host = [f"entry.{i}" for i in range(len(functions))], Unit()
        for entry, program in zip(entries, functions, strict=True):
            generate_host(host, entry, program, symbols)
        pool_image = _pool_image(self.cpu.architecture)
        image = link([*compile_objects(code, host.entries, self.cpu, options), *objects])
        return Variant(
            target=self.target,
            device="cpu",
            architecture=self.cpu.architecture,
            features=self.cpu.features,
            image=image.code,
            kernel_offsets=tuple(image.symbols[symbol] for symbol in symbols),
            function_offsets=tuple(image.symbols[entry] for entry in entries),
            pool_image=pool_image.code,
            pool_offsets=tuple(pool_image.symbols[entry] for entry in pool.ENTRY_POINTS),
        )


@functools.cache
def _pool_image(architecture: str) -> Image:
    """For the plainest CPU of the architecture, since any other module may come to share it."""
    *_, cpu = (cpu for cpu in DESCRIPTIONS.values() if cpu.architecture == architecture)
    return link([llvm.compile_object(pool.generate_pool(cpu), cpu)])
