"""From MLIR text to a module of graph IR."""

from collections.abc import Iterator, Sequence

from eyas.compiler.frontends.mlir.checks import Harness, ImportedTest
from eyas.compiler.frontends.mlir.dialects.check import CHECK_NAMES
from eyas.compiler.frontends.mlir.interface import Interface, Parameter
from eyas.compiler.frontends.mlir.program import Program
from eyas.compiler.frontends.mlir.registry import rule_name
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.frontends.mlir.walker import Walker
from eyas.compiler.frontends.names import SymbolNames
from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir.builtin import Function, Module, Return
from eyas.compiler.ir.core import Block, Builder
from eyas.compiler.ir.location import NamedLocation
from eyas.compiler.ir.rewrite import remove_dead_ops
from eyas.errors import InvalidModelError


def import_mlir(
    text: str,
    path: str = "<string>",
    options: ImportOptions | None = None,
    parameters: Sequence[Parameter] = (),
) -> Module:
    """A module with each public function of the text, `main` first.

    The options and the parameters are for that first function.
    """
    program = Program(text, path)
    functions = sorted(program.public_functions.items(), key=lambda entry: entry[0] != "main")
    if not functions:
        raise InvalidModelError(f"{path}: there is no public function")
    program.refuse_unsupported_ops([function for _, function in functions])
    module = _empty_module(program)
    for name, function in functions:
        names = SymbolNames()
        interface = Interface(program, function, options or ImportOptions(), names, parameters)
        b = GraphBuilder(Block(interface.argument_types.values()), location=function.location)
        walker = Walker(b, program, function, names)
        items = walker.run(function.regions[0], interface.unpack(b))
        outputs = interface.pack(b, items)
        b.create(Return, outputs.values())
        Builder(module.body, location=function.location).create(
            Function,
            regions=[b.block],
            sym_name=name,
            input_names=tuple(interface.argument_types),
            output_names=tuple(outputs),
        )
        options, parameters = None, ()
    remove_dead_ops(module)
    return module


def import_tests(text: str, path: str = "<string>") -> Iterator[ImportedTest]:
    """Each function that takes no arguments, is not called, and comes to a check.

    For a section of a file, put its leading line breaks back, so that lines count as in the file.
    """
    program = Program(text, path)
    functions = list(program.functions.values())
    called = {program.callee(op) for op in program.reachable_ops(functions)}
    roots = [op for op in functions if op not in called and not op.regions[0].arguments]
    program.refuse_unsupported_ops(roots)
    for root in roots:
        if _has_check(program.reachable_ops([root])):
            yield _import_test(program, root)


def _has_check(ops: Sequence[SourceOp]) -> bool:
    return any(rule_name(op) in CHECK_NAMES for op in ops)


def _import_test(program: Program, function: SourceOp) -> ImportedTest:
    b = GraphBuilder(Block(), location=function.location)
    harness = Harness(b.block)
    Walker(b, program, function, SymbolNames(), harness).run(function.regions[0], ())
    b.create(Return, harness.results)
    module = _empty_module(program)
    main = Builder(module.body, location=b.location).create(
        Function, regions=[b.block], sym_name="main"
    )
    remove_dead_ops(module)
    b.block.arguments = [x for x in b.block.arguments if x.user_count or not x.tensor.is_static]
    main.input_names = tuple(f"constant{i}" for i in range(len(main.arguments)))
    main.defaults = dict(
        zip(main.input_names, map(harness.inputs.__getitem__, main.arguments), strict=True)
    )
    return ImportedTest(function.attributes["sym_name"], module, tuple(harness.checks))


def _empty_module(program: Program) -> Module:
    location = NamedLocation(program.scanner.path)
    return Module(attributes={"sym_name": program.name}, regions=[Block()], location=location)
