"""The exceptions that users catch. Each also derives from the built-in that Python users expect."""

from collections.abc import Iterable, Sequence


class EyasError(Exception):
    """The base of every error that Eyas raises on purpose."""


class InvalidModelError(EyasError, ValueError):
    """The source model is malformed, or the compile options do not fit it."""


class UnsupportedModelError(EyasError, ValueError):
    """The source model is valid, but uses something that Eyas cannot compile."""


class PipelineError(EyasError, ValueError):
    """A pass pipeline is malformed, or names a pass that does not exist."""


class CompileError(EyasError, RuntimeError):
    """A pass or a back end failed."""


class CrashError(CompileError):
    """A pass or LLVM ended in a way that it did not mean to."""


class MissingExtraError(EyasError, ImportError):
    """A library that an optional feature needs is not installed."""


class MissingCompilerError(EyasError, ImportError):
    """Only the runtime's packages are installed."""


class ReportedError(EyasError):
    """Marks an error whose message already holds its diagnostics."""


class InvalidModuleError(EyasError, ValueError):
    """The file is not a module that this version can load."""


class ArgumentError(EyasError, ValueError, TypeError):
    """An argument has the wrong name, type, shape or value."""


class ExecutionError(EyasError, RuntimeError):
    """A module cannot run here."""


class CheckError(ExecutionError, ValueError):
    """A call broke an assumption of the model, such as a size or the range of an index."""


class DeadlineError(ExecutionError, TimeoutError):
    """A call was ended because it ran past its timeout."""


class OutOfMemoryError(ExecutionError, MemoryError):
    """A call needs more memory than can be had."""


class FileAccessError(EyasError, OSError):
    """A file cannot be read or written."""


class MissingFileError(FileAccessError, FileNotFoundError):
    """A file does not exist."""


def near_names(name: object, known: Iterable[str], count: int = 3) -> str:
    """The end of a message that suggests the nearest of the `known`, or nothing if none is near."""
    import difflib  # Only here: it would add to the start of every process.

    near = difflib.get_close_matches(str(name), list(known), count)
    return f"; did you mean {' or '.join(map(repr, near))}?" if near else ""


def unknown_name(kind: str, name: object, known: Sequence[str]) -> str:
    """The message for a name that is not among the `known`, with the nearest one."""
    hint = near_names(name, known, 1) or f"; there are: {', '.join(known) or 'none'}"
    return f"there is no {kind} called {name!r}{hint}"


def file_error(action: str, path: object, cause: OSError) -> FileAccessError:
    """Restate an operating-system error as 'cannot <action> <path>: <reason>'."""
    kind = MissingFileError if isinstance(cause, FileNotFoundError) else FileAccessError
    return kind(f"cannot {action} {path}: {cause.strerror or cause}")
