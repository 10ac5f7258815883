"""`eyas verify`."""

import json

import click

from eyas.cli import options
from eyas.cli.inputs import complete_inputs
from eyas.cli.loading import choose_function, load_or_compile
from eyas.cli.messages import printable
from eyas.cli.values import Given
from eyas.tools.verify import DEFAULT_TOLERANCE, TARGETS, verify


@click.command("verify")
@click.argument("source", metavar="MODEL")
@options.function_option
@options.input_option
@options.threads_option
@options.cache_option
@options.random_input_options
@options.device_option
@click.option("--target", help="The code to check: by default, the device's own.")
@click.option(
    "--tolerance",
    type=click.FloatRange(0),
    default=DEFAULT_TOLERANCE,
    show_default=True,
    help="The error allowed in an element, relative to the largest in its tensor.",
)
@click.option("--allow-nan", is_flag=True, help="Go on past a NaN that the reference makes too.")
@options.json_option
def command(
    source: str,
    function_name: str | None,
    inputs: list[Given],
    threads: int | None,
    cache: bool,
    shapes: options.Shapes,
    seed: int,
    device: str,
    target: str | None,
    tolerance: float,
    allow_nan: bool,
    as_json: bool,
) -> None:
    """Run compiled and reference code side by side, and name the first dispatch that goes wrong.

    Inputs that are not given are random. The exit status is 1 if a dispatch diverges or makes a
    NaN. MODEL may be a module that was compiled for the reference target as well.
    """
    target = target or (TARGETS[0] if device == "cpu" else device)
    module = load_or_compile(source, device, threads, cache, targets=(target, "reference"))
    function = choose_function(module, function_name)
    arguments = complete_inputs(function, inputs, shapes, seed)
    result = verify(
        module, arguments, function=function.name, tolerance=tolerance, allow_nan=allow_nan
    )
    if as_json:
        click.echo(json.dumps(result.as_json(), indent=2))
    elif finding := result.finding:
        click.echo("\n  ".join(map(printable, [finding.summary, *finding.nodes])))
    else:
        click.echo(
            f"all {result.launches} launches agree with the reference; "
            f"the largest relative error is {result.largest_error:.1e}"
        )
    if result.finding:
        raise click.exceptions.Exit(1)
