"""`eyas corpus`."""

from pathlib import Path

import click

from eyas.batch.executor import open_executor
from eyas.cli import options
from eyas.cli.batches import executor_options, progress_bar
from eyas.errors import ArgumentError, file_error
from eyas.tools import corpus

_folders = options.all_of(
    click.argument("folder", metavar="IN"), click.argument("output", metavar="OUT")
)


@click.group("corpus")
def command() -> None:
    """Split and group corpora of LLVM bitcode, with the LLVM tools on the PATH."""


@command.command()
@_folders
@click.option(
    "--function",
    "names",
    multiple=True,
    metavar="SYMBOL",
    help="A function to extract. May be repeated.  [default: all]",
)
@click.option("--function-list", metavar="FILE", help="A file with such a symbol on each line.")
@executor_options
def extract(
    folder: str,
    output: str,
    names: tuple[str, ...],
    function_list: str | None,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Write a corpus with one module for each function."""
    functions = (names or None) if function_list is None else (*names, *_lines(function_list))
    with open_executor(jobs, scheduler) as executor, progress_bar("modules split") as progress:
        written = corpus.extract(folder, output, functions, executor=executor, progress=progress)
    click.echo(f"{len(written)} functions in {output}")


def _lines(path: str) -> list[str]:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise file_error("read", path, error) from None
    except ValueError as error:
        raise ArgumentError(f"{path} is not text in UTF-8: {error}") from None
    return [line.strip() for line in text.splitlines() if line.strip()]


@command.command()
@_folders
@click.option("--max-functions-per-chunk", type=click.IntRange(1), help="The size of a chunk.")
@click.option(
    "--chunk-count",
    type=click.IntRange(1),
    help=f"Or how many chunks to make.  [default: {corpus.DEFAULT_CHUNK_COUNT}]",
)
@click.option(
    "--delete-flag",
    "delete_flags",
    multiple=True,
    metavar="PREFIX",
    default=corpus.DEFAULT_DELETE_FLAGS,
    show_default=True,
    help="A flag to drop from command lines. May be repeated, and replaces the default.",
)
@click.option(
    "--llvm-link", default="llvm-link", metavar="PROGRAM", show_default=True, help="The linker."
)
@executor_options
def group(
    folder: str,
    output: str,
    max_functions_per_chunk: int | None,
    chunk_count: int | None,
    delete_flags: tuple[str, ...],
    llvm_link: str,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Link the functions that share a command line into chunks of about equal size."""
    if max_functions_per_chunk and chunk_count:
        raise click.UsageError("give --max-functions-per-chunk or --chunk-count, not both")
    with open_executor(jobs, scheduler) as executor, progress_bar("chunks linked") as progress:
        written = corpus.group(
            folder,
            output,
            max_functions_per_chunk=max_functions_per_chunk,
            chunk_count=chunk_count or corpus.DEFAULT_CHUNK_COUNT,
            delete_flags=delete_flags,
            llvm_link_path=llvm_link,
            executor=executor,
            progress=progress,
        )
    click.echo(f"{len(written)} chunks in {output}")
