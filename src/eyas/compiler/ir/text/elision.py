"""Keeps constants that were left out of a text from being taken for real ones."""

from eyas.compiler.ir.attributes import instances_in
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.location import located
from eyas.compiler.ir.text.dense import Elided
from eyas.errors import CompileError


def refuse_elided_constants(root: Op) -> None:
    for op in root.walk():
        for elided in instances_in(op.attributes, Elided):
            cause = f"cannot compile an elided constant ({elided.type})"
            remedy = "print the IR again without a limit on elements"
            raise CompileError(located(op.location, cause, remedy))
