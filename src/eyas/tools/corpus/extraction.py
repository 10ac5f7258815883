"""Splits a corpus into one module for each function."""

import os
import re
import tempfile
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

import xxhash

from eyas.batch.executor import Progress, run_all
from eyas.errors import ArgumentError, CompileError
from eyas.tools.corpus import ir_text
from eyas.tools.corpus.description import (
    AnyPath,
    CorpusError,
    CorpusModule,
    finish_corpus,
    read_corpus,
    start_corpus,
    write_command,
    writing,
)
from eyas.tools.corpus.llvm_tools import find_tool, tool_output

_TOOLS: Final = ("llvm-dis", "llvm-as", "llvm-extract")
_MAX_STEM_LENGTH: Final = 120


@dataclass(frozen=True)
class _Job:
    module: CorpusModule
    output: Path
    wanted: frozenset[bytes] | None
    tools: dict[str, str]


def extract(
    folder: AnyPath,
    output_folder: AnyPath,
    functions: Iterable[str] | None = None,
    *,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> list[str]:
    """Write a corpus of modules `<module>/<function>`, and give their names.

    `functions` are symbols as the input spells them, each taken from every module that has it.
    """
    if isinstance(functions, str):
        raise ArgumentError(f"functions is a list of names, such as [{functions!r}]")
    output = start_corpus(output_folder, folder)
    modules = read_corpus(folder)
    tools = {name: find_tool(name) for name in _TOOLS}
    wanted = None if functions is None else frozenset(map(os.fsencode, functions))
    jobs = [_Job(replace(m, path=os.path.abspath(m.path)), output, wanted, tools) for m in modules]
    written = run_all(_extract_module, jobs, executor, progress)
    if missing := (wanted or frozenset()).difference(*written):
        names = ", ".join(sorted(map(os.fsdecode, missing)))
        raise CorpusError(f"no module of {folder} defines: {names}")
    names_written = [name for by_function in written for name in by_function.values()]
    finish_corpus(output, names_written)
    return names_written


def _extract_module(job: _Job) -> dict[bytes, str]:
    module, subject = job.module, f"the module {job.module.name!r}"
    # Spelled as by clang's -funique-internal-linkage-names, which demanglers and profilers know.
    suffix = b".__uniq.%d" % xxhash.xxh3_64_intdigest(os.fsencode(module.name))
    text = tool_output(subject, job.tools["llvm-dis"], module.path, "-o", "-")
    # For a file that is cut short, llvm-dis may print nothing and report success.
    if not text:
        raise CompileError(f"llvm-dis found nothing in {subject}: {module.path} is damaged")
    prepared = ir_text.prepare(text, suffix)
    chosen = [name for name in prepared.functions if job.wanted is None or name in job.wanted]
    if not chosen:
        return {}
    with writing(job.output):
        (job.output / module.name).mkdir(parents=True, exist_ok=True)
    written = {name: f"{module.name}/{stem}" for name, stem in _file_stems(chosen).items()}
    with tempfile.NamedTemporaryFile(suffix=".bc") as whole:
        tool_output(subject, job.tools["llvm-as"], "-o", whole.name, stdin=prepared.text)
        for function, name in written.items():
            select = f"--func={os.fsdecode(prepared.functions[function])}"
            destination = f"{job.output / name}.bc"
            tool_output(subject, job.tools["llvm-extract"], select, "-o", destination, whole.name)
            write_command(job.output / name, module.command)
    return written


def _file_stems(functions: list[bytes]) -> dict[bytes, str]:
    """Names that are safe and distinct on any file system, also one that ignores case."""
    stems: dict[bytes, str] = {}
    taken: set[str] = set()
    for function in functions:
        safe = re.sub(rb"^\.|[^\w.]", b"_", function)[:_MAX_STEM_LENGTH]
        stem = safe.decode()
        if safe != function or stem.lower() in taken:
            stem += f"-{xxhash.xxh3_64_hexdigest(function)}"
        taken.add(stem.lower())
        stems[function] = stem
    return stems
