"""The types of values."""

from dataclasses import dataclass

from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim, Shape
from eyas.format.dtypes import DType


@dataclass(frozen=True, slots=True)
class TensorType:
    """A dense row-major tensor. A symbolic size prints in braces: `tensor<{2 * n}x4xf32>`."""

    shape: Shape
    dtype: DType

    @property
    def count(self) -> Dim:
        return dims.product(self.shape)

    @property
    def size_bytes(self) -> Dim:
        return self.count * self.dtype.size_bytes

    @property
    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in self.shape)

    @property
    def static_shape(self) -> tuple[int, ...]:
        assert self.is_static, self
        return self.shape  # type: ignore[return-value]

    def __str__(self) -> str:
        sizes = (f"{size}x" if isinstance(size, int) else f"{{{size}}}x" for size in self.shape)
        return f"tensor<{''.join(sizes)}{self.dtype}>"


@dataclass(frozen=True, slots=True)
class OpaqueType:
    """A type that is only its name, such as `!hal.buffer`."""

    name: str

    def __str__(self) -> str:
        return f"!{self.name}"


# A bare element type is the type of a scalar in a register.
Type = TensorType | OpaqueType | DType
