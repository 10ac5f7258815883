"""Finds test files, compiles each test function, calls it, and compares its results."""

import dataclasses
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from eyas.compiler.frontends.mlir import ImportedTest, import_tests
from eyas.compiler.frontends.text import read_text
from eyas.compiler.graph.passes.fold_constants import fold_constants
from eyas.compiler.hal.backend import backend_for
from eyas.compiler.ir.passes import PassManager
from eyas.compiler.pipeline import PIPELINE
from eyas.compiler.vm.serialize import serialize
from eyas.errors import EyasError
from eyas.format.dtypes import Array
from eyas.format.mapping import ModuleFile
from eyas.runtime.module import Module, run_options
from eyas.tools.check.comparison import difference

DEFAULT_TARGETS: Final = ("llvm-cpu",)

_SEPARATOR: Final = re.compile(r"^[ \t]*// -----[ \t]*$", re.MULTILINE)
# The importer makes a test's constants arguments. Without this pass, what a test computes from no
# constant at all, such as an iota, is left to kernels too.
_PHASES: Final = tuple(
    dataclasses.replace(phase, passes=tuple(p for p in phase.passes if p.run is not fold_constants))
    for phase in PIPELINE
)


@dataclass(frozen=True)
class Verdict:
    """`failures` has a line for each check that failed and each test that could not be run."""

    path: str
    checks_run: int
    failures: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return not self.failures


def check_paths(
    paths: Iterable[str | os.PathLike[str]], targets: Sequence[str] = DEFAULT_TARGETS
) -> Iterator[Verdict]:
    """A verdict for each file, and for each `.mlir` file anywhere under each folder."""
    for target in targets:
        backend_for(target)  # A wrong name is one error, and not a failure of every file.
    for path in paths:
        if not os.path.isdir(path):
            yield check_file(path, targets)
        elif files := sorted(file for file in Path(path).rglob("*.mlir") if not file.is_dir()):
            yield from (check_file(os.path.join(path, f.relative_to(path)), targets) for f in files)
        else:
            yield Verdict(os.fspath(path), 0, ("the folder holds no .mlir file",))


def check_file(path: str | os.PathLike[str], targets: Sequence[str] = DEFAULT_TARGETS) -> Verdict:
    try:
        text = read_text(path)
    except EyasError as error:
        return Verdict(os.fspath(path), 0, (_cause(error),))
    return check_text(text, os.fspath(path), targets)


def check_text(
    text: str, path: str = "<string>", targets: Sequence[str] = DEFAULT_TARGETS
) -> Verdict:
    checks_run = 0
    failures: list[str] = []
    for section in _sections(text):
        try:
            for test in import_tests(section, path):
                for target in targets:
                    failures += _failed_checks(test, _results(test, target))
                    checks_run += len(test.checks)
        except Exception as error:  # A fault of the compiler's must not hide the other files.
            failures.append(_cause(error))
    if not checks_run and not failures:
        failures.append("no check ran")
    return Verdict(path, checks_run, tuple(failures))


def _sections(text: str) -> Iterator[str]:
    """Each with line breaks before it, so that its lines count as in the file."""
    lines_before = 0
    for section in _SEPARATOR.split(text):
        yield "\n" * lines_before + section
        lines_before += section.count("\n")


def _results(test: ImportedTest, target: str) -> Sequence[Array]:
    module, file = test.module.clone(), io.BytesIO()
    module.targets = (target,)
    PassManager().run_phases(module, _PHASES)
    serialize(module, file, {})
    compiled = ModuleFile.open(file.getvalue())
    results = Module(compiled, run_options(compiled.program.variants[0].device))(*test.arguments)
    return results if isinstance(results, tuple) else [results]


def _failed_checks(test: ImportedTest, results: Sequence[Array]) -> Iterator[str]:
    for check in test.checks:
        expected = results[check.expected] if isinstance(check.expected, int) else check.expected
        if found := difference(results[check.actual], expected, check.comparison):
            yield f"{check.location}: {check.name} in @{test.name}: {found}"


def _cause(error: Exception) -> str:
    line = str(error).partition("\n")[0]
    if isinstance(error, MemoryError):
        return line or "out of memory"
    return (
        line if isinstance(error, EyasError) else f"internal error: {type(error).__name__}: {line}"
    )
