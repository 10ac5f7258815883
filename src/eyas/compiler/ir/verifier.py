"""Checks that IR is well formed."""

from eyas.compiler.ir import conditions
from eyas.compiler.ir.attributes import symbols_in
from eyas.compiler.ir.builtin import Definition, Module
from eyas.compiler.ir.core import Attribute, Block, Op, Operand, Operands, Value
from eyas.compiler.ir.dims import Symbol


def verify(root: Op) -> None:
    """Raise `InvalidModelError` at the first op in `root` that breaks a rule."""
    _verify_tree(root, set(), set())
    if isinstance(root, Module):
        definitions = root.definitions()
        for op in root.walk():
            op.verify_references(definitions)


def verify_op(op: Op) -> None:
    """Check one op by itself: its counts, attributes, type rule and sizes."""
    declared = op.declared.values()
    fixed = sum(isinstance(item, Operand) for item in declared)
    variadic = any(isinstance(item, Operands) for item in declared)
    op.expect(
        len(op.operands) >= fixed if variadic else len(op.operands) == fixed,
        f"expected {fixed}{' or more' if variadic else ''} operands, not {len(op.operands)}",
    )
    op.expect(op.result_count in (None, len(op.results)), f"expected {op.result_count} results")
    op.expect(len(op.regions) == op.region_count, f"expected {op.region_count} regions")
    for item in declared:
        if isinstance(item, Attribute):
            value = op.attributes.get(item.name, item.default)
            if value is None or not item.kind.accepts(value):
                op.expect(False, f"attribute '{item.name}' must be {item.kind.description}")
    op.verify()
    for requirement in op.requirements():
        if conditions.decide(requirement.condition) is False:
            op.expect(False, str(requirement))


def _verify_tree(op: Op, values: set[Value], symbols: set[Symbol]) -> None:
    op.expect(values.issuperset(op.operands), "an operand is used where it is not defined")
    verify_op(op)
    symbols.update(op.bound_symbols())
    if not op.isolated:
        _expect_bound(op, op.symbols(), symbols)
    for region in op.regions:
        _verify_region(op, region, *((set(), set()) if op.isolated else (values, symbols)))
    values.update(op.results)


def _verify_region(op: Op, region: Block, values: set[Value], symbols: set[Symbol]) -> None:
    """Leaves both sets as it found them. Copies would make many small regions quadratic."""
    own_symbols = {*op.region_symbols(), *(s for inner in region for s in inner.bound_symbols())}
    own_symbols -= symbols
    values.update(region.arguments)
    symbols.update(op.region_symbols())
    _expect_bound(op, symbols_in(tuple(v.type for v in region.arguments)), symbols)
    names: set[tuple[str, str]] = set()
    for inner in region:
        _verify_tree(inner, values, symbols)
        if isinstance(inner, Definition):
            key = inner.name, inner.sym_name
            inner.expect(key not in names, f"@{inner.sym_name} is defined twice")
            names.add(key)
    values.difference_update(region.arguments, *(inner.results for inner in region))
    symbols -= own_symbols


def _expect_bound(op: Op, used: list[Symbol], bound: set[Symbol]) -> None:
    for symbol in used:
        op.expect(symbol in bound, f"nothing gives the size '{symbol}' a value")
