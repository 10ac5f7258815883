"""Strings and names. A string prints in ASCII, with `\\XX` for each other byte of its UTF-8."""

import re
from typing import Final

from eyas.compiler.ir.text.scanner import IDENTIFIER, Scanner, token

_NAMED_ESCAPES: Final = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_SPELLINGS: Final = {
    **{byte: f"\\{byte:02X}" for byte in range(256) if not 32 <= byte < 127},
    **{byte[0]: f"\\{name.decode()}" for name, byte in _NAMED_ESCAPES.items()},
}
_ESCAPE: Final = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_STRING: Final = token(r'"((?:[^"\\\n]++|\\[nt"\\]|\\[0-9A-Fa-f]{2})*+)("?)')
_NAME: Final = token(f"({IDENTIFIER})")
_PLAIN_NAME: Final = re.compile(IDENTIFIER, re.ASCII)


def format_string(text: str) -> str:
    return '"' + _encoded(text).decode("latin-1").translate(_SPELLINGS) + '"'


def format_name(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else format_string(name)


def read_string(scanner: Scanner) -> str:
    found = scanner.require(_STRING, "a string")
    text = found[1]
    if not found[2]:
        if scanner.text.startswith("\\", found.end(1)):
            known = r"\n, \t, \", \\, or two hex digits"
            scanner.fail(f"unknown escape in a string; use {known}", found.end(1))
        scanner.fail("the string does not end on this line", found.start())
    if "\\" not in text:
        return text
    try:
        return _ESCAPE.sub(_unescaped, _encoded(text)).decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        scanner.fail("the escapes in the string are not UTF-8", found.start())


def read_name(scanner: Scanner) -> str:
    return read_string(scanner) if scanner.peek() == '"' else scanner.require(_NAME, "a name")[1]


def _encoded(text: str) -> bytes:
    # A file's name can hold lone surrogates.
    return text.encode("utf-8", "surrogatepass")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return _NAMED_ESCAPES.get(escape[1]) or bytes((int(escape[1], 16),))
