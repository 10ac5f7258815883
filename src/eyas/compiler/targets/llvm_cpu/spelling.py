"""CPU targets as text: `llvm-cpu:x86-64-v3`, with tuning such as `,tune=znver3,l2=512` after it."""

import dataclasses
import re
from pathlib import Path
from typing import Final

from eyas.compiler.targets.llvm_cpu import llvm
from eyas.compiler.targets.llvm_cpu.description import DESCRIPTIONS, CpuDescription, runnable_here
from eyas.errors import ArgumentError, CompileError, unknown_name
from eyas.format.cpu_features import host_architecture

# LLVM ends the process on a CPU that it does not know, so only these are passed on to it.
_TUNINGS: Final = {
    "x86_64": "generic znver1 znver2 znver3 znver4 znver5 haswell broadwell skylake skylake-avx512 "
    "cascadelake cooperlake icelake-client icelake-server tigerlake rocketlake alderlake "
    "sapphirerapids emeraldrapids graniterapids",
    "aarch64": "generic neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 cortex-a72 cortex-a76 "
    "apple-m1 apple-m2 apple-m3 apple-m4",
}


def parse_target(detail: str) -> CpuDescription:
    """Reads what follows `llvm-cpu:`. Nothing means this machine."""
    if not detail:
        return _host()
    name, *settings = detail.split(",")
    if name not in DESCRIPTIONS:
        raise ArgumentError(unknown_name("CPU", name, list(DESCRIPTIONS)))
    cpu = DESCRIPTIONS[name]
    for setting in settings:
        key, _, value = setting.partition("=")
        if key == "tune" and value in _TUNINGS[cpu.architecture].split():
            cpu = dataclasses.replace(cpu, tune=value)
        elif key in ("l1", "l2") and re.fullmatch(r"[1-9][0-9]{0,5}", value):
            cpu = dataclasses.replace(cpu, **{f"{key}_bytes": int(value) << 10})  # type: ignore[arg-type]
        else:
            raise ArgumentError(
                f"unknown setting {setting!r} for {name}; give l1=KIB, l2=KIB, or tune= one of "
                f"{_TUNINGS[cpu.architecture]}"
            )
    return cpu


def spell_target(cpu: CpuDescription) -> str:
    plain = DESCRIPTIONS[cpu.name]
    settings = [
        f",tune={cpu.tune}" * (cpu.tune != plain.tune),
        f",l1={cpu.l1_bytes >> 10}" * (cpu.l1_bytes != plain.l1_bytes),
        f",l2={cpu.l2_bytes >> 10}" * (cpu.l2_bytes != plain.l2_bytes),
    ]
    return f"llvm-cpu:{cpu.name}{''.join(settings)}"


def _host() -> CpuDescription:
    runnable = runnable_here()
    if not runnable:
        raise CompileError(
            f"Eyas cannot generate code for this machine ({host_architecture()}); "
            f"name another target: {', '.join(f'llvm-cpu:{name}' for name in DESCRIPTIONS)}"
        )
    cpu, name = runnable[0], llvm.host_cpu_name()
    return dataclasses.replace(
        cpu,
        tune=name if name in _TUNINGS[cpu.architecture].split() else cpu.tune,
        l1_bytes=_cache_bytes(0) or cpu.l1_bytes,
        l2_bytes=_cache_bytes(2) or cpu.l2_bytes,
    )


def _cache_bytes(index: int) -> int | None:
    """Linux lists the first data cache, the first instruction cache, then the second level."""
    try:
        size = Path(f"/sys/devices/system/cpu/cpu0/cache/index{index}/size").read_text()
        return int(size.strip().removesuffix("K")) << 10
    except OSError, ValueError:
        return None
