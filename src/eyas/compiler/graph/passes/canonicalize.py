"""MLIR's two general clean-ups, for pipelines that users write."""

from eyas.compiler.graph import ops
from eyas.compiler.graph.passes.fold_constants import fold_constants
from eyas.compiler.graph.passes.insert_size_checks import insert_size_checks
from eyas.compiler.graph.passes.simplify import simplify
from eyas.compiler.ir.builtin import Container, Definition, Function
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.rewrite import merge_common_ops, remove_dead_ops


def canonicalize(root: Op) -> None:
    """Simplify and fold graph functions, and remove dead ops at any layer.

    Ops that are already grouped into kernels stay as they are: back ends rely on their form.
    """
    for function in [op for op in root.walk() if type(op) is Function]:
        ops_in = list(function.walk())
        computes = any(isinstance(op, ops.GraphOp) and op.operands for op in ops_in)
        if computes and not any(op.name == "flow.region" for op in ops_in):
            insert_size_checks(function)  # Before any op can be dropped.
            simplify(function)
            fold_constants(function)
    remove_dead_ops(root)


def cse(root: Op) -> None:
    """Compute once what pure ops in a block compute twice.

    The flow dialect stays as it is. Two equal dispatches may each have a result's buffer to fill,
    and a kernel's checks are known by their positions.
    """
    if root.dialect == "flow":
        return
    if isinstance(root, Container) and any(isinstance(op, Definition) for op in root.body):
        for inner in root.body:
            cse(inner)
    elif not any(op.name == "flow.dispatch" for op in root.walk()):
        merge_common_ops(root)
