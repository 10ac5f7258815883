"""The table of importers, by op name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final

from eyas.compiler.frontends.mlir.items import Item
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.graph.builder import GraphBuilder

if TYPE_CHECKING:
    from eyas.compiler.frontends.mlir.node import Node

type Results = Item | Sequence[Item]
type Importer = Callable[[GraphBuilder, Node], Results]


@dataclass(frozen=True)
class Rule:
    importer: Importer
    partwise: bool


RULES: Final[dict[str, Rule]] = {}
# Why an op that is left out on purpose is refused.
REFUSALS: Final[dict[str, str]] = {}


def imports(*names: str, partwise: bool = False) -> Callable[[Importer], Importer]:
    """Register an importer. A custom call goes by `@` and its target.

    One that is `partwise` knows only real tensors. For complex operands it is called twice: with
    their real parts, and with their imaginary parts.
    """

    def register(importer: Importer) -> Importer:
        assert RULES.keys().isdisjoint(names), names
        RULES.update(dict.fromkeys(names, Rule(importer, partwise)))
        return importer

    return register


def rule_name(op: SourceOp) -> str:
    if op.name == "stablehlo.custom_call":
        return f"@{op.attributes.get('call_target_name')}"
    return op.name
