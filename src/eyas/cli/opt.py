"""`eyas opt`."""

import inspect
import runpy
import sys
from typing import Any

import click

from eyas.cli import options
from eyas.cli.compiler_options import debugging_options
from eyas.cli.files import refuse_overwriting
from eyas.compiler import llvm
from eyas.compiler.context import CompilerContext, CompilerModule
from eyas.compiler.frontends.text import read_text
from eyas.compiler.ir.pass_pipeline import options_of
from eyas.compiler.ir.passes import Phase
from eyas.compiler.passes import STEPS
from eyas.compiler.reproducer import Recipe
from eyas.errors import InvalidModelError, PipelineError


@click.command("opt")
@click.argument("path", metavar="FILE", default="-")
@click.option(
    "-p",
    "--pass-pipeline",
    "pipelines",
    multiple=True,
    metavar="PIPELINE",
    help="Such as 'builtin.module(func.func(canonicalize,cse))' or 'flow'. May be repeated.",
)
@click.option("-o", "--output", default="-", metavar="FILE", help="[default: standard output]")
@options.target_option
@click.option("--debug-info", is_flag=True, help="Print locations.")
@click.option("--pretty", is_flag=True, help="Print each location beside its op.")
@click.option("--large-element-limit", default=-1, metavar="N", help="Elide larger constants.")
@click.option(
    "--load-passes",
    "scripts",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    help="First run a Python file that registers passes.",
)
@click.option("--list-passes", is_flag=True, help="List the phases and passes, and exit.")
@click.option("--run-reproducer", is_flag=True, help="Run what the crash reproducer FILE records.")
@debugging_options
def command(
    path: str,
    pipelines: tuple[str, ...],
    output: str,
    targets: tuple[str, ...],
    scripts: tuple[str, ...],
    list_passes: bool,
    run_reproducer: bool,
    crash_reproducer: str | None,
    **print_options: Any,
) -> None:
    """Run passes on IR text, and print the result. FILE is standard input by default."""
    if run_reproducer and (pipelines or targets):
        raise click.UsageError("A reproducer has its own pipeline and targets.")
    for script in scripts:
        runpy.run_path(script)
    if list_passes:
        _list_passes()
        return
    refuse_overwriting(path, output, "--output")
    refuse_overwriting(path, crash_reproducer, "--crash-reproducer")
    context = CompilerContext(crash_reproducer)
    if path.lower().endswith((".onnx", ".onnxtxt")) and not run_reproducer:
        module, text = context.import_model(path), ""
    else:
        text = _standard_input() if path == "-" else read_text(path)
        module = context.parse_asm(text, "<stdin>" if path == "-" else path)
    if run_reproducer:
        _reproduce(module, Recipe.read(text, path))
        click.echo("[NOTE]: the reproducer ran without failing", err=True)
    else:
        if targets:
            module.targets = targets
        try:
            module.run_pass_pipeline(pipelines)
        except PipelineError as error:
            raise click.BadParameter(str(error), param_hint="--pass-pipeline") from None
    click.echo(context.get_diagnostics(), nl=False, err=True)
    print_options["debug_info"] |= print_options["pretty"]
    if output == "-":
        click.echo(module.to_asm(**print_options), nl=False)
    else:
        module.save(output, **print_options)


def _standard_input() -> str:
    try:
        return str(sys.stdin.buffer.read(), encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidModelError("standard input is not UTF-8 text") from None


def _reproduce(module: CompilerModule, recipe: Recipe) -> None:
    try:
        for name, value in recipe.llvm_options.items():
            llvm.add_option(name, value)
        if recipe.options is None:
            module.run_pass_pipeline([recipe.pipeline])
        else:
            # As when the reproducer was written, LLVM may crash without taking this process along.
            module.context.isolates_llvm = True
            module.compile(recipe.options, recipe.targets)
    finally:
        for name in recipe.llvm_options.keys() & llvm.current_options():
            llvm.reset_option(name)


def _list_passes() -> None:
    for name, step in STEPS.items():
        if isinstance(step, Phase):
            click.echo(f"{name} (phase)\n    {', '.join(inner.name for inner in step.passes)}")
            continue
        parameters = " ".join(f"{option}=..." for option in options_of(step))
        anchor = getattr(step.anchor, "name", "any op")
        click.echo(f"{name}{f'{{{parameters}}}' if parameters else ''} (on {anchor})")
        if summary := inspect.getdoc(step.run):
            click.echo(f"    {summary.splitlines()[0]}")
