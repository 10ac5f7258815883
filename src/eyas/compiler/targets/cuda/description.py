"""The GPUs that can be compiled for. Schedules ask for these properties, never for a name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final

from eyas.compiler.targets.kernel.machine import Machine

WARP: Final = 32
# Four 32-bit elements are the widest load.
LANES: Final = 4
MACHINE: Final = Machine(vector_bits=128, has_fma=True, has_rounding=True, has_half_conversion=True)


@dataclass(frozen=True)
class GpuDescription:
    capability: int
    # Of the usual data-centre card. Another count changes how well a grid fits, not its results.
    multiprocessors: int
    # What one block may have, on this GPU and on all later ones.
    shared_bytes: int = 96 << 10
    # 8.1 is the first that allows more than 4 KiB of parameters.
    ptx_version: int = 81

    @property
    def name(self) -> str:
        return f"sm_{self.capability}"


DESCRIPTIONS: Final = {
    gpu.name: gpu
    for gpu in (
        GpuDescription(75, 40, shared_bytes=64 << 10),
        GpuDescription(80, 108),
        GpuDescription(86, 72),
        GpuDescription(89, 142),
        GpuDescription(90, 132),
        GpuDescription(100, 148, ptx_version=86),
        GpuDescription(120, 188, ptx_version=87),
    )
}
DEFAULT: Final = "sm_90"
