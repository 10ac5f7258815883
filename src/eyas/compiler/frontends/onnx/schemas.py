"""What the ONNX standard says about an op at an opset: its inputs, types and attributes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Final

import onnx
from onnx import AttributeProto
from onnx.defs import OpSchema

from eyas.compiler.frontends.onnx.sequences import Item
from eyas.compiler.frontends.onnx.tensors import type_name
from eyas.compiler.ir.core import Value


@dataclass(frozen=True)
class Parameter:
    name: str
    required: bool
    type_variable: str | None  # Inputs with the same one have the same type.
    types: frozenset[str]


class Schema:
    """A copy of an `OpSchema` in Python objects, which are far quicker to read."""

    def __init__(self, definition: OpSchema) -> None:
        self.definition: Any = definition  # Its stubs leave out the function bodies.
        self.since_opset = definition.since_version
        self.input_counts = range(definition.min_input, definition.max_input + 1)
        self.parameters = [
            Parameter(
                formal.name,
                formal.option != OpSchema.FormalParameterOption.Optional,
                formal.type_str if formal.is_homogeneous else None,
                frozenset(formal.types),
            )
            for formal in definition.inputs
        ]
        attributes: dict[str, Any] = definition.attributes
        self.attribute_types = {name: item.type.value for name, item in attributes.items()}
        self.required_attributes = sorted(name for name in attributes if attributes[name].required)
        self.defaults = {
            name: item.default_value for name, item in attributes.items() if item.default_value.type
        }

    def problem_with_inputs(self, inputs: Sequence[Item | None]) -> str | None:
        if len(inputs) not in self.input_counts:
            least, most = self.input_counts[0], self.input_counts[-1]
            bound = f"at least {least}" if len(inputs) < least else f"at most {most}"
            return f"it takes {bound} input(s), not {len(inputs)}"
        first_of_type: dict[str, Value] = {}
        for position, value in enumerate(inputs):
            parameter = self.parameters[min(position, len(self.parameters) - 1)]
            if value is None:
                if parameter.required:
                    return f"input {parameter.name!r} is missing"
                continue
            if not isinstance(value, Value):
                continue  # The importer says whether it takes a sequence or an optional.
            if parameter.types and f"tensor({type_name(value.dtype)})" not in parameter.types:
                return f"input {parameter.name!r} cannot be of type {value.dtype}"
            if parameter.type_variable is None:
                continue
            first = first_of_type.setdefault(parameter.type_variable, value)
            if first.dtype is not value.dtype:
                return f"input {parameter.name!r} must be of type {first.dtype}, not {value.dtype}"
        return None

    def problem_with_attributes(self, attributes: Mapping[str, AttributeProto]) -> str | None:
        for name, attribute in attributes.items():
            expected = self.attribute_types.get(name)
            if expected is None:
                return f"the op has no attribute {name!r} in this opset"
            if attribute.type != expected:
                wanted, found = map(AttributeProto.AttributeType.Name, (expected, attribute.type))
                return f"attribute {name!r} must be {wanted}, not {found}"
        missing = [name for name in self.required_attributes if name not in attributes]
        return f"attribute {missing[0]!r} is missing" if missing else None


_EXTENSIONS: Final[dict[tuple[str, str], OpSchema]] = {}
_ATTRIBUTE_TYPES: Final[dict[object, OpSchema.AttrType]] = {
    int: OpSchema.AttrType.INT,
    float: OpSchema.AttrType.FLOAT,
    list[int]: OpSchema.AttrType.INTS,
    list[float]: OpSchema.AttrType.FLOATS,
    list[str]: OpSchema.AttrType.STRINGS,
}
_OPTIONS: Final = {
    "?": OpSchema.FormalParameterOption.Optional,
    "*": OpSchema.FormalParameterOption.Variadic,
}


def declare_extension(
    domain: str, op_type: str, inputs: str, attributes: Mapping[str, object]
) -> None:
    """`inputs` are names, with "?" after one that is optional and "*" after one that repeats.

    Each attribute comes with its default, or else with its type. The importer checks element types.
    """
    parameters = [
        OpSchema.FormalParameter(
            name.rstrip("?*"),
            "T",
            param_option=_OPTIONS.get(name[-1], OpSchema.FormalParameterOption.Single),
            is_homogeneous=False,
        )
        for name in inputs.split()
    ]
    declared = [
        OpSchema.Attribute(name, _ATTRIBUTE_TYPES[value], required=False)
        if value in _ATTRIBUTE_TYPES
        else OpSchema.Attribute(name, onnx.helper.make_attribute(name, value))
        for name, value in attributes.items()
    ]
    _EXTENSIONS[domain, op_type] = OpSchema(
        op_type, domain, 1, inputs=parameters, attributes=declared, type_constraints=[("T", [], "")]
    )


@cache
def find_schema(domain: str, op_type: str, opset: int) -> Schema | None:
    try:
        return Schema(onnx.defs.get_schema(op_type, opset, domain))
    except onnx.defs.SchemaError, TypeError:  # TypeError: a name that is not text.
        extension = _EXTENSIONS.get((domain, op_type))
        return Schema(extension) if extension and opset >= 1 else None
