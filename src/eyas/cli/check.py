"""`eyas check`."""

from collections import Counter

import click

from eyas.cli import options
from eyas.cli.messages import printable
from eyas.tools.check import Verdict, check_paths
from eyas.tools.check.runner import DEFAULT_TARGETS


@click.command("check")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@options.target_option
@click.option("-v", "--verbose", is_flag=True, help="List all the failures of a file.")
@click.pass_context
def command(
    ctx: click.Context, paths: tuple[str, ...], targets: tuple[str, ...], verbose: bool
) -> None:
    """Run MLIR test files that hold `check` ops. A folder stands for the .mlir files under it."""
    counts: Counter[bool] = Counter()
    for verdict in check_paths(paths, targets or DEFAULT_TARGETS):
        counts[verdict.passed] += 1
        click.echo(printable(_summary(verdict)))
        for failure in verdict.failures[1:] if verbose else ():
            click.echo(printable(f"  {failure}"))
    click.echo(f"{counts[True]} passed, {counts[False]} failed")
    ctx.exit(1 if counts[False] else 0)


def _summary(verdict: Verdict) -> str:
    if verdict.passed:
        return f"PASS {verdict.path}"
    first, *others = verdict.failures
    if first.startswith(f"{verdict.path}:"):
        first = f"line {first.removeprefix(f'{verdict.path}:')}"
    return f"FAIL {verdict.path}: {first}" + (f" (and {len(others)} more)" if others else "")
