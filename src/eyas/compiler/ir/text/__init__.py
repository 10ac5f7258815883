"""The IR as text, in MLIR's style. Every op has the same syntax, less the parts that are empty:

    %0, %1 = dialect.op @name %a, %b {key = value} ({ ^bb0(%x: type): ... }) : type, type loc(...)

A container has `attributes {key = value} { ... }` in place of the attributes and the regions, and a
function has its signature in front of that. MLIR's generic form parses too.
"""

from eyas.compiler.ir.text.dense import Elided
from eyas.compiler.ir.text.parser import parse_module
from eyas.compiler.ir.text.printer import print_op

__all__ = ["Elided", "parse_module", "print_op"]
