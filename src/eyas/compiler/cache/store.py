"""The cache's folder: files by key, bounded in size, least recently used first out.

It takes no locks. A file appears by a rename and never changes, each has a checksum, and anything
that goes wrong is a miss.
"""

import json
import os
import re
import shutil
import tempfile
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import IO, Final

from eyas.compiler.cache.digests import digest
from eyas.errors import ArgumentError, EyasError
from eyas.format.mapping import ModuleFile

_DEFAULT_BYTES: Final = 4 << 30
# Each addition lists the folder, which this keeps to some milliseconds.
_MAX_FILES: Final = 4096
_SIZE: Final = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]+)?)\s*(?:([KMGT])I?)?B?\s*", re.IGNORECASE)
_OUR_FILE: Final = re.compile(r"[0-9a-f]{32}\.(eyas|note)(\.\w+\.partial)?")


class Store:
    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder, self._limit_bytes = folder, limit_bytes

    @staticmethod
    def open() -> Store | None:
        """The user's cache, unless it is turned off, cannot be made, or is open to others."""
        limit_bytes = _limit_bytes()
        if not limit_bytes:
            return None
        try:
            # A folder of our own inside the one named, which may be shared or hold other things.
            folder = _root() / "modules"
            folder.mkdir(0o700, parents=True, exist_ok=True)
            status = folder.stat()
        except OSError, RuntimeError:  # The latter where there is no home directory.
            return None
        # Modules hold native code, so whoever can write here can run code as this user.
        is_private = status.st_uid == os.geteuid() and not status.st_mode & 0o022
        return Store(folder, limit_bytes) if is_private else None

    def get_module(self, key: str) -> ModuleFile | None:
        try:
            return ModuleFile.open(self._used(f"{key}.eyas"))
        except EyasError, OSError:
            return None

    def put_module(self, key: str, file: IO[bytes]) -> None:
        self._put(f"{key}.eyas", file)

    def get_note(self, key: str) -> list[str] | None:
        try:
            checksum, _, text = self._used(f"{key}.note").read_bytes().partition(b"\n")
        except OSError:
            return None
        return list(json.loads(text)) if checksum == digest(key, text).encode() else None

    def put_note(self, key: str, words: list[str]) -> None:
        text = json.dumps(words).encode()
        self._put(f"{key}.note", BytesIO(digest(key, text).encode() + b"\n" + text))

    def _used(self, name: str) -> Path:
        with suppress(OSError):
            os.utime(self._folder / name)
        return self._folder / name

    def _put(self, name: str, source: IO[bytes]) -> None:
        size_bytes = source.seek(0, os.SEEK_END)
        with suppress(OSError):
            if size_bytes > self._limit_bytes:
                self._trim(self._limit_bytes)
                return
            self._trim(self._limit_bytes - size_bytes)
            # Leave room for the user's own copy of the module.
            if shutil.disk_usage(self._folder).free < 2 * size_bytes:
                return
            descriptor, partial = tempfile.mkstemp(".partial", f"{name}.", self._folder)
            try:
                with open(descriptor, "wb") as file:
                    source.seek(0)
                    shutil.copyfileobj(source, file, 1 << 20)
                os.replace(partial, self._folder / name)
            finally:
                Path(partial).unlink(missing_ok=True)
            self._trim(self._limit_bytes)  # Another process may have taken the same room.

    def _trim(self, limit_bytes: int) -> None:
        """What a killed process left half written ages out like any other file."""
        files = []
        for entry in os.scandir(self._folder):
            if _OUR_FILE.fullmatch(entry.name):
                with suppress(OSError):
                    files.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        total_bytes = 0
        for count, (_, size_bytes, path) in enumerate(sorted(files, reverse=True)):
            total_bytes += size_bytes
            if total_bytes > limit_bytes or count >= _MAX_FILES:
                Path(path).unlink(missing_ok=True)


def _root() -> Path:
    if named := os.environ.get("EYAS_CACHE_DIR"):
        return Path(named).expanduser().absolute()
    import platformdirs

    default = platformdirs.user_cache_path("eyas")
    if not default.is_absolute():
        raise RuntimeError("there is no home directory")
    return default


def _limit_bytes() -> int:
    text = os.environ.get("EYAS_CACHE_SIZE")
    if not text:
        return _DEFAULT_BYTES
    found = _SIZE.fullmatch(text)
    if not found:
        raise ArgumentError(f"EYAS_CACHE_SIZE must be a size such as 500M or 10G, not {text!r}")
    return int(float(found[1]) * (1 << 10 * " KMGT".index((found[2] or " ").upper())))
