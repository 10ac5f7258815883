"""A node as its importer sees it: checked inputs, typed attributes, and errors that name it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import onnx
from onnx import AttributeProto

from eyas.compiler import limits
from eyas.compiler.frontends.names import SymbolNames
from eyas.compiler.frontends.onnx.computed_sizes import ComputedSizes
from eyas.compiler.frontends.onnx.files import ModelFile
from eyas.compiler.frontends.onnx.schemas import Schema
from eyas.compiler.frontends.onnx.scope import Scope
from eyas.compiler.frontends.onnx.sequences import Item, Listed, Stacked, TensorSequence
from eyas.compiler.frontends.onnx.tensors import element_type, read_tensor
from eyas.compiler.graph import folding, ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape
from eyas.compiler.ir.location import Location, located
from eyas.errors import InvalidModelError, UnsupportedModelError
from eyas.format.dtypes import Array, DType


class Context(Protocol):
    """What a node needs from the walker."""

    b: GraphBuilder
    model: ModelFile
    symbol_names: SymbolNames
    computed_sizes: ComputedSizes
    # The iteration number of each loop around the node.
    iterations: list[Dim]

    def not_known(self, unknown: Value | Dim, what: str) -> UnsupportedModelError: ...

    def inline_graph(
        self, graph: onnx.GraphProto, outer: Scope, inputs: Sequence[Item]
    ) -> Sequence[Item]: ...

    def inline_standard_body(self, node: Node) -> Sequence[Item | None]: ...


class Node:
    """The walker refuses a node that has an attribute which its importer never read."""

    def __init__(
        self,
        context: Context,
        scope: Scope,
        proto: onnx.NodeProto,
        schema: Schema,
        inputs: Sequence[Item | None],
        attributes: Mapping[str, AttributeProto],
    ) -> None:
        self.context = context
        self.scope = scope
        self.proto = proto
        self.schema = schema
        self.op_type = proto.op_type
        # The opset in which the op's definition last changed.
        self.version = schema.since_opset
        self.location: Location = context.b.location
        self.attributes = attributes
        self.unread_attributes = set(attributes)
        self._inputs = inputs
        problem = schema.problem_with_inputs(inputs) or schema.problem_with_attributes(attributes)
        if problem:
            raise self.invalid(problem)

    # Errors

    def invalid(self, cause: str) -> InvalidModelError:
        return InvalidModelError(located(self.location, cause))

    def unsupported(self, cause: str, remedy: str | None = None) -> UnsupportedModelError:
        return UnsupportedModelError(located(self.location, cause, remedy))

    def refuse_inputs(self, *indices: int) -> None:
        for index in filter(self.has_input, indices):
            raise self.unsupported(f"input {self.schema.parameters[index].name!r} is not supported")

    def refuse_outputs(self, *indices: int) -> None:
        for index in filter(self.has_output, indices):
            raise self.unsupported(
                f"output {index} ({self.proto.output[index]!r}) is not supported"
            )

    def refuse_flags(self, *names: str) -> None:
        for name in filter(self.flag, names):
            raise self.unsupported(f"attribute {name!r} is only supported at 0")

    def expect(self, holds: bool, cause: str) -> None:
        if not holds:
            raise self.invalid(cause)

    # Inputs and outputs

    @property
    def inputs(self) -> list[Value]:
        return [self.input(index) for index in range(len(self._inputs))]

    def optional_input(self, index: int) -> Value | None:
        return self.input(index) if self.has_input(index) else None

    def has_input(self, index: int) -> bool:
        return index < len(self._inputs) and self._inputs[index] is not None

    def item(self, index: int) -> Item:
        """An input that may be a sequence or an optional."""
        item = self._inputs[index] if index < len(self._inputs) else None
        if item is None:
            raise self.invalid(f"input {index} is missing")
        return item

    def sequence(self, index: int) -> TensorSequence:
        if not isinstance(item := self.item(index), Listed | Stacked):
            raise self.invalid(f"{self.describe(index)} must be a sequence")
        return item

    def input(self, index: int, *, rank: int | None = None, min_rank: int = 0) -> Value:
        if not isinstance(value := self.item(index), Value):
            raise self.invalid(f"{self.describe(index)} must be a tensor")
        if rank not in (None, value.rank) or value.rank < min_rank:
            wanted = f"{min_rank} or more" if rank is None else rank
            raise self.invalid(f"{self.describe(index)} must have rank {wanted}, not {value.rank}")
        return value

    def describe(self, index: int) -> str:
        return f"input {self.proto.input[index]!r}"

    def shaped_input(self, index: int, shape: Shape) -> Value:
        """An input that must have this shape."""
        value = self.input(index, rank=len(shape))
        for axis, sizes in enumerate(zip(value.shape, shape, strict=True)):
            message = f"axis {axis} of input {index} has size {{0}}, and must have size {{1}}"
            self.context.b.same_size(*sizes, message)
        return self.context.b.reshape(value, shape)

    def scalar_input(self, index: int) -> Value:
        """An input of one element, with rank 0."""
        value = self.input(index)
        message = f"input {index} has {{0}} elements, and must have one"
        self.context.b.same_size(value.tensor.count, 1, message)
        return self.context.b.reshape(value, ())

    def has_output(self, index: int) -> bool:
        return index < len(self.proto.output) and bool(self.proto.output[index])

    # Inputs that must be known now, as they decide a rank or an axis

    def constant_input(self, index: int) -> Array:
        value = self.input(index)
        if value.tensor.count == 0:
            return np.empty(0, value.dtype.numpy)
        constant = folding.constant_of(value)
        if constant is None:
            raise self.context.not_known(value, self.describe(index))
        return constant

    def constant_integers(self, index: int) -> list[int]:
        constant = self.constant_input(index)
        limits.check_at_most(constant.size, limits.MAX_INLINED_OPS, "the length of a list")
        return [int(element) for element in constant.ravel()]

    def constant_integer(self, index: int) -> int:
        values = self.constant_integers(index)
        self.expect(len(values) == 1, f"{self.describe(index)} must have one element")
        return values[0]

    def static(self, size: Dim, what: str) -> int:
        if not isinstance(size, int):
            raise self.context.not_known(size, what)
        return size

    # Inputs that hold sizes, which may wait until a call

    def elements(self, index: int, count: int | None = None) -> list[Dim | Value]:
        """Each element of a short integer list: as a size where known, else as a scalar tensor."""
        b, value = self.context.b, self.input(index)
        self.expect(value.rank <= 1, f"{self.describe(index)} must be a list, not {value.type}")
        if count is None:
            count = self.static(value.tensor.count, f"the length of {self.describe(index)}")
            self.expect(count <= limits.MAX_RANK, f"{self.describe(index)} lists {count} axes")
        message = f"input {index} has {{0}} elements, and must have {{1}}"
        b.same_size(value.tensor.count, count, message)
        return _elements(b, b.convert(b.reshape(value, (count,)), DType.I64))

    def fresh(self, hint: str) -> str:
        return self.context.symbol_names.fresh(hint)

    def bind(self, element: Dim | Value, *, signed: bool = False) -> Dim:
        """A scalar as a size. Unless it is `signed`, a negative value fails the call."""
        if not isinstance(element, Value):
            return element
        name = self.fresh(self.op_type.lower())
        return self.context.b.bind_size(element, f"${name}" if signed else name)

    def sizes(self, index: int, count: int | None = None, *, signed: bool = False) -> Shape:
        sizes = tuple(self.bind(element, signed=signed) for element in self.elements(index, count))
        for size in () if signed else sizes:
            self.context.b.require(size, f"input {index} holds the negative size {{0}}", size)
        return sizes

    # Attributes. One that is absent takes the standard's default for the opset, then `default`.

    def has(self, name: str) -> bool:
        return name in self.attributes

    def accept(self, *names: str) -> None:
        """Allow attributes that cannot change the result."""
        self.unread_attributes.difference_update(names)

    def _attribute(self, name: str, default: object) -> Any:
        self.unread_attributes.discard(name)
        attribute = self.attributes.get(name) or self.schema.defaults.get(name)
        if attribute is not None:
            return onnx.helper.get_attribute_value(attribute)
        self.expect(default is not None, f"attribute {name!r} is missing")
        return default

    def integer(self, name: str, default: int | None = None, *, least: int | None = None) -> int:
        value = int(self._attribute(name, default))
        if least is not None and value < least:
            raise self.invalid(f"attribute {name!r} must be at least {least}, not {value}")
        return value

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self._attribute(name, default))

    def number(self, name: str, default: float | None = None) -> float:
        return float(self._attribute(name, default))

    def numbers(self, name: str, default: Iterable[float] | None = None) -> tuple[float, ...]:
        return tuple(self._attribute(name, default))

    def integers(
        self,
        name: str,
        default: Iterable[int] | None = None,
        *,
        count: int | None = None,
        least: int | None = None,
    ) -> tuple[int, ...]:
        values = tuple(self._attribute(name, default))
        if count not in (None, len(values)):
            raise self.invalid(f"attribute {name!r} must have {count} values, not {len(values)}")
        if least is not None and min(values, default=least) < least:
            raise self.invalid(f"attribute {name!r} has a value below {least}: {list(values)}")
        return values

    def text(self, name: str, default: str | None = None) -> str:
        value = self._attribute(name, default)
        return value if isinstance(value, str) else str(value, "utf-8", "replace")

    def choice(self, name: str, *choices: str) -> str:
        """One of `choices`, of which the first is the default."""
        value = self.text(name, choices[0])
        if value not in choices:
            raise self.invalid(f"attribute {name!r} is {value!r}, not one of {', '.join(choices)}")
        return value

    def dtype(self, name: str, default: DType | None = None) -> DType:
        code = self.integer(name, 0)
        return default if default and not code else element_type(code, self.location)

    def tensor(self, name: str) -> Array:
        return read_tensor(self._attribute(name, None), self.context.model, self.location)

    def graph(self, name: str) -> onnx.GraphProto:
        graph: onnx.GraphProto = self._attribute(name, None)
        return graph

    def texts(self, name: str, default: Iterable[str] | None = None) -> list[str]:
        values = self._attribute(name, default)
        return [v if isinstance(v, str) else str(v, "utf-8", "replace") for v in values]

    # Axes

    def checked_axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            raise self.invalid(f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def checked_axes(self, axes: Sequence[int], rank: int) -> list[int]:
        checked = [self.checked_axis(axis, rank) for axis in axes]
        self.expect(len(set(checked)) == len(checked), f"the axes {list(axes)} repeat")
        return checked

    def axis(self, rank: int, default: int | None = None) -> int:
        return self.checked_axis(self.integer("axis", default), rank)

    def listed_axes(self, index: int) -> Sequence[int]:
        """The axes from an attribute in early opsets and an input in later ones; may be empty."""
        return self.constant_integers(index) if self.has_input(index) else self.integers("axes", ())


def _elements(b: GraphBuilder, values: Value) -> list[Dim | Value]:
    if (known := folding.sizes_of(values)) is not None:
        return list(known)
    if isinstance(values.producer, ops.Concat):  # One unknown size must not hide the others.
        return [element for piece in values.producer.pieces for element in _elements(b, piece)]
    scalars = [
        b.reshape(b.slice_axis(values, 0, i, 1), ()) for i in range(*values.tensor.static_shape)
    ]
    return [x if (size := folding.sizes_of(x)) is None else size.item() for x in scalars]
