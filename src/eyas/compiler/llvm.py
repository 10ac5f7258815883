"""Options for the whole process: the compiler's own, and those of LLVM's code generator.

LLVM cannot take an option back, so this process never hands it one. They are kept here, and a
compile that finds any runs LLVM in workers that end with it.
"""

from typing import Final

from eyas.compiler.targets.llvm_cpu import llvm_help
from eyas.compiler.targets.llvm_cpu.llvm_help import BOOLEANS, OptionSyntax
from eyas.errors import ArgumentError, near_names

OWN_OPTIONS: Final = {
    "pass-timing": "Report the time that each pass took",
    "print-ir-after-all": "Print the IR after each pass",
    "print-ir-before-all": "Print the IR before each pass",
}

_options: Final[dict[str, str | None]] = {}


def add_option(name: str, value: str | int | float | bool | None = None) -> None:
    """Set an option for all later compiles. Raises ValueError for an unknown name or bad value."""
    name, syntax = _find(name)
    text = None if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    if not syntax.accepts(text):
        raise ArgumentError(f"LLVM option {name} takes {syntax.description}, not {value!r}")
    _options[name] = text


def reset_option(name: str) -> None:
    """Give an option its default again."""
    _options.pop(_find(name)[0], None)


def print_help_message() -> None:
    """List every option on standard output."""
    print("Compiler options:\n")
    for name, summary in OWN_OPTIONS.items():
        print(f"  --{name:<24} - {summary}")
    print(f"\nLLVM's options:\n{llvm_help.help_text()}")


def current_options() -> dict[str, str | None]:
    """All that have been set, by name."""
    return dict(sorted(_options.copy().items()))


def is_on(name: str) -> bool:
    """For one of the compiler's own options."""
    return BOOLEANS[_options.get(name, "false") or "true"]


def code_generation_arguments() -> tuple[str, ...]:
    """LLVM's share of the options, as its command line. They change the generated code."""
    return tuple(
        f"-{name}" if value is None else f"-{name}={value}"
        for name, value in current_options().items()
        if name not in OWN_OPTIONS
    )


def _find(given: str) -> tuple[str, OptionSyntax]:
    name = str(given).lstrip("-")
    if name in OWN_OPTIONS:
        return name, OptionSyntax()
    known = llvm_help.options()
    if name not in known:
        raise ArgumentError(
            f"Unknown LLVM option: {given}{near_names(name, [*OWN_OPTIONS, *known])}"
        )
    return name, known[name]
