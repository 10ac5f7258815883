"""The options for debugging the compiler, which `compile` and `opt` share."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from eyas.cli.options import all_of
from eyas.compiler import llvm
from eyas.errors import ArgumentError


def _add_llvm_option(ctx: click.Context, name: str, value: str | None = None) -> None:
    try:
        llvm.add_option(name, value)
    except ArgumentError as error:
        raise click.BadParameter(str(error)) from None
    ctx.call_on_close(lambda: llvm.reset_option(name))


def _add_llvm_options(ctx: click.Context, _: click.Parameter, texts: Sequence[str]) -> None:
    for text in texts:
        _add_llvm_option(ctx, *text.split("=", 1))


def _own_option(name: str) -> Any:
    def add(ctx: click.Context, _: click.Parameter, is_on: bool) -> None:
        if is_on:
            _add_llvm_option(ctx, name)

    summary = f"{llvm.OWN_OPTIONS[name]}."
    return click.option(f"--{name}", is_flag=True, expose_value=False, callback=add, help=summary)


def _print_llvm_help(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        llvm.print_help_message()
        ctx.exit()


# Adds `crash_reproducer`. The others go to `eyas.compiler.llvm` for as long as the command runs.
debugging_options: Callable[[Callable[..., None]], Callable[..., None]] = all_of(
    click.option(
        "--crash-reproducer",
        metavar="FILE",
        help="On a failure, write the IR and the pipeline here, for `eyas opt --run-reproducer`.",
    ),
    *map(_own_option, llvm.OWN_OPTIONS),
    click.option(
        "--llvm-option",
        multiple=True,
        metavar="NAME[=VALUE]",
        expose_value=False,
        callback=_add_llvm_options,
        help="An option of LLVM's code generator. May be repeated.",
    ),
    click.option(
        "--llvm-help",
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=_print_llvm_help,
        help="List LLVM's options and exit.",
    ),
)
