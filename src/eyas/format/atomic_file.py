"""Writes a file so that it appears whole or not at all."""

import fcntl
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import xxhash

from eyas.errors import EyasError, file_error


@contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """An empty, seekable file that takes the place of `path` if the block ends well.

    A process that has the old file mapped keeps it: the name moves to a new file.
    """
    with _writing(path):
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device must be written to, not replaced.
            with open(path, "wb") as sink, tempfile.TemporaryFile() as staged:
                yield staged
                staged.seek(0)
                shutil.copyfileobj(staged, sink)
            return
        destination = Path(os.path.realpath(path))
        temporary, file = _new_partial_file(destination)
        with file:
            try:
                if destination.exists():
                    shutil.copymode(destination, temporary)
                yield file
                file.flush()
                os.fsync(file.fileno())
                os.replace(temporary, destination)
            except BaseException:
                if _is_at(temporary, file.fileno()):
                    temporary.unlink()
                raise


@contextmanager
def temporary_file() -> Iterator[IO[bytes]]:
    """An empty file with no name. An error says where it is."""
    with _writing(f"a temporary file in {tempfile.gettempdir()}"), tempfile.TemporaryFile() as file:
        yield file


@contextmanager
def _writing(what: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, EyasError):
            raise
        raise file_error("write", what, error) from error


def _new_partial_file(destination: Path) -> tuple[Path, IO[bytes]]:
    """It is locked while it is open. Only the holder of its lock renames or removes such a file.

    Its name follows from the destination's, so the next writer finds what a killed one left.
    """
    key = xxhash.xxh3_64_hexdigest(os.fsencode(destination.name))
    for number in itertools.count():
        path = destination.with_name(f".eyas-{key}-{number}.partial")
        _remove_if_abandoned(path)
        with suppress(FileExistsError), ExitStack() as unless_kept:
            file = unless_kept.enter_context(open(path, "x+b"))
            with suppress(OSError):  # Where there are no locks, nobody removes it either.
                fcntl.flock(file, fcntl.LOCK_EX)
            if _is_at(path, file.fileno()):  # Until it was locked, it looked abandoned.
                unless_kept.pop_all()
                break
    return path, file


def _remove_if_abandoned(path: Path) -> None:
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if _is_at(path, descriptor):
                path.unlink()
        finally:
            os.close(descriptor)


def _is_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.lstat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False


def remove_partial_files(folder: Path) -> None:
    """Remove what writers left in `folder` when they were killed. None may be at work there."""
    with suppress(OSError):
        for path in folder.glob(".eyas-*.partial"):
            path.unlink()


def write_files(folder: str | os.PathLike[str], texts: Mapping[str, str]) -> None:
    """Write each text under its name, escaped so that no name can lead out of `folder`."""
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise file_error("create", folder, error) from error
    for name, text in texts.items():
        safe_name = re.sub(r"^\.|[^\w.-]", lambda found: f"%{ord(found[0]):02X}", name)
        with atomic_file(Path(folder, safe_name)) as file:
            file.write(text.encode())
