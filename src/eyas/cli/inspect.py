"""`eyas inspect`."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import click

from eyas.cli import options
from eyas.cli.messages import format_bytes, note, printable
from eyas.errors import ArgumentError, unknown_name
from eyas.format import bytecode
from eyas.format.atomic_file import write_files
from eyas.format.mapping import ModuleFile
from eyas.format.module import Entry, Extent, Function, Parameter, Variant
from eyas.runtime.signature import TensorSpec, shape_text


@click.command("inspect")
@click.argument("path", metavar="MODULE")
@click.option("--bytecode", "with_code", is_flag=True, help="List the kernels and the bytecode.")
@click.option("--source", "source_name", metavar="NAME", help="Print one captured source.")
@click.option("--extract-sources", "folder", metavar="DIR", help="Write the captured sources.")
@options.json_option
def command(
    path: str, with_code: bool, source_name: str | None, folder: str | None, as_json: bool
) -> None:
    """Show what a module file holds. None of its code is run."""
    file = ModuleFile.open(path)
    sources = _mapping(file.program.sources)
    if (folder or source_name) and not sources:
        raise ArgumentError(f"{path} has no captured sources; compile it with --debug-sources")
    if folder:
        write_files(folder, sources)
        note(f"wrote {len(sources)} sources to {folder}")
    if source_name:
        if source_name not in sources:
            raise ArgumentError(unknown_name("source", source_name, list(sources)))
        click.echo(sources[source_name], nl=False)
    elif as_json:
        click.echo(json.dumps(describe(file), indent=2))
    elif not folder:
        click.echo("\n".join(map(printable, _lines(describe(file), with_code))))


def describe(file: ModuleFile) -> dict[str, Any]:
    program = file.program
    variants = [_variant(variant) for variant in program.variants]
    return {
        "name": program.name,
        "compiler_version": program.compiler_version,
        "abi_version": program.abi_version,
        "source_hash": program.source_hash,
        "metadata": _mapping(program.metadata),
        "options": _mapping(program.options),
        "state": [str(TensorSpec.read(parameter, file)) for parameter in program.state],
        "sizes": {
            "file_bytes": len(file.data),
            "code_bytes": sum(variant["code_bytes"] for variant in variants),
            "weight_bytes": _total(e for variant in program.variants for e in variant.constants),
        },
        "variants": variants,
        "functions": [_function(function, file) for function in program.functions],
        "kernels": program.kernels,
        "sites": [{"location": site.location, "message": site.message} for site in program.sites],
        "sources": _mapping(program.sources),
    }


def _mapping(entries: Iterable[Entry]) -> dict[str, str]:
    return {entry.key: entry.value for entry in entries}


def _total(extents: Iterable[Extent]) -> int:
    return sum(extent.size_bytes for extent in set(extents))


def _variant(variant: Variant) -> dict[str, Any]:
    return {
        "target": variant.target,
        "device": variant.device,
        "architecture": variant.architecture,
        "features": variant.features,
        "code_bytes": len(variant.image) + len(variant.pool_image),
        "weight_bytes": _total(variant.constants),
    }


def _function(function: Function, file: ModuleFile) -> dict[str, Any]:
    def parameter(described: Parameter) -> dict[str, Any]:
        spec = TensorSpec.read(described, file)
        optional = {} if spec.default is None else {"optional": True}
        return {"name": spec.name, "dtype": spec.dtype.name, "shape": spec.shape, **optional}

    return {
        "name": function.name,
        "inputs": [*map(parameter, function.inputs)],
        "outputs": [*map(parameter, function.outputs)],
        "bytecode": [*map(str, bytecode.decode(function.bytecode))],
    }


def _short(text: str) -> str:
    """Metadata can hold a whole tokenizer."""
    return text if len(text) <= 1000 else f"{text[:200]}... (see --json)"


def _lines(report: dict[str, Any], with_code: bool) -> Iterator[str]:
    def section(title: str, items: Iterable[str]) -> list[str]:
        lines = [f"  {item}" for item in items]
        return ["", f"{title}:", *lines] if lines else []

    def sizes(fields: dict[str, Any]) -> str:
        counts = ((key, count) for key, count in fields.items() if key.endswith("_bytes"))
        return ", ".join(f"{key.removesuffix('_bytes')} {format_bytes(n)}" for key, n in counts)

    yield "{name}: compiled by Eyas {compiler_version}, entry ABI {abi_version}".format(**report)
    yield f"source hash: {report['source_hash'] or 'none'}"
    yield f"sizes: {sizes(report['sizes'])}"
    yield f"{len(report['kernels'])} kernels, {len(report['sites'])} checks"
    for function in report["functions"]:
        parameters = [
            f"{kind:<6} {item['name']}: {item['dtype']}{shape_text(item['shape'])}"
            + " (optional)" * ("optional" in item)
            for kind in ("input", "output")
            for item in function[f"{kind}s"]
        ]
        code = function["bytecode"]
        listing = [f"  {i:4}  {line}" for i, line in enumerate(code)] if with_code else []
        heading = f"bytecode: {len(code)} instructions" + " (see --bytecode)" * (not with_code)
        yield from section(f"function {function['name']}", [*parameters, heading, *listing])
    yield from section("state", report["state"])
    yield from section("variants", (f"{v['target']}: {sizes(v)}" for v in report["variants"]))
    for title, key in ("model metadata", "metadata"), ("compile options", "options"):
        yield from section(
            title, (f"{name}: {_short(value)}" for name, value in report[key].items())
        )
    yield from section("captured sources", report["sources"])
    if with_code:
        yield from section("kernels", (f"{i:4}  {n}" for i, n in enumerate(report["kernels"])))
        checks = (": ".join(filter(None, site.values())) for site in report["sites"])
        yield from section("sites", (f"{i:4}  {check}" for i, check in enumerate(checks)))
