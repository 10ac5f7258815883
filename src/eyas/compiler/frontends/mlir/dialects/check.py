"""The `check` ops of StableHLO and IREE, and the custom calls of the same names.

Only a test records them. Any other import leaves them out.
"""

from typing import Final

import numpy as np

from eyas.compiler.frontends.mlir.checks import Check, Comparison, Harness
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import Results, imports, rule_name
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import complex_numbers
from eyas.compiler.graph.composites.complex_numbers import Complex, Number
from eyas.compiler.ir.text.numbers import DECIMAL
from eyas.compiler.ir.text.scanner import token
from eyas.format.dtypes import Array, DType

_TOLERANCE: Final = token(f"({DECIMAL})")
_OPS: Final = tuple(
    f"check.expect_{kind}" for kind in ("eq", "eq_const", "almost_eq", "almost_eq_const", "close")
)
_TRUTH_OPS: Final = ("check.expect_true", "check.expect_false", "check.expect_all_true")
_CALLS: Final = ("@check.expect_eq", "@check.expect_almost_eq", "@check.expect_close", "@check.eq")

CHECK_NAMES: Final = frozenset((*_OPS, *_TRUTH_OPS, *_CALLS))


@custom_form(*_OPS, *_TRUTH_OPS)
def read_check(p: Parser, op: SourceOp) -> None:
    """IREE writes `(%x, dense<...> : type, atol 0.1) : type`, and StableHLO has no brackets."""
    scanner = p.scanner
    enclosed = scanner.accept("(")
    op.operands = p.operands()
    if op.name.endswith("_const"):
        scanner.expect(",")
        op.attributes["value"] = p.attributes.read()
    _read_tolerances(p, op)
    if enclosed:
        scanner.expect(")")
    p.attribute_dictionary(op)
    if scanner.accept(":"):
        start = scanner.position
        types = [p.types.read()]
        if len(op.operands) > 1 and op.name == "check.expect_close":
            types += [p.types.read()] if scanner.accept(",") else []
        p.check_types(op.operands, types * (len(op.operands) // len(types)), start)
        _read_tolerances(p, op)
        p.attribute_dictionary(op)


def _read_tolerances(p: Parser, op: SourceOp) -> None:
    while p.scanner.accept(","):
        key = p.word()
        p.scanner.accept("=")
        op.attributes[key] = float(p.scanner.require(_TOLERANCE, "a tolerance")[1])


def _comparison(node: Node, name: str) -> Comparison:
    is_call = name.startswith("@")
    if "close" in name:
        low = int(node.real("min_ulp_difference", 0))
        high = int(node.real("max_ulp_difference", 3 if is_call else 1))
        return Comparison("close", min_ulps=low, max_ulps=high)
    if name == "@check.eq" or "almost" in name:
        absolute = node.real("tolerance", node.real("atol", 1e-3 if is_call else 1e-4))
        return Comparison("almost", absolute, node.real("rtol", 0.0))
    return Comparison("equal")


def _stated(harness: Harness, x: Number) -> Array | None:
    """The elements of a value that comes straight from a constant of the text."""
    if not isinstance(x, Complex):
        return harness.inputs[x].array if x in harness.inputs else None
    real, imag = _stated(harness, x.real), _stated(harness, x.imag)
    if real is None or imag is None:
        return None
    return np.stack([real, imag], -1).view(x.dtype.numpy)[..., 0]


@imports(*CHECK_NAMES)
def check(b: GraphBuilder, node: Node) -> Results:
    name, harness = rule_name(node.op), node.walker.harness
    # The old `@check.eq` returns the verdict, which only the test's own result uses.
    verdicts = [b.constant(True) for _ in node.op.results]
    if harness is None:
        if verdicts:
            raise node.unsupported("the result of a check has a meaning only in `eyas check`")
        return []
    if b.block is not harness.block or node.walker.elementwise:
        raise node.unsupported("a check cannot be inside a branch or a loop")
    actual = node.number(0)
    expected: Array | int | None
    if name in _TRUTH_OPS:
        actual = b.reduce("min", b.convert(node.tensor(0), DType.BOOL), range(actual.rank))
        expected = np.array(name != "check.expect_false")
    elif name.endswith("_const"):
        expected = node.array("value")
    elif (expected := _stated(harness, node.number(1))) is None:
        expected = harness.add_result(complex_numbers.packed(b, node.number(1)))
    position = harness.add_result(complex_numbers.packed(b, actual))
    at = node.walker.program.scanner.location(node.op.position)
    harness.checks.append(Check(name, at, _comparison(node, name), position, expected))
    return verdicts
