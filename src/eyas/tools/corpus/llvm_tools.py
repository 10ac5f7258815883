"""Runs the user's LLVM tools. Bitcode from our own, newer LLVM would not load in their clang."""

import errno
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence

from eyas.errors import CompileError, MissingFileError, file_error
from eyas.tools.corpus.description import AnyPath


def find_tool(name: AnyPath) -> str:
    """The absolute path of a program, given its path or its name on the PATH."""
    found = shutil.which(name)
    if found is None:
        raise MissingFileError(
            f"cannot find the program {name}; put the tools of the LLVM that made the corpus on "
            "the PATH (on Debian: apt install llvm)"
        )
    return os.path.abspath(found)


def run_tool(tool: str, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run([tool, *arguments], input=stdin, capture_output=True)
    except OSError as error:
        if error.errno != errno.E2BIG or len(arguments) == 1:
            raise file_error("run", tool, error) from None
    with tempfile.NamedTemporaryFile(suffix=".rsp") as file:
        file.write(_response_file(arguments))
        file.flush()
        return run_tool(tool, f"@{file.name}", stdin=stdin)


def _response_file(arguments: Sequence[str]) -> bytes:
    return b"\n".join(re.sub(rb"""[\s\\"']""", rb"\\\g<0>", os.fsencode(a)) for a in arguments)


def tool_message(result: subprocess.CompletedProcess[bytes]) -> str:
    message = (result.stderr + result.stdout).decode(errors="replace").strip()
    return message or f"it ended with status {result.returncode} and no message"


def tool_output(subject: str, tool: str, *arguments: str, stdin: bytes = b"") -> bytes:
    result = run_tool(tool, *arguments, stdin=stdin)
    if result.returncode:
        raise CompileError(f"{os.path.basename(tool)} failed on {subject}:\n{tool_message(result)}")
    return result.stdout
