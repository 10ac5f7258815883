"""What an importer sees of its op. Every accessor reports bad input as a diagnostic."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from eyas.compiler.frontends.mlir.items import Group, Item
from eyas.compiler.frontends.mlir.syntax.attributes import DialectAttribute
from eyas.compiler.frontends.mlir.syntax.source import Region, SourceOp
from eyas.compiler.frontends.mlir.syntax.types import DYNAMIC, as_tensor
from eyas.compiler.graph import folding
from eyas.compiler.graph.composites.complex_numbers import Complex, Number
from eyas.compiler.graph.composites.indexing import element_at, flatten
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import ANY, DENSE, INT, AttributeKind, Dense
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape
from eyas.compiler.ir.text import Elided
from eyas.compiler.ir.types import TensorType
from eyas.errors import InvalidModelError, UnsupportedModelError
from eyas.format.dtypes import Array, DType

if TYPE_CHECKING:
    from eyas.compiler.frontends.mlir.walker import Walker


class Node:
    """The walker adds the place and the line to the errors that an importer raises."""

    def __init__(self, walker: Walker, op: SourceOp, operands: Sequence[Item]) -> None:
        self.walker = walker
        self.op = op
        self.operands = operands
        self._bound: dict[Value, Shape] = {}

    def invalid(self, cause: str) -> InvalidModelError:
        return InvalidModelError(cause)

    def unsupported(self, cause: str) -> UnsupportedModelError:
        return UnsupportedModelError(cause)

    def expect(self, holds: bool, cause: str) -> None:
        if not holds:
            raise self.invalid(cause)

    # Operands

    def item(self, index: int) -> Item:
        self.expect(index < len(self.operands), f"expected at least {index + 1} operand(s)")
        return self.operands[index]

    def number(self, index: int) -> Number:
        """A real or a complex tensor."""
        item = self.item(index)
        if isinstance(item, Group):
            raise self.invalid(f"operand {index} must be a tensor")
        return item

    def numbers(self, start: int = 0, stop: int | None = None) -> list[Number]:
        return [self.number(i) for i in range(start, len(self.operands) if stop is None else stop)]

    def tensor(self, index: int) -> Value:
        """A real tensor. A scalar is a tensor of rank 0."""
        item = self.number(index)
        if isinstance(item, Complex):
            raise self.unsupported(f"operand {index} cannot be complex")
        return item

    def tensors(self, start: int = 0, stop: int | None = None) -> list[Value]:
        return [self.tensor(i) for i in range(start, len(self.operands) if stop is None else stop)]

    def condition(self, item: Item, dtype: DType = DType.BOOL) -> Value:
        """An operand, or a result of a region, that decides what runs."""
        if not isinstance(item, Value) or item.dtype is not dtype:
            raise self.invalid(f"the condition must have the element type {dtype}")
        return item

    def sizes(self, index: int, *, signed: bool = False) -> Shape:
        """The elements of a small integer operand. Those not known now are read in each call."""
        x, b = self.tensor(index), self.walker.b
        count = x.tensor.count
        if not x.dtype.is_integer or not isinstance(count, int) or count > 2 * folding.MAX_SIZES:
            raise self.invalid(f"operand {index} must be a short list of integers")
        if x not in self._bound:
            known = self.walker.known_sizes(x)
            if known is None:
                flat, prefix = flatten(b, x), "$" if signed else ""
                known = tuple(
                    b.bind_size(element_at(b, flat, 0, i), prefix + self.walker.fresh("size"))
                    for i in range(count)
                )
            self._bound[x] = known
        return self._bound[x]

    def size(self, index: int, *, signed: bool = False) -> Dim:
        sizes = self.sizes(index, signed=signed)
        self.expect(len(sizes) == 1, f"operand {index} must be one integer")
        return sizes[0]

    # Results

    def result_type(self, index: int = 0) -> TensorType:
        """As the text declares it, so a size may be `DYNAMIC`."""
        type = as_tensor(self.op.results[index].type) if index < len(self.op.results) else None
        if type is None:
            raise self.invalid(f"result {index} must be a tensor")
        return type

    def static_result_shape(self, index: int = 0) -> tuple[int, ...]:
        type = self.result_type(index)
        self.expect(type.is_static, "the result must have fixed sizes")
        return type.static_shape

    def result_shape_from(self, operand: int, index: int = 0) -> Shape:
        """The result's declared shape, with each `?` taken from an operand that lists the sizes."""
        declared = self.result_type(index).shape
        if DYNAMIC not in declared:
            return declared
        sizes = self.sizes(operand)
        self.expect(len(sizes) == len(declared), f"expected {len(declared)} sizes")
        return tuple(n if d == DYNAMIC else d for d, n in zip(declared, sizes, strict=True))

    # Attributes

    def attribute[T](self, name: str, kind: AttributeKind[T], default: T | None = None) -> T:
        value = self.op.attributes.get(name, default)
        self.expect(value is not None, f"the attribute '{name}' is missing")
        self.expect(kind.accepts(value), f"the attribute '{name}' must be {kind.description}")
        return cast(T, value)

    def integer(self, name: str, default: int | None = None) -> int:
        return self.attribute(name, INT, default)

    def real(self, name: str, default: float | None = None) -> float:
        value = self.attribute(name, ANY, default)
        self.expect(isinstance(value, int | float), f"the attribute '{name}' must be a number")
        return float(value)

    def integers(
        self, name: str, default: Sequence[int] | None = None, count: int | None = None
    ) -> tuple[int, ...]:
        """A list, an array or a dense constant, flattened."""
        value = self.attribute(name, ANY, None if default is None else tuple(default))
        if isinstance(value, Dense) and value.array.size <= 4 * folding.MAX_SIZES:
            value = tuple(value.array.reshape(-1).tolist())
        fits = isinstance(value, tuple) and all(isinstance(item, int) for item in value)
        self.expect(fits, f"the attribute '{name}' must be a list of integers")
        self.expect(count in (None, len(value)), f"'{name}' must have {count} element(s)")
        self.expect(all(abs(item) <= dims.MAX_SIZE for item in value), f"'{name}' is too large")
        return tuple(map(int, value))

    def choice(self, name: str, choices: Sequence[str], default: str | None = None) -> str:
        """The case of an enumeration, as a word or in a dialect's attribute."""
        value = self.attribute(name, ANY, default)
        word = value.word if isinstance(value, DialectAttribute) else value
        self.expect(word in choices, f"'{name}' must be one of {', '.join(choices)}")
        return str(word)

    def array(self, name: str) -> Array:
        dense = self.attribute(name, DENSE)
        if isinstance(dense, Elided):
            raise self.invalid("the elements of this constant were left out of the text")
        return dense.array

    def axis(self, name: str, rank: int, default: int | None = None) -> int:
        return self.checked_axes([self.integer(name, default)], rank)[0]

    def axes(self, name: str, rank: int) -> tuple[int, ...]:
        return self.checked_axes(self.integers(name), rank)

    def checked_axes(self, axes: Sequence[int], rank: int) -> tuple[int, ...]:
        self.expect(
            all(0 <= axis < rank for axis in axes) and len(set(axes)) == len(axes),
            f"{list(axes)} are not distinct axes of a tensor of rank {rank}",
        )
        return tuple(axes)

    # Regions

    def region(self, index: int) -> Region:
        """A custom call names a function in place of a region."""
        regions = (self.walker.program.callee(self.op) or self.op).regions
        self.expect(index < len(regions), f"expected {index + 1} region(s)")
        return regions[index]

    def run_region(self, index: int, arguments: Sequence[Item] = ()) -> list[Item]:
        """Import a region at the builder's place. Gives the values that it hands on."""
        return self.walker.run(self.region(index), arguments)

    def map_region(self, index: int, arguments: Sequence[Item]) -> list[Item]:
        """Apply a region of scalar ops to whole tensors. They broadcast as in NumPy.

        A result has only the axes of the arguments that it depends on: a constant has none.
        """
        return self.walker.run(self.region(index), arguments, elementwise=True)
