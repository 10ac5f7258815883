"""The exceptions of the staged API. Each holds diagnostics, and has the error as its cause."""

from eyas.errors import (
    ArgumentError,
    CompileError,
    CrashError,
    EyasError,
    InvalidModelError,
    ReportedError,
    UnsupportedModelError,
)


class ParseFailure(ReportedError, InvalidModelError):
    """A source could not be read."""


class CompileFailure(ReportedError, CompileError):
    """A pipeline or a compile failed."""


class UnsupportedFailure(CompileFailure, UnsupportedModelError):
    """It failed on something that a back end does not support."""


class ArgumentFailure(CompileFailure, ArgumentError):
    """It failed because the targets or the options do not fit the module."""


def compile_failure(message: str, cause: EyasError | None) -> CompileFailure:
    if isinstance(cause, UnsupportedModelError):
        return UnsupportedFailure(message)
    return (ArgumentFailure if isinstance(cause, ArgumentError) else CompileFailure)(message)


def as_compile_error(error: Exception) -> EyasError:
    if isinstance(error, EyasError):
        return error
    crash = CrashError(f"the compiler raised {type(error).__name__}: {error}")
    crash.__cause__ = error
    return crash
