"""What the commands that run batches share: their options and their progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from eyas.cli import options

executor_options = options.all_of(
    click.option(
        "-j", "--jobs", type=click.IntRange(1), help="Local processes.  [default: all CPUs]"
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead."),
)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function that takes how many jobs are done, of how many. A log gets each tenth."""
    if not sys.stderr.isatty():

        def log(done: int, total: int) -> None:
            if done * 10 // total > (done - 1) * 10 // total:
                click.echo(f"{title}: {done} of {total}", err=True)

        yield log
        return
    from rich import progress
    from rich.console import Console

    columns = title, progress.BarColumn(), progress.MofNCompleteColumn()
    with progress.Progress(
        *columns, progress.TimeElapsedColumn(), console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
