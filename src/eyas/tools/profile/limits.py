"""Measures this machine's roofline, with kernels from the compiler's own builder."""

import ctypes
import functools
import operator
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Final

from eyas.compiler.targets.kernel.builder import KernelBuilder, Unit
from eyas.compiler.targets.kernel.values import F32, I64, PTR
from eyas.compiler.targets.llvm_cpu import linker, llvm
from eyas.compiler.targets.llvm_cpu.description import LINE_BYTES, CpuDescription
from eyas.compiler.targets.llvm_cpu.spelling import parse_target
from eyas.runtime.image import LoadedImage
from eyas.runtime.memory import address_of, allocate_pages
from eyas.runtime.module import run_options

_FMA_STEPS: Final = 1 << 23  # Some 15 ms, next to which starting a thread is nothing.
_STREAM_BYTES: Final = 1 << 29  # Well beyond a last-level cache.
_STREAMS: Final = 4  # One core reads faster from several places at once.
_TRIALS: Final = 10


@dataclass(frozen=True)
class MachineLimits:
    """The best of several trials, on `threads` threads together."""

    threads: int
    gflops_per_second: float
    gigabytes_per_second: float


def measure_limits(threads: int | None = None) -> MachineLimits:
    """The peak rates of f32 multiply-adds and of reads from memory. It takes under a second."""
    threads = run_options(threads=threads).threads
    cpu = parse_target("")
    unit = Unit()
    with unit.function("multiply_add", [PTR, I64], F32) as b:
        flops_per_step = _emit_multiply_add(b, cpu)
    with unit.function("read", [PTR, I64], F32) as b:
        _emit_read(b)
    image = linker.link([llvm.compile_object(unit, cpu)])
    loaded = LoadedImage(image.code)
    signature = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_void_p, ctypes.c_int64)
    multiply_add, read = (
        signature(loaded.address + image.symbols[name]) for name in ("multiply_add", "read")
    )

    memory = allocate_pages(_STREAM_BYTES)
    memory[:] = 0  # Pages never written would all be the one zero page, and stay in cache.
    start = address_of(memory)
    stream_bytes = _STREAM_BYTES // (threads * _STREAMS) // LINE_BYTES * LINE_BYTES
    share_bytes = stream_bytes * _STREAMS
    compute_seconds = _best_seconds(lambda _: multiply_add(start, _FMA_STEPS), threads)
    read_seconds = _best_seconds(lambda i: read(start + i * share_bytes, stream_bytes), threads)
    return MachineLimits(
        threads=threads,
        gflops_per_second=threads * _FMA_STEPS * flops_per_step / compute_seconds / 1e9,
        gigabytes_per_second=threads * share_bytes / read_seconds / 1e9,
    )


def _emit_multiply_add(b: KernelBuilder, cpu: CpuDescription) -> int:
    """Independent chains, enough to hide the latency. Gives the FLOPs of one step."""
    memory, steps = b.parameters
    vector = F32.vector(cpu.vector_bits // F32.bits)
    # Loaded, so that LLVM can neither fold the chains nor merge them.
    factor, addend, *initial = (
        b.load(vector, b.offset(memory, i * vector.lanes, F32))
        for i in range(cpu.vector_registers - 2)
    )
    chains = [b.variable(value) for value in initial]
    with b.loop(0, steps):
        for chain in chains:
            chain.set(b.fma(chain.get(), factor, addend))
    total = functools.reduce(operator.add, (chain.get() for chain in chains))
    b.leave(b.fold_lanes(total, operator.add))
    return 2 * vector.lanes * len(chains)


def _emit_read(b: KernelBuilder) -> None:
    memory, stream_bytes = b.parameters
    vector = F32.vector(LINE_BYTES * 8 // F32.bits)
    sums = [b.variable(b.const(vector, 0)) for _ in range(_STREAMS)]
    with b.loop(0, stream_bytes, LINE_BYTES) as position:
        for stream, partial in enumerate(sums):
            line = b.load(vector, b.offset(memory, stream_bytes * stream + position))
            partial.set(partial.get() + line)
    total = functools.reduce(operator.add, (partial.get() for partial in sums))
    b.leave(b.fold_lanes(total, operator.add))


def _best_seconds(work: Callable[[int], object], threads: int) -> float:
    """Foreign calls release the GIL, so Python's threads run them side by side."""
    trials = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_TRIALS):
            start = time.perf_counter()
            list(pool.map(work, range(threads)))
            trials.append(time.perf_counter() - start)
    return min(trials)
