"""`eyas profile`."""

import json
from collections.abc import Sequence
from typing import Final

import click

from eyas.cli import options
from eyas.cli.files import refuse_overwriting
from eyas.cli.inputs import complete_inputs
from eyas.cli.loading import choose_function, load_or_compile
from eyas.cli.messages import note, printable
from eyas.cli.values import Given
from eyas.format.atomic_file import atomic_file
from eyas.tools.profile import DispatchTime, chrome_trace, html_page, measure_limits, profile
from eyas.tools.profile.report import COLUMNS, TEXT_COLUMNS, cells, summary

_NODES_SHOWN: Final = 2


@click.command("profile")
@options.call_options
@options.random_input_options
@click.option("--runs", type=click.IntRange(1), help="Calls to trace.  [default: 1 s of them]")
@click.option("--by-kernel", is_flag=True, help="Sum the dispatches that share a kernel.")
@click.option("--in-order", is_flag=True, help="List in the program's order, not slowest first.")
@click.option("--all-nodes", is_flag=True, help="List every node of each dispatch.")
@click.option("--trace", metavar="FILE", help="Write a Chrome trace, which Perfetto opens.")
@click.option("--html", metavar="FILE", help="Write a page with a timeline and a roofline plot.")
@options.json_option
def command(
    source: str,
    function_name: str | None,
    inputs: list[Given],
    device: str,
    threads: int | None,
    cache: bool,
    shapes: options.Shapes,
    seed: int,
    runs: int | None,
    by_kernel: bool,
    in_order: bool,
    all_nodes: bool,
    trace: str | None,
    html: str | None,
    as_json: bool,
) -> None:
    """Time each dispatch of a model or a module. Inputs that are not given are random."""
    refuse_overwriting(source, trace, "--trace")
    refuse_overwriting(source, html, "--html")
    module = load_or_compile(source, device, threads, cache)
    function = choose_function(module, function_name)
    if module.program.source_map is None:
        note("[NOTE]: the module's source map was stripped, so nodes and rates are unknown")
    arguments = complete_inputs(function, inputs, shapes, seed)
    result = profile(module, arguments, function=function.name, runs=runs)
    if trace:
        _write(trace, json.dumps(chrome_trace(result)))
    if html:
        _write(html, html_page(result, measure_limits(result.threads)))

    rows = result.by_kernel() if by_kernel else result.dispatches
    if as_json:
        report = result.as_json() | {"dispatches": [row.as_json() for row in rows]}
        click.echo(json.dumps(report, indent=2))
        return
    ordered = rows if in_order else sorted(rows, key=lambda row: -row.seconds)
    click.echo(_table(ordered, result.dispatch_seconds, all_nodes))
    click.echo(printable(summary(result)))


def _write(path: str, text: str) -> None:
    with atomic_file(path) as file:
        file.write(text.encode())


def _table(dispatches: Sequence[DispatchTime], total_seconds: float, all_nodes: bool) -> str:
    rows = [list(COLUMNS)]
    for dispatch in dispatches:
        shown = dispatch.nodes if all_nodes else dispatch.nodes[:_NODES_SHOWN]
        hidden = len(dispatch.nodes) - len(shown)
        nodes = "; ".join(shown) + (f"; {hidden} more" if hidden else "")
        rows.append([*map(printable, cells(dispatch, total_seconds)), printable(nodes)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            text.ljust(width) if column in TEXT_COLUMNS else text.rjust(width)
            for text, column, width in zip(row, COLUMNS, widths, strict=True)
        ).rstrip()
        for row in rows
    )
