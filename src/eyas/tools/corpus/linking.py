"""Links chunks of functions into the modules of a new corpus."""

import functools
import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from eyas.batch.executor import Progress, given_or_local, run_all
from eyas.batch.partition import chunk_size_for
from eyas.errors import ArgumentError, CompileError
from eyas.tools.corpus.chunks import (
    DEFAULT_DELETE_FLAGS,
    chunk_modules,
    flag_prefixes,
    without_flags,
)
from eyas.tools.corpus.description import (
    AnyPath,
    Command,
    finish_corpus,
    read_corpus,
    start_corpus,
    write_command,
)
from eyas.tools.corpus.llvm_tools import find_tool, run_tool, tool_message
from eyas.tools.corpus.symbols import Symbols, find_nm, read_symbols, separate_namesakes

DEFAULT_CHUNK_COUNT: Final = 256
_MAX_MODULES_NAMED: Final = 20


@dataclass(frozen=True)
class _Link:
    stem: Path
    command: Command
    inputs: dict[str, Symbols]
    llvm_link: str
    llvm_nm: str | None


def group(
    folder: AnyPath,
    output_folder: AnyPath,
    *,
    max_functions_per_chunk: int | None = None,
    chunk_count: int = DEFAULT_CHUNK_COUNT,
    delete_flags: Iterable[str] = DEFAULT_DELETE_FLAGS,
    llvm_link_path: AnyPath = "llvm-link",
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> list[str]:
    """`get_chunks`, then `combine_chunks`. `chunk_count` applies where no maximum is given."""
    start_corpus(output_folder, folder)
    modules, prefixes = read_corpus(folder), flag_prefixes(delete_flags)
    if max_functions_per_chunk is None:
        groups = Counter(without_flags(module.command, prefixes) for module in modules)
        max_functions_per_chunk = chunk_size_for(groups.values(), chunk_count)
    chunks = chunk_modules(modules, prefixes, max_functions_per_chunk)
    return combine_chunks(
        chunks, llvm_link_path, output_folder, executor=executor, progress=progress
    )


def combine_chunks(
    chunks: Mapping[Command, Sequence[Sequence[AnyPath]]],
    llvm_link_path: AnyPath,
    output_folder: AnyPath,
    *,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> list[str]:
    """Write a corpus with the modules `0`, `1` and so on, and give their names.

    Where two modules of a chunk define one name, the second goes to another chunk.
    """
    groups = {
        command: [[os.path.abspath(path) for path in chunk] for chunk in listed if chunk]
        for command, listed in chunks.items()
    }
    all_chunks = [chunk for listed in groups.values() for chunk in listed]
    _refuse_overwriting(all_chunks, output_folder)
    output = start_corpus(output_folder)
    llvm_link = find_tool(llvm_link_path)
    llvm_nm = find_nm(llvm_link)
    with given_or_local(executor) as running:
        symbols = _all_symbols(llvm_nm, all_chunks, running)
        links: list[_Link] = []
        for command, listed in groups.items():
            for chunk in separate_namesakes(listed, symbols):
                inputs = {path: symbols.get(path, Symbols()) for path in chunk}
                links.append(_Link(output / str(len(links)), command, inputs, llvm_link, llvm_nm))
        run_all(_link, links, running, progress)
    names = [link.stem.name for link in links]
    finish_corpus(output, names)
    return names


def _refuse_overwriting(chunks: list[list[str]], output_folder: AnyPath) -> None:
    output = Path(os.path.realpath(output_folder))
    for path in (Path(path) for chunk in chunks for path in chunk):
        if path.stem.isdigit() and Path(os.path.realpath(path)).parent == output:
            raise ArgumentError(f"the output would overwrite {path}; choose another folder")


def _all_symbols(
    llvm_nm: str | None, chunks: list[list[str]], executor: Executor
) -> dict[str, Symbols]:
    if llvm_nm is None:
        logging.getLogger(__name__).warning(
            "llvm-nm was not found, so functions that share a name cannot be kept apart"
        )
        return {}
    by_chunk = run_all(functools.partial(read_symbols, llvm_nm), chunks, executor)
    return {path: symbols for found in by_chunk for path, symbols in found.items()}


def _link(job: _Link) -> None:
    destination = f"{job.stem}.bc"
    result = run_tool(job.llvm_link, "-o", destination, *job.inputs)
    if result.returncode:
        message = tool_message(result)
        suspects = [path for path in job.inputs if path in message] or list(job.inputs)
        named = ", ".join(suspects[:_MAX_MODULES_NAMED])
        others = len(suspects) - _MAX_MODULES_NAMED
        raise CompileError(
            f"cannot link {named}{f' and {others} more' * (others > 0)} into the module "
            f"{job.stem.name!r}:\n{message}"
        )
    if job.llvm_nm and (linked := read_symbols(job.llvm_nm, [destination]).get(destination)):
        _refuse_losses(job, linked)
    write_command(job.stem, job.command)


def _refuse_losses(job: _Link, linked: Symbols) -> None:
    """A linker drops the static and inline functions that nothing calls, and says nothing."""
    if len(linked.functions) >= sum(len(symbols.functions) for symbols in job.inputs.values()):
        return
    kept = set(linked.functions)
    lost = [
        f"{name} of {path}"
        for path, symbols in job.inputs.items()
        for name in symbols.functions
        if name not in kept
    ]
    raise CompileError(
        f"linking the module {job.stem.name!r} would lose "
        f"{', '.join(lost[:_MAX_MODULES_NAMED]) or 'a static function'}; "
        "split the corpus with `eyas corpus extract` first"
    )
