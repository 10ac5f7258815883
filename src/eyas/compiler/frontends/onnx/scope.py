"""The names that a node can see."""

from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, field

from onnx import AttributeProto

from eyas.compiler.frontends.onnx.sequences import Item
from eyas.compiler.ir.location import Location
from eyas.format.dtypes import Array


@dataclass
class Scope:
    """The graph or the function body that a node is in."""

    opsets: Mapping[str, int]
    location: Location
    # None stands for an optional input that a caller left out. A function reads a stored tensor.
    values: MutableMapping[str, Item | Callable[[], Array] | None] = field(default_factory=dict)
    caller_attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    # The nodes of a standard op's body are not the user's, so errors name the op itself.
    names_nodes: bool = True
