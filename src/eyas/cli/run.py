"""`eyas run`."""

import click

from eyas.cli import options
from eyas.cli.files import refuse_overwriting
from eyas.cli.inputs import given_inputs
from eyas.cli.loading import choose_function, load_or_compile
from eyas.cli.messages import note, printable
from eyas.cli.results import deliver, mismatch, plan_outputs
from eyas.cli.values import Given, match_values


@click.command("run")
@options.call_options
@click.option(
    "--output",
    "outputs",
    multiple=True,
    metavar="@FILE",
    help="Where the next result goes: @y.npy, NAME=@y.npy, - to print it, or nothing to skip it. "
    "@all.npz takes every result.  [default: print all]",
)
@click.option(
    "--expected-output",
    "expected",
    multiple=True,
    metavar="VALUE",
    callback=options.read_values,
    help="Fail unless the next result has this value. Spelled as --input.",
)
@click.option("--rtol", type=click.FloatRange(0), help="[default: 1e-4, or 1e-2 below 32 bits]")
@click.option("--atol", type=click.FloatRange(0), help="[default: 1e-4, or 1e-2 below 32 bits]")
@click.option(
    "--max-elements", default=1024, show_default=True, help="Printed of each result; -1 for all."
)
def command(
    source: str,
    function_name: str | None,
    inputs: list[Given],
    device: str,
    threads: int | None,
    cache: bool,
    outputs: tuple[str, ...],
    expected: list[Given],
    rtol: float | None,
    atol: float | None,
    max_elements: int,
) -> None:
    """Call a model or a module, and print or save its results."""
    function = choose_function(load_or_compile(source, device, threads, cache), function_name)
    specs = function.outputs
    plan = plan_outputs(outputs, specs) if outputs or not expected else []
    for destination in plan:
        refuse_overwriting(source, destination.path, "--output")
    wanted = match_values(expected, specs, "output")
    returned = function.run(given_inputs(function, inputs))
    results = [returned] if len(specs) == 1 else list(returned)
    deliver(plan, specs, results, max_elements)
    failures = [
        f"[ERROR]: output {specs[position].name!r} does not match: {cause}"
        for position, array in wanted.items()
        if (cause := mismatch(results[position], array, rtol, atol))
    ]
    for failure in failures:
        note(printable(failure))
    if failures:
        raise click.exceptions.Exit(1)
    if wanted:
        click.echo(f"[SUCCESS] {len(wanted)} of {len(specs)} outputs were compared, and match")
