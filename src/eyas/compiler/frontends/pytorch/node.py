"""What an importer knows of a node besides its arguments."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch

from eyas.compiler.frontends.pytorch.symbols import expression_of
from eyas.compiler.frontends.pytorch.tensors import DTYPES
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.complex_numbers import PART_TYPES
from eyas.compiler.ir import conditions
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Expr, Shape
from eyas.compiler.ir.location import located
from eyas.errors import UnsupportedModelError
from eyas.format.dtypes import DType

if TYPE_CHECKING:
    from eyas.compiler.frontends.pytorch.walker import Walker

# A tensor or a number. A symbolic integer is a `Dim`, a symbolic truth value a `Dim` that is 0 or
# 1, and a symbolic float an f64 tensor of rank 0.
type Item = Value | float | Expr


class Node:
    def __init__(self, walker: Walker, fx: Any, name: str) -> None:
        self.walker, self.fx, self.name = walker, fx, name
        # What tracing found the result to be: fake tensors and symbolic numbers.
        self.traced = fx.meta.get("val")

    @property
    def _first_result(self) -> Any:
        return self.traced[0] if isinstance(self.traced, tuple | list) else self.traced

    @property
    def dtype(self) -> DType:
        """Of the first result, or of its parts if it is complex."""
        dtype = DTYPES[self._first_result.dtype]
        return PART_TYPES.get(dtype, dtype)

    def uses(self, position: int) -> bool:
        """Whether anything reads this one of several results."""
        return any(user.args[1:2] == (position,) and user.users for user in self.fx.users)

    def promoted_dtype(self) -> DType:
        """The type in which the first two arguments meet."""
        return DTYPES[torch.result_type(*map(_stand_in, self.fx.args[:2]))]

    def operands(self, *items: Item, dtype: DType | None = None) -> list[Value]:
        """As tensors of the type that the result, or else `dtype`, is computed in."""
        b, dtype = self.walker.b, dtype or self.dtype
        rounded = (b.convert(x, dtype) if isinstance(x, Value) and x.rank else x for x in items)
        return [tensor(b, item, dtype.computed_as) for item in rounded]

    def size(self, axis: int, size: Dim) -> Dim:
        """A size of the result, in PyTorch's form if that is plainer: it knows the ranges."""
        if isinstance(size, int):
            return size
        symbols = self.walker.symbols
        traced = symbols.dim(expression_of(self._first_result.shape[axis]))
        if traced is None or len(str(traced)) >= len(str(size)):
            return size
        if not symbols.agree_when_small(size, traced):
            return size
        message = "a size is {0}, but was {1} for all inputs that the program was traced for"
        self.walker.b.require(conditions.equal(size, traced), message, size, traced)
        return traced

    def shape(self, sizes: Iterable[Dim]) -> Shape:
        return tuple(self.size(axis, size) for axis, size in enumerate(sizes))

    def fresh(self, hint: str) -> str:
        return self.walker.symbols.names.fresh(hint)

    def bind(self, scalar: Value, *, signed: bool = False) -> Dim:
        """The value of a tensor of one element, as a size."""
        return self.walker.b.bind_size(scalar, "$" * signed + self.fresh(self.fx.name))

    def static(self, size: Dim, what: str) -> int:
        if not isinstance(size, int):
            raise self.walker.not_known(size, what)
        return size

    def unsupported(self, cause: str, remedy: str | None = None) -> UnsupportedModelError:
        return UnsupportedModelError(located(self.walker.b.location, cause, remedy))


def tensor(b: GraphBuilder, item: Item, dtype: DType) -> Value:
    return b.convert(b.scalar(item, dtype), dtype)


def axis_of(x: Value, dim: int) -> int:
    """A tensor of rank 0 counts as having one axis."""
    return dim % max(x.rank, 1)


def at_least_1d(b: GraphBuilder, x: Value) -> Value:
    return x if x.rank else b.reshape(x, (1,))


def _stand_in(argument: Any) -> Any:
    """Something that takes the same part in type promotion."""
    value = argument.meta["val"] if isinstance(argument, torch.fx.Node) else argument
    if isinstance(value, torch.Tensor):
        return torch.empty((0,) * min(value.ndim, 1), dtype=value.dtype)
    return {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}.get(type(value), value)
