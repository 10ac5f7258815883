"""The ops of the tensor dialect that make tensors and change their shapes."""

import itertools
from collections.abc import Iterator

from eyas.compiler.frontends.mlir.items import flattened, rebuilt
from eyas.compiler.frontends.mlir.linalg import forms
from eyas.compiler.frontends.mlir.linalg.points import at_points, loop_indices, single_element
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.points import Points
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form, terminators
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.frontends.mlir.syntax.types import DYNAMIC
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import complex_numbers
from eyas.compiler.graph.composites.indexing import element_at, is_inside
from eyas.compiler.graph.composites.padding import pad_or_crop
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import ANY, INTS
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape
from eyas.format.dtypes import DType

terminators("tensor.yield")
custom_form("tensor.cast", "tensor.bitcast")(forms.read_cast)


def declared_shape(node: Node, operands: Iterator[int]) -> Shape:
    """The result's, with the next operand for each `?`."""
    return tuple(node.size(next(operands)) if n == DYNAMIC else n for n in node.result_type().shape)


@custom_form("tensor.empty", "tensor.splat", "tensor.from_elements", "tensor.generate")
def read_source(p: Parser, op: SourceOp) -> None:
    op.operands = p.enclosed_operands() if op.name == "tensor.empty" else p.operands()
    if p.scanner.peek() == "[":
        op.operands += p.enclosed_operands("[", "]")
    if op.name == "tensor.generate":
        p.region(op)
    forms.read_colon(p, op)
    op.set_result_types([p.types.read()])


@imports("tensor.empty", "flow.tensor.empty")
def empty(b: GraphBuilder, node: Node) -> Results:
    """Its elements are undefined. A broadcast zero costs nothing, and repeats from run to run."""
    shape = declared_shape(node, itertools.count())
    zero = complex_numbers.convert(b, b.constant(False), node.result_type().dtype)
    return complex_numbers.partwise(lambda part: b.broadcast_to(part, shape), zero)


@imports("tensor.splat", "flow.tensor.splat", partwise=True)
def splat(b: GraphBuilder, node: Node) -> Value:
    return b.broadcast_to(node.tensor(0), declared_shape(node, itertools.count(1)))


@imports("tensor.from_elements", partwise=True)
def from_elements(b: GraphBuilder, node: Node) -> Results:
    shape, elements = node.static_result_shape(), node.tensors()
    forms.expect_operands(node, dims.estimate(dims.product(shape)))
    if not elements or not shape:
        return elements or empty(b, node)
    return b.reshape(b.concat([b.reshape(x, (1,)) for x in elements], 0), shape)


def _generated(b: GraphBuilder, node: Node, shape: Shape) -> list[Value]:
    """The parts of what the body yields at each index."""
    with at_points(node, Points(shape)):
        items = node.map_region(0, loop_indices(b, shape))
    fits = [getattr(item, "dtype", None) for item in items] == [node.result_type().dtype]
    node.expect(fits, "the body must yield one element of the result")
    return flattened(items)


@imports("tensor.generate")
def generate(b: GraphBuilder, node: Node) -> Results:
    shape = declared_shape(node, itertools.count())
    parts = [b.broadcast_to(part, shape) for part in _generated(b, node, shape)]
    return complex_numbers.Complex(*parts) if len(parts) == 2 else parts


@custom_form("tensor.pad")
def read_pad(p: Parser, op: SourceOp) -> None:
    op.operands = [p.operand()]
    p.accept_word("nofold")
    for side in ("low", "high"):
        p.expect_word(side)
        forms.read_mixed(p, op, f"static_{side}")
    p.region(op)
    forms.read_colon(p, op)
    forms.read_change_of_type(p, op, "to")


@imports("tensor.pad")
def pad(b: GraphBuilder, node: Node) -> Results:
    x, operands = node.number(0), itertools.count(1)
    low, high = (
        forms.mixed(node, f"static_{side}", operands, signed=True) for side in ("low", "high")
    )
    node.expect(len(low) == len(high) == x.rank, "each axis needs its padding")
    node.expect(x.dtype is node.result_type().dtype, "the element type must stay the same")
    shape = tuple(map(sum, zip(low, x.shape, high, strict=True)))

    def padded(part: Value, fill: Value) -> Value:
        if (element := single_element(b, fill)) is not None:
            return pad_or_crop(b, part, low, high, element)
        inner = list(map(b.sub, loop_indices(b, shape), low, strict=False))
        return b.select(is_inside(b, inner, x.shape), pad_or_crop(b, part, low, high), fill)

    return rebuilt([x], map(padded, flattened([x]), _generated(b, node, shape), strict=False))


