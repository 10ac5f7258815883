"""What commands say on standard error."""

import traceback

import click

from eyas.errors import CrashError, ReportedError


def note(text: str) -> None:
    click.echo(text, err=True)


def report_error(error: BaseException) -> None:
    """Only a crash, which is no mistake of the user's, shows a stack trace."""
    if isinstance(error, ReportedError):
        if isinstance(error.__cause__, CrashError):
            note("".join(traceback.format_exception(error.__cause__)))
        note(str(error))
    elif error.args and hasattr(error.args[0], "location"):
        from eyas.compiler.diagnostics import Diagnostic

        note(str(Diagnostic.of_error(error)))
    else:
        note(f"[ERROR]: {'out of memory' if type(error) is MemoryError else error}")


def printable(text: str) -> str:
    """Text from a model, without the characters that would move a terminal's cursor."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def format_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} GiB"
