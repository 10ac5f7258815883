"""The scanner, with what reading other people's dialects needs."""

import re
from typing import Final, NoReturn

from eyas.compiler.ir.text.scanner import Scanner
from eyas.errors import UnsupportedModelError

_BRACKET: Final = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|//.*+|->|>=|<=|[(\[{<>}\])\n]')
# After a line break, these go on with an op, where anything else starts the next one.
_CONTINUATION: Final = re.compile(r"[:{(\[<,]|->|(?!return\b|call\b)\w++(?!\.)")


class SourceScanner(Scanner):
    def placed(self, cause: str, position: int) -> str:
        """The text of an error: file, line and column, the cause, and the line."""
        location = self.location(position)
        return f"{location}: {cause}\n{self._excerpt(position - location.column + 1, position)}"

    def refuse(self, cause: str, position: int) -> NoReturn:
        raise UnsupportedModelError(self.placed(cause, position)) from None

    def bracketed(self) -> str:
        """The text between the bracket that comes next and its partner."""
        start, depth = self.position, 0
        for found in _BRACKET.finditer(self.text, start):
            depth += _depth_change(found[0])
            if depth == 0:
                self.move_to(found.end())
                return self.text[start + 1 : found.start()]
        return self.fail(f"this '{self.peek()}' is never closed")

    def skip_op(self, start: int) -> None:
        """Pass an op whose syntax is not known, from the end of its name."""
        depth = 0
        for found in _BRACKET.finditer(self.text, start):
            depth += _depth_change(found[0])
            if depth < 0 or (depth == 0 and found[0] == "\n"):
                self.move_to(found.start())
                if depth < 0 or not _CONTINUATION.match(self.text, self.position):
                    return
        self.move_to(len(self.text))


def _depth_change(word: str) -> int:
    return (word in "([{<") - (word in ">}])") if len(word) == 1 else 0