@imports("tensor.cast", "flow.tensor.clone", "flow.tensor.tie_shape")
def cast(b: GraphBuilder, node: Node) -> Results:
    """The walker holds every result to its declared sizes."""
    return node.number(0)


@custom_form("tensor.dim", "tensor.rank")
def read_size(p: Parser, op: SourceOp) -> None:
    p.attribute_dictionary(op)
    forms.read_operands(p, op)
    p.operand_types(op.operands[:1])
    op.set_result_types([DType.I64])


@imports("tensor.dim")
def size_of_axis(b: GraphBuilder, node: Node) -> Value:
    shape = b.sizes(node.number(0).shape)
    if node.walker.elementwise:
        return b.gather(shape, [node.tensor(1)])
    return element_at(b, shape, 0, node.size(1))


@imports("tensor.rank")
def rank(b: GraphBuilder, node: Node) -> Value:
    return b.sizes(node.number(0).rank)


@custom_form("tensor.concat", "tensor.reshape")
def read_with_signature(p: Parser, op: SourceOp) -> None:
    if op.name == "tensor.concat":
        p.expect_word("dim")
        p.scanner.expect("(")
        op.attributes["dim"] = p.integer()
        p.scanner.expect(")")
    op.operands = p.operands()
    if op.name == "tensor.reshape":
        op.operands += p.enclosed_operands()
    forms.read_colon(p, op)
    p.signature(op)


@imports("tensor.concat", partwise=True)
def concat(b: GraphBuilder, node: Node) -> Value:
    return b.concat(node.tensors(), node.axis("dim", node.tensor(0).rank))


@imports("tensor.reshape", partwise=True)
def reshape(b: GraphBuilder, node: Node) -> Value:
    return b.reshape(node.tensor(0), node.result_shape_from(1))


@custom_form("tensor.collapse_shape", "tensor.expand_shape")
def read_regrouping(p: Parser, op: SourceOp) -> None:
    op.operands = [p.operand()]
    op.attributes["reassociation"] = p.attributes.read()
    if p.accept_word("output_shape"):
        forms.read_mixed(p, op, "static_output_shape")
    forms.read_colon(p, op)
    forms.read_change_of_type(p, op, "into")


def _groups(node: Node, rank: int) -> tuple[tuple[int, ...], ...]:
    groups = node.attribute("reassociation", ANY)
    fits = isinstance(groups, tuple) and all(map(INTS.accepts, groups))
    fits = fits and (not groups or list(itertools.chain(*groups)) == list(range(rank)))
    node.expect(fits, f"the groups must list the {rank} axes in order")
    return tuple(groups)


@imports("tensor.collapse_shape", partwise=True)
def collapse_shape(b: GraphBuilder, node: Node) -> Value:
    x = node.tensor(0)
    return b.reshape(x, (dims.product(x.shape[i] for i in g) for g in _groups(node, x.rank)))


@imports("tensor.expand_shape", partwise=True)
def expand_shape(b: GraphBuilder, node: Node) -> Value:
    x, shape = node.tensor(0), list(node.result_type().shape)
    groups = _groups(node, len(shape))
    node.expect(len(groups) == x.rank, f"there must be {x.rank} group(s)")
    if "static_output_shape" in node.op.attributes:
        shape = list(forms.mixed(node, "static_output_shape", itertools.count(1)))
        node.expect(len(shape) == len(node.result_type().shape), "each axis needs its size")
    for group, size in zip(groups, x.shape, strict=True):
        unknown = [axis for axis in group if not isinstance(shape[axis], int)]
        others = dims.product(shape[axis] for axis in group if axis not in unknown)
        # A size that follows from the source keeps its symbol, which an operand may have lost.
        if len(unknown) == 1 and others != 0:
            shape[unknown[0]] = dims.floordiv(size, others)
    node.expect(DYNAMIC not in shape, "output_shape must give the sizes that are not fixed")
    return b.reshape(x, [n if groups else 1 for n in shape])
