"""Element types. A type narrower than a byte is stored one element to a byte, as ml_dtypes does."""

import enum
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


class Kind(enum.Enum):
    BOOL = enum.auto()
    SIGNED = enum.auto()
    UNSIGNED = enum.auto()
    FLOAT = enum.auto()
    COMPLEX = enum.auto()


class DType(enum.Enum):
    """An element type. It prints in MLIR's spelling, which module files also store."""

    BOOL = ("i1", Kind.BOOL, 1, "bool")
    I2 = ("i2", Kind.SIGNED, 2, "int2")
    I4 = ("i4", Kind.SIGNED, 4, "int4")
    I8 = ("i8", Kind.SIGNED, 8, "int8")
    I16 = ("i16", Kind.SIGNED, 16, "int16")
    I32 = ("i32", Kind.SIGNED, 32, "int32")
    I64 = ("i64", Kind.SIGNED, 64, "int64")
    U2 = ("ui2", Kind.UNSIGNED, 2, "uint2")
    U4 = ("ui4", Kind.UNSIGNED, 4, "uint4")
    U8 = ("ui8", Kind.UNSIGNED, 8, "uint8")
    U16 = ("ui16", Kind.UNSIGNED, 16, "uint16")
    U32 = ("ui32", Kind.UNSIGNED, 32, "uint32")
    U64 = ("ui64", Kind.UNSIGNED, 64, "uint64")
    F4E2M1FN = ("f4E2M1FN", Kind.FLOAT, 4, "float4_e2m1fn")
    F8E3M4 = ("f8E3M4", Kind.FLOAT, 8, "float8_e3m4")
    F8E4M3 = ("f8E4M3", Kind.FLOAT, 8, "float8_e4m3")
    F8E4M3FN = ("f8E4M3FN", Kind.FLOAT, 8, "float8_e4m3fn")
    F8E4M3FNUZ = ("f8E4M3FNUZ", Kind.FLOAT, 8, "float8_e4m3fnuz")
    F8E4M3B11FNUZ = ("f8E4M3B11FNUZ", Kind.FLOAT, 8, "float8_e4m3b11fnuz")
    F8E5M2 = ("f8E5M2", Kind.FLOAT, 8, "float8_e5m2")
    F8E5M2FNUZ = ("f8E5M2FNUZ", Kind.FLOAT, 8, "float8_e5m2fnuz")
    F8E8M0FNU = ("f8E8M0FNU", Kind.FLOAT, 8, "float8_e8m0fnu")
    F16 = ("f16", Kind.FLOAT, 16, "float16")
    BF16 = ("bf16", Kind.FLOAT, 16, "bfloat16")
    F32 = ("f32", Kind.FLOAT, 32, "float32")
    F64 = ("f64", Kind.FLOAT, 64, "float64")
    C64 = ("complex<f32>", Kind.COMPLEX, 64, "complex64")
    C128 = ("complex<f64>", Kind.COMPLEX, 128, "complex128")

    def __init__(self, spelling: str, kind: Kind, bits: int, numpy_name: str) -> None:
        self.spelling = spelling
        self.kind = kind
        self.bits = bits
        self.numpy_name = numpy_name
        self.size_bytes = (bits + 7) // 8
        self.is_float = kind is Kind.FLOAT
        self.is_integer = kind in (Kind.SIGNED, Kind.UNSIGNED)

    def __str__(self) -> str:
        return self.spelling

    __repr__ = __str__

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        scalar_type: type[np.generic] = getattr(self._library, self.numpy_name)
        return np.dtype(scalar_type)

    @cached_property
    def float_limits(self) -> Any:
        """NumPy's `finfo`, for the narrow types too."""
        return self._library.finfo(self.numpy)

    @property
    def _library(self) -> ModuleType:
        """`ml_dtypes` is slow to import, and most models do without it."""
        if hasattr(np, self.numpy_name):
            return np
        import ml_dtypes

        return ml_dtypes

    @property
    def computed_as(self) -> DType:
        """The type in which arithmetic happens: narrow floats are widened to f32."""
        return DType.F32 if self.is_float and self.bits < 32 else self

    @property
    def integer_range(self) -> tuple[int, int]:
        """The least and greatest values of an integer or boolean type."""
        if self.kind is Kind.SIGNED:
            return -(1 << (self.bits - 1)), (1 << (self.bits - 1)) - 1
        return 0, (1 << self.bits) - 1

    @staticmethod
    def parse(spelling: str) -> DType | None:
        return _BY_SPELLING.get(spelling)

    @staticmethod
    def of(dtype: DTypeLike) -> DType:
        """The element type that a NumPy dtype stands for. Raises KeyError if there is none."""
        return _BY_NUMPY_NAME[np.dtype(dtype).name]


_BY_SPELLING = {dtype.spelling: dtype for dtype in DType}
_BY_NUMPY_NAME = {dtype.numpy_name: dtype for dtype in DType}


def as_bytes(array: Array) -> Array:
    """The elements in row-major order, as a flat array of bytes."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
