"""Imports source ops to graph IR, one by one, with calls inlined."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from eyas.compiler.frontends.mlir.checks import Harness
from eyas.compiler.frontends.mlir.items import Group, Item, flattened
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.points import Points
from eyas.compiler.frontends.mlir.program import Program
from eyas.compiler.frontends.mlir.registry import RULES, Results, Rule, rule_name
from eyas.compiler.frontends.mlir.syntax.source import Region, SourceOp, SourceValue
from eyas.compiler.frontends.mlir.syntax.types import DYNAMIC, TupleType, as_tensor, spelled
from eyas.compiler.frontends.names import SymbolNames
from eyas.compiler.graph import folding
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import complex_numbers
from eyas.compiler.graph.composites.complex_numbers import Complex, Number
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape, Symbol
from eyas.compiler.ir.location import FileLocation
from eyas.compiler.ir.types import TensorType, Type
from eyas.compiler.limits import ImportBudget
from eyas.errors import InvalidModelError, UnsupportedModelError
from eyas.format.dtypes import Array, DType

_DIAGNOSTICS: Final = (InvalidModelError, UnsupportedModelError)


class Walker:
    """Imports one function. With a `harness`, that function is a test."""

    def __init__(
        self,
        b: GraphBuilder,
        program: Program,
        function: SourceOp,
        names: SymbolNames,
        harness: Harness | None = None,
    ) -> None:
        self.b = b
        self.program = program
        self.fresh = names.fresh
        self.harness = harness
        self.budget = ImportBudget(program.inlined_count(function))
        # Whether the ops are scalar in the text, and stand for their like on whole tensors.
        self.elementwise = False
        # In the body of a linalg op, its iteration space.
        self.points: Points | None = None
        # For each loop's counter, a symbol that knows its range.
        self.counters: dict[Symbol, Dim] = {}
        self._items: dict[SourceValue, Item] = {}
        self._in_test_setup = harness is not None
        self._placed_error: Exception | None = None

    def run(
        self, region: Region, arguments: Sequence[Item], *, elementwise: bool = False
    ) -> list[Item]:
        if len(arguments) != len(region.arguments):
            count = len(region.arguments)
            raise InvalidModelError(f"the body takes {count} argument(s), not {len(arguments)}")
        outer = self.elementwise, self._in_test_setup, self.b.location
        self.elementwise |= elementwise
        self._in_test_setup &= not arguments and not elementwise
        try:
            for value, item in zip(region.arguments, arguments, strict=True):
                self._items[value] = self._conformed(item, value.type)
            with self.budget.deeper(len(region.body)):
                for op in region.body:
                    self._import(op)
            return [self._items[value] for value in region.yielded]
        finally:
            self.elementwise, self._in_test_setup, self.b.location = outer

    def item_of(self, value: SourceValue) -> Item | None:
        """What a value has become, if its op has been imported."""
        return self._items.get(value)

    @property
    def hides_constants(self) -> bool:
        """Whether this is the part of a test that sets up the data for the code under test."""
        return self._in_test_setup

    def constant(self, array: Array, *, unfoldable: bool = False) -> Number:
        """A constant of the text. Those that feed a test are arguments, so that nothing folds."""
        if array.dtype.kind == "c":
            return Complex(*(self._real(part, unfoldable) for part in (array.real, array.imag)))
        return self._real(array, unfoldable)

    def _real(self, array: Array, unfoldable: bool) -> Value:
        if self.harness and (unfoldable or self._in_test_setup):
            return self.harness.add_input(array)
        if array.size > 1 and not any(array.strides):
            return self.b.broadcast_to(
                self.b.constant(np.array(array[(0,) * array.ndim])), array.shape
            )
        return self.b.constant(array)

    def known_sizes(self, x: Value) -> Shape | None:
        """The elements of a small integer tensor, for an operand that gives a shape."""
        known = folding.sizes_of(self.b.convert(x, DType.I64))
        if known is None and self.harness and (array := self.harness.evaluate(x)) is not None:
            return tuple(map(int, array.ravel()))
        return None if known is None else tuple(known.ravel())

    def _import(self, op: SourceOp) -> None:
        self.b.location = op.location
        try:
            node = Node(self, op, [self._items[value] for value in op.operands])
            if self.elementwise:
                _expect_scalar_results(node)
            items = _apply(RULES[rule_name(op)], self.b, node)
            if len(items) != len(op.results):
                raise node.invalid(f"there are {len(items)} result(s), not {len(op.results)}")
            for value, item in zip(op.results, items, strict=True):
                self._items[value] = self._conformed(item, value.type)
        except _DIAGNOSTICS as error:
            if error is not self._placed_error:
                self._place(error, op)
            raise

    def _place(self, error: Exception, op: SourceOp) -> None:
        cause = f"{rule_name(op)}: {str(error).removeprefix(f'{op.location}: ')}"
        scanner = self.program.scanner
        if not isinstance(op.location, FileLocation) or op.location.path != scanner.path:
            cause += f" (from {op.location})"
        error.args = (scanner.placed(cause, op.position),)
        self._placed_error = error

    def _conformed(self, item: Item, declared: Type) -> Item:
        """Check an item against the type that the text gives it, and take on its fixed sizes."""
        type = as_tensor(declared)
        if isinstance(item, Group):
            members = declared.members if isinstance(declared, TupleType) else ()
            if type is not None or len(members) != len(item.members):
                raise InvalidModelError(f"a tuple or token is declared as {spelled([declared])}")
            return Group(tuple(map(self._conformed, item.members, members, strict=False)))
        actual = TensorType(item.shape, item.dtype)
        if actual == type or (self.elementwise and type and actual.dtype is type.dtype):
            return item
        if type is None or not _may_be_equal(actual, type):
            raise InvalidModelError(f"a value of type {actual} is declared {spelled([declared])}")
        message = "a size is {0}, but is declared as {1}"
        shape = [
            size if stated == DYNAMIC else self.b.same_size(size, stated, message)
            for size, stated in zip(actual.shape, type.shape, strict=True)
        ]
        return complex_numbers.partwise(lambda x: self.b.reshape(x, shape), item)


def _may_be_equal(a: TensorType, b: TensorType) -> bool:
    return (a.dtype, len(a.shape)) == (b.dtype, len(b.shape)) and all(
        x == y or not (isinstance(x, int) and isinstance(y, int))
        for x, y in zip(a.shape, b.shape, strict=True)
    )


def _expect_scalar_results(node: Node) -> None:
    for value in node.op.results:
        if isinstance(value.type, TensorType) and value.type.shape:
            raise node.unsupported("a body that is applied to elements may only compute scalars")


def _apply(rule: Rule, b: GraphBuilder, node: Node) -> Sequence[Item]:
    operands = node.operands
    if not rule.partwise or not any(isinstance(item, Complex) for item in operands):
        return _listed(rule.importer(b, node))
    node.operands = [item.real if isinstance(item, Complex) else item for item in operands]
    real = flattened(_listed(rule.importer(b, node)))
    node.operands = [item.imag if isinstance(item, Complex) else item for item in operands]
    return list(map(Complex, real, flattened(_listed(rule.importer(b, node))), strict=False))


def _listed(results: Results) -> Sequence[Item]:
    return [results] if isinstance(results, Value | Complex | Group) else results
