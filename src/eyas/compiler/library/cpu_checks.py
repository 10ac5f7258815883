"""Generates the code that asks the CPU and the system what they offer."""

import functools
from collections.abc import Iterable
from typing import Final

from eyas.compiler.library.contents import Contents
from eyas.compiler.library.runtime_unit import RuntimeUnit, pointer
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.values import I32, I64, Val
from eyas.errors import CompileError
from eyas.format.abi import MAX_THREADS

_EAX, _EBX, _ECX, _EDX = range(4)
# The bits of XCR0 that say that the system saves these registers.
_YMM, _ZMM = 0x06, 0xE6
# The leaf and subleaf of cpuid, the register and the bit, then what XCR0 must have.
_X86_FEATURES: Final = {
    "sse2": (1, 0, _EDX, 26, 0),
    "sse3": (1, 0, _ECX, 0, 0),
    "ssse3": (1, 0, _ECX, 9, 0),
    "sse4.1": (1, 0, _ECX, 19, 0),
    "sse4.2": (1, 0, _ECX, 20, 0),
    "popcnt": (1, 0, _ECX, 23, 0),
    "avx": (1, 0, _ECX, 28, _YMM),
    "fma": (1, 0, _ECX, 12, _YMM),
    "f16c": (1, 0, _ECX, 29, _YMM),
    "avx2": (7, 0, _EBX, 5, _YMM),
    "avxvnni": (7, 1, _EAX, 4, _YMM),
    "avx512f": (7, 0, _EBX, 16, _ZMM),
    "avx512dq": (7, 0, _EBX, 17, _ZMM),
    "avx512cd": (7, 0, _EBX, 28, _ZMM),
    "avx512bw": (7, 0, _EBX, 30, _ZMM),
    "avx512vl": (7, 0, _EBX, 31, _ZMM),
    "avx512vnni": (7, 0, _ECX, 11, _ZMM),
}
_OSXSAVE_BIT: Final = 27
# The bits of AT_HWCAP.
_AARCH64_FEATURES: Final = {"neon": 1, "dotprod": 20}
_AT_HWCAP: Final = 16

# LLVM has no intrinsic for cpuid, and llvmlite no assembler for another architecture.
_CPUID: Final = bytes.fromhex(  # void (int leaf, int subleaf, int registers[4])
    "53"  # push rbx
    "89f8 89f1 4889d7"  # mov eax, edi; mov ecx, esi; mov rdi, rdx
    "0fa2"  # cpuid
    "8907 895f04 894f08 89570c"  # mov [rdi], eax; and so on for ebx, ecx and edx
    "5b c3"  # pop rbx; ret
)
_XGETBV: Final = bytes.fromhex("31c9 0f01d0 c3")  # int (void): xor ecx, ecx; xgetbv; ret

_AFFINITY_WORDS: Final = 128
_SC_NPROCESSORS_ONLN: Final = 84


def detect_features(
    runtime: RuntimeUnit, b: KernelBuilder, contents: Contents, features: Iterable[str]
) -> dict[str, Val]:
    """Whether each may be used."""
    is_x86, features = contents.architecture == "x86_64", sorted(features)
    for feature in features:
        if feature not in (_X86_FEATURES if is_x86 else _AARCH64_FEATURES):
            raise CompileError(f"a C library cannot test for the CPU feature {feature}")
    if is_x86:
        return _x86_features(b, contents, features)
    capabilities = runtime.libc(b, "getauxval", _AT_HWCAP)
    return {name: _has_bit(capabilities, _AARCH64_FEATURES[name]) for name in features}


def _has_bit(word: Val, bit: int) -> Val:
    return (word & (1 << bit)).ne(0)


def _x86_features(b: KernelBuilder, contents: Contents, features: list[str]) -> dict[str, Val]:
    cpuid, xgetbv = (pointer(b, a) for a in contents.add_image(_CPUID + _XGETBV, [0, len(_CPUID)]))
    memory, zero = b.alloca(I32, 4), b.const(I32, 0)

    @functools.cache
    def ask(leaf: int, subleaf: int) -> list[Val]:
        b.call(cpuid, b.const(I32, leaf), b.const(I32, subleaf), memory)
        return [b.load(I32, b.offset(memory, register, I32)) for register in range(4)]

    may_read_xcr0 = _has_bit(ask(1, 0)[_ECX], _OSXSAVE_BIT)
    saved = b.choose(I32, may_read_xcr0, lambda: b.call_for(I32, xgetbv), lambda: zero)
    present = {}
    for name in features:
        leaf, subleaf, register, bit, needed = _X86_FEATURES[name]
        # Asked for a leaf that it lacks, a CPU may answer with another.
        has_leaf = ask(0, 0)[_EAX] >= leaf
        has_feature = _has_bit(ask(leaf, subleaf)[register], bit)
        present[name] = has_leaf & has_feature & (saved & needed).eq(needed)
    return present


def default_thread_count(runtime: RuntimeUnit, b: KernelBuilder) -> Val:
    """As `eyas.format.cpu_count` has it: the CPUs of the affinity mask, within a cgroup's quota."""
    mask, cpus = b.alloca(I64, _AFFINITY_WORDS), b.variable(b.const(I64, 0))

    def count_mask() -> None:
        with b.loop(0, _AFFINITY_WORDS) as index:
            cpus.set(cpus.get() + b.intrinsic("ctpop", b.load(I64, b.offset(mask, index, I64))))

    def count_online() -> None:
        cpus.set(runtime.libc(b, "sysconf", _SC_NPROCESSORS_ONLN))

    runtime.libc(b, "memset", mask, 0, 8 * _AFFINITY_WORDS)
    error = runtime.libc(b, "sched_getaffinity", 0, 8 * _AFFINITY_WORDS, mask)
    b.branch(error.eq(0), count_mask, count_online)
    quota_at, period_at = b.alloca(I64), b.alloca(I64)
    for address in quota_at, period_at:
        b.store(b.const(I64, 0), address)
    for name, addresses in {
        "cpu.max": [quota_at, period_at],
        "cpu/cpu.cfs_quota_us": [quota_at],
        "cpu/cpu.cfs_period_us": [period_at],
    }.items():
        file = runtime.libc(b, "fopen", f"/sys/fs/cgroup/{name}", "re")
        with b.when(file.ne(0)):  # A quota of "max" is no number, and leaves the zero.
            runtime.libc(b, "fscanf", file, "%lld" * len(addresses), *addresses)
            runtime.libc(b, "fclose", file)
    quota, period = b.load(I64, quota_at), b.max(b.load(I64, period_at), 1)
    allowed = b.select(quota > 0, b.binary("udiv", quota + period - 1, period), MAX_THREADS)
    return b.max(b.min(b.min(cpus.get(), allowed), MAX_THREADS), 1)
