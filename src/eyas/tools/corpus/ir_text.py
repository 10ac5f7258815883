"""Prepares a module, as `llvm-dis` prints it, to be split into pieces that link with any others."""

import re
from dataclasses import dataclass
from typing import Final

_NAME: Final = rb'(?:"[^"]*"|[-\w$.]+)'
_STRING_OR_GLOBAL: Final = re.compile(rb'"[^"]*"|@(%s)' % _NAME)
_FUNCTION: Final = re.compile(rb'^define (\w+)(?:"[^"]*"|[^@"])*@(%s)\(.*' % _NAME, re.MULTILINE)
_VARIABLE: Final = re.compile(rb"^@(%s) = (\w+)" % _NAME, re.MULTILINE)
_COMDAT: Final = re.compile(rb'("[^"]*")|,? comdat(?:\(\$%s\))?(?=[ ,]|$)' % _NAME)
_DEFINITION: Final = re.compile(rb"^(?:define |@).* comdat\b.*", re.MULTILINE)
_IFUNC: Final = re.compile(rb"^(@%s = (?:\w+ )*?)ifunc (.*?\)), .*" % _NAME, re.MULTILINE)
_LOCAL: Final = (b"internal", b"private")


@dataclass(frozen=True)
class PreparedModule:
    text: bytes
    # The name of each defined function in `text`, by the name that it had.
    functions: dict[bytes, bytes]


def prepare(text: bytes, suffix: bytes) -> PreparedModule:
    """Append `suffix` to the name of each static function and variable, and drop the comdats.

    Splitting makes statics external, where they would meet those of other modules. And of two
    pieces in one comdat, a linker would keep only the first.
    """
    # A body that is `available_externally` is a copy for inlining, and defines nothing.
    functions = {
        found[2]: found[1]
        for found in _FUNCTION.finditer(text)
        if found[1] != b"available_externally"
    }
    linkages = functions | dict(_VARIABLE.findall(text))
    renamed = {
        name: b'"%s%s"' % (name.strip(b'"'), suffix)
        for name, linkage in linkages.items()
        if linkage in _LOCAL or name.isdigit()
    }

    def rename(found: re.Match[bytes]) -> bytes:
        return b"@" + renamed[found[1]] if found[1] in renamed else found[0]

    text = _DEFINITION.sub(lambda line: _COMDAT.sub(rb"\1", line[0]), text)
    return PreparedModule(
        _STRING_OR_GLOBAL.sub(rename, _ifuncs_as_aliases(text)),
        {_unquoted(name): _unquoted(renamed.get(name, name)) for name in functions},
    )


def _ifuncs_as_aliases(text: bytes) -> bytes:
    """`llvm-extract` makes a declaration of an alias, but leaves an ifunc in every piece."""
    text, count = _IFUNC.subn(rb"\1alias \2, bitcast (i8* @.ifunc.target to \2*)", text)
    return text + b"\n@.ifunc.target = private global i8 0\n" * bool(count)


def _unquoted(name: bytes) -> bytes:
    def character(escape: re.Match[bytes]) -> bytes:
        return b"\\" if escape[1] == b"\\" else bytes([int(escape[1], 16)])

    return re.sub(rb"\\(\\|[0-9A-Fa-f]{2})", character, name.strip(b'"'))
