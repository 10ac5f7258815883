"""Arrays in device memory, to and from other libraries."""

import ctypes
import math
import sys
from typing import Any, Final

import numpy as np

from eyas.errors import ArgumentError
from eyas.format.dtypes import Array, DType
from eyas.runtime.cuda.driver import ORDINAL, Allocation, Stream

_CUDA: Final = 2
_CUDA_MANAGED: Final = 13
# DLPack's code for each type that has whole bytes.
_CODES: Final = {
    **dict.fromkeys((DType.I8, DType.I16, DType.I32, DType.I64), 0),
    **dict.fromkeys((DType.U8, DType.U16, DType.U32, DType.U64), 1),
    **dict.fromkeys((DType.F16, DType.F32, DType.F64), 2),
    DType.BF16: 4,
    DType.C64: 5,
    DType.C128: 5,
    DType.BOOL: 6,
    DType.F8E3M4: 7,
    DType.F8E4M3: 8,
    DType.F8E4M3B11FNUZ: 9,
    DType.F8E4M3FN: 10,
    DType.F8E4M3FNUZ: 11,
    DType.F8E5M2: 12,
    DType.F8E5M2FNUZ: 13,
    DType.F8E8M0FNU: 14,
}
_TYPES: Final = {(code, 8 * dtype.size_bytes): dtype for dtype, code in _CODES.items()}
# Where the tensor is, in what each kind of capsule points to.
_TENSOR_OFFSETS: Final = {b"dltensor": 0, b"dltensor_versioned": 32}

_capsule_name: Final = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer: Final = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_int64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset_bytes", ctypes.c_uint64),
    )


def tensor_in(capsule: object) -> _Tensor:
    name = _capsule_name(capsule)
    return _Tensor.from_address(_capsule_pointer(capsule, name) + _TENSOR_OFFSETS[name])


def is_on_gpu(value: Any) -> bool:
    if type(value) is np.ndarray or not hasattr(value, "__dlpack_device__"):
        return False
    return value.__dlpack_device__()[0] in (_CUDA, _CUDA_MANAGED)


class Borrowed:
    """Another library's array. Work that is put on `stream` comes after the work that makes it."""

    def __init__(self, value: Any, stream: Stream, what: str) -> None:
        try:
            # A tensor that records gradients refuses DLPack, though reading it is harmless.
            plain = value.detach() if getattr(value, "requires_grad", False) else value
            # It is never marked as used, so it gives the array back when it goes.
            self._capsule = plain.__dlpack__(stream=int(stream.handle))
        except (TypeError, ValueError, RuntimeError, BufferError) as error:
            raise ArgumentError(f"{what} cannot be shared through DLPack: {error}") from error
        tensor = tensor_in(self._capsule)
        if tensor.device_type == _CUDA and tensor.device_id != ORDINAL:
            raise ArgumentError(f"{what} is on GPU {tensor.device_id}, not on GPU {ORDINAL}")
        element = _TYPES.get((tensor.code, tensor.bits)) if tensor.lanes == 1 else None
        if element is None:
            raise ArgumentError(
                f"{what} has an unknown type: {tensor.bits} bits, code {tensor.code}"
            )
        self.dtype = element.numpy
        self.address: int = tensor.data + tensor.offset_bytes
        self.shape: tuple[int, ...] = tuple(tensor.shape[: tensor.rank]) if tensor.rank else ()
        self.size_bytes = math.prod(self.shape) * self.dtype.itemsize
        dense = [math.prod(self.shape[axis + 1 :]) for axis in range(tensor.rank)]
        self._strides: list[int] = tensor.strides[: tensor.rank] if tensor.strides else dense
        axes = zip(self.shape, self._strides, dense, strict=True)
        self.is_dense = not self.size_bytes or all(n == 1 or a == b for n, a, b in axes)

    def overlaps(self, other: Borrowed) -> bool:
        """Of dense arrays."""
        ends = (array.address + array.size_bytes for array in (self, other))
        return max(self.address, other.address) < min(ends)

    def to_host(self, stream: Stream) -> Array:
        if not self.size_bytes:
            return np.empty(self.shape, self.dtype)
        strides = [stride * self.dtype.itemsize for stride in self._strides]
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, strides, strict=True)]
        before = -sum(reach for reach in reaches if reach < 0)
        span = np.empty(sum(map(abs, reaches)) + self.dtype.itemsize, np.uint8)
        stream.download(span, self.address - before)
        stream.wait()
        return np.ndarray(self.shape, self.dtype, span, before, strides)


class DeviceArray:
    """A finished result on the GPU, for any library's `from_dlpack`. Any stream may use it."""

    def __init__(self, memory: Allocation, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.memory, self.shape, self.dtype = memory, shape, dtype

    def __repr__(self) -> str:
        return f"<DeviceArray {self.dtype.name}{list(self.shape)}>"

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, ORDINAL

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        element = DType.of(self.dtype)
        if element not in _CODES:
            raise BufferError(f"DLPack has no type for {self.dtype.name} in whole bytes")
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a result can be shared only where it is, without a copy")
        # NumPy makes the capsule, of memory that it never touches. Unlike a callback into Python,
        # its deleter is safe on any thread and while the interpreter shuts down.
        stand_in: Any = np.asarray(_Interface(self))
        capsule = stand_in.__dlpack__(**({"max_version": max_version} if max_version else {}))
        tensor = tensor_in(capsule)
        tensor.device_type, tensor.device_id, tensor.code = _CUDA, ORDINAL, _CODES[element]
        return capsule


class _Interface:
    def __init__(self, array: DeviceArray) -> None:
        self._array, size = array, array.dtype.itemsize
        self.__array_interface__ = {
            "version": 3,
            "shape": array.shape,
            "typestr": np.dtype(f"u{size}" if size <= 8 else f"c{size}").str,
            "data": (array.memory.address, False),
        }


def like(example: Any, array: DeviceArray) -> Any:
    """`array` as an array of the library that `example` is from, if that takes DLPack."""
    if hasattr(example, "__array_namespace__"):
        return example.__array_namespace__().from_dlpack(array)
    for kind in type(example).__mro__:
        library = sys.modules.get(kind.__module__.partition(".")[0])
        if hasattr(library, "from_dlpack"):
            return library.from_dlpack(array)  # type: ignore[union-attr]
    return array
