"""The functions of an MLIR text."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from eyas.compiler import limits
from eyas.compiler.frontends.mlir.registry import REFUSALS, RULES, rule_name
from eyas.compiler.frontends.mlir.syntax.attributes import FunctionType
from eyas.compiler.frontends.mlir.syntax.parser import Parser
from eyas.compiler.frontends.mlir.syntax.scanner import SourceScanner
from eyas.compiler.frontends.mlir.syntax.source import TERMINATORS, SourceOp
from eyas.compiler.frontends.mlir.syntax.types import UNREAD
from eyas.compiler.ir.attributes import SymbolRef
from eyas.compiler.ir.text.scanner import abbreviated

_FUNCTIONS: Final = ("func.func", "util.func")
_GLOBALS: Final = ("util.global", "ml_program.global")
# Meshes only matter to sharding annotations, which one device ignores.
_IGNORED: Final = ("sdy.mesh",)
_CALLEE_KEYS: Final = ("callee", "decomposition", "called_computations")


class Program:
    def __init__(self, text: str, path: str) -> None:
        self.scanner = SourceScanner(text, path)
        self.name = "module"
        self.functions: dict[str, SourceOp] = {}
        self.globals: dict[str, SourceOp] = {}
        parser = Parser(self.scanner)
        for op in self._definitions(parser.read_file()):
            name, type = op.attributes.get("sym_name"), op.attributes.get("function_type")
            if not isinstance(name, str) or not isinstance(type, FunctionType):
                self.scanner.fail("a function needs a sym_name and a function_type", op.position)
            if name in self.functions:
                self.scanner.fail(f"@{abbreviated(name)} is defined twice", op.position)
            if op.regions and (body := op.regions[0]).ops:
                parser.check_types(body.arguments, type.inputs, op.position)
                if body.is_terminated:
                    parser.check_types(body.yielded, type.results, body.ops[-1].position)
                elif body.ops[-1].attributes.get("unread") is not UNREAD:
                    self.scanner.fail("the function must end in a return", op.position)
                self.functions[name] = op

    def _definitions(self, ops: Iterable[SourceOp]) -> Iterator[SourceOp]:
        for op in ops:
            if op.name == "builtin.module":
                self.name = str(op.attributes.get("sym_name", self.name))
                for region in op.regions:
                    yield from self._definitions(region.ops)
            elif op.name in _FUNCTIONS:
                yield op
            elif op.name in _GLOBALS:
                self.globals[str(op.attributes.get("sym_name"))] = op
            elif op.name not in _IGNORED:
                self.scanner.refuse(f"{op.name} is not supported outside a function", op.position)

    @property
    def public_functions(self) -> dict[str, SourceOp]:
        """JAX leaves the bodies of custom calls public, but they are not for callers."""
        ops = (op for function in self.functions.values() for op in function.walk())
        bodies = {self.callee(op) for op in ops if "called_computations" in op.attributes}
        return {
            name: op
            for name, op in self.functions.items()
            if op.attributes.get("sym_visibility", "public") == "public" and op not in bodies
        }

    def callee(self, op: SourceOp) -> SourceOp | None:
        """The function that an op calls, if it is a call."""
        for key in _CALLEE_KEYS:
            reference = op.attributes.get(key)
            reference = reference[0] if isinstance(reference, tuple) and reference else reference
            if isinstance(reference, SymbolRef):
                if reference.name not in self.functions:
                    cause = f"there is no function @{abbreviated(reference.name)} with a body"
                    self.scanner.fail(cause, op.position)
                return self.functions[reference.name]
        return None

    def reachable_ops(self, roots: Sequence[SourceOp]) -> list[SourceOp]:
        """The ops of these functions and of all that they call. Refuses what cannot be inlined."""
        return self._inlined(roots)[0]

    def inlined_count(self, function: SourceOp) -> int:
        return self._inlined([function])[1]

    def _inlined(self, roots: Sequence[SourceOp]) -> tuple[list[SourceOp], int]:
        found: list[SourceOp] = []
        inlined_counts: dict[SourceOp, int] = {}

        def visit(function: SourceOp, callers: tuple[SourceOp, ...]) -> int:
            if function in callers:
                self.scanner.refuse("recursive functions are not supported", function.position)
            try:
                limits.check_nesting(len(callers))
                if function not in inlined_counts:
                    ops, stack = list(function.walk())[1:], (*callers, function)
                    found.extend(ops)
                    callees = filter(None, map(self.callee, ops))
                    inlined_counts[function] = len(ops) + sum(visit(f, stack) for f in callees)
                limits.check_op_count(inlined_counts[function])
            except limits.LimitError as error:
                self.scanner.refuse(str(error), function.position)
            return inlined_counts[function]

        return found, sum(visit(root, ()) for root in roots)

    def refuse_unsupported_ops(self, roots: Sequence[SourceOp]) -> None:
        """Name every op that these functions need and that cannot be imported."""
        lacking: dict[str, SourceOp] = {}
        for op in self.reachable_ops(roots):
            name = rule_name(op)
            known = name in RULES or name in TERMINATORS
            if not known or op.attributes.get("unread") is UNREAD:
                lacking.setdefault(name, op)
        if lacking:
            listed = "; ".join(self._described(name, op) for name, op in lacking.items())
            self.scanner.refuse(f"not supported: {listed}", next(iter(lacking.values())).position)

    def _described(self, name: str, op: SourceOp) -> str:
        text = f"the custom call {abbreviated(name)}" if name[0] == "@" else abbreviated(name)
        reason = "only its generic form is read" if name in RULES else REFUSALS.get(name)
        line = self.scanner.location(op.position).line
        return f"{text} (line {line}: {reason})" if reason else f"{text} (line {line})"
