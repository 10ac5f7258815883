"""The rewrite driver, and the two clean-ups that every layer needs."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from eyas.compiler.ir.core import Block, Builder, Op, Value


class RuleSet[BuilderT: Builder]:
    """Rules by op class. A rule gives a value to stand for the op's result, or declines with None.

    Each rule must move towards a canonical form, so that rewriting ends.
    """

    def __init__(self, builder_class: type[BuilderT]) -> None:
        self._builder_class = builder_class
        self._rules: dict[type, list[Callable[[BuilderT, Any], Value | None]]] = defaultdict(list)

    def on[OpT: Op](
        self, op_class: type[OpT]
    ) -> Callable[
        [Callable[[BuilderT, OpT], Value | None]], Callable[[BuilderT, OpT], Value | None]
    ]:
        def register(
            rule: Callable[[BuilderT, OpT], Value | None],
        ) -> Callable[[BuilderT, OpT], Value | None]:
            self._rules[op_class].append(rule)
            return rule

        return register

    def apply(self, root: Op) -> None:
        """Rewrite until no rule applies, and remove what that leaves dead."""
        pending = list(root.walk())[:0:-1]
        while pending:
            op = pending.pop()
            if op.block is None or _erase_if_dead(op):
                continue
            previous = op.previous
            replacement = self._first_match(op)
            created = []
            cursor = op.previous
            while cursor is not previous and cursor is not None:
                created.append(cursor)
                cursor = cursor.previous
            if replacement is not None:
                assert replacement.type == op.result.type, f"a rule changed the type of {op}"
                pending += reversed(op.result.users)
                op.result.replace_uses(replacement)
                _erase_if_dead(op)
            pending += created

    def _first_match(self, op: Op) -> Value | None:
        assert op.block is not None
        for op_class in reversed(type(op).__mro__):  # The most general rules go first.
            for rule in self._rules.get(op_class, ()):
                replacement = rule(self._builder_class(op.block, op, op.location), op)
                if replacement is not None:
                    return replacement
        return None


def _erase_if_dead(op: Op) -> bool:
    dead = op.is_dead
    pending = [op] if dead else []
    while pending:
        op = pending.pop()
        if op.block is not None and op.is_dead:
            pending += (value.producer for value in op.operands if value.producer)
            op.erase()
    return dead


def remove_dead_ops(root: Op) -> None:
    """Erase every pure op whose results nothing uses."""
    for op in reversed(list(root.walk())):
        _erase_if_dead(op)


def merge_common_ops(root: Op) -> None:
    """Of pure ops in one block that compute the same, keep the first."""
    for op in root.walk():
        for region in op.regions:
            _merge_in_block(region)


def _merge_in_block(block: Block) -> None:
    seen: dict[Any, Op] = {}
    for op in block:
        if op.pure and not op.regions:
            first = seen.setdefault((op.signature(), op.operands), op)
            if first is not op:
                op.replace(first.results)
