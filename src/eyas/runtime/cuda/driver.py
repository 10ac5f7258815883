"""The GPU, its streams and its memory, through the driver API and nothing else of CUDA."""

import contextlib
import functools
import importlib
import weakref
from collections.abc import Callable
from typing import Any, Final

from eyas.errors import ExecutionError, OutOfMemoryError
from eyas.format.dtypes import Array
from eyas.runtime.memory import address_of

# Of those that CUDA_VISIBLE_DEVICES leaves.
ORDINAL: Final = 0
_CAUSES: Final = {
    "CUDA_ERROR_NO_DEVICE": "there is no CUDA device",
    "CUDA_ERROR_STUB_LIBRARY": "the NVIDIA driver that was found is only a stub",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "the NVIDIA driver does not match its kernel module",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": "the NVIDIA driver is too old for this module",
    "CUDA_ERROR_NOT_INITIALIZED": "CUDA cannot be used in a process that was forked after using it",
}


class Gpu:
    """Within `with`, the primary context, which PyTorch, JAX and CuPy share, is the thread's."""

    def __init__(self, api: Any) -> None:
        self.api = api
        try:
            status = api.cuInit(0)
        except RuntimeError as error:  # From the bindings, which look for the driver only now.
            raise ExecutionError(f"the NVIDIA driver cannot be loaded: {error}") from None
        self._check("cuInit", status[0])
        if not self.call("cuDeviceGetCount"):
            raise ExecutionError(_CAUSES["CUDA_ERROR_NO_DEVICE"])
        self._device = self.call("cuDeviceGet", ORDINAL)
        major, minor = (self.attribute(f"COMPUTE_CAPABILITY_{n}") for n in ("MAJOR", "MINOR"))
        self.capability = 10 * major + minor
        self._context = self.call("cuDevicePrimaryCtxRetain", self._device)

    def attribute(self, name: str) -> int:
        key = getattr(self.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self.call("cuDeviceGetAttribute", key, self._device))

    def call(self, name: str, *arguments: object) -> Any:
        """A function of the driver. Gives its result, if it has one."""
        status, *results = getattr(self.api, name)(*arguments)
        if status:
            self._check(name, status)
        return results[0] if results else None

    @staticmethod
    def _check(name: str, status: Any) -> None:
        if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
            raise OutOfMemoryError(f"the GPU has no memory left for {name}")
        if status:
            raise ExecutionError(f"{_CAUSES.get(status.name, f'{name} failed')} ({status.name})")

    def __enter__(self) -> Gpu:
        self.call("cuCtxPushCurrent", self._context)
        return self

    def __exit__(self, *exception: object) -> None:
        self.api.cuCtxPopCurrent()

    def release_with(self, owner: object, release: Callable[[], object]) -> None:
        """When `owner` is collected. The driver releases everything at exit by itself."""

        def finalize() -> None:
            # After a fault every call fails, and there is nobody to tell.
            with contextlib.suppress(ExecutionError), self:
                release()

        weakref.finalize(owner, finalize).atexit = False

    def own(self, owner: object, handle: Any, destroy: str) -> Any:
        """Gives `handle`, on which the driver's function `destroy` is called when `owner` goes."""
        self.release_with(owner, functools.partial(self.call, destroy, handle))
        return handle


def bindings() -> Any:
    try:
        return importlib.import_module("cuda.bindings.driver")
    except ImportError:
        cause = "the device 'cuda' needs the package cuda-bindings, which is in Eyas's extra 'cuda'"
        raise ExecutionError(cause) from None


@functools.cache
def the_gpu() -> Gpu:
    return Gpu(bindings())


class Allocation:
    """Device memory, which is freed with this object."""

    def __init__(self, gpu: Gpu, size_bytes: int) -> None:
        try:
            pointer = gpu.call("cuMemAlloc", max(size_bytes, 1))
        except OutOfMemoryError, OverflowError:
            raise OutOfMemoryError(f"cannot allocate {size_bytes:,} bytes on the GPU") from None
        self.address, self.size_bytes = int(pointer), size_bytes

        def free() -> None:
            # Work on any stream may still use it, and freeing does not promise to wait.
            gpu.call("cuCtxSynchronize")
            gpu.call("cuMemFree", pointer)

        gpu.release_with(self, free)


class Stream:
    """It waits for no other stream. Host arrays must be dense, and last until `wait` returns."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        flags = gpu.api.CUstream_flags.CU_STREAM_NON_BLOCKING.value
        self.handle = gpu.own(self, gpu.call("cuStreamCreate", flags), "cuStreamDestroy")

    def upload(self, address: int, array: Array) -> None:
        if array.nbytes:
            self.gpu.call(
                "cuMemcpyHtoDAsync", address, address_of(array), array.nbytes, self.handle
            )

    def download(self, array: Array, address: int) -> None:
        if array.nbytes:
            self.gpu.call(
                "cuMemcpyDtoHAsync", address_of(array), address, array.nbytes, self.handle
            )

    def copy(self, target: int, source: int, size_bytes: int) -> None:
        if size_bytes:
            self.gpu.call("cuMemcpyDtoDAsync", target, source, size_bytes, self.handle)

    def clear(self, memory: Allocation) -> None:
        if memory.size_bytes:
            self.gpu.call("cuMemsetD8Async", memory.address, 0, memory.size_bytes, self.handle)

    def wait(self) -> None:
        self.gpu.call("cuStreamSynchronize", self.handle)
