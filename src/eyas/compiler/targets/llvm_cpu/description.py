"""What the code generator knows about a CPU. A new kind of CPU is one more row here."""

import dataclasses
from dataclasses import dataclass
from typing import Final

from eyas.compiler.targets.kernel.machine import Machine
from eyas.format import cpu_features
from eyas.format.dtypes import DType

LINE_BYTES: Final = 64
# This many vectors at once hide the latency of a sum or an exponential.
INTERLEAVE: Final = 4

_X86_V2: Final = ("sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt")
_X86_V3: Final = (*_X86_V2, "avx", "avx2", "fma", "f16c")
_X86_V4: Final = (*_X86_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
# For pairs of i16, and of u8 by i8.
_X86_PAIR_PRODUCTS: Final = {
    128: ("llvm.x86.sse2.pmadd.wd", "llvm.x86.ssse3.pmadd.ub.sw.128"),
    256: ("llvm.x86.avx2.pmadd.wd", "llvm.x86.avx2.pmadd.ub.sw"),
    512: ("llvm.x86.avx512.pmaddw.d.512", "llvm.x86.avx512.pmaddubs.w.512"),
}


@dataclass(frozen=True)
class ByteDot:
    """An intrinsic that adds the exact products of four `lhs` and four i8 to each lane of i32."""

    lhs: DType
    intrinsic: str


@dataclass(frozen=True)
class CpuDescription(Machine):
    name: str
    architecture: str
    # LLVM's names. Code uses these and no others, and the runtime checks each before it loads.
    features: tuple[str, ...]
    vector_registers: int
    l1_bytes: int = 32 << 10
    l2_bytes: int = 512 << 10
    # The intrinsic that multiplies i16 lanes and adds neighbours into i32 lanes, if there is one.
    pair_product: str | None = None
    # The same for u8 by i8 into i16. It may saturate.
    byte_pair_product: str | None = None
    byte_dot: ByteDot | None = None
    # The CPU that LLVM schedules for.
    tune: str = "generic"

    @property
    def lanes(self) -> int:
        """Of 32-bit elements. Schedules take as many of other widths, and LLVM splits those."""
        return self.vector_bits // 32

    @property
    def triple(self) -> str:
        # Images are ELF on every system: the compiler links them, not the system's loader.
        return f"{self.architecture}-unknown-linux-gnu"


def _x86(name: str, features: tuple[str, ...], bits: int, registers: int) -> CpuDescription:
    return CpuDescription(
        name=name,
        architecture="x86_64",
        features=features,
        vector_bits=bits,
        vector_registers=registers,
        pair_product=_X86_PAIR_PRODUCTS[bits][0],
        byte_pair_product=_X86_PAIR_PRODUCTS[bits][1] if "ssse3" in features else None,
        has_fma="fma" in features,
        has_rounding="sse4.1" in features,
        has_half_conversion="f16c" in features,
    )


_AVX512: Final = dataclasses.replace(_x86("x86-64-v4", _X86_V4, 512, 32), l2_bytes=1 << 20)
_NEON: Final = CpuDescription(
    name="aarch64",
    architecture="aarch64",
    features=("neon",),
    vector_bits=128,
    vector_registers=32,
    has_fma=True,
    has_rounding=True,
    has_half_conversion=True,
    l1_bytes=64 << 10,
)


def _with_byte_dot(cpu: CpuDescription, suffix: str, feature: str, dot: ByteDot) -> CpuDescription:
    features = (*cpu.features, feature)
    return dataclasses.replace(cpu, name=f"{cpu.name}-{suffix}", features=features, byte_dot=dot)


_VPDPBUSD: Final = ByteDot(DType.U8, "llvm.x86.avx512.vpdpbusd.512")
_SDOT: Final = ByteDot(DType.I8, "llvm.aarch64.neon.sdot.v4i32.v16i8")
# For each architecture, the best comes first.
DESCRIPTIONS: Final = {
    description.name: description
    for description in (
        _with_byte_dot(_AVX512, "vnni", "avx512vnni", _VPDPBUSD),
        _AVX512,
        _x86("x86-64-v3", _X86_V3, 256, 16),
        _x86("x86-64-v2", _X86_V2, 128, 16),
        _x86("x86-64", ("sse2",), 128, 16),
        _with_byte_dot(_NEON, "dotprod", "dotprod", _SDOT),
        _NEON,
    )
}


def runnable_here() -> list[CpuDescription]:
    """The descriptions whose code this machine can run, best first."""
    return [
        description
        for description in DESCRIPTIONS.values()
        if not cpu_features.missing(description.architecture, description.features)
    ]
