"""The ops with which IREE's tests keep a compiler from folding."""

from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.frontends.mlir.syntax.types import DYNAMIC
from eyas.compiler.graph import folding
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import Dense
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.text.numbers import DECIMAL, HEX, BadNumber, read_numbers
from eyas.compiler.ir.text.scanner import token
from eyas.format.dtypes import Array, DType, Kind

_SCALAR = token(f"(-?{HEX}|{DECIMAL}|true|false)")


@custom_form("util.unfoldable_constant", "flow.tensor.dynamic_constant", "flow.tensor.constant")
def read_constant(p: Parser, op: SourceOp) -> None:
    """`dense<...> : tensor<...>`, `1.0 : f32` or `true`. The value is always made a `Dense`."""
    scanner = p.scanner
    p.attribute_dictionary(op)
    start = scanner.position
    if word := scanner.match(_SCALAR):
        type = p.types.read() if scanner.accept(":") else DType.BOOL
        if not isinstance(type, DType) or type.kind is Kind.COMPLEX:
            scanner.fail(f"a number cannot have the type {type}", start)
        try:
            value = Dense(read_numbers([word[1]], type).reshape(()))
        except BadNumber as error:
            scanner.fail(str(error), start)
    else:
        value = p.attributes.read()
        if not isinstance(value, Dense):
            scanner.fail("expected a constant, such as dense<1.0> : tensor<f32>", start)
        type = value.type
    op.attributes["value"] = value
    op.set_result_types([p.types.read() if scanner.accept("->") else type])


def constant_value(b: GraphBuilder, node: Node) -> Array:
    """The `value` of a constant op. In the generic form, that of a scalar is a plain number."""
    value = node.op.attributes.get("value")
    if not isinstance(value, int | float):
        return node.array("value")
    dtype = node.result_type().dtype
    array = folding.constant_of(
        b.constant(value, dtype) if dtype.is_float else b.sizes(int(value), dtype)
    )
    assert array is not None
    return array


@imports("util.unfoldable_constant", "flow.tensor.dynamic_constant", "flow.tensor.constant")
def unfoldable_constant(b: GraphBuilder, node: Node) -> Results:
    array, declared, harness = constant_value(b, node), node.result_type(), node.walker.harness
    if harness is None or declared.is_static or declared.dtype.kind is Kind.COMPLEX:
        return node.walker.constant(array, unfoldable=True)
    node.expect(len(declared.shape) == array.ndim, "the ranks of the two types differ")
    shape = tuple(
        dims.symbol(node.walker.fresh("size")) if stated == DYNAMIC else size
        for stated, size in zip(declared.shape, array.shape, strict=True)
    )
    return harness.add_input(array, shape)


@custom_form("util.optimization_barrier", "stablehlo.optimization_barrier")
def read_barrier(p: Parser, op: SourceOp) -> None:
    p.attribute_dictionary(op)
    op.operands = p.enclosed_operands() if p.scanner.peek() == "(" else p.operands()
    p.attribute_dictionary(op)
    if op.operands:
        p.scanner.expect(":")
        op.set_result_types(p.operand_types(op.operands))


@imports("util.optimization_barrier", "stablehlo.optimization_barrier")
def barrier(b: GraphBuilder, node: Node) -> Results:
    """In a test, a constant turns into an argument. Elsewhere a barrier changes no value."""
    results = list(node.operands)
    for i, item in enumerate(results):
        array = folding.constant_of(item) if isinstance(item, Value) else None
        if array is not None and node.walker.harness:
            results[i] = node.walker.harness.add_input(array)
    return results
