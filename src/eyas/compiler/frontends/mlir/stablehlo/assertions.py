"""Shape assertions, annotations that change no value, and the ops that are refused on purpose."""

import re
from typing import Final

from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import REFUSALS, Results, imports
from eyas.compiler.graph import control_flow
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir.attributes import STR
from eyas.format.abi import DETAIL_COUNT
from eyas.format.dtypes import DType

_BRACES: Final = re.compile(r"\{(\d{1,2})\}|[{}]")
_COLLECTIVES: Final = (
    *("all_gather", "all_reduce", "all_to_all", "collective_broadcast", "collective_permute"),
    *("reduce_scatter", "cross-replica-sum"),
)

REFUSALS.update(
    {f"stablehlo.{name}": "a collective, and a module runs on one device" for name in _COLLECTIVES}
    | {
        f"stablehlo.{name}": "a module exchanges only arguments and results"
        for name in ("send", "recv", "infeed", "outfeed")
    }
    | {"stablehlo.rng": "a module has no hidden random state; use rng_bit_generator"}
)


@imports("@shape_assertion")
def shape_assertion(b: GraphBuilder, node: Node) -> Results:
    predicate = node.tensor(0)
    node.expect(predicate.dtype is DType.BOOL and not predicate.rank, "it must test a tensor<i1>")
    shown: list[int] = []

    def field(found: re.Match[str]) -> str:
        """A call can report only a few values, and any other brace is plain text."""
        if found[1] is None or (operand := int(found[1]) + 1) >= len(node.operands):
            return found[0].replace("{", "{{").replace("}", "}}")
        if operand not in shown and len(shown) < DETAIL_COUNT:
            shown.append(operand)
        return f"{{{shown.index(operand)}}}" if operand in shown else "?"

    message = _BRACES.sub(field, node.attribute("error_message", STR, "a shape assertion failed"))
    holds = control_flow.truth_of(b, predicate, node.walker.fresh)
    b.require(holds, message, *(node.size(operand, signed=True) for operand in shown))
    return []


@imports(
    *("@Sharding", "@LayoutConstraint", "@annotate_device_placement"),
    *("sdy.sharding_constraint", "sdy.reshard"),
)
def placement(b: GraphBuilder, node: Node) -> Results:
    return node.operands


@imports("stablehlo.partition_id", "stablehlo.replica_id")
def device_number(b: GraphBuilder, node: Node) -> Results:
    return b.constant(0, DType.U32)
