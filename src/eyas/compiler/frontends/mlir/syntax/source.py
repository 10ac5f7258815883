"""The tree that the reader gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from eyas.compiler.ir.location import Location
from eyas.compiler.ir.types import Type

# The ops that end a region and hand on its values.
TERMINATORS: Final[set[str]] = set()


@dataclass(slots=True, eq=False)
class SourceValue:
    type: Type
    name: str = ""  # As the text spells it, with the `%`.
    location: Location | None = None  # Only arguments have one.


@dataclass(slots=True, eq=False)
class Region:
    arguments: list[SourceValue]
    ops: list[SourceOp] = field(default_factory=list)

    @property
    def is_terminated(self) -> bool:
        return bool(self.ops) and self.ops[-1].name in TERMINATORS

    @property
    def body(self) -> list[SourceOp]:
        """The ops, less the terminator."""
        return self.ops[:-1] if self.is_terminated else self.ops

    @property
    def yielded(self) -> Sequence[SourceValue]:
        return self.ops[-1].operands if self.is_terminated else ()


@dataclass(slots=True, eq=False)
class SourceOp:
    """Properties are among the attributes. A custom form gives them their generic names."""

    name: str
    position: int  # In the text.
    location: Location  # The one that the text states, or else the op's place in the text.
    operands: list[SourceValue] = field(default_factory=list)
    results: list[SourceValue] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)

    def set_result_types(self, types: Sequence[Type]) -> None:
        self.results = [SourceValue(type) for type in types]

    def walk(self) -> Iterator[SourceOp]:
        """This op, then every op inside it, in order."""
        yield self
        for region in self.regions:
            for op in region.ops:
                if op.regions:
                    yield from op.walk()
                else:
                    yield op
