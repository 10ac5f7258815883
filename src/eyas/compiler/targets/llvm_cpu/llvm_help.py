"""LLVM's options, as its help text lists them. LLVM itself ignores what it cannot parse."""

import functools
import re
from dataclasses import dataclass
from typing import Final

BOOLEANS: Final = {
    **dict.fromkeys(("true", "True", "TRUE", "1"), True),
    **dict.fromkeys(("false", "False", "FALSE", "0"), False),
}
_UNSIGNED: Final = "a whole number", r"0|[1-9][0-9]{0,18}|0x[0-9a-fA-F]{1,16}"
_SIGNED: Final = "an integer", rf"-?(?:{_UNSIGNED[1]})"
_NUMBERS: Final = {
    "uint": _UNSIGNED,
    "ulong": _UNSIGNED,
    "int": _SIGNED,
    "long": _SIGNED,
    "number": ("a number", r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"),
}
_OPTION: Final = re.compile(
    r"^(?:  | {6})--?(?P<name>[\w.+-]+)(?P<optional>\[)?(?:[= ]<(?P<kind>[^>\n]*)>)?.*"
    r"(?P<choices>(?:\n {4}=.*)*)",
    re.MULTILINE,
)
# These print something and end the process.
_ACTION: Final = re.compile(r" +--?(?:h|help|help-hidden|help-list|help-list-hidden|version) .*\n")


@dataclass(frozen=True)
class OptionSyntax:
    description: str = "true or false"
    pattern: str = "|".join(BOOLEANS)
    needs_value: bool = False

    def accepts(self, value: str | None) -> bool:
        return not self.needs_value if value is None else bool(re.fullmatch(self.pattern, value))


@functools.cache
def help_text() -> str:
    from eyas.compiler.targets.kernel.llvm import run_worker  # A cached compile needs no LLVM.

    return _ACTION.sub("", run_worker(["--help-hidden"]).decode().partition("OPTIONS:\n")[2])


@functools.cache
def options() -> dict[str, OptionSyntax]:
    return {found["name"]: _syntax(found) for found in _OPTION.finditer(help_text())}


def _syntax(found: re.Match[str]) -> OptionSyntax:
    if choices := re.findall(r"\n +=(\S+)", found["choices"]):
        named = [choice for choice in choices if choice != "<empty>"]
        one = f"(?:{'|'.join(map(re.escape, named))})"
        return OptionSyntax(f"one of {', '.join(named)}", f"{one}(?:,{one})*", named == choices)
    if found["kind"] is None:
        return OptionSyntax()
    description, pattern = _NUMBERS.get(found["kind"], ("a value", r"[^\0]*"))
    return OptionSyntax(description, pattern, not found["optional"])
