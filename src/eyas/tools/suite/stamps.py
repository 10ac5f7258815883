"""Decides by content whether a step of a build must run again.

A stamp is written after a step's files are whole, so a build that is killed resumes where it was.
It holds no time and no absolute path of the root, so a tree can be moved and compared.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from eyas.compiler.cache.dependencies import paths_of
from eyas.compiler.cache.digests import file_digest
from eyas.format.atomic_file import atomic_file


def stamp_path(output: Path) -> Path:
    return output.with_name(f".{output.name}.stamp")


def write_stamp(
    output: Path, key: str, source: Path | None, read: Iterable[str], others: Iterable[Path]
) -> None:
    """`read` is relative to the folder of `source`. `others` were written with `output`."""
    written = [os.path.relpath(path, output.parent) for path in (output, *others)]
    stamp = {"key": key, "read": _digests(read, source), "written": _digests(written, output)}
    with atomic_file(stamp_path(output)) as file:
        file.write(json.dumps(stamp, indent=2).encode() + b"\n")


def is_current(output: Path, key: str, source: Path | None) -> bool:
    try:
        stamp = json.loads(stamp_path(output).read_bytes())
        return bool(
            stamp["key"] == key
            and stamp["read"] == _digests(stamp["read"], source)
            and stamp["written"] == _digests(stamp["written"], output)
        )
    except OSError, ValueError, LookupError, TypeError:  # No stamp, a damaged one, or no file.
        return False


def _digests(names: Iterable[str], beside: Path | None) -> dict[str, str]:
    ordered = sorted(names)
    return dict(zip(ordered, map(file_digest, paths_of(ordered, beside)), strict=True))
