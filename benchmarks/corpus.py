"""Clang's time on single functions against grouped ones: `python -m benchmarks.corpus`."""

import json
import random
import re
import resource
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import click

from eyas.tools import corpus

_STATEMENTS = (
    "for (int i = 0; i < n; i++) s += a[i] * {k};",
    "for (int i = 1; i < n; i++) a[i] = a[i - 1] ^ (s + {k});",
    "while (s > {k}) s = s & 1 ? s / 3 : s - {k};",
    "if (n > {k}) s += mix(a[{k}]); else s -= mix(n);",
    "switch (s % 5) {{ case 0: s += {k}; break; case 1: s *= n; break; case 3: return s; }}",
)


def _generated(folder: Path, files: int, functions_per_file: int) -> list[Path]:
    """Seeded C. Every file has a static function of the same name."""
    rng, paths = random.Random(0), [folder / f"source{i}.c" for i in range(files)]
    for path in paths:
        lines = ["static int mix(int x) { return x * 31 + (x >> 3); }"]
        for index in range(functions_per_file):
            chosen = rng.choices(_STATEMENTS, k=rng.randint(1, 6))
            body = " ".join(statement.format(k=rng.randint(2, 99)) for statement in chosen)
            head = f"int {path.stem}_{index}(int *a, int n)"
            lines.append(f"{head} {{ int s = mix(n); {body} return s; }}")
        path.write_text("\n".join(lines))
    return paths


def _make_corpus(sources: list[Path], folder: Path, flags: list[str]) -> None:
    """Bitcode from before optimisation, with the arguments that clang would finish it with."""
    folder.mkdir()
    for number, source in enumerate(sources):
        clang = ["clang", *flags, "-c"]
        unoptimized = ["-emit-llvm", "-Xclang", "-disable-llvm-passes"]
        subprocess.run([*clang, *unoptimized, source, "-o", folder / f"{number}.bc"], check=True)
        plan = subprocess.run([*clang, "-###", "-x", "ir", source], capture_output=True, text=True)
        # The program comes first, and `-o OUT -x ir IN` last.
        arguments = shlex.split(plan.stderr.splitlines()[-1])[1:-5]
        (folder / f"{number}.cmd").write_text("\0".join(arguments))
    description = {"modules": [*map(str, range(len(sources)))], "has_thinlto": False}
    (folder / "corpus_description.json").write_text(json.dumps(description))


def _compile(folder: Path) -> None:
    for module in corpus.read_corpus(folder):
        arguments = [*module.command, "-x", "ir", module.path, "-o", f"{module.path}.o"]
        subprocess.run(["clang", *arguments], check=True)


def _functions(folder: Path, suffix: str = "") -> list[str]:
    paths = [module.path + suffix for module in corpus.read_corpus(folder)]
    listing = subprocess.check_output(["llvm-nm", "--defined-only", *paths], text=True)
    return sorted(re.findall(r"^\S+ [TtW] (.*?)(?:\.__uniq\.\d+)?$", listing, re.MULTILINE))


def _cpu_seconds(action: Callable[..., object], *arguments: object, **options: object) -> float:
    def used() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    before = used()
    action(*arguments, **options)
    return used() - before


@click.command()
@click.argument("sources", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--flags", default="-O2", show_default=True, help="For clang.")
@click.option("--chunk-count", "counts", multiple=True, default=(256, 16), show_default=True)
def main(sources: tuple[Path, ...], flags: str, counts: tuple[int, ...]) -> None:
    """Extract, group and compile the C files SOURCES, or by default 1,020 generated functions.

    Times are CPU seconds, of all processes. It fails if any function is lost.
    """
    with tempfile.TemporaryDirectory() as temporary:
        whole, single = Path(temporary, "whole"), Path(temporary, "single")
        _make_corpus([*sources] or _generated(Path(temporary), 20, 50), whole, shlex.split(flags))
        functions = _functions(whole)
        click.echo(subprocess.check_output(["clang", "--version"], text=True).splitlines()[0])
        click.echo(f"{len(functions)} functions\n")
        click.echo("| Corpus | Modules | Making it | Compiling it |\n|---|---|---|---|")

        def measure(name: str, folder: Path, making_seconds: float) -> None:
            seconds = _cpu_seconds(_compile, folder)
            if _functions(folder, ".o") != functions:
                raise click.ClickException(f"the objects of '{name}' define other functions")
            modules = len(corpus.read_corpus(folder))
            click.echo(f"| {name} | {modules} | {making_seconds:.1f} s | {seconds:.1f} s |")

        measure("Single functions", single, _cpu_seconds(corpus.extract, whole, single))
        for count in counts:
            grouped = Path(temporary, f"grouped{count}")
            making_seconds = _cpu_seconds(corpus.group, single, grouped, chunk_count=count)
            measure(f"`--chunk-count {count}`", grouped, making_seconds)


if __name__ == "__main__":
    main()
