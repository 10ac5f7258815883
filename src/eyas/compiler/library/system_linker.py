"""Links a shared library with the system's C compiler."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Final

from eyas.compiler.library.contents import Contents
from eyas.errors import CompileError

# Only x86-64 has a place for large data by default. Elsewhere the weights would come between the
# code and the rest, further than their references reach.
_LARGE_BYTES: Final = 1 << 30
_PLACE_LAST: Final = """SECTIONS {{
  {name} ALIGN(CONSTANT(MAXPAGESIZE)) + CONSTANT(MAXPAGESIZE) : {{ *({name}) }}
}} INSERT AFTER .bss;
"""


def find_compiler(architecture: str) -> list[str]:
    """`CC` or `cc` if it builds for that architecture, or else the usual cross compiler."""
    named, cross = os.environ.get("CC", "").strip(), f"{architecture}-linux-gnu-gcc"
    try:
        own = shlex.split(named) or ["cc"]
    except ValueError as error:
        raise CompileError(f"cannot read CC={named!r} as a command: {error}") from None
    for command in own, [cross]:
        try:
            machine = _run([*command, "-dumpmachine"]).stdout
        except OSError as error:
            if named and command is own:
                raise CompileError(f"cannot run CC={named!r}: {error.strerror}") from None
            continue
        if machine.startswith(f"{architecture}-"):
            return command
    raise CompileError(
        f"found no C compiler to link a shared library for {architecture} (tried {own[0]} and "
        f"{cross}); set CC to one, or use --emit object and link that where there is one"
    )


def link_shared(compiler: list[str], contents: Contents, source: Path, soname: str) -> Path:
    """Gives the library, which is beside the object file `source`."""
    library = source.with_suffix(".so")
    arguments = [f"-soname={soname}", *("-z", "noexecstack", "-z", "relro", "-z", "now")]
    if contents.architecture != "x86_64" and contents.weights.size_bytes > _LARGE_BYTES:
        script = source.with_suffix(".ld")
        script.write_text(_PLACE_LAST.format(name=contents.weights.name))
        arguments += "-T", str(script)
    # Not -Wl, which would split a name at its commas.
    passed = [word for argument in arguments for word in ("-Xlinker", argument)]
    finished = _run([*compiler, "-shared", "-pthread", "-o", str(library), str(source), *passed])
    if finished.returncode or not library.exists():
        raise CompileError(f"{compiler[0]} could not link {soname}\n{finished.stderr}".rstrip())
    return library


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False
    )
