"""The files that commands write."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import click

from eyas.format.atomic_file import atomic_file


def refuse_overwriting(source: str, output: str | None, option: str) -> None:
    if output and all(map(os.path.isfile, (source, output))) and os.path.samefile(source, output):
        raise click.BadParameter(f"it would overwrite {source}", param_hint=option)


@contextmanager
def output_file(path: str) -> Iterator[IO[bytes]]:
    """A seekable file that goes to `path` (standard output for `-`) if the block ends well."""
    if path != "-":
        with atomic_file(path) as file:
            yield file
        return
    with tempfile.TemporaryFile() as staged:
        yield staged
        staged.seek(0)
        shutil.copyfileobj(staged, sys.stdout.buffer)
