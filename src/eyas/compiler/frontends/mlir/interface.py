"""The names and types with which a function's arguments and results meet the caller."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final

from eyas.compiler.frontends.mlir.items import Group, Item
from eyas.compiler.frontends.mlir.program import Program
from eyas.compiler.frontends.mlir.syntax.source import SourceOp, SourceValue
from eyas.compiler.frontends.mlir.syntax.types import TupleType, as_tensor
from eyas.compiler.frontends.names import SymbolNames
from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.frontends.signature import DeclaredInput, DeclaredSize, resolve_signature
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import complex_numbers
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.location import NamedLocation, located
from eyas.compiler.ir.types import OpaqueType, Type
from eyas.errors import InvalidModelError, unknown_name
from eyas.format.dtypes import Array, DType

_TOKEN: Final = OpaqueType("stablehlo.token")


@dataclass(frozen=True)
class Parameter:
    """What a framework knows of an argument of its function, beyond the text."""

    # A name in place of each `?`. Sizes with one name are equal.
    sizes: tuple[DeclaredSize, ...] = ()
    # The element type, for an argument that the caller passes but the text has dropped as unused.
    dropped: DType | None = None
    # For an argument that the text has, but the caller does not pass.
    value: Array | None = None


class Interface:
    """Tuples are flattened, and tokens are left out."""

    def __init__(
        self,
        program: Program,
        function: SourceOp,
        options: ImportOptions,
        symbol_names: SymbolNames,
        parameters: Sequence[Parameter],
    ) -> None:
        self._program, self._function, self._options = program, function, options
        self._at = NamedLocation(program.scanner.path)
        self._arguments = function.regions[0].arguments
        stated = self._stated_names("arg_attrs", "jax.arg_info", len(self._arguments))
        self._names = _distinct(
            list(map(_argument_name, stated, self._arguments, strict=False)), "arg"
        )
        self._supplied: dict[str, Array] = {}
        inputs = self._inputs(parameters)
        self._signature = resolve_signature(inputs, {}, options, symbol_names, self._at)
        self.argument_types = self._signature.arguments

    def _inputs(self, parameters: Sequence[Parameter]) -> dict[str, DeclaredInput]:
        inputs: dict[str, DeclaredInput] = {}
        pairs = zip(self._names, self._arguments, strict=True)
        remaining = deque((name, value.type) for name, value in pairs if value.type != _TOKEN)
        for i, parameter in enumerate(parameters):
            if parameter.dropped:
                at = NamedLocation(f"input 'unused{i}'", self._at)
                inputs[f"unused{i}"] = DeclaredInput(parameter.dropped, parameter.sizes, at)
            elif not remaining:
                raise InvalidModelError(located(self._at, "the function has too few arguments"))
            elif parameter.value is not None:
                self._supplied[remaining.popleft()[0]] = parameter.value
            else:
                self._declare(inputs, *remaining.popleft(), parameter.sizes)
        for name, type in remaining:
            self._declare(inputs, name, type, ())
        return inputs

    def _stated_names(self, key: str, entry: str, count: int) -> list[Any]:
        attributes = self._function.attributes.get(key)
        if not isinstance(attributes, tuple) or len(attributes) != count:
            return [None] * count
        return [item.get(entry) if isinstance(item, dict) else None for item in attributes]

    def _declare(
        self, inputs: dict[str, DeclaredInput], name: str, type: Type, sizes: Sequence[DeclaredSize]
    ) -> None:
        if isinstance(type, TupleType):
            for i, member in enumerate(type.members):
                self._declare(inputs, f"{name}[{i}]", member, ())
        elif tensor := as_tensor(type):
            shape = tuple(
                size if isinstance(size, int) else sizes[axis] if axis < len(sizes) else None
                for axis, size in enumerate(tensor.shape)
            )
            at = NamedLocation(f"input {name!r}", self._at)
            inputs[name] = DeclaredInput(tensor.dtype, shape, at)
        elif type != _TOKEN:
            cause = f"arguments of type {type} are not supported"
            self._program.scanner.refuse(cause, self._function.position)

    def unpack(self, b: GraphBuilder) -> list[Item]:
        """The source function's arguments, from those of the builder's block."""
        values = dict(zip(self.argument_types, b.block.arguments, strict=True))
        constants = self._signature.constants | self._supplied
        values |= {name: b.constant(array) for name, array in constants.items()}

        def item(name: str, type: Type) -> Item:
            if tensor := as_tensor(type):
                return complex_numbers.convert(
                    b, complex_numbers.unpacked(b, values[name]), tensor.dtype
                )
            members = type.members if isinstance(type, TupleType) else ()
            return Group(tuple(item(f"{name}[{i}]", member) for i, member in enumerate(members)))

        return [item(n, value.type) for n, value in zip(self._names, self._arguments, strict=True)]

    def pack(self, b: GraphBuilder, items: Sequence[Item]) -> dict[str, Value]:
        """The results to return, by name."""
        outputs: dict[str, Value] = {}

        def add(name: str, item: Item) -> None:
            if isinstance(item, Group):
                for i, member in enumerate(item.members):
                    add(f"{name}[{i}]", member)
            else:
                outputs[name] = complex_numbers.packed(b, item)

        stated = self._stated_names("res_attrs", "jax.result_info", len(items))
        for name, item in zip(_distinct(stated, "result"), items, strict=True):
            add(name, item)
        chosen = self._options.outputs
        if isinstance(chosen, str):
            raise InvalidModelError(f"outputs= takes a list of names, such as [{chosen!r}]")
        for name in chosen or ():
            if name not in outputs:
                cause = unknown_name("output", name, list(outputs))
                raise InvalidModelError(located(self._at, cause))
        return outputs if chosen is None else {name: outputs[name] for name in chosen}


def _argument_name(stated: Any, value: SourceValue) -> Any:
    if stated is None and isinstance(value.location, NamedLocation):
        return value.location.name
    return stated or value.name[1:]


def _distinct(names: Sequence[Any], stem: str) -> list[str]:
    """The names, unless one is missing or would clash with another or with a tuple's member."""
    usable = {name for name in names if isinstance(name, str) and name}
    nested = any(name.rpartition("[")[0] in usable for name in usable)
    if len(usable) == len(names) and not nested:
        return list(names)
    return [f"{stem}{i}" for i in range(len(names))]
