"""The GPUs that can be compiled for. Schedules ask for these properties, never for a name."""

import dataclasses
from dataclasses import dataclass
from typing import Final

from eyas.compiler.targets.kernel.machine import Machine
from eyas.errors import ArgumentError, unknown_name
from eyas.format.dtypes import DType

WARP: Final = 32
# The widest load, and how many 32-bit elements that is.
VECTOR_BYTES: Final = 16
LANES: Final = 4
MACHINE: Final = Machine(vector_bits=128, has_fma=True, has_rounding=True, has_half_conversion=True)
_TF32: Final = "tf32"


@dataclass(frozen=True)
class GpuDescription:
    capability: int
    # Of the usual data-centre card. Another count changes how well a grid fits, not its results.
    multiprocessors: int
    # What one block may have, on this GPU and on all later ones.
    shared_bytes: int = 96 << 10
    # 8.1 is the first that allows more than 4 KiB of parameters.
    ptx_version: int = 81
    # Whether four warps can multiply as one. No later GPU has those instructions.
    has_warpgroups: bool = False
    allows_tf32: bool = False

    @property
    def name(self) -> str:
        return f"sm_{self.capability}"

    @property
    def spelling(self) -> str:
        return self.name + f",{_TF32}" * self.allows_tf32

    @property
    def copies_in_background(self) -> bool:
        """From global to shared memory."""
        return self.capability >= 80

    @property
    def overlaps_launches(self) -> bool:
        """Whether a kernel can start before the one in front of it has ended."""
        return self.capability >= 90

    @property
    def matrix_types(self) -> tuple[DType, ...]:
        """Of the operands that tensor cores multiply."""
        if self.capability < 80:
            return (DType.F16,)
        return DType.F16, DType.BF16, *[DType.F32] * self.allows_tf32


DESCRIPTIONS: Final = {
    gpu.name: gpu
    for gpu in (
        GpuDescription(75, 40, shared_bytes=64 << 10),
        GpuDescription(80, 108),
        GpuDescription(86, 72),
        GpuDescription(89, 142),
        GpuDescription(90, 132, has_warpgroups=True),
        GpuDescription(100, 148, ptx_version=86),
        GpuDescription(120, 188, ptx_version=87),
    )
}
_DEFAULT: Final = "sm_90"


def parse_gpu(detail: str) -> GpuDescription:
    """From what follows the colon in a target."""
    name, *options = (part.strip() for part in (detail or _DEFAULT).split(","))
    if name not in DESCRIPTIONS:
        raise ArgumentError(unknown_name("GPU", name, list(DESCRIPTIONS)))
    for option in options:
        if option != _TF32:
            raise ArgumentError(unknown_name("GPU option", option, [_TF32]))
    gpu = dataclasses.replace(DESCRIPTIONS[name], allows_tf32=bool(options))
    if gpu.allows_tf32 and DType.F32 not in gpu.matrix_types:
        raise ArgumentError(f"{name} has no TF32 arithmetic")
    return gpu
