"""Devices: what runs a variant's kernels."""

import ctypes
import time
from collections.abc import Callable, Sequence
from typing import Final, Protocol

import numpy as np

from eyas.errors import ExecutionError
from eyas.format import cpu_features
from eyas.format.abi import Call, Dispatch
from eyas.format.dtypes import Array
from eyas.format.mapping import ModuleFile
from eyas.format.module import Variant
from eyas.runtime.image import LoadedImage
from eyas.runtime.memory import address_of
from eyas.runtime.pool import shared_pool

Words = ctypes.Array[ctypes.c_int64]
# Takes the address of a call's words and gives a status.
type Entry = Callable[[int], int]


class Dispatcher(Protocol):
    """What the interpreter needs."""

    def dispatch(self, call: Words, kernel: int, operands: Sequence[int]) -> int:
        """Run a kernel on the operands of `Opcode.DISPATCH`. Gives its FAILED_CHECK word.

        `call` holds the site of the kernel's first check, for a device that reports only later.
        """

    def read(self, address: int, size_bytes: int) -> Array:
        """Bytes of the device's memory, as earlier dispatches left them. It may be a view."""


class Device(Dispatcher, Protocol):
    def place_constants(self, file: ModuleFile) -> list[int]:
        """The address of each of the variant's constants, for as long as the device lasts."""

    def prepare(self, call: Words) -> None:
        """Fill in the words of a call that are the device's own."""

    def entry(self, function: int) -> Entry | None:
        """The native host program of a function, if the variant has one."""

    def clock_ns(self) -> int:
        """A clock that runs at least while `dispatch` has a kernel running."""


class _HostDevice:
    """Its memory is this process's."""

    def __init__(self, variant: Variant) -> None:
        self._variant = variant

    def place_constants(self, file: ModuleFile) -> list[int]:
        start = address_of(np.frombuffer(file.data, np.uint8))
        return [start + extent.offset_bytes for extent in self._variant.constants]

    def read(self, address: int, size_bytes: int) -> Array:
        memory = (ctypes.c_char * size_bytes).from_address(address)
        return np.frombuffer(memoryview(memory), np.uint8)

    def clock_ns(self) -> int:
        return time.perf_counter_ns()


class CpuDevice(_HostDevice):
    def __init__(self, variant: Variant) -> None:
        super().__init__(variant)
        self._image = LoadedImage(variant.image)
        self._pool = shared_pool(variant)
        self._kernel_type = ctypes.CFUNCTYPE(None, ctypes.c_void_p)

    def prepare(self, call: Words) -> None:
        call[Call.POOL], call[Call.PARALLEL_FOR] = self._pool.address, self._pool.parallel_for

    def entry(self, function: int) -> Entry:
        address = self._image.address + self._variant.function_offsets[function]
        return ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64)(address)

    def dispatch(self, call: Words, kernel: int, operands: Sequence[int]) -> int:
        scratch, stride, *rest = operands
        values = [ctypes.addressof(call), scratch, stride, 0, *rest]
        words = (ctypes.c_int64 * len(values))(*values)
        self._kernel_type(self._image.address + self._variant.kernel_offsets[kernel])(words)
        return int(words[Dispatch.FAILED_CHECK])


class ReferenceDevice(_HostDevice):
    def __init__(self, variant: Variant) -> None:
        from eyas.compiler.targets.reference import ReferenceKernels  # Only when asked for.

        super().__init__(variant)
        self._kernels = ReferenceKernels(variant.image)

    def prepare(self, call: Words) -> None:
        pass

    def entry(self, function: int) -> None:
        return None

    def dispatch(self, call: Words, kernel: int, operands: Sequence[int]) -> int:
        failure = self._kernels.run(kernel, operands[2:])
        if failure is None:
            return 0
        check, call[Call.DETAILS], call[Call.DETAILS + 1] = failure
        return check + 1


def _cuda_device(variant: Variant) -> Device:
    from eyas.runtime.cuda.device import CudaDevice  # Only when asked for.

    return CudaDevice(variant)


DEVICES: Final[dict[str, Callable[[Variant], Device]]] = {
    "cpu": CpuDevice,
    "cuda": _cuda_device,
    "reference": ReferenceDevice,
}


def choose_variant(variants: Sequence[Variant], device: str) -> Variant:
    """The best variant that `device` can run. A reference variant stands in only if it is alone."""
    if device == "cpu" and all(variant.device == "reference" for variant in variants):
        device = "reference"
    candidates = [variant for variant in variants if variant.device == device]
    if not candidates:
        targets = ", ".join(variant.target for variant in variants)
        raise ExecutionError(f"the module has no variant for {device!r}, only for {targets}")
    if device == "cuda":
        from eyas.runtime.cuda.device import best_variant

        return best_variant(candidates)
    missing = {
        variant.target: cpu_features.missing(variant.architecture, variant.features)
        for variant in candidates
        if variant.architecture
    }
    runnable = [variant for variant in candidates if not missing.get(variant.target)]
    if not runnable:
        needs = "; ".join(f"{target} needs {', '.join(m)}" for target, m in missing.items())
        raise ExecutionError(f"this CPU cannot run the module: {needs}")
    return max(runnable, key=lambda variant: len(variant.features))
