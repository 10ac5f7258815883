"""Attributes: the compile-time data on an op.

An attribute is a bool, int, float, str, `Dim`, type, `SymbolRef`, `Dense`, location, a tuple of
attributes, or a dict from str to attributes. Attributes are never changed in place.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import UnionType
from typing import Any, Final

import xxhash

from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim, Expr, Symbol
from eyas.compiler.ir.location import Location
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array, DType, as_bytes


@dataclass(frozen=True, slots=True)
class SymbolRef:
    name: str

    def __str__(self) -> str:
        return f"@{self.name}"


class Dense:
    """A constant tensor. The array may be any view, so splats and transposes take no memory."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.type = TensorType(array.shape, DType.of(array.dtype))

    @cached_property
    def compact(self) -> Array:
        """The array with each axis that only repeats itself cut to one element."""
        index = tuple(slice(1) if stride == 0 else slice(None) for stride in self.array.strides)
        return self.array[(*index, ...)]

    @property
    def is_splat(self) -> bool:
        return self.compact.size == 1 and self.array.size > 0

    @cached_property
    def digest(self) -> bytes:
        return xxhash.xxh3_128_digest(as_bytes(self.compact).data)

    @property
    def _place(self) -> tuple[int, tuple[int, ...]]:
        return self.array.ctypes.data, self.array.strides

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Dense)
            and (self.type, self.compact.shape) == (other.type, other.compact.shape)
            and (self._place == other._place or self.digest == other.digest)
        )

    def __hash__(self) -> int:
        # A sample tells most weights apart without reading them.
        sample = map(self.compact.item, range(min(self.compact.size, 16)))
        return hash((self.type, *map(repr, sample)))


def map_dims(attribute: Any, function: Callable[[Expr], Dim]) -> Any:
    """Apply `function` to every symbolic size in an attribute or a type."""
    if isinstance(attribute, Expr):
        return function(attribute)
    if isinstance(attribute, tuple):
        return tuple(map_dims(item, function) for item in attribute)
    if isinstance(attribute, dict):
        return {key: map_dims(item, function) for key, item in attribute.items()}
    if isinstance(attribute, TensorType) and not attribute.is_static:
        return TensorType(map_dims(attribute.shape, function), attribute.dtype)
    return attribute


def instances_in[T](attribute: Any, kind: type[T]) -> Iterator[T]:
    """Each value of one class in an attribute, however deep in its lists and dictionaries."""
    if isinstance(attribute, kind):
        yield attribute
    elif isinstance(attribute, tuple | dict):
        for item in attribute.values() if isinstance(attribute, dict) else attribute:
            yield from instances_in(item, kind)


def map_instances(attribute: Any, kind: Any, function: Callable[[Any], Any]) -> Any:
    """Apply `function` to each value that `instances_in` would find."""
    if isinstance(attribute, kind):
        return function(attribute)
    if isinstance(attribute, tuple):
        return tuple(map_instances(item, kind, function) for item in attribute)
    if isinstance(attribute, dict):
        return {key: map_instances(item, kind, function) for key, item in attribute.items()}
    return attribute


def substituted[T](attribute: T, values: Mapping[Symbol, Dim] | None) -> T:
    if not values:
        return attribute
    result: T = map_dims(attribute, lambda dim: dims.substitute(dim, values))
    return result


def symbols_in(attribute: Any) -> list[Symbol]:
    """The symbols in an attribute or a type, in order of first appearance."""
    found: dict[Symbol, None] = {}

    def note(dim: Expr) -> Dim:
        found.update(dict.fromkeys(sorted(dims.symbols_of(dim))))
        return dim

    map_dims(attribute, note)
    return list(found)


def hashable(attribute: Any) -> Any:
    """A key that is equal just for attributes that mean the same."""
    if isinstance(attribute, dict):
        return tuple(sorted((key, hashable(item)) for key, item in attribute.items()))
    if isinstance(attribute, tuple):
        return tuple(map(hashable, attribute))
    return attribute.hex() if isinstance(attribute, float) else attribute


@dataclass(frozen=True)
class AttributeKind[T]:
    """What the verifier accepts for an attribute, and the type that code sees."""

    description: str
    accepts: Callable[[Any], bool]


def _instance(description: str, classes: type | UnionType) -> AttributeKind[Any]:
    return AttributeKind(description, lambda value: isinstance(value, classes))


def list_of[T](item: AttributeKind[T]) -> AttributeKind[tuple[T, ...]]:
    return AttributeKind(
        f"a list, each item {item.description}",
        lambda value: isinstance(value, tuple) and all(map(item.accepts, value)),
    )


def dict_of[T](item: AttributeKind[T]) -> AttributeKind[dict[str, T]]:
    return AttributeKind(
        f"a dictionary, each item {item.description}",
        lambda value: isinstance(value, dict) and all(map(item.accepts, value.values())),
    )


def one_of(*choices: str) -> AttributeKind[str]:
    return AttributeKind(f"one of {', '.join(choices)}", lambda value: value in choices)


ANY: Final[AttributeKind[Any]] = _instance("anything", object)
BOOL: Final[AttributeKind[bool]] = _instance("true or false", bool)
INT: Final[AttributeKind[int]] = _instance("an integer", int)
STR: Final[AttributeKind[str]] = _instance("a string", str)
DIM: Final[AttributeKind[Dim]] = _instance("a size", int | dims.Expr)
DENSE: Final[AttributeKind[Dense]] = _instance("a dense constant", Dense)
TENSOR_TYPE: Final[AttributeKind[TensorType]] = _instance("a tensor type", TensorType)
SYMBOL_REF: Final[AttributeKind[SymbolRef]] = _instance("a symbol reference", SymbolRef)
LOCATION: Final[AttributeKind[Location]] = _instance("a location", Location)
INTS: Final = list_of(INT)
DIMS: Final = list_of(DIM)
STRS: Final = list_of(STR)
