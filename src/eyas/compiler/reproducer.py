"""Crash reproducers: one file of IR, with comments in front that say what was run on it."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Final

from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.text import print_op
from eyas.compiler.options import CompileOptions, OutputFormat
from eyas.errors import ArgumentError
from eyas.format.atomic_file import atomic_file

_HEADING: Final = "// To fail in the same way: eyas opt FILE --run-reproducer\n"
_FIELD: Final = re.compile(r"^// (pipeline|llvm_options|targets|options): (.*)", re.MULTILINE)
# Its input ends when this process does. It keeps the staged file, unless it is killed first.
_WATCHER: Final = """
import shutil, sys
sys.stdin.read()
shutil.move(*sys.argv[1:])
"""


@dataclass(frozen=True)
class Recipe:
    """With `options`, it is a compile for `targets`, and `pipeline` names the phases of that."""

    pipeline: str
    llvm_options: Mapping[str, str | None]
    targets: list[str] = field(default_factory=list)
    options: CompileOptions | None = None

    def text(self, module: Module) -> str:
        fields: dict[str, Any] = {"pipeline": self.pipeline, "llvm_options": self.llvm_options}
        if options := self.options:
            fields["targets"] = self.targets
            fields["options"] = {
                "output_format": options.output_format.value,
                "compile_to": options.compile_to,
                "compile_mode": options.compile_mode,
                **options.switches(),
            }
        comments = (f"// {key}: {json.dumps(value)}\n" for key, value in fields.items())
        return "".join([_HEADING, *comments, print_op(module, debug_info=True)])

    @staticmethod
    def read(text: str, path: str) -> Recipe:
        try:
            fields = {key: json.loads(value) for key, value in _FIELD.findall(text)}
            options = fields.get("options")
            if options is not None:
                options["output_format"] = OutputFormat(options["output_format"])
                options = CompileOptions(**options, dump_executables=None)
            targets = [*map(str, fields.get("targets", ()))]
            return Recipe(str(fields["pipeline"]), dict(fields["llvm_options"]), targets, options)
        except KeyError, TypeError, ValueError:
            raise ArgumentError(f"{path} is not a crash reproducer, or is damaged") from None


def write_reproducer(path: str | os.PathLike[str], recipe: Recipe, module: Module) -> None:
    with atomic_file(path) as file:
        file.write(recipe.text(module).encode())


@contextmanager
def written_if_killed(
    path: str | os.PathLike[str], recipe: Recipe, module: Module
) -> Iterator[None]:
    """Leave the reproducer at `path` if the process dies in the block, and otherwise nothing."""
    with tempfile.NamedTemporaryFile(prefix="eyas-reproducer-") as staged:
        staged.write(recipe.text(module).encode())
        staged.flush()
        command = [sys.executable, "-I", "-S", "-c", _WATCHER, staged.name, os.path.abspath(path)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watcher:
            try:
                yield
            finally:
                watcher.kill()
