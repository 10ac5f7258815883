"""The ops on whole tensors that IREE's own input may hold besides linalg."""

import itertools
from typing import Final

from eyas.compiler.frontends.mlir.linalg import forms
from eyas.compiler.frontends.mlir.linalg.tensor import declared_shape
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.frontends.mlir.syntax.types import DYNAMIC
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import bits, complex_numbers
from eyas.compiler.ir.types import Type

_RESHAPES: Final = ("flow.tensor.reshape", "flow.tensor.bitcast", "iree_tensor_ext.bitcast")


@custom_form(*_RESHAPES, *(f"flow.tensor.{x}" for x in ("clone", "empty", "splat", "tie_shape")))
def read_shaped(p: Parser, op: SourceOp) -> None:
    """`%x : tensor<?xf32>{%n} -> type`. The sizes in braces join the operands."""

    def read_type() -> Type:
        type = p.types.read()
        if p.scanner.text.startswith("{%", p.scanner.position):
            op.operands += p.enclosed_operands("{", "}")
        return type

    forms.read_operands(p, op)
    start, type = p.scanner.position, read_type()
    if op.name in _RESHAPES:
        p.check_types(op.operands[:1], [type], start)
        p.scanner.expect("->")
        type = read_type()
    p.attribute_dictionary(op)
    op.set_result_types([type])


@imports(*_RESHAPES)
def reshape(b: GraphBuilder, node: Node) -> Results:
    """The same bits. Elements narrower than a byte count as packed, the first lowest."""
    x, type = node.number(0), node.result_type()
    first = len(node.operands) - type.shape.count(DYNAMIC)
    node.expect(first > 0, "each size that is not fixed needs an operand")
    shape = declared_shape(node, itertools.count(first))
    if x.dtype is type.dtype:
        return complex_numbers.partwise(lambda part: b.reshape(part, shape), x)
    whole = complex_numbers.packed(b, x)
    if whole.dtype.bits < type.dtype.bits:
        whole = b.reshape(whole, (*shape, type.dtype.bits // whole.dtype.bits))
    return complex_numbers.unpacked(b, b.reshape(bits.reinterpret(b, whole, type.dtype), shape))
