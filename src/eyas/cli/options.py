"""The options that several commands have."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import click

from eyas.cli.values import Given, ValueSyntaxError, parse_values
from eyas.format.abi import MAX_THREADS
from eyas.runtime.devices import DEVICES

type Shapes = dict[str, tuple[int, ...]]


def read_values(ctx: click.Context, _: click.Parameter, texts: Sequence[str]) -> list[Given]:
    try:
        return [value for text in texts for value in parse_values(text)]
    except ValueSyntaxError as error:
        raise click.BadParameter(str(error)) from None


def _read_shapes(ctx: click.Context, _: click.Parameter, texts: Sequence[str]) -> Shapes:
    shapes: Shapes = {}
    for text in texts:
        name, _equals, sizes = text.rpartition("=")
        if not name or not re.fullmatch(r"([0-9]{1,18}([x,][0-9]{1,18})*)?", sizes):
            raise click.BadParameter(f"expected NAME=SIZES, such as input_ids=1x128, not {text!r}")
        if name in shapes:
            raise click.BadParameter(f"{name!r} is given twice")
        shapes[name] = tuple(map(int, re.findall("[0-9]+", sizes)))
    return shapes


def shape_option[F: Callable[..., Any]](help: str) -> Callable[[F], F]:
    return click.option(
        "--shape", "shapes", multiple=True, metavar="NAME=1x128", callback=_read_shapes, help=help
    )


def all_of[F: Callable[..., Any]](*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
target_option = click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="TARGET",
    help="llvm-cpu (this machine, the default), llvm-cpu:x86-64-v3, llvm-cpu:x86-64-v4[-vnni], "
    "llvm-cpu:aarch64[-dotprod], cuda:sm_90 (or another sm_NN) or reference. May be repeated.",
)
weights_option = click.option(
    "--weights", type=click.Choice(["int8", "int4"]), help="Quantise the weights."
)
cache_option = click.option(
    "--cache/--no-cache", default=True, help="Whether earlier compiles may be reused."
)
function_option = click.option(
    "--function", "function_name", metavar="NAME", help="The function to call.  [default: main]"
)
input_option = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="VALUE",
    callback=read_values,
    help="'2x2xf32=1 2 3 4', 1x3x224x224xf32=0.5, @x.npy, NAME=@x.npy or @inputs.npz. "
    "Repeat it for each input.",
)
device_option = click.option(
    "--device", type=click.Choice(list(DEVICES)), default="cpu", show_default=True
)
threads_option = click.option(
    "--threads",
    type=click.IntRange(1, MAX_THREADS),
    help="How many threads one call may use.  [default: all CPUs]",
)


def call_options[F: Callable[..., Any]](command: F) -> F:
    """Adds `source`, `function_name`, `inputs`, `device`, `threads` and `cache`."""
    source = click.argument("source", metavar="MODEL_OR_MODULE")
    options = function_option, input_option, device_option, threads_option, cache_option
    return all_of(source, *options)(command)


def random_input_options[F: Callable[..., Any]](command: F) -> F:
    """Adds `shapes` and `seed`."""
    shapes = shape_option("The shape of a random input, or the size of a named dimension.")
    seed = click.option(
        "--seed", type=click.IntRange(0), default=0, show_default=True, help="For random inputs."
    )
    return all_of(shapes, seed)(command)
