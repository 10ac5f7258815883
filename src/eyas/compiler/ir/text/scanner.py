"""A cursor in a text. There are no tokens: each reader matches what it expects to come next."""

import re
from collections.abc import Callable
from typing import Final, NoReturn

from eyas.compiler.ir.location import FileLocation, located
from eyas.compiler.limits import MAX_NESTING
from eyas.errors import InvalidModelError

SPACE: Final = r"(?:\s++|//.*+)*+"
IDENTIFIER: Final = r"[A-Za-z_][\w$.]*+"
END_OF_WORD: Final = r"(?![\w$.])"
# The bound on digits keeps `int` quick, and within Python's own limit.
DIGITS: Final = r"\d{1,80}+(?!\d)"

_EXCERPT_CHARACTERS: Final = 120


def token(pattern: str) -> re.Pattern[str]:
    """A pattern for `Scanner.match`. It also takes the space and the comments that follow."""
    return re.compile(f"(?:{pattern}){SPACE}", re.ASCII)


def keyword(word: str) -> re.Pattern[str]:
    return token(word + END_OF_WORD)


def without_comments(text: str) -> str:
    """For a piece of text that holds no string."""
    return re.sub("//.*", lambda comment: " " * len(comment[0]), text) if "/" in text else text


def abbreviated(text: str) -> str:
    return text if len(text) <= 60 else text[:60] + "..."


_SPACE: Final = token("")
_NEXT_WORD: Final = re.compile(r"[%@#!^]?[\w$.]{1,40}|.", re.DOTALL)


class Scanner:
    """`position` is always past any space and comments."""

    def __init__(self, text: str, path: str) -> None:
        self.text = text.removeprefix("\ufeff")
        self.path = path
        self.depth = 0
        self._counted, self._line, self._line_start = 0, 1, 0
        self.move_to(0)

    def move_to(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        assert space is not None
        self.position = space.end()

    def peek(self) -> str:
        """The next character, or nothing at the end of the text."""
        return self.text[self.position : self.position + 1]

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.position)
        if found:
            self.position = found.end()
        return found

    def require(self, pattern: re.Pattern[str], description: str) -> re.Match[str]:
        return self.match(pattern) or self.expected(description)

    def accept(self, punctuation: str) -> bool:
        found = self.text.startswith(punctuation, self.position)
        if found:
            self.move_to(self.position + len(punctuation))
        return found

    def expect(self, punctuation: str) -> None:
        if not self.accept(punctuation):
            self.expected(f"'{punctuation}'")

    def enter(self) -> None:
        """Go one level deeper. Whatever recurses calls this, and `leave` when it is done."""
        self.depth += 1
        self.check_depth(self.depth)

    def leave(self) -> None:
        self.depth -= 1

    def check_depth(self, depth: int) -> None:
        if depth > MAX_NESTING:
            self.fail(f"nested more than {MAX_NESTING} levels deep")

    def separated[T](self, read: Callable[[], T]) -> list[T]:
        """One or more items, with commas between."""
        items = [read()]
        while self.accept(","):
            items.append(read())
        return items

    def enclosed[T](self, opening: str, read: Callable[[], T], closing: str) -> list[T]:
        """Any number of items, with commas between and brackets around."""
        self.expect(opening)
        if self.accept(closing):
            return []
        items = self.separated(read)
        if not self.accept(closing):
            self.expected(f"',' or '{closing}'")
        return items

    def location(self, position: int) -> FileLocation:
        """Lines are counted on from the last call, so going through a text takes linear time."""
        if position < self._counted:
            self._counted, self._line, self._line_start = 0, 1, 0
        newline = self.text.rfind("\n", self._counted, position)
        if newline >= 0:
            self._line += 1 + self.text.count("\n", self._counted, newline)
            self._line_start = newline + 1
        self._counted = position
        return FileLocation(self.path, self._line, position - self._line_start + 1)

    def expected(self, description: str) -> NoReturn:
        word = _NEXT_WORD.match(self.text, self.position)
        if word:
            self.fail(f"expected {description}, found {word[0]!r}")
        self.fail(f"expected {description}, found the end of the text", len(self.text.rstrip()))

    def fail(self, cause: str, position: int | None = None) -> NoReturn:
        position = self.position if position is None else position
        location = self.location(position)
        excerpt = self._excerpt(position - location.column + 1, position)
        raise InvalidModelError(located(location, f"{cause}\n{excerpt}")) from None

    def _excerpt(self, line_start: int, position: int) -> str:
        """The line and a caret. A line may hold a whole weight, so only the nearby part shows."""
        start = max(line_start, position - _EXCERPT_CHARACTERS)
        before = ("..." if start > line_start else "") + self.text[start:position]
        after = self.text[position : position + _EXCERPT_CHARACTERS + 1].partition("\n")[0]
        if len(after) > _EXCERPT_CHARACTERS:
            after = after[:_EXCERPT_CHARACTERS] + "..."
        line = "".join(c if c.isprintable() else " " for c in before + after)
        return f"{line.rstrip()}\n{' ' * len(before)}^"
