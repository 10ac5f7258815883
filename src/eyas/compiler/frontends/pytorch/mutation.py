"""In-place ops. The plain ones are imported as the op that they are the in-place form of.

A write is plain if it replaces a whole tensor, and no view of that is read afterwards. Then the
name simply takes a new value. For any other write, PyTorch must functionalise the graph.
"""

import operator
from collections import defaultdict
from typing import Any, Final

from eyas.compiler.frontends.pytorch.registry import IMPORTERS, op_name

# Each may give back its operand, though its schema does not say so.
_UNDECLARED_VIEWS: Final = frozenset(("dropout", "type_as", "_unsafe_view", "einsum"))
# They change a tensor's shape, which its views and its caller would not follow.
_RESHAPING: Final = frozenset(("squeeze", "unsqueeze", "transpose", "t", "as_strided", "resize"))


def _writes(node: Any) -> bool:
    return node.op == "call_function" and any(
        argument.alias_info is not None and argument.alias_info.is_write
        for argument in getattr(getattr(node.target, "_schema", None), "arguments", ())
    )


def functional_name(node: Any) -> str | None:
    """For an in-place op, the name of the op that gives the new content, if we import that."""
    stem, dot, overload = op_name(node.target).partition(".")
    if not _writes(node) or not stem.endswith("_") or stem[:-1] in _RESHAPING:
        return None
    name = stem[:-1] + dot + overload
    return name if name in IMPORTERS else None


def base_of(node: Any) -> Any:
    """The node that made the tensor which `node` gives back, perhaps after writing to it."""
    while functional_name(node) or op_name(node.target) == "dropout":
        node = node.args[0]
    return node


def _viewed(node: Any) -> list[Any]:
    """The nodes whose memory the result may share."""
    if node.op != "call_function":
        return []
    schema = getattr(node.target, "_schema", None)
    if schema is None:  # A branch may give back any of its operands.
        is_item = node.target is operator.getitem
        return node.all_input_nodes if is_item or op_name(node.target).startswith("higher") else []
    shares = any(result.alias_info is not None for result in schema.returns)
    return node.all_input_nodes[:1] if shares or op_name(node.target) in _UNDECLARED_VIEWS else []


def writes_are_plain(graph: Any, *, to_inputs: bool) -> bool:
    order = {node: position for position, node in enumerate(graph.nodes)}
    owners: dict[Any, set[Any]] = {}
    # For each node that owns memory, where a view of it is last read.
    last_read: dict[Any, int] = defaultdict(int)
    for node in graph.nodes:
        if _writes(node):
            base = base_of(node)
            if base is node or owners[base] != {base} or last_read[base] > order[node]:
                return False
            if base.op != "call_function" and not to_inputs:
                return False
            owners[node] = {base}
            continue
        if (base := base_of(node)) is not node and owners[base] == {base}:
            owners[node] = {base}
            continue
        viewed = set().union(*(owners[source] for source in _viewed(node)))
        owners[node] = viewed or {node}
        for owner in viewed:
            last_read[owner] = max([last_read[owner], *(order[user] for user in node.users)])
    return True
