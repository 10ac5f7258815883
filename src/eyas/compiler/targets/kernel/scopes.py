"""The control flow of a function under construction, and where each instruction goes.

LLVM's optimisation pipeline would double the time of a compile, and generated code needs only two
things from it. Both are cheap here, where the loops are still known: a pure instruction is emitted
once, and in the outermost scope that has its operands.
"""

import itertools
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Final

_REGISTER: Final = re.compile(r"%\w+")


@dataclass
class Scope:
    """The instructions of one loop body or branch. They join their parent's when it closes."""

    # Whether it runs at least once whenever its parent does, so that a load may move out of it.
    always_entered: bool
    lines: list[str] = field(default_factory=list)
    # What has been computed here, for this scope and those inside it to use again.
    known: dict[Any, Any] = field(default_factory=dict)


class Scopes:
    def __init__(self) -> None:
        self.stack = [Scope(always_entered=False)]
        self._numbers = itertools.count()

    @property
    def depth(self) -> int:
        return len(self.stack) - 1

    def fresh_name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def append(self, *lines: str) -> None:
        self.stack[-1].lines += lines

    def recall(self, key: Any) -> Any:
        for scope in reversed(self.stack):
            if (found := scope.known.get(key)) is not None:
                return found
        return None

    def remember(self, key: Any, value: Any, depth: int = -1) -> None:
        self.stack[depth].known[key] = value

    def outermost_always_reaching(self) -> int:
        """The depth of the outermost scope that never runs without this one running too."""
        depth = self.depth
        while self.stack[depth].always_entered:
            depth -= 1
        return depth

    @contextmanager
    def interleaved(self) -> Iterator[None]:
        """Order the block's instructions step by step across its chains, not chain by chain.

        A core only looks so far ahead, and LLVM keeps the order that it is given. The block's loads
        must not depend on its stores. One with control flow is left as it is.
        """
        lines = self.stack[-1].lines
        start = len(lines)
        yield
        if any(line.startswith("br ") for line in lines[start:]):
            return
        steps: dict[str, int] = {}

        def step_of(line: str) -> float:
            names = _REGISTER.findall(line)
            if not line.startswith("%"):
                return math.inf
            steps[names[0]] = 1 + max((steps.get(name, 0) for name in names[1:]), default=0)
            return steps[names[0]]

        lines[start:] = sorted(lines[start:], key=step_of)

    @contextmanager
    def nested(self, opening: list[str], *, always_entered: bool) -> Iterator[None]:
        """A scope that starts with `opening`. What is hoisted meanwhile lands in front of that."""
        self.stack.append(Scope(always_entered, opening))
        yield
        closed = self.stack.pop()
        self.stack[-1].lines += closed.lines
