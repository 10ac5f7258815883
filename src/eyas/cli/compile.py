"""`eyas compile`."""

import os
import sys
from typing import Any

import click

from eyas import api
from eyas.cli import options
from eyas.cli.compiler_options import debugging_options
from eyas.cli.files import output_file, refuse_overwriting
from eyas.cli.loading import is_module
from eyas.cli.progress import progress
from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.options import COMPILE_MODES, PHASE_NAMES, CompileOptions, OutputFormat
from eyas.format.mapping import ModuleFile


@click.command("compile")
@click.argument("source", metavar="MODEL")
@click.option("-o", "--output", metavar="FILE", help="The file to write. Text may leave it out.")
@options.target_option
@options.shape_option("Fix the sizes of an input.")
@options.weights_option
@click.option(
    "--emit",
    type=click.Choice(["module", "object", "shared"]),
    default="module",
    show_default=True,
    help="The other two are C libraries, with a header beside them. MODEL may then be a module.",
)
@click.option("--prefix", metavar="NAME", help="Starts a C library's names: NAME for libNAME.so.")
@options.cache_option
@click.option(
    "--output-format",
    type=click.Choice([format.value for format in OutputFormat]),
    default=OutputFormat.FLATBUFFER_BINARY.value,
    show_default=True,
    help="The module file, its FlatBuffer as JSON, or its vm IR.",
)
@click.option("--optimize/--no-optimize", default=True, help="Run the optional passes.")
@click.option("--strip-debug-ops", is_flag=True, help="Remove debug.assert ops.")
@click.option("--strip-source-map", is_flag=True, help="Leave out the names of nodes.")
@click.option("--strip-symbols", is_flag=True, help="Leave out the names of kernels.")
@click.option("--debug-sources", is_flag=True, help="Store each kernel's IR in the module.")
@click.option(
    "--compile-to",
    type=click.Choice(PHASE_NAMES),
    help="Write the IR after this phase. Compiling that file goes on from there.",
)
@click.option(
    "--compile-mode",
    type=click.Choice(COMPILE_MODES),
    default="std",
    show_default=True,
    help="hal-executable compiles a captured source by itself.",
)
@click.option("--dump-executables", metavar="DIR", help="Write each kernel's IR and code here.")
@debugging_options
def command(
    source: str,
    output: str | None,
    targets: tuple[str, ...],
    shapes: options.Shapes,
    weights: str | None,
    emit: str,
    prefix: str | None,
    cache: bool,
    output_format: str,
    crash_reproducer: str | None,
    **fields: Any,
) -> None:
    """Compile a model, or IR of any phase, to a module file or a C library."""
    chosen = CompileOptions(OutputFormat(output_format), **fields)
    if not chosen.gives_ir and chosen.output_format is OutputFormat.FLATBUFFER_BINARY:
        if not output:
            raise click.UsageError("Missing option '-o' / '--output'.")
        if output == "-" and sys.stdout.isatty():
            raise click.UsageError("A module file is binary, so not for a terminal.")
    if emit == "module" and prefix is not None:
        raise click.UsageError("--prefix goes with --emit object or --emit shared.")
    refuse_overwriting(source, output, "--output")
    refuse_overwriting(source, crash_reproducer, "--crash-reproducer")
    request = api.CompileRequest(targets, ImportOptions(shapes), weights, chosen, crash_reproducer)
    title = f"compiling {os.path.basename(source)}"
    if emit != "module":
        _emit_library(source, output, prefix, request, emit == "shared", cache, title)
        return
    if chosen.gives_ir and output and output != "-":  # Large weights then go beside the text.
        with progress(title) as on_step:
            module = api.import_model(source, request)
            lowered = module.lowered(chosen, api.targets_for(module, request), on_step=on_step)
            lowered.save(output, debug_info=not chosen.strip_source_map)
        click.echo(module.context.get_diagnostics(), nl=False, err=True)
        return
    with output_file(output or "-") as file, progress(title) as on_step:
        api.compile_to_file(source, file, request, cache=cache, on_step=on_step)


def _emit_library(
    source: str,
    output: str | None,
    prefix: str | None,
    request: api.CompileRequest,
    is_shared: bool,
    cache: bool,
    title: str,
) -> None:
    from eyas.compiler.library import LibraryOutput  # Only here: it imports LLVM.

    chosen = request.options
    if chosen.gives_ir or chosen.output_format is not OutputFormat.FLATBUFFER_BINARY:
        raise click.UsageError("A C library is not text, so --emit does not go with that output.")
    if not output or output == "-":
        raise click.UsageError("A C library has a header beside it, so --output must name a file.")
    library = LibraryOutput(output, prefix, is_shared=is_shared)
    refuse_overwriting(source, str(library.header), "--output")
    with progress(title) as on_step:
        if is_module(source):
            file, targets = ModuleFile.open(source), request.targets
            if request != api.CompileRequest(targets):
                raise click.UsageError(f"{source} is compiled already: only --target applies.")
        else:
            file, targets = api.compile_and_map(source, request, cache=cache, on_step=on_step), ()
        on_step("library")
        library.write(file, targets)
