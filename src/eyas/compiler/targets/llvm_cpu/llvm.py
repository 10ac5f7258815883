"""Turns LLVM IR into an object file."""

from eyas.compiler.hal.backend import DEFAULT_LINK_OPTIONS, LinkOptions
from eyas.compiler.targets.kernel.builder import Unit
from eyas.compiler.targets.kernel.llvm import kernel_level, run_job
from eyas.compiler.targets.kernel.llvm_worker import Job
from eyas.compiler.targets.kernel.llvm_worker import host_cpu_name as host_cpu_name
from eyas.compiler.targets.llvm_cpu.description import CpuDescription


def module_text(unit: Unit, cpu: CpuDescription) -> str:
    widths = (f'"{key}-vector-width"="{cpu.vector_bits}"' for key in ("prefer", "min-legal"))
    return unit.text(f'"tune-cpu"="{cpu.tune}" {" ".join(widths)}')


def compile_object(
    unit: Unit, cpu: CpuDescription, options: LinkOptions = DEFAULT_LINK_OPTIONS
) -> bytes:
    return run_job(object_job(unit, cpu, kernel_level(options)), options)


def object_job(unit: Unit, cpu: CpuDescription, level: int) -> Job:
    return _job(unit, cpu, level, assembly=False)


def compile_assembly(
    unit: Unit, cpu: CpuDescription, options: LinkOptions = DEFAULT_LINK_OPTIONS
) -> str:
    return run_job(_job(unit, cpu, kernel_level(options), assembly=True), options).decode()


def _job(unit: Unit, cpu: CpuDescription, level: int, assembly: bool) -> Job:
    return Job(
        text=module_text(unit, cpu),
        triple=cpu.triple,
        cpu="x86-64" if cpu.architecture == "x86_64" else "generic",
        features=",".join(f"+{feature}" for feature in cpu.features),
        level=level,
        assembly=assembly,
    )
